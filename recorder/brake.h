/* Back-pressure for the eBPF sensor: freezes the job while the recorder is far behind. */
#pragma once

#include <pthread.h>

#include "bpf/wire.h"
#include "recorder/ring.h"

struct brake {
    const struct ring *records;
    struct wire_state *state;
    struct ring alarms;
    int alarms_fd;
    int freeze_fd;
    int stop_fd;
    pthread_t thread;
    bool running;
};

/* It has a thread of its own, since the recorder's may be busy with one large file. */
int brake_start(struct brake *b, const struct ring *records, struct wire_state *state,
                int alarms_fd, int cgroup_fd, struct error *err);
void brake_stop(struct brake *b); /* accepts a zeroed one */
