/*
 * Holds each open of a file that the job can write, through fanotify, so that what the file holds
 * can be kept first. A thread of its own answers them.
 */
#pragma once

#include "recorder/handover.h"
#include "recorder/loans.h"
#include "recorder/ring.h"
#include "recorder/sensor.h"

/* Decodes the ring up to a position. The feed's lock is held. */
typedef void gate_drain_fn(void *context, uint64_t end);

struct gate {
    /* The caller's, set before gate_start. */
    struct feed *feed;
    const struct ring *ring;
    gate_drain_fn *drain;
    void *context;

    int fd, stop_fd;
    int backlog_fd; /* an eventfd, written when many loans wait for the decoder */
    struct loans loans;
    struct handover handover;
    pthread_t thread;
    bool running;
};

int gate_open(struct gate *g, struct error *err);
int gate_start(struct gate *g, const struct recorder_target *target, struct error *err);
/* Holds no further opens. The loans stay. */
void gate_stop(struct gate *g);
/* Closing `fd` is left to the caller, since that takes milliseconds. */
void gate_close(struct gate *g);
