/* One run, from a policy and a command to a sealed tape. Every front end starts its jobs here. */
#pragma once

#include "runner/backend.h"
#include "store/store.h"

enum {
    RUN_EXIT_TIMEOUT = 124,
    RUN_EXIT_FAILURE = 125, /* of sandtape itself */
};

enum run_stage {
    STAGE_PREPARING,
    STAGE_RUNNING,
    STAGE_SEALING,
    STAGE_DONE, /* always reached */
};

/* For a replay: what stands in for this host, its network and its clock. */
struct run_stand_ins {
    struct sandbox_root root;
    const char *workspace, *cwd; /* need not exist here */
    char *const *environment;    /* complete */
    struct origin *origin;
    struct authority *authority; /* that the files in `root` trust; NULL if no host is allowed */
    struct answers *answers;     /* may be NULL */
};

/* Start from RUN_REQUEST_INIT. All is borrowed, and what is not marked required may stay unset. */
struct run_request {
    struct store *store;               /* required */
    const struct policy *policy;       /* required */
    char *const *argv;                 /* required; ends in NULL */
    char *const *environment;          /* the caller's, of which the job gets a few */
    const char *id;                    /* from run_id_make, to know it beforehand */
    const char *principal;             /* as authenticated; by default the store's owner */
    json_t *labels;                    /* an object of strings */
    json_t *details;                   /* an object of further facts to seal */
    const char *traceparent;           /* by default the environment's */
    const char *parent;                /* the citation of the run that this one follows */
    const struct backend_ops *backend; /* by default the one for the policy's isolation */
    void *backend_context;
    const struct run_stand_ins *stand_ins;

    int stdio[3];        /* -1 for empty input, or for output that goes only on the tape */
    bool allow_terminal; /* where `stdio` is a terminal, the job gets one */
    bool own_process;    /* pass this process's signals on, and stop it when the job is suspended */
    int cancel_fd;       /* once it is readable or closed, the job is asked to end, then killed */

    /* Called on the caller's thread. `ending` says nothing before STAGE_SEALING. */
    void (*on_stage)(void *context, enum run_stage stage, const struct job_ending *ending);
    void *context;
};

#define RUN_REQUEST_INIT \
    { \
        .stdio = { -1, -1, -1 }, .cancel_fd = -1 \
    }

struct run_outcome {
    char id[RUN_ID_LEN + 1];      /* empty if no tape was made */
    char citation[CITATION_SIZE]; /* empty if the tape was not sealed */
    enum run_status status;
    int exit_status; /* as `sandtape run` exits */
    struct job_ending ending;
};

/*
 * Returns once the job has ended and nothing of it is left. A job that fails is no error. On an
 * error `out` still says how far the run got: a tape without a seal reads as interrupted.
 * From the first call on, the process ignores SIGPIPE and SIGXFSZ.
 */
int run_job(const struct run_request *request, struct run_outcome *out, struct error *err);

/* A job that is set up and waiting, with nothing recorded yet. */
struct run_parts {
    const struct backend_job *job;
    struct backend *backend;
    struct gateway *gateway;
    const struct secrets *secrets;
    const struct run_start *start; /* what its tape would say */
};

/* Sets the job up as run_job does, leaves the rest to `host`, and then takes it down. */
int run_hosted(const struct run_request *request,
               int (*host)(void *context, const struct run_parts *parts, struct error *err),
               struct error *err);
