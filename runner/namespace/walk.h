/* Walks a folder of any depth with two descriptors, following no link. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "base/span.h"

#define OPEN_FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct walk_entry {
    int dir_fd; /* the folder that holds it */
    const char *name;
    const char *path; /* from the top, without a leading slash */
    struct stat st;
};

enum {
    WALK_SKIP = 1 /* from `enter`: do not go into this folder */
};

/* A negative result of either function ends the walk. */
struct walk_visitor {
    int (*enter)(void *context, const struct walk_entry *entry);
    int (*leave)(void *context, const struct walk_entry *folder); /* may be NULL */
    void *context;
};

/*
 * Visits all below `top_fd`. What vanishes or may not be read is passed over; -ESTALE when a
 * folder is moved away from under the walk.
 */
int walk_folder(int top_fd, const struct walk_visitor *visitor);
/* Removes `name` and all below it, whatever the modes. */
int walk_remove(int dir_fd, const char *name);

/* Opens the folder that holds an entry's `path` in another tree; `create` makes the way to it. */
int walk_open_parent(int top_fd, const char *path, bool create);
const char *walk_last_name(const char *path);
