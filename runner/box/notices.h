/*
 * Tells whoever answers for a scope of each tape that its boxes start, as the empty file
 * box-notices/SCOPE/ID in the store. A notice outlasts its box, and stays until it is taken away.
 */
#pragma once

#include "runner/box/box.h"

/* Does nothing for the store owner's own boxes. */
int notice_add(const struct box_caller *caller, const char *id, struct error *err);
void notice_list(const struct box_caller *caller, struct strlist *ids);
void notice_remove(const struct box_caller *caller, const char *id);
