/*
 * The job's file system as the recorder knows it at the record being decoded: the tree of events
 * over the files as they were at the start. It never looks at the live files to answer a question
 * about names, since the job may be far ahead.
 */
#pragma once

#include "base/map.h"
#include "recorder/series.h"

struct jobfs {
    const struct recorder_target *target;
    const struct tree *tree;
    const struct recorder_series *series; /* may be NULL */
    struct map originals;                 /* path -> what lstat said of it */
    /* Told of each name from before the run as it is first looked up. May be NULL. */
    void (*found)(void *context, struct span path, const struct stat *st, struct span target);
    void *context;
};

/* What a name is. */
struct jobfs_entry {
    uint32_t mode;        /* 0 when there is no such name */
    const char *target;   /* of a link; valid until the next call */
    bool has_other_names; /* of a regular file that no event has mentioned */
};

void jobfs_free(struct jobfs *v);

/* The innermost place that holds `path`, or NULL; `rest` may be NULL. */
const struct recorder_place *jobfs_place(const struct jobfs *v, struct span path,
                                         struct span *rest);

/* Whether the kernel makes the file up, as in /proc, so that it has no content to keep. */
bool jobfs_is_virtual(const struct jobfs *v, struct span path);

/* O_PATH descriptors of the name itself, as it was at the start or is now; or a negative errno. */
int jobfs_open_original(const struct jobfs *v, struct span path);
int jobfs_open_live(const struct jobfs *v, struct span path);

struct jobfs_entry jobfs_lookup(struct jobfs *v, struct span path);

/*
 * Sets `out` to the absolute path of `name` below the folder `base`, with the links among its
 * folders resolved, and with `follow` the last name too.
 */
void jobfs_resolve(struct jobfs *v, struct span base, struct span name, bool follow,
                   struct buf *out);
