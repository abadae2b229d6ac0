/* Absolute, normalised paths as text. Nothing here touches the file system. */
#pragma once

#include "base/span.h"

/* Whether `path` is `folder` or lies below it. `rest`, if given, gets "" or "a/b". */
bool path_within(struct span path, struct span folder, struct span *rest);
struct span path_name(struct span path);   /* after the last slash */
struct span path_parent(struct span path); /* "/" for "/a" and for "/" */

/*
 * Matches a glob in which `*` also crosses slashes. A pattern that does not start with a slash
 * may match from any folder down, and a match on a folder covers all that is below it.
 */
bool path_matches(const char *pattern, struct span path);
