/* Making and listing folders. Failures are negative errnos. */
#pragma once

#include <dirent.h>

#include "base/cleanup.h"
#include "base/strlist.h"

DEFINE_DROP(dir_drop, DIR *, closedir)

/* Makes the folder and those above it that are missing, private to their owner. */
int dir_make_all(const char *path);

/*
 * Appends the names in a folder, without "." and "..". `fd` may be an O_PATH descriptor,
 * or a negative errno, which is passed on.
 */
int dir_list(int fd, struct strlist *names);
void dir_sort(struct strlist *names);
/* That order, for bsearch. */
int dir_compare_names(const void *a, const void *b);
