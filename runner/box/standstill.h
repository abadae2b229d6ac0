/* Holds all of a box's processes still, with signals, which need neither root nor a cgroup. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/map.h"

/* Set the first two members. */
struct standstill {
    int proc_fd;
    int helper_pid;
    struct map seen; /* pid -> whether it was we who stopped it */
};

/* Returns how many processes there are, once all are stopped. May be called again meanwhile. */
size_t standstill_begin(struct standstill *s);
void standstill_end(struct standstill *s); /* harmless unless begun */
