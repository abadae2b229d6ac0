/*
 * Answers the calls that the job's seccomp filter sends to its listener. Until such a call has
 * been received, a signal can make it fail with EINTR, so one thread is always free to receive.
 */
#pragma once

#include "recorder/sensor.h"

struct listener;

int listener_start(const struct recorder_target *target, struct sensor *sensor, struct feed *feed,
                   struct listener **out, struct error *err);
void listener_stop(struct listener *l); /* accepts NULL; the job must be dead */
