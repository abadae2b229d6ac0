/* What the job uses: from its cgroups where they count it, else from its /proc and its events. */
#pragma once

#include "runner/census.h"
#include "runner/cgroup.h"
#include "runner/namespace/sandbox.h"
#include "runner/observer.h"

enum {
    INIT_TASKS = 1 /* the kernel counts the sandbox's init as one of the job's */
};

struct usage {
    int64_t time_ns; /* monotonic */
    int64_t cpu_us;
    int64_t anon_bytes;
    int64_t cache_bytes; /* -1 without a memory cgroup */
    int64_t read_bytes;
    int64_t write_bytes;
    int64_t disk_bytes;
    int64_t processes;
    int64_t peak_memory_bytes; /* so far, page cache apart */
};

/* Fill in the first four members and call meter_start. All is borrowed. One thread at a time. */
struct meter {
    const struct cgroup *cgroup;
    const struct sandbox *sandbox;
    struct observer *observer;
    int proc_fd;
    int64_t setup_cpu_us;
    int64_t sampled_peak_tasks;
    struct usage latest;
};

struct reading {
    struct usage usage;
    struct cgroup_counters counters;
    struct observed observed;
    struct census census; /* empty unless asked for */
};

void meter_start(struct meter *m);
/* A census costs three files for each process. */
struct reading meter_read(struct meter *m, bool with_census);
void reading_free(struct reading *r);
/* The most processes and threads that the job was seen to have at once. */
int64_t meter_peak_tasks(const struct meter *m);

int usage_emit(const struct usage *u, struct sink *sink);
