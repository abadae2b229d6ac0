/* A guest's one job, run on the namespace backend and recorded through the uplink. */
#pragma once

#include <stdatomic.h>

#include "runner/microvm/relay.h"

/* The caller sets the first three, and keeps it all for as long as the process lives. */
struct guest_job {
    struct uplink *uplink;
    int port_fd;
    struct order order;

    struct relay *relay;
    struct gateway *gateway;
    struct redactor *redactor;
    struct backend *backend;
    atomic_bool finished; /* the result is on its way, so the host may hang up */
};

/* Greets the host, and takes its order. */
int guest_job_fetch(struct uplink *uplink, struct order *out, struct error *err);
/* Leaves the job waiting just before its exec. */
int guest_job_open(struct guest_job *g, struct error *err);
/* Waits until the host has a tape, runs the job, and sends the result. */
int guest_job_run(struct guest_job *g, struct error *err);
