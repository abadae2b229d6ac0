/* What a tape says of its run as a whole. The seal covers all of it. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/hash.h"

enum {
    RUN_ID_LEN = 16,
    CITATION_SIZE = 9 + RUN_ID_LEN + 1 + 32 + 1,
};

/* Bounds a start and any distance from it, so that the two add up without overflow. */
#define RUN_MAX_NS (INT64_MAX / 2)

enum run_status {
    RUN_RUNNING,
    RUN_EXITED,
    RUN_SIGNALED,
    RUN_TIMEOUT,
    RUN_OUT_OF_MEMORY,
    RUN_CANCELLED,
    RUN_INTERRUPTED,
    RUN_OVER_LIMIT, /* it broke a limit that ends a job, but exited before it could be killed */
};

/* Known before the job starts. Owns its members; text that is absent is NULL. */
struct run_start {
    char id[RUN_ID_LEN + 1];
    int64_t started_ns; /* since the Unix epoch */
    char *principal;    /* as authenticated */
    char *hostname;
    char *workspace;
    struct buf argv;        /* each ended by a NUL */
    struct buf environment; /* the job's, each NAME=VALUE ended by a NUL */
    json_t *labels;         /* an object of strings; only claimed */
    char *traceparent;
    char *policy; /* the policy in force, as a policy file */
    char *isolation;
    char *sensor;
    char *record; /* "replay" or "audit" */
    char *image;  /* its digest */
    char *parent; /* the citation of the run that this one follows or replays */
    bool terminal;
    json_t *details; /* an object: how limits were enforced, the kernel, the mounts and the like */
};

/* Known when it has ended. */
struct run_end {
    enum run_status status;
    int exit_code; /* -1 when there is none */
    int signal;    /* 0 when there is none */
    int64_t duration_ns;
    int64_t cpu_us;
    int64_t peak_memory_bytes;
    bool replayable;
    json_t *details; /* an object, or NULL */
};

const char *run_status_name(enum run_status status);
void run_start_free(struct run_start *start);
void run_end_free(struct run_end *end);

/* Fills `id` with a fresh run ID. */
void run_id_make(char id[RUN_ID_LEN + 1]);
bool run_id_valid(struct span text);

/* As they stand on the tape: exact and unmasked. Reading fails on what is malformed. */
json_t *run_start_to_json(const struct run_start *start);
json_t *run_end_to_json(const struct run_end *end);
bool run_start_from_json(const json_t *object, struct run_start *out);
bool run_end_from_json(const json_t *object, struct run_end *out);

/* It holds what a box did between commands. Nobody started it, so it is never `last`. */
bool run_is_background(const struct run_start *start);
/* It has ended, and not with exit status 0. */
bool run_failed(const struct run_end *end);
