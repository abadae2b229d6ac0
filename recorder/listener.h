/*
 * Answers the calls that the job's seccomp filter sends to its listener. Until such a call has
 * been received, a signal can make it fail with EINTR, so one thread is always free to receive.
 */
#pragma once

#include "recorder/pool.h"
#include "recorder/sensor.h"

struct listener {
    const struct recorder_target *target;
    struct sensor *sensor;
    struct feed *feed;
    struct pool *pool; /* to stop, once the job is dead */
};

int listener_start(struct listener *l, struct error *err);
