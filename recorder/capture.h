/* Copies the content of files to the sink, and describes files as they were before the run. */
#pragma once

#include "recorder/decoding.h"

/*
 * Streams the first `st->st_size` bytes of `fd`. `path` decides how they are kept. On failure it
 * records the gap and returns false.
 */
bool capture_file(struct decoder *d, int fd, const struct stat *st, struct span path,
                  enum content_keep keep, struct content_ref *out);

/* How the content of the file at `path` is to be kept. */
enum content_keep capture_keep(const struct decoder *d, struct span path);

/* What a path held before the run. */
struct original {
    struct stat st;
    int fd; /* open for reading, or -1 */
    struct content_ref content;
    char *target;
};

/*
 * Reads the original at `path` and adds it to `e`, which borrows from `out`; false if none.
 * `opened` says that the path is that of a file which the job holds, and not merely its word.
 */
bool capture_original(struct decoder *d, struct span path, bool opened, struct event *e,
                      struct original *out);
void original_free(struct original *o);

#define ORIGINAL_INIT \
    { \
        .fd = -1 \
    }

/* Emits file.original for a path that is about to change, unless the tape has it already. */
void capture_before_change(struct decoder *d, struct span path);
/* The same for an original with hard links: the job may have changed it by another name. */
void capture_join_links(struct decoder *d, struct span path);
/* The same for the path and all below it, which a rename is about to move. */
void capture_before_move(struct decoder *d, struct span path);
