/* The job's whole file system at one moment, made from its tape alone. */
#pragma once

#include "replay/rerun/original.h"

struct rebuild_options {
    uint64_t seq;                    /* 0 for the start */
    const struct replacements *with; /* required */
    struct span authority;           /* the certificate that the job is to trust now, or empty */
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
};

/*
 * Fills the empty folder `root_fd`. A file whose content the tape lacks gets its size and mode, and
 * zeros. What is replaced is exempted from the recorded answers.
 */
int rebuild(const struct original_run *original, int root_fd, const struct rebuild_options *options,
            struct error *err);
