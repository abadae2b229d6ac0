/* Makes, limits, reads and removes a job's cgroups. */
#include "runner/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "runner/procfile.h"

#define JOB_PREFIX "sandtape-job-"
/* Where we step aside to on v2, which gives no controller to the children of an inhabited cgroup.
 */
#define RECORDER_LEAF "sandtape-recorder"

enum {
    UNIFIED = CGROUP_CONTROLLERS,
    MAX_PIDS = 4 << 20,
    MIN_QUOTA_US = 1000,
    PERIOD_US = 100000,
};

struct node {
    int parent_fd;
    int fd;       /* holds the lock */
    int tasks_fd; /* on v1 */
};

struct cgroup {
    char name[64];
    struct node nodes[CGROUP_CONTROLLERS + 1]; /* one for each v1 controller, then UNIFIED */
    int version[CGROUP_CONTROLLERS];
    int fd[CGROUP_CONTROLLERS]; /* borrowed from a node */
    int kills_fd;               /* the folder that counts the job's kills for memory */
    int kills_version;
    bool stepped_aside;
};

static int open_folder(int dir_fd, const char *name)
{
    return openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int write_number(int dir_fd, const char *file, uint64_t number)
{
    char text[24];

    snprintf(text, sizeof(text), "%" PRIu64, number);
    return io_write_file(dir_fd, file, text);
}

/* Removes the job cgroups that nobody has locked. Returns how many are left. */
static int sweep(int parent_fd)
{
    AUTO(procfile_folder_drop) DIR *dir = procfile_folder(parent_fd, ".");
    int left = 0;

    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        if (!span_starts(span_of(entry->d_name), JOB_PREFIX))
            continue;
        AUTO(fd_drop) int fd = open_folder(parent_fd, entry->d_name);

        if (fd >= 0 && (flock(fd, LOCK_EX | LOCK_NB) < 0 ||
                        unlinkat(parent_fd, entry->d_name, AT_REMOVEDIR) < 0))
            left++;
    }
    return left;
}

static bool node_make(struct node *node, const char *name)
{
    sweep(node->parent_fd);
    /* Another run's sweep can take the folder before it is locked. */
    for (int attempt = 0; attempt < 100 && mkdirat(node->parent_fd, name, 0755) == 0; attempt++) {
        node->fd = open_folder(node->parent_fd, name);
        if (node->fd >= 0 && flock(node->fd, LOCK_EX) == 0 &&
            faccessat(node->parent_fd, name, F_OK, AT_EACCESS) == 0)
            return true;
        fd_drop(&node->fd);
    }
    return false;
}

static int open_if_ours(const char *path)
{
    AUTO(fd_drop) int fd = path ? open_folder(AT_FDCWD, path) : -1;

    return fd >= 0 && faccessat(fd, "cgroup.procs", W_OK, AT_EACCESS) == 0 ? fd_take(&fd) : -1;
}

static bool holds_only_us(int dir_fd, const char *procs_file)
{
    struct procfile procs;
    char own[24];

    snprintf(own, sizeof(own), "%d\n", getpid());
    return procfile_read(&procs, dir_fd, procs_file) && strcmp(procs.text, own) == 0;
}

static bool lists_controller(int dir_fd, const char *file, int controller)
{
    struct procfile list;

    return procfile_read(&list, dir_fd, file) &&
           procfile_lists(span_of(list.text), ' ', cgroup_controller_names[controller]);
}

static int switch_controller(int dir_fd, int controller, bool on)
{
    char change[16];

    snprintf(change, sizeof(change), "%c%s", on ? '+' : '-', cgroup_controller_names[controller]);
    return io_write_file(dir_fd, "cgroup.subtree_control", change);
}

/* Whether controllers may be switched on below `parent_fd`, if need be once we have left it. */
static bool vacate(struct cgroup *c, int parent_fd)
{
    struct procfile procs;

    /* Only the machine's root cgroup, which the rule exempts, has no type. */
    if (faccessat(parent_fd, "cgroup.type", F_OK, AT_EACCESS) < 0)
        return true;
    if (procfile_read(&procs, parent_fd, "cgroup.procs") && !procs.text[0])
        return true;
    if (!holds_only_us(parent_fd, "cgroup.procs") ||
        (mkdirat(parent_fd, RECORDER_LEAF, 0755) < 0 && errno != EEXIST))
        return false;
    c->stepped_aside = write_number(parent_fd, RECORDER_LEAF "/cgroup.procs", getpid()) == 0;
    return c->stepped_aside;
}

