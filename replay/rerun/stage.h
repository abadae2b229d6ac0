/* A rebuilt file system and the tape's servers, on which jobs can be run any number of times. */
#pragma once

#include "replay/rerun/rebuild.h"
#include "runner/run.h"

struct stage;

/* `options->authority` is the stage's to set. The original must outlive the stage. */
int stage_new(struct original_run *original, const struct rebuild_options *options,
              struct stage **out, struct error *err);
void stage_free(struct stage *s); /* accepts NULL; removes the files */
DEFINE_DROP(stage_drop, struct stage *, stage_free)

/* What both kinds of run take. The store must exist. */
struct stage_options {
    struct store *store;
    json_t *details;        /* sealed into the new tape; may be NULL */
    json_t *labels;         /* likewise */
    int64_t timeout_ms;     /* for a replay; 0 to go by the recorded run */
    int64_t max_timeout_ms; /* caps either; 0 for no cap */
    int cancel_fd;          /* or -1 */
    bool own_process;       /* as in run_request */
};

struct performance {
    struct run_outcome outcome;
    int64_t timeout_ms;
    bool interrupted; /* by whoever asked for the replay */
    struct answers_report answers;
    char unanswered[256]; /* the first request that the tape had no reply to; untrusted */
};

/* Runs the recorded job again on its recorded inputs. */
int stage_replay(struct stage *s, const struct stage_options *options, struct performance *out,
                 struct error *err);

struct stage_visit {
    char *const *argv, *const *environment;
    const char *cwd;
};

/* Runs another command there, with this host's programs, clock and standard streams. */
int stage_visit(struct stage *s, const struct stage_options *options,
                const struct stage_visit *visit, struct run_outcome *out, struct error *err);
/* Whether the rebuilt files have this folder. */
bool stage_has_folder(const struct stage *s, const char *path);
