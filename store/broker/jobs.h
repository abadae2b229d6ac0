/* Jobs, from their acceptance to their end. A job's ID is that of its run. */
#pragma once

#include "store/broker/state.h"

enum {
    BOOT_ID_SIZE = 37
};

/* Stored numbers. */
enum job_phase {
    PHASE_AWAITING = 0, /* approval */
    PHASE_QUEUED = 1,
    PHASE_RUNNING = 2,
    PHASE_ENDED = 3,
};

/* Owns its pointers, which are NULL for what is absent. */
struct job {
    int64_t seq;
    char id[ID_SIZE];
    char tenant[NAME_SIZE], principal[NAME_SIZE], token[ID_SIZE];
    char runtime[NAME_SIZE], definition[HASH_HEX_SIZE];
    char *idempotency_key;
    char fingerprint[HASH_HEX_SIZE];
    char check_id[ID_SIZE]; /* of the run that checks it; empty if its runtime has no check */
    char status[32];
    enum job_phase phase;
    int64_t created_ns, expires_ns, started_ns, finished_ns;
    char approver[NAME_SIZE];
    int64_t approved_ns;
    int64_t stored_bytes;    /* charged to its tenant */
    char boot[BOOT_ID_SIZE]; /* of the machine when the job started */
    char *reason;            /* why it was stopped or did not run */
    json_t *request;         /* labels, inputs, code_sha256, traceparent */
    json_t *report;          /* from its worker */
};

struct job_list {
    struct job *items;
    size_t count;
};

void job_free(struct job *j);              /* accepts a zeroed one; also serves AUTO */
void job_list_free(struct job_list *list); /* likewise */

/* Synced. It starts in `j->phase`, and holds the inputs in its request until it ends. */
int job_add(struct broker_db *db, const struct job *j, const char *code, struct error *err);

/* With a NULL `tenant`, a job of any. */
int job_find(struct broker_db *db, const char *tenant, const char *id, struct job *out,
             struct error *err);
int job_find_key(struct broker_db *db, const char *tenant, const char *principal, const char *key,
                 struct job *out, struct error *err);
/* Its code is kept until it ends. */
int job_code(struct broker_db *db, const char *id, char **out, struct error *err);

struct job_query {
    const char *tenant;
    const char *status; /* or NULL */
    int64_t before_seq;
    int limit;
};

/* Newest first. Of each report it gives only the outcome and the check's verdict. */
int job_list(struct broker_db *db, const struct job_query *query, struct job_list *out,
             struct error *err);
int jobs_running(struct broker_db *db, struct job_list *out, struct error *err);
/* Some of those that have waited past their time. */
int jobs_expired(struct broker_db *db, struct job_list *out, struct error *err);
int jobs_waiting(struct broker_db *db, int64_t *count, struct error *err); /* of all tenants */

/*
 * The oldest queued job of the tenant that runs fewest, and of those the one that was served
 * longest ago. Tenants that are disabled, at their concurrency, or out of CPU or storage wait.
 * So does a command whose box has one running.
 */
int job_next(struct broker_db *db, struct job *out, struct error *err);

/* Each of these is synced. */
int job_approve(struct broker_db *db, const struct job *j, struct error *err);
int job_start(struct broker_db *db, const struct job *j, struct error *err);
int job_requeue(struct broker_db *db, const char *id, struct error *err);
int job_set_reason(struct broker_db *db, const char *id, const char *reason, struct error *err);

struct job_end {
    const char *status;
    const char *reason;   /* or NULL */
    const json_t *report; /* or NULL */
    int64_t cpu_ms;
};

/* Ends a job, and charges its tenant for its CPU time and its tapes. */
int job_finish(struct broker_db *db, const struct job *j, const struct job_end *end,
               struct error *err);
/* Measures the tapes of a few more jobs, which may have been pruned. Start `cursor` at 0. */
int jobs_remeasure(struct broker_db *db, int64_t *cursor, struct error *err);
