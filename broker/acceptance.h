/* A runtime's check of a job's result, in a sandbox of its own that is made after the job's end. */
#pragma once

#include "broker/worker.h"
#include "store/tape.h"

/* What a check finds in its workspace beside its own files. Ends in NULL. */
extern const char *const acceptance_names[];

/*
 * Sets `check` in a report that has the job's artifacts: its `verdict`, and the `id`, `citation`
 * and `exit_code` of its run. A check that was started before is not run again.
 */
int acceptance_check(const struct work *w, struct tape *job, json_t *report, struct error *err);
