/* One moment of a run: which it is, and the folder and environment that belong to it. */
#pragma once

#include "replay/rerun/stage.h"
#include "replay/rerun/trail.h"

/* A zeroed one is empty. All text is untrusted. */
struct moment {
    uint64_t seq;
    char *event;   /* described, as one safe line */
    uint32_t pid;  /* of the process whose moment it is */
    char *command; /* the last that it ran */
    char *cwd;     /* in which that command was started */
    struct strlist environment;
    /* The environment is the one that the job started with, where the command's was wanted. */
    bool environment_unknown;
    uint32_t stream; /* of that command in the input log; 0 for the job's own */
};

/* The first crash; else the end of the process whose failure ended the run. -ENOENT if none. */
int moment_of_failure(const struct trail *t, uint64_t *seq, struct error *err);

/* Everything but the environment of a later command, which no event holds. Free `out` anyway. */
int moment_load(const struct original_run *original, const struct trail *t, uint64_t seq,
                struct moment *out, struct error *err);
/* Gets that environment by replaying the run up to the command, on a stage of its start. */
int moment_fetch_environment(struct original_run *original, struct stage *start,
                             const struct stage_options *options, struct moment *m,
                             struct error *err);
void moment_free(struct moment *m); /* also serves AUTO */
