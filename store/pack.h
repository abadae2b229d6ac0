/* A copy of a tape that also holds the system files which the run read. Its seal stays valid. */
#pragma once

#include "store/tape.h"

struct pack_options {
    bool replace;                                                   /* a file that is in the way */
    void (*progress)(void *context, uint64_t done, uint64_t total); /* may be NULL */
    void *context;
};

struct pack_report {
    uint64_t files, file_bytes; /* the system files that the copy holds, uncompressed */
    uint64_t erased;            /* contents that are gone, against a tombstone */
    uint64_t size;              /* of the copy */
};

/*
 * The copy is verified before it gets its name, and only its owner can read it. -EBADMSG for a tape
 * that is altered or unsealed; -ENODATA if the store lacks one of the files.
 */
int pack_write(struct tape *t, const char *path, const struct pack_options *options,
               struct pack_report *out, struct error *err);
