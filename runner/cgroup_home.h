/* Where this process's own cgroups are mounted, on v1, hybrid and pure v2 hosts. */
#pragma once

#include "base/span.h"

enum cgroup_controller {
    CGROUP_MEMORY,
    CGROUP_PIDS,
    CGROUP_CPU,
    CGROUP_CONTROLLERS,
};

extern const char *const cgroup_controller_names[CGROUP_CONTROLLERS];

/* Folders; NULL where the hierarchy is not mounted, or its mounts do not reach our cgroup. */
struct cgroup_home {
    char *unified;
    char *legacy[CGROUP_CONTROLLERS];
    bool is_private; /* they hold nothing but one run, so a kill for memory there is its job's */
};

/* From the text of /proc/self/mountinfo and /proc/self/cgroup. */
struct cgroup_home cgroup_home_parse(struct span mountinfo, struct span membership);
struct cgroup_home cgroup_home_find(void);
void cgroup_home_free(struct cgroup_home *home);
