/* Cgroups where we may have them; otherwise rlimits, CPU affinity and sampling. */
#include "runner/limits.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "base/mem.h"

enum means {
    BY_NOTHING,
    BY_CGROUP_V1,
    BY_CGROUP_V2,
    BY_RLIMIT,
    BY_AFFINITY,
    BY_SAMPLING,
    BY_TIMER,
    BY_COUNTING,
};

static const char *const means_names[] = {
    [BY_NOTHING] = "nothing",
    [BY_CGROUP_V1] = "cgroup v1",
    [BY_CGROUP_V2] = "cgroup v2",
    [BY_RLIMIT] = "rlimit",
    [BY_AFFINITY] = "affinity and sampling",
    [BY_SAMPLING] = "sampling",
    [BY_TIMER] = "timer",
    [BY_COUNTING] = "counting",
};

static const enum limit_kind controlled[CGROUP_CONTROLLERS] = {
    [CGROUP_MEMORY] = LIMIT_MEMORY,
    [CGROUP_PIDS] = LIMIT_PIDS,
    [CGROUP_CPU] = LIMIT_CPUS,
};

enum {
    MAX_CPU_DEBT_US = 1000000, /* far above the error of sampling */
};

struct limits {
    const struct limit *set;
    struct cgroup *cgroup;
    enum means means[LIMIT_KINDS];
    bool was_over_memory;
    struct usage earlier;
    int64_t cpu_debt_us;
};

/* Before Linux 5.14 the limit counted all of a user's processes, in every namespace. */
static bool nproc_is_per_namespace(void)
{
    struct utsname system;

    return uname(&system) == 0 && strverscmp(system.release, "5.14") >= 0;
}

static enum means fallback_means(enum limit_kind kind, uint64_t value)
{
    switch (kind) {
    case LIMIT_TIMEOUT:
        return BY_TIMER;
    case LIMIT_MEMORY:
    case LIMIT_DISK:
        return BY_SAMPLING;
    case LIMIT_PIDS:
        return nproc_is_per_namespace() ? BY_RLIMIT : BY_SAMPLING;
    case LIMIT_CPUS:
        return value % 1000 == 0 ? BY_AFFINITY : BY_NOTHING;
    default:
        return BY_COUNTING;
    }
}

static int choose_means(struct limits *l, struct error *err)
{
    for (int kind = 0; kind < LIMIT_KINDS; kind++)
        if (l->set[kind].value)
            l->means[kind] = fallback_means(kind, l->set[kind].value);
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        enum limit_kind kind = controlled[i];
        uint64_t value = l->set[kind].value;
        int version = cgroup_version(l->cgroup, i);

        if (!value || !version)
            continue;
        int rc = cgroup_limit(l->cgroup, i, kind == LIMIT_PIDS ? value + INIT_TASKS : value, err);

        if (rc < 0)
            return rc;
        l->means[kind] = version == 1 ? BY_CGROUP_V1 : BY_CGROUP_V2;
    }
    if (!l->set[LIMIT_CPUS].asked || !l->set[LIMIT_CPUS].value || l->means[LIMIT_CPUS])
        return 0;
    int rc = error_fail(err, ENOTSUP,
                        "--cpus %g cannot be enforced: a fraction of a CPU needs "
                        "a cgroup with the cpu controller, and none is delegated to this process",
                        (double)l->set[LIMIT_CPUS].value / 1000);

    error_remedy(err,
                 "Ask for a whole number, or start sandtape with "
                 "`systemd-run %s--scope -p Delegate=yes`.",
                 geteuid() == 0 ? "" : "--user ");
    return rc;
}

int limits_create(const struct policy *policy, const struct cgroup_home *home, struct limits **out,
                  struct error *err)
{
    struct limits *l = mem_alloc(sizeof(*l));
    /* The memory controller also measures, so it is wanted with or without a limit. */
    const bool wanted[CGROUP_CONTROLLERS] = {
        [CGROUP_MEMORY] = true,
        [CGROUP_PIDS] = policy->limits[LIMIT_PIDS].value > 0,
        [CGROUP_CPU] = policy->limits[LIMIT_CPUS].value > 0,
    };

    l->set = policy->limits;
    l->cgroup = cgroup_new(home, wanted);
    int rc = choose_means(l, err);

    if (rc < 0)
        limits_free(l);
    else
        *out = l;
    return rc;
}

void limits_free(struct limits *l)
{
    if (l)
        cgroup_free(l->cgroup);
    free(l);
}

const struct cgroup *limits_cgroup(const struct limits *l)
{
    return l->cgroup;
}

static int bind_tasks(pid_t pid, uint64_t tasks)
{
    struct rlimit limit;

    if (prlimit(pid, RLIMIT_NPROC, NULL, &limit) < 0)
        return -1;
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, tasks + INIT_TASKS);
    return prlimit(pid, RLIMIT_NPROC, &limit, NULL);
}

static int bind_cpus(pid_t pid, uint64_t count)
{
    cpu_set_t allowed, chosen;
    /* Starting where the scheduler put us spreads concurrent runs over the machine. */
    int first = sched_getcpu();

    if (first < 0 || sched_getaffinity(pid, sizeof(allowed), &allowed) < 0)
        return -1;
    CPU_ZERO(&chosen);
    for (int i = 0; i < CPU_SETSIZE && (uint64_t)CPU_COUNT(&chosen) < count; i++)
        if (CPU_ISSET((first + i) % CPU_SETSIZE, &allowed))
            CPU_SET((first + i) % CPU_SETSIZE, &chosen);
    return sched_setaffinity(pid, sizeof(chosen), &chosen);
}

