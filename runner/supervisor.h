/* Sees a sandboxed job from its release to its end: streams, signals, job control and limits. */
#pragma once

#include "runner/backend.h"
#include "runner/limits.h"
#include "runner/streams.h"

enum {
    CANCEL_GRACE_MS = 5000,
    INTERRUPTS_TO_KILL = 3,
};

struct supervisor;

/* All is borrowed. */
struct supervisor_spec {
    const struct backend_job *job;
    struct backend_control control;
    struct loop *loop;
    struct sandbox *sandbox;
    struct recorder *recorder;
    struct redactor *redactor;
    struct streams *streams;
    struct limits *limits;
    struct meter *meter;
};

struct supervisor *supervisor_new(const struct supervisor_spec *spec);
void supervisor_free(struct supervisor *s); /* accepts NULL; before all that it borrowed */

/* Releases the job, and returns once its processes are gone and its output is recorded. */
int supervisor_run(struct supervisor *s, struct error *err);
/* After the recorder has finished: records the final usage, and says how the job ended. */
int supervisor_finish(struct supervisor *s, struct run_end *end, struct job_ending *ending,
                      struct error *err);
/* Needs only the loop and the streams. */
int supervisor_deliver(struct supervisor *s, struct error *err);

struct span supervisor_last_output(const struct supervisor *s);
