/*
 * The cgroups of one job. They lie below our own, so that the limits which hold for us hold for
 * the job too. Each is locked while in use; making one sweeps away those of killed recorders.
 */
#pragma once

#include "runner/cgroup_home.h"
#include "runner/namespace/sandbox.h"

struct cgroup;

/* Takes as many of the `wanted` controllers as it can have, which may be none. */
struct cgroup *cgroup_new(const struct cgroup_home *home, const bool wanted[CGROUP_CONTROLLERS]);
void cgroup_free(struct cgroup *c); /* accepts NULL; the job must be gone */

int cgroup_version(const struct cgroup *c, enum cgroup_controller controller); /* 1, 2, or 0 */
int cgroup_unified_fd(const struct cgroup *c); /* the job's v2 folder, or -1 */

/* Bytes, tasks or thousandths of a CPU. */
int cgroup_limit(struct cgroup *c, enum cgroup_controller controller, uint64_t value,
                 struct error *err);
struct sandbox_cgroups cgroup_entrance(const struct cgroup *c); /* its descriptors are borrowed */

/* Each is -1 when no cgroup counts it. */
struct cgroup_counters {
    int64_t cpu_us;
    int64_t anon_bytes;
    int64_t cache_bytes;
    int64_t oom_kills;
    int64_t refused_forks;
    int64_t throttled_periods;
};

struct cgroup_counters cgroup_read(const struct cgroup *c);
int64_t cgroup_peak_tasks(const struct cgroup *c); /* 0 when unknown */
