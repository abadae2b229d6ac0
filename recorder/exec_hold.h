/*
 * Under the eBPF sensor, attaches to a thread for the moment of its exec, to hide the vDSO from the
 * new program. Debuggers and sanitizers in the job then work as they do outside.
 */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "recorder/recorder.h"

struct exec_hold {
    int fd; /* a fanotify group, which the caller closes */
    struct pool *pool;
    int load_fd; /* open while there is a pool */
    pthread_mutex_t lock;
    struct map held; /* threads that a worker has, or is about to have, attached to */
    uint64_t hidden; /* how many new programs were seen to */
};

int exec_hold_start(struct exec_hold *h, const struct recorder_target *target, struct error *err);
void exec_hold_stop(struct exec_hold *h); /* the job must be dead */
