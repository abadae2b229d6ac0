/*
 * Holds each open of a file that the job can write, through fanotify, so that what the file holds
 * can be kept first. Each held open also lends the recorder a descriptor, which stays good whatever
 * becomes of the file's name; the record of that open, from the same thread, collects it.
 */
#pragma once

#include "base/map.h"
#include "recorder/decoder.h"
#include "recorder/handover.h"
#include "recorder/ring.h"

struct gate {
    int fd;
    struct map loans; /* thread -> struct loan */
    struct handover handover;
};

int gate_open(struct gate *g, struct error *err);
int gate_guard(struct gate *g, const struct recorder_target *target, struct error *err);
/* Holds no further opens. Closing `fd` is left to the caller, since that takes milliseconds. */
void gate_lift(struct gate *g);

/* Decodes the ring up to a position. */
typedef void gate_drain_fn(void *context, uint64_t end);

/* Answers the opens that are waiting. */
void gate_serve(struct gate *g, struct decoder *d, const struct ring *ring, gate_drain_fn *drain,
                void *context);

void gate_lend(struct gate *g, pid_t tid, int fd, bool readable); /* takes `fd` */
/* Gives the record what its thread was lent, if anything. */
void gate_collect(struct gate *g, struct record *r);
