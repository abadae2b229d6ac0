/* One loaded and attached copy of the eBPF sensor, which serves one run at a time. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/span.h"

enum {
    EBPF_TRACEPOINTS = 6,
    EBPF_HOOKS = 4,
};

/* Nothing but descriptors, so that it can be passed to another process. */
struct ebpf_object {
    int records, alarms, state;
    int hooks[EBPF_HOOKS]; /* programs for the job's cgroup */
    int tracepoints[EBPF_TRACEPOINTS];
    int links[EBPF_TRACEPOINTS];
};

enum {
    EBPF_OBJECT_FDS = sizeof(struct ebpf_object) / sizeof(int)
};

struct span ebpf_object_image(void);

/* Loading leaves the links out; attaching adds those that are missing. */
int ebpf_object_load(struct ebpf_object *out, struct error *err);
int ebpf_object_attach(struct ebpf_object *o, struct error *err);
void ebpf_object_close(struct ebpf_object *o);

/* The hooks last as long as the descriptors put in `links`, or the cgroup. */
int ebpf_object_hook(const struct ebpf_object *o, int cgroup_fd, int links[EBPF_HOOKS],
                     struct error *err);

/* How often the kernel has skipped a program because it was already running on that CPU. */
uint64_t ebpf_object_misses(const struct ebpf_object *o);
