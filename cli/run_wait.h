/* Says on a terminal what a run is busy with, when preparing or sealing takes over a second. */
#pragma once

#include <pthread.h>

#include "runner/run.h"

/* A zeroed one is idle. */
struct run_wait {
    const char *words; /* NULL when idle */
    int stop_fd;
    pthread_t thread;
    bool mid_line; /* the cursor is within a line of the job's output */
};

/* Shows the words, which are borrowed, from a second after the start until the stop. */
void run_wait_start(struct run_wait *w, const char *words);
void run_wait_stop(struct run_wait *w);
/* The `on_stage` of a request, with a struct run_wait as its context. */
void run_wait_stage(void *run_wait, enum run_stage stage, const struct job_ending *ending);

/* Before a run: what a careless parent left behind must not confuse it. */
int run_tidy_process(struct error *err);
