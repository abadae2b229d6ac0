/* The small text files and folders of /proc and of cgroups. */
#pragma once

#include <dirent.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/span.h"

struct procfile {
    char text[8192]; /* NUL-terminated; empty when the file could not be read */
};

bool procfile_read(struct procfile *f, int dir_fd, const char *name);
/* The number after `key` on the line that starts with it, as in "anon 4096"; -1 if absent. */
int64_t procfile_value(const struct procfile *f, const char *key);
/* Whether `word` is an item of the list, which may end in a newline. */
bool procfile_lists(struct span list, char separator, const char *word);

/* A listing with a position of its own; NULL on failure. */
DIR *procfile_folder(int dir_fd, const char *name);
DEFINE_DROP(procfile_folder_drop, DIR *, closedir)
