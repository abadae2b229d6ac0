/* Finds the content that someone means by a path and a moment. */
#pragma once

#include "store/tape.h"

struct lookup {
    char *path; /* with the job's symbolic links resolved */
    uint32_t mode;
    struct content_ref content;
    char *remark; /* what a reader should know, such as that the file is gone; or NULL */
};

/*
 * What `path`, which is absolute, held just after event `seq`. With STATE_END, a file that is gone
 * by the end gives its last content. -ENOENT when the tape never mentions the path.
 */
int lookup_at(struct tape *t, const char *path, uint64_t seq, struct lookup *out,
              struct error *err);
/* By its number in the path's history. */
int lookup_version(struct tape *t, const char *path, unsigned version, struct lookup *out,
                   struct error *err);
void lookup_free(struct lookup *l); /* accepts a zeroed one; also serves AUTO */
