/* Decides what machine a job gets, and gathers its parts. */
#pragma once

#include "runner/microvm/machine.h"

struct plan {
    struct policy policy; /* the job's, borrowed, with the limits that hold in the guest */
    struct backend_job job;
    struct hypervisor hypervisor;
    struct kernel kernel;
    struct share share;
    char *init;
    struct machine_spec machine;
};

/* `out` must not move, and is to be freed even on failure. */
int plan_make(const struct backend_job *job, struct plan *out, struct error *err);
void plan_free(struct plan *p);
