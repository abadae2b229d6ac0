/* The seccomp filter that stops the job for the ptrace sensor, on the calls of interest only. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>

#include "base/error.h"

/* The caller frees `out->filter`. */
int trace_filter_build(bool keeps_inputs, bool replays, struct sock_fprog *out, struct error *err);