/* Leaves our cgroup as it was found, so that whoever manages it can put processes there again. */
static void step_back(int parent_fd)
{
    if (sweep(parent_fd) > 0 || !holds_only_us(parent_fd, RECORDER_LEAF "/cgroup.procs"))
        return;
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        if (lists_controller(parent_fd, "cgroup.subtree_control", i))
            switch_controller(parent_fd, i, false);
    if (write_number(parent_fd, "cgroup.procs", getpid()) == 0)
        unlinkat(parent_fd, RECORDER_LEAF, AT_REMOVEDIR);
}

static void make_unified(struct cgroup *c, const char *home, const bool *wanted)
{
    struct node *node = &c->nodes[UNIFIED];
    struct span own = span_of(home);
    struct span base = span_is(path_name(own), RECORDER_LEAF) ? path_parent(own) : own;
    AUTO(mem_drop) char *path = mem_dup(base.data, base.len);

    node->parent_fd = open_if_ours(path);
    if (node->parent_fd < 0 || !node_make(node, c->name))
        return;
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        if (!wanted[i] || !lists_controller(node->parent_fd, "cgroup.controllers", i))
            continue;
        if (lists_controller(node->parent_fd, "cgroup.subtree_control", i) ||
            (vacate(c, node->parent_fd) && switch_controller(node->parent_fd, i, true) == 0)) {
            c->version[i] = 2;
            c->fd[i] = node->fd;
        }
    }
}

static void make_legacy(struct cgroup *c, const struct cgroup_home *home, int controller)
{
    struct node *node = &c->nodes[controller];

    /* Controllers that are mounted together share one folder. */
    for (int i = 0; i < controller; i++)
        if (c->version[i] == 1 && strcmp(home->legacy[i], home->legacy[controller]) == 0)
            c->fd[controller] = c->fd[i];
    if (c->fd[controller] < 0) {
        node->parent_fd = open_if_ours(home->legacy[controller]);
        if (node->parent_fd < 0 || !node_make(node, c->name))
            return;
        node->tasks_fd = openat(node->fd, "tasks", O_WRONLY | O_CLOEXEC);
        c->fd[controller] = node->fd;
    }
    c->version[controller] = 1;
}

/* A run that was killed may have had a limit that this one has not. */
static void sweep_unused(const char *path)
{
    AUTO(fd_drop) int fd = open_if_ours(path);

    if (fd >= 0)
        sweep(fd);
}

static void find_kill_count(struct cgroup *c, const struct cgroup_home *home)
{
    const char *legacy = home->legacy[CGROUP_MEMORY], *ours = legacy ?: home->unified;

    c->kills_fd = -1;
    c->kills_version = legacy ? 1 : 2;
    if (c->version[CGROUP_MEMORY])
        c->kills_fd = open_folder(c->fd[CGROUP_MEMORY], ".");
    else if (home->is_private && ours)
        c->kills_fd = open_folder(AT_FDCWD, ours);
}

struct cgroup *cgroup_new(const struct cgroup_home *home, const bool wanted[CGROUP_CONTROLLERS])
{
    struct cgroup *c = mem_alloc(sizeof(*c));

    snprintf(c->name, sizeof(c->name), JOB_PREFIX "%d-%" PRIx64, gettid(), clock_monotonic_ns());
    for (size_t i = 0; i < COUNT_OF(c->nodes); i++)
        c->nodes[i] = (struct node){ -1, -1, -1 };
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        c->fd[i] = -1;
        if (wanted[i] && home->legacy[i])
            make_legacy(c, home, i);
        else
            sweep_unused(home->legacy[i]);
    }
    if (home->unified)
        make_unified(c, home->unified, wanted);
    find_kill_count(c, home);
    return c;
}

static void node_remove(struct node *node, const char *name)
{
    /* A task leaves its cgroup a moment after it can be waited for. The next sweep is the backstop.
     */
    for (int attempt = 0; node->fd >= 0 && attempt < 200; attempt++) {
        if (unlinkat(node->parent_fd, name, AT_REMOVEDIR) == 0 || errno != EBUSY)
            break;
        usleep(250);
    }
    fd_drop(&node->tasks_fd);
    fd_drop(&node->fd);
}

