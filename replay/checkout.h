/* Writes the job's files as they were at one event into a real folder. */
#pragma once

#include "base/strlist.h"
#include "store/tape.h"

struct checkout_options {
    uint64_t seq;     /* 0 for the start, STATE_END for the end */
    const char *from; /* the job's folder to write, absolute; NULL for the workspace */
    /*
     * A real folder that stands for `from` as it was before the run, or NULL. What the tape says
     * nothing of is copied from there.
     */
    const char *fill;
    void (*progress)(void *context, uint64_t done, uint64_t total); /* in files; may be NULL */
    void *context;
};

/* A path that is not as the job saw it. */
struct checkout_omission {
    char *path; /* relative */
    const char *reason;
    bool written; /* it is there all the same, with a placeholder in it */
};

struct checkout_report {
    uint64_t files, folders, bytes; /* from the tape; links count as files */
    uint64_t filled;                /* files from `fill` */
    uint64_t filled_newer;          /* those of them that were modified after the run began */
    struct checkout_omission *omissions;
    size_t omission_count;
};

/* `folder` is made if need be, and must be empty. Devices and set-ID bits are never made. */
int checkout_write(struct tape *t, const char *folder, const struct checkout_options *options,
                   struct checkout_report *out, struct error *err);
void checkout_report_free(struct checkout_report *r); /* accepts a zeroed one; also serves AUTO */
