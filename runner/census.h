/* The job's processes, counted and signalled through the /proc of its own PID namespace. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct census_member {
    int pid;              /* as the job sees it */
    bool stopped;         /* by a signal */
    int64_t memory_bytes; /* resident, anonymous or shared, and so not to be dropped */
};

/* A zeroed census is empty. The sandbox's init is no member. */
struct census {
    struct census_member *members;
    size_t count;
    int64_t tasks; /* threads, all told */
    int64_t memory_bytes;
    /* Of the living and of the children that they have waited for: */
    int64_t cpu_us;
    int64_t read_bytes;
    int64_t write_bytes;
};

struct census census_take(int proc_fd);
void census_free(struct census *c);

/* Counts pages that members share once in all, not once for each. Slower than census_take. */
void census_apportion(struct census *c, int proc_fd);
bool census_signal(int proc_fd, const struct census_member *member, int signal);
