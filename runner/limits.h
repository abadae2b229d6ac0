/* Holds a job to its limits on memory, CPU, processes and disk, by the best means at hand. */
#pragma once

#include "runner/usage.h"

#define LIMIT_BIT(kind) (1u << (kind))
/* A job that hits one of these is killed. */
#define FATAL_LIMITS (LIMIT_BIT(LIMIT_OUTPUT) | LIMIT_BIT(LIMIT_DISK))

struct limits;

/* Fails if a limit that was asked for cannot be enforced. The policy must outlive the result. */
int limits_create(const struct policy *policy, const struct cgroup_home *home, struct limits **out,
                  struct error *err);
void limits_free(struct limits *l); /* accepts NULL; the job must be gone */
const struct cgroup *limits_cgroup(const struct limits *l);

/* Puts what no cgroup enforces on the job's first process, before it runs. */
int limits_bind(struct limits *l, pid_t job_pid, struct error *err);

/* A new object: for each limit in force, its "value" and what it is "enforced_by". */
json_t *limits_describe(const struct limits *l);
/* Whether limits_enforce needs a census in every reading. */
bool limits_need_census(const struct limits *l);

struct limit_verdict {
    unsigned hit; /* of LIMIT_BIT */
    bool end_job;
    bool oom_killed; /* a process was killed for want of memory */
};

/* Judges a reading. Where memory is only sampled, this does the kernel's killing too. */
struct limit_verdict limits_enforce(struct limits *l, struct reading *r, int proc_fd);
