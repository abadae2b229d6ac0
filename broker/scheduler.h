/* Moves accepted jobs to their end: starts them fairly, holds them to quotas, and recovers them. */
#pragma once

#include "base/map.h"
#include "broker/config.h"
#include "broker/launcher.h"
#include "store/broker/jobs.h"

struct scheduler;

struct scheduler_options {
    struct store *store;
    struct broker_db *db;
    const struct broker_config *config;
    struct launcher *launcher;
    void (*on_ended)(void *context, const char *id);
    void *context;
};

/* Takes up the jobs that an earlier broker left running. */
int scheduler_open(const struct scheduler_options *options, struct scheduler **out,
                   struct error *err);
void scheduler_free(struct scheduler *s); /* accepts NULL */

void scheduler_dispatch(struct scheduler *s); /* starts what can start */
void scheduler_tick(struct scheduler *s);     /* about once a second */

/* Ends a waiting job with `status`, or asks a running one to end as cancelled. */
int scheduler_stop(struct scheduler *s, const struct job *j, const char *status, const char *reason,
                   struct error *err);
void scheduler_drain(struct scheduler *s); /* starts no more */
void scheduler_stop_running(struct scheduler *s, const char *reason);
size_t scheduler_running(const struct scheduler *s);

/* Since this broker started. */
struct tally {
    json_t *ended; /* counts, by status */
    int64_t started, wait_ns, cpu_ms;
};

const struct tally *scheduler_tally(struct scheduler *s, const char *tenant);
