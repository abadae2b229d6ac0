/*
 * What isolates and records one job. A backend knows nothing of stores, tapes or keys: all that it
 * sees goes to a sink, so that it can as well run in a guest, with the tape on the host.
 */
#pragma once

#include "recorder/redact.h"
#include "runner/namespace/sandbox.h"

/* All is borrowed, and must outlive the backend. */
struct backend_job {
    const struct policy *policy;
    const struct store_owner *owner;
    const char *store_path; /* to hide */
    const char *workspace;
    const char *workspace_source; /* a folder to show there instead of the host's, or NULL */
    struct sandbox_root root;
    const char *cwd;
    char *const *argv;
    char *const *envp;
    const struct sandbox_file *files;
    size_t file_count;
    int stdio[3]; /* -1 for empty input, or for output that is only recorded */
    bool allow_terminal;
    bool has_container; /* to itself: our own cgroups hold nothing but this run */
    void (*route)(void *context, const struct sockaddr *to, int protocol,
                  struct recorder_route *route);
    void *route_context;
    struct gateway *gateway; /* for a backend without `make_socket`, to hand connections to */
    /* Work that `open` may call for, on its thread, whenever it would only wait; or NULL. */
    void (*meanwhile)(void *context);
    void *meanwhile_context;
    struct answers *answers; /* recorded inputs to serve, or NULL */
    /* For a box, or NULL. The first process then gets `stdio` itself, unrecorded. */
    const struct recorder_series *series;
    void *backend_context; /* for a backend that the caller chose */
};

/* What the job is and sees, for a sandbox. The caller adds its streams and how it is recorded. */
static inline struct sandbox_spec backend_sandbox_spec(const struct backend_job *job)
{
    return (struct sandbox_spec){
        .policy = job->policy,
        .owner = job->owner,
        .store_path = job->store_path,
        .workspace = job->workspace,
        .workspace_source = job->workspace_source,
        .root = job->root,
        .cwd = job->cwd,
        .argv = job->argv,
        .envp = job->envp,
        .files = job->files,
        .file_count = job->file_count,
    };
}

/* Each descriptor may be -1. */
struct backend_control {
    int signal_fd;  /* signals for the job, as runner/signals.h writes them */
    int cancel_fd;  /* readable or closed: as SIGTERM */
    int failure_fd; /* readable: the sink has failed, so the job ends at once */
    /* Returns when a stopped job may go on. If NULL, this process stops with the job. */
    void (*suspend)(void *context);
    void *context;
};

/* What the caller needs to know of the job's end, beyond what is sealed. */
struct job_ending {
    bool broke_limit;        /* one that ends a job, even if this job was quicker to end itself */
    bool interrupted_by_key; /* Ctrl-C on a terminal ended it */
    bool mid_line;           /* its output left the caller's standard error within a line */
};

/* An implementation embeds this first in its own state. */
struct backend {
    const struct backend_ops *ops;
};

/* Called in this order, on one thread; `free` may come at any point. */
struct backend_ops {
    /* Sets all up, and leaves the job waiting just before its exec. */
    int (*open)(const struct backend_job *job, struct backend **out, struct error *err);
    /* Sets `sensor` and `terminal`, and adds to `details`. */
    void (*describe)(struct backend *b, struct run_start *start);
    int (*record)(struct backend *b, struct redactor *to, struct error *err);
    /* As in struct gateway_job, with the backend as their context. Both may be NULL. */
    int (*make_socket)(void *b, int domain, int type, int protocol, struct error *err);
    bool (*attribute)(void *b, int protocol, uint16_t source_port, struct event *e);
    /* Lets the job run, and returns once all its processes are gone, with `mid_line` set. */
    int (*run)(struct backend *b, const struct backend_control *control, struct job_ending *ending,
               struct error *err);
    /* Records the last events, and says how it ended. Fails if the record is not whole. */
    int (*finish)(struct backend *b, struct run_end *end, struct job_ending *ending,
                  struct error *err);
    /* Takes the sandbox down. The one call made on another thread, while the tape is sealed. */
    void (*dismantle)(struct backend *b);
    /* Waits for a slow reader to take the rest of the output. The sink may be gone by now. */
    int (*deliver)(struct backend *b, struct error *err);
    void (*free)(struct backend *b);
};

extern const struct backend_ops namespace_backend;

/* What an open namespace backend is made of, for a caller that does without its `run`. */
struct namespace_parts {
    struct sandbox *sandbox;
    struct recorder *recorder;
    struct limits *limits;
    struct meter *meter;
};

struct namespace_parts namespace_backend_parts(struct backend *b);
