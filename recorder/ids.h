/* Chooses the ID of the next process or thread in the job's PID namespace. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Gives a socket to a helper in that namespace, whose own ID is `helper_id`. */
int ids_open(pid_t job_pid, uint32_t helper_id, int *out_fd, struct error *err);
/* The next to be made gets `id`, if that is free. */
int ids_choose(int fd, uint32_t id);
