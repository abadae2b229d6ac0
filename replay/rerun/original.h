/* A run that is to be replayed: its tape verified, and what a second run needs read from it. */
#pragma once

#include "recorder/answers.h"
#include "replay/rerun/replacements.h"
#include "runner/policy/policy.h"
#include "store/tape.h"

struct original_options {
    const struct replacements *with; /* required */
    bool allow_root;                 /* a job that ran under --user root may do so again */
    void (*progress)(void *context, uint64_t done, uint64_t total);
    void *context;
};

/* All text in it is untrusted. */
struct original_run {
    struct tape *tape; /* borrowed */
    struct answers *answers;
    uint64_t answer_bytes;
    struct strlist argv, environment;
    char *workspace, *cwd;
    uid_t uid;
    gid_t gid;
    struct strlist read_only;
    /* The default sandbox, narrowed by the recorded limits, with rules for the tape's servers. */
    struct policy policy;

    /* Why no replay of it can be conclusive: sentences. */
    struct strlist doubts;
    bool lacks_inputs; /* so that running it would show little */
};

/* -EBADMSG for a tape that is altered or unsealed. Free `out` even on failure. */
int original_load(struct tape *t, const struct original_options *options, struct original_run *out,
                  struct error *err);
void original_run_free(struct original_run *o); /* also serves AUTO */

/* Absolute, not the root, and without empty, "." or ".." names. */
bool path_is_plain(struct span path);

/* Visits the entries of the input log in one replay.inputs event. */
typedef void log_entry_fn(void *context, const struct log_entry *entry, struct span data);
int original_read_log(struct tape *t, const struct event *e, log_entry_fn *visit, void *context,
                      struct error *err);
