/* The state that the inspect_*.c files share. */
#pragma once

#include <stdatomic.h>

#include "recorder/inspect.h"

struct inspector {
    struct sink *sink;
    const char *debug_folder;         /* holds .build-id/ */
    atomic_int_fast64_t unwinding_ns; /* spent on backtraces so far */
};
