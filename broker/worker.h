/*
 * Carries out one order: runs the job, sorts its artifacts, and has it checked.
 *
 * An order has
 *     id, check_id, principal, labels, traceparent
 *     details    the facts to seal, among them `inputs` and any `box`
 *     runtime    its definition
 *     code       absent when the job has been started before, and only its report is wanted
 *     pods       if its runs are to be in pods: their memory_bytes, disk_bytes and silence_ms
 * A report has
 *     status     the run's; absent if there is no tape
 *     exit_code, citation, cpu_ms, artifacts, rejected_artifacts, artifacts_truncated, check
 *     refusal    why its box would not run it, for the tenant
 *     reason     why its pod would not run it, or its pod or box was lost, for the tenant
 *     error      what went wrong with sandtape itself, if anything
 */
#pragma once

#include "broker/runtime.h"
#include "runner/run.h"

/* The hidden subcommand that calls worker_main. */
#define WORKER_COMMAND "serve-job"

#define NO_BOXES_WITH_PODS "this broker runs jobs in a cluster, and keeps no boxes"

enum {
    WORKER_LOCK_FD = 3, /* to be held for as long as the worker lives */
    WORKER_DESK_FD = 4, /* to ask for pods on */
    WORKER_LENGTH_DIGITS = 10,
};

/*
 * Standard input is a socket. The order comes after its length in decimal, and the report goes
 * back as a line. Any further byte cancels the job; the socket's end kills the worker at once.
 */
int worker_main(struct error *err);

/* What the steps of one order share. */
struct work {
    struct store *store;
    const json_t *order;
    int cancel_fd;
    json_t *report;
};

/* Copies the order's inputs into a stage, each name after `prefix`, and checks their hashes. */
int work_stage_inputs(const struct work *w, struct stage *stage, const char *prefix,
                      struct error *err);
/* Runs a step of the runtime, "run" or "check", as the run `id`. `parent` may be NULL. */
int work_run_step(const struct work *w, const char *step, struct stage *stage, const char *id,
                  const char *parent, struct error *err);
/* Its last part, for an order with `pods`. `policy` is the request's, and gets the pod's limits. */
int work_run_in_pod(const struct work *w, struct run_request request, struct policy *policy,
                    struct error *err);