void cgroup_free(struct cgroup *c)
{
    if (!c)
        return;
    fd_drop(&c->kills_fd);
    for (size_t i = 0; i < COUNT_OF(c->nodes); i++) {
        node_remove(&c->nodes[i], c->name);
        if (i == UNIFIED && c->stepped_aside)
            step_back(c->nodes[i].parent_fd);
        fd_drop(&c->nodes[i].parent_fd);
    }
    free(c);
}

int cgroup_version(const struct cgroup *c, enum cgroup_controller controller)
{
    return c->version[controller];
}

int cgroup_unified_fd(const struct cgroup *c)
{
    return c->nodes[UNIFIED].fd;
}

/* Swap would let the job hold more than its limit. A kernel that counts none lacks those files. */
static int limit_memory(int fd, int version, uint64_t bytes)
{
    int rc = write_number(fd, version == 2 ? "memory.max" : "memory.limit_in_bytes", bytes);

    if (rc < 0)
        return rc;
    rc = version == 2 ? write_number(fd, "memory.swap.max", 0)
                      : write_number(fd, "memory.memsw.limit_in_bytes", bytes);
    if (rc == -ENOENT && version == 1)
        rc = write_number(fd, "memory.swappiness", 0);
    return rc == -ENOENT ? 0 : rc;
}

static int limit_cpu(int fd, int version, uint64_t thousandths)
{
    uint64_t period_us = thousandths < 1000 * MIN_QUOTA_US / PERIOD_US ? 10 * PERIOD_US : PERIOD_US;
    uint64_t quota_us = MIN(thousandths, 1000 * UINT64_C(65536)) * period_us / 1000;
    char both[48];

    snprintf(both, sizeof(both), "%" PRIu64 " %" PRIu64, quota_us, period_us);
    if (version == 2)
        return io_write_file(fd, "cpu.max", both);
    int rc = write_number(fd, "cpu.cfs_period_us", period_us);

    if (rc < 0)
        return rc;
    rc = write_number(fd, "cpu.cfs_quota_us", quota_us);
    /* v1 refuses a quota above an ancestor's, which is then the tighter limit. */
    return rc == -EINVAL ? 0 : rc;
}

int cgroup_limit(struct cgroup *c, enum cgroup_controller controller, uint64_t value,
                 struct error *err)
{
    int fd = c->fd[controller], version = c->version[controller];
    int rc = controller == CGROUP_MEMORY ? limit_memory(fd, version, value)
             : controller == CGROUP_CPU  ? limit_cpu(fd, version, value)
                                         : write_number(fd, "pids.max", MIN(value, MAX_PIDS));

    if (rc < 0)
        return error_set(err, rc, "set the %s limit of the job's cgroup",
                         cgroup_controller_names[controller]);
    return 0;
}

struct sandbox_cgroups cgroup_entrance(const struct cgroup *c)
{
    struct sandbox_cgroups entrance = { .unified_fd = cgroup_unified_fd(c) };

    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        if (c->nodes[i].fd >= 0)
            entrance.tasks_fds[entrance.tasks_count++] = c->nodes[i].tasks_fd;
    return entrance;
}

static int64_t read_value(int dir_fd, const char *file, const char *key)
{
    struct procfile f;

    procfile_read(&f, dir_fd, file);
    return procfile_value(&f, key);
}

struct cgroup_counters cgroup_read(const struct cgroup *c)
{
    bool v2 = c->version[CGROUP_MEMORY] == 2;
    const char *kills_file = c->kills_version == 2 ? "memory.events" : "memory.oom_control";
    struct procfile memory;

    procfile_read(&memory, c->fd[CGROUP_MEMORY], "memory.stat");
    return (struct cgroup_counters){
        .cpu_us = read_value(cgroup_unified_fd(c), "cpu.stat", "usage_usec"),
        .anon_bytes = procfile_value(&memory, v2 ? "anon" : "rss"),
        .cache_bytes = procfile_value(&memory, v2 ? "file" : "cache"),
        .oom_kills = read_value(c->kills_fd, kills_file, "oom_kill"),
        .refused_forks = read_value(c->fd[CGROUP_PIDS], "pids.events", "max"),
        .throttled_periods = read_value(c->fd[CGROUP_CPU], "cpu.stat", "nr_throttled"),
    };
}

int64_t cgroup_peak_tasks(const struct cgroup *c)
{
    struct procfile f;

    procfile_read(&f, c->fd[CGROUP_PIDS], "pids.peak");
    return strtoll(f.text, NULL, 10);
}