static struct rlimit callers_open_files;

static void note_open_files(void)
{
    getrlimit(RLIMIT_NOFILE, &callers_open_files);
}

int limits_bind(struct limits *l, pid_t job_pid, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    /* The recorder raises this process's own limit, which a later job must not inherit. */
    pthread_once(&once, note_open_files);
    prlimit(job_pid, RLIMIT_NOFILE, &callers_open_files, NULL);

    if (l->means[LIMIT_PIDS] == BY_RLIMIT && bind_tasks(job_pid, l->set[LIMIT_PIDS].value) < 0)
        return error_set(err, errno, "limit the job's processes");
    if (l->means[LIMIT_CPUS] == BY_AFFINITY &&
        bind_cpus(job_pid, l->set[LIMIT_CPUS].value / 1000) < 0)
        return error_set(err, errno, "limit the job's CPUs");
    return 0;
}

json_t *limits_describe(const struct limits *l)
{
    json_t *object = json_object();

    for (int kind = 0; kind < LIMIT_KINDS; kind++)
        if (l->set[kind].value)
            json_object_set_new(object, policy_limit_name(kind),
                                json_pack("{sIss}", "value", (json_int_t)l->set[kind].value,
                                          "enforced_by", means_names[l->means[kind]]));
    return object;
}

static bool is_sampled(const struct limits *l, enum limit_kind kind)
{
    return l->means[kind] == BY_SAMPLING || l->means[kind] == BY_RLIMIT ||
           l->means[kind] == BY_AFFINITY;
}

bool limits_need_census(const struct limits *l)
{
    return !cgroup_version(l->cgroup, CGROUP_MEMORY) || is_sampled(l, LIMIT_PIDS) ||
           is_sampled(l, LIMIT_CPUS);
}

static int larger_first(const void *a, const void *b)
{
    int64_t left = ((const struct census_member *)a)->memory_bytes;
    int64_t right = ((const struct census_member *)b)->memory_bytes;

    return (left < right) - (left > right);
}

/* Kills the largest processes until the rest fit. */
static bool cull(struct limits *l, struct census *census, int proc_fd, struct limit_verdict *v)
{
    int64_t limit = (int64_t)l->set[LIMIT_MEMORY].value;

    if (census->memory_bytes > limit)
        census_apportion(census, proc_fd);
    bool over = census->memory_bytes > limit;
    /* Until it calls exec, a child of vfork shows all its parent's memory again: look twice. */
    bool certain =
        over && (l->was_over_memory || census->count == 1 || census->memory_bytes / 2 > limit);

    l->was_over_memory = over && !certain;
    if (!certain)
        return false;
    qsort(census->members, census->count, sizeof(*census->members), larger_first);
    for (size_t i = 0; i < census->count && census->memory_bytes > limit; i++) {
        if (!census_signal(proc_fd, &census->members[i], SIGKILL) && errno != ESRCH &&
            errno != ENOENT)
            v->end_job = true;
        census->memory_bytes -= census->members[i].memory_bytes;
    }
    return true;
}

/* A job can widen its own affinity; this notices that it has. */
static bool outruns_cpus(struct limits *l, const struct usage *now)
{
    double cpus = (double)l->set[LIMIT_CPUS].value / 1000;
    int64_t elapsed_us = (now->time_ns - l->earlier.time_ns) / 1000;

    l->cpu_debt_us += now->cpu_us - l->earlier.cpu_us - (int64_t)(1.02 * cpus * (double)elapsed_us);
    l->cpu_debt_us = MAX(l->cpu_debt_us, 0);
    l->earlier = *now;
    return l->cpu_debt_us > MAX_CPU_DEBT_US;
}

static void judge(struct limit_verdict *v, enum limit_kind kind, bool hit, bool fatal)
{
    v->hit |= hit || fatal ? LIMIT_BIT(kind) : 0;
    v->end_job |= fatal;
}

struct limit_verdict limits_enforce(struct limits *l, struct reading *r, int proc_fd)
{
    struct limit_verdict v = { .oom_killed = r->counters.oom_kills > 0 };
    int64_t tasks = (int64_t)l->set[LIMIT_PIDS].value;

    if (is_sampled(l, LIMIT_MEMORY) && cull(l, &r->census, proc_fd, &v))
        v.oom_killed = true;
    judge(&v, LIMIT_MEMORY, v.oom_killed, false);
    judge(&v, LIMIT_PIDS, tasks && r->counters.refused_forks > 0, false);
    /*
     * Nothing reports a fork that an rlimit refused, so reaching it counts. The margin is for a
     * census, which takes time and can count processes that never lived at once.
     */
    if (is_sampled(l, LIMIT_PIDS))
        judge(&v, LIMIT_PIDS, MAX(r->observed.most_processes, r->census.tasks) >= tasks,
              r->census.tasks > (l->means[LIMIT_PIDS] == BY_RLIMIT ? 2 * tasks + 16 : tasks));
    judge(&v, LIMIT_CPUS, r->counters.throttled_periods > 0,
          is_sampled(l, LIMIT_CPUS) && outruns_cpus(l, &r->usage));
    judge(&v, LIMIT_DISK, false,
          is_sampled(l, LIMIT_DISK) && (uint64_t)r->usage.disk_bytes >= l->set[LIMIT_DISK].value);
    return v;
}
