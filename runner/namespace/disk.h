/* Measures the room that a job's writes take. */
#pragma once

#include "recorder/recorder.h"

struct disk_meter;

/*
 * What the places hold now does not count. `user_fd` is the user namespace in which to read them,
 * or -1. The target must outlive the meter; release it with free.
 */
struct disk_meter *disk_meter_new(const struct recorder_target *target, int scratch_fd, int user_fd,
                                  uint64_t limit_bytes);
/* The latest measurement, or with `exact` a new one. */
uint64_t disk_meter_read(struct disk_meter *meter, bool exact);
