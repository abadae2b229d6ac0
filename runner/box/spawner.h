/* The keeper's side of the helper that starts a box's commands. */
#pragma once

#include "base/buf.h"
#include "runner/box/orders.h"

/* What the sandbox is to run, and with which three descriptors. */
#define SPAWNER_PATH "/proc/self/fd/0"

struct spawner {
    int stdio[3];
    int fd;  /* readable when the command has ended, or the helper is gone */
    int pid; /* as the job sees it */
};

#define SPAWNER_INIT \
    { \
        .stdio = { -1, -1, -1 }, .fd = -1 \
    }

int spawner_open(struct spawner *s, struct error *err);
/* Once the sandbox is released: waits until the helper runs. */
int spawner_await(struct spawner *s, struct error *err);
void spawner_close(struct spawner *s);

/* Returns once the command's process exists. See enum order_kind for `words`. */
int spawner_start(struct spawner *s, struct order order, struct span words, const int stdio[3],
                  struct error *err);
void spawner_signal(struct spawner *s, int signal);
/* Does not wait: -EAGAIN while the command runs, -EPIPE if the helper is gone. */
int spawner_take_end(struct spawner *s, int *wait_status);
