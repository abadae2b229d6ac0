/* Answers the calls that the job's seccomp filter sends to its listener. */
#pragma once

#include "recorder/sensor.h"

/* Takes one waiting call. The feed's lock must be held. */
void listener_serve(const struct recorder_target *target, struct sensor *sensor,
                    struct decoder *decoder);
