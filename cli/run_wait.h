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

/* The `on_stage` of a request, with a struct run_wait as its context. */
void run_wait_stage(void *run_wait, enum run_stage stage, const struct job_ending *ending);
