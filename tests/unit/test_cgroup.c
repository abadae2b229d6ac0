/*
 * Finding our cgroups, and making a job's on a pure v2 host. The v2 tree is a mock in a temporary
 * folder: this file replaces mkdirat, unlinkat and write with ones that keep the kernel's rules.
 */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cmocka.h>

#include "base/io.h"
#include "base/mem.h"
#include "runner/limits.h"
#include "runner/procfile.h"

static char root[PATH_MAX];
static char scope[PATH_MAX + 16];
static const bool all_controllers[CGROUP_CONTROLLERS] = { true, true, true };

static void put(const char *folder, const char *name, const char *text)
{
    AUTO(mem_drop) char *path = mem_printf("%s/%s", folder, name);
    AUTO(fd_drop) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);

    assert_int_equal(syscall(SYS_write, fd, text, strlen(text)), strlen(text));
}

static const char *get(const char *folder, const char *name)
{
    static struct procfile file;
    AUTO(fd_drop) int fd = open(folder, O_RDONLY);

    return procfile_read(&file, fd, name) ? file.text : "absent";
}

static char *path_of(int fd, const char *name)
{
    AUTO(mem_drop) char *link = mem_printf("/proc/self/fd/%d/%s", fd, name);

    return realpath(link, NULL);
}

static void populate(const char *folder)
{
    static const char *const files[] = { "cgroup.procs", "cgroup.subtree_control", "cgroup.type",
                                         "memory.max",   "memory.swap.max",        "pids.max",
                                         "cpu.max" };

    for (size_t i = 0; i < COUNT_OF(files); i++)
        put(folder, files[i], "");
}

int mkdirat(int fd, const char *name, mode_t mode)
{
    if (syscall(SYS_mkdirat, fd, name, mode) < 0)
        return -1;
    AUTO(mem_drop) char *folder = path_of(fd, name);

    populate(folder);
    return 0;
}

static int remove_entry(const char *path, const struct stat *st, int type, struct FTW *where)
{
    (void)st;
    (void)where;
    return (int)syscall(SYS_unlinkat, AT_FDCWD, path, type == FTW_DP ? AT_REMOVEDIR : 0);
}

int unlinkat(int fd, const char *name, int flag)
{
    AUTO(mem_drop) char *folder = path_of(fd, name);

    (void)flag;
    if (folder && get(folder, "cgroup.procs")[0])
        errno = EBUSY;
    else if (folder)
        return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return -1;
}

static int switch_controller(const char *folder, const char *change)
{
    AUTO(mem_drop) char *before = mem_strdup(get(folder, "cgroup.subtree_control"));
    AUTO(buf_free) struct buf after = { 0 };

    if (change[0] == '+' && get(folder, "cgroup.procs")[0])
        return EBUSY;
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        const char *name = cgroup_controller_names[i];

        if (strcmp(change + 1, name) == 0 ? change[0] == '+' : strstr(before, name) != NULL)
            buf_printf(&after, "%s%s", after.len ? " " : "", name);
    }
    put(folder, "cgroup.subtree_control", buf_text(&after));
    return 0;
}

static int move_process(const char *folder, const char *pid)
{
    AUTO(mem_drop) char *line = mem_printf("%s\n", pid);
    AUTO(mem_drop) char *leaf = mem_printf("%s/sandtape-recorder", scope);
    const char *const places[] = { scope, leaf };

    if (get(folder, "cgroup.subtree_control")[0])
        return EBUSY;
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (strcmp(get(places[i], "cgroup.procs"), line) == 0)
            put(places[i], "cgroup.procs", "");
    put(folder, "cgroup.procs", line);
    return 0;
}

ssize_t write(int fd, const void *buf, size_t n)
{
    char link[40], path[PATH_MAX] = "";

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    if (!root[0] || readlink(link, path, sizeof(path) - 1) < 0 || !span_starts(span_of(path), root))
        return syscall(SYS_write, fd, buf, n);
    AUTO(mem_drop) char *text = mem_dup(buf, n);
    char *name = strrchr(path, '/');

    *name++ = '\0';
    errno = 0;
    if (strcmp(name, "cgroup.subtree_control") == 0)
        errno = switch_controller(path, text);
    else if (strcmp(name, "cgroup.procs") == 0)
        errno = move_process(path, text);
    else
        return syscall(SYS_write, fd, buf, n);
    return errno ? -1 : (ssize_t)n;
}

/* A delegated scope that holds this process alone. */
static int make_tree(void **state)
{
    AUTO(mem_drop) char *own = mem_printf("%d\n", getpid());
    char name[] = "/tmp/sandtape-cgroup-XXXXXX";

    (void)state;
    if (!mkdtemp(name) || !realpath(name, root))
        return -1;
    snprintf(scope, sizeof(scope), "%s/job.scope", root);
    mkdir(scope, 0755);
    populate(scope);
    put(scope, "cgroup.controllers", "cpu io memory pids\n");
    put(scope, "cgroup.procs", own);
    return 0;
}

static int remove_tree(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static void our_cgroups_are_found(void **state)
{
    static const struct {
        const char *mounts, *membership, *unified, *memory, *cpu;
    } cases[] = {
        { "30 23 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n",
          "0::/user.slice/a:b.scope\n", "/sys/fs/cgroup/user.slice/a:b.scope", "", "" },
        { "1 0 0:1 / /c/unified rw - cgroup2 cgroup2 rw\n"
          "2 0 0:2 / /c/cpuset rw - cgroup cgroup rw,cpuset\n"
          "3 0 0:3 / /c/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
          "4 0 0:4 / /c/memory rw - cgroup cgroup rw,memory\n",
          "4:memory:/m\n3:cpu,cpuacct:/\n2:cpuset:/s\n0::/\n", "/c/unified", "/c/memory/m",
          "/c/cpu,cpuacct" },
        /* A container that sees only its own part of the tree, at a path with a space. */
        { "4 0 0:4 /docker/ab /my\\040c rw - cgroup cgroup rw,memory\n", "4:memory:/docker/ab/x\n",
          "", "/my c/x", "" },
        { "4 0 0:4 /docker/ab /c rw - cgroup cgroup rw,memory\n", "4:memory:/docker/abc\n", "", "",
          "" },
        { "1 0 0:1 / /c rw - cgroup2 cgroup2 rw\n", "0::/../outside\n", "", "", "" },
        { "nonsense\n\n- -\n", "0::/\n:\n", "", "", "" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(cgroup_home_free)
        struct cgroup_home home =
            cgroup_home_parse(span_of(cases[i].mounts), span_of(cases[i].membership));

        assert_string_equal(home.unified ?: "", cases[i].unified);
        assert_string_equal(home.legacy[CGROUP_MEMORY] ?: "", cases[i].memory);
        assert_string_equal(home.legacy[CGROUP_CPU] ?: "", cases[i].cpu);
    }
}

static void a_delegated_scope_is_vacated_used_and_restored(void **state)
{
    AUTO(mem_drop) char *own = mem_strdup(get(scope, "cgroup.procs"));
    struct cgroup *c = cgroup_new(&(struct cgroup_home){ .unified = scope }, all_controllers);
    AUTO(mem_drop) char *job = path_of(cgroup_unified_fd(c), ".");

    (void)state;
    assert_true(span_starts(span_of(job), scope));
    assert_string_equal(get(scope, "sandtape-recorder/cgroup.procs"), own);
    assert_string_equal(get(scope, "cgroup.subtree_control"), "memory pids cpu");
    assert_int_equal(cgroup_limit(c, CGROUP_MEMORY, 1 << 20, NULL), 0);
    assert_int_equal(cgroup_limit(c, CGROUP_PIDS, 65, NULL), 0);
    assert_int_equal(cgroup_limit(c, CGROUP_CPU, 1500, NULL), 0);
    assert_int_equal(cgroup_entrance(c).tasks_count, 0);
    assert_string_equal(get(job, "memory.max"), "1048576");
    assert_string_equal(get(job, "memory.swap.max"), "0");
    assert_string_equal(get(job, "pids.max"), "65");
    assert_string_equal(get(job, "cpu.max"), "150000 100000");
    cgroup_free(c);
    assert_false(exists(job));
    assert_string_equal(get(scope, "cgroup.procs"), own);
    assert_string_equal(get(scope, "cgroup.subtree_control"), "");
    assert_string_equal(get(scope, "sandtape-recorder/cgroup.procs"), "absent");
}

static void a_second_run_goes_beside_the_first(void **state)
{
    AUTO(mem_drop) char *leaf = mem_printf("%s/sandtape-recorder", scope);
    struct cgroup *first = cgroup_new(&(struct cgroup_home){ .unified = scope }, all_controllers);
    struct cgroup *second = cgroup_new(&(struct cgroup_home){ .unified = leaf }, all_controllers);
    AUTO(mem_drop) char *parent = path_of(cgroup_unified_fd(second), "..");
    AUTO(mem_drop) char *first_job = path_of(cgroup_unified_fd(first), ".");

    (void)state;
    assert_string_equal(parent, scope);
    assert_true(exists(first_job));
    assert_int_equal(cgroup_version(second, CGROUP_MEMORY), 2);
    cgroup_free(first);
    assert_string_equal(get(scope, "cgroup.subtree_control"), "memory pids cpu");
    cgroup_free(second);
}

static void v2_counters_are_read(void **state)
{
    struct cgroup *c = cgroup_new(&(struct cgroup_home){ .unified = scope }, all_controllers);
    AUTO(mem_drop) char *job = path_of(cgroup_unified_fd(c), ".");

    (void)state;
    put(job, "memory.stat", "anon_thp 9\nfile_mapped 9\nanon 4096\nfile 8192\n");
    put(job, "memory.events", "max 7\noom 3\noom_kill 2\noom_group_kill 0\n");
    put(job, "pids.events", "max 5\n");
    put(job, "cpu.stat", "usage_usec 1234\nnr_periods 9\nnr_throttled 6\n");
    struct cgroup_counters got = cgroup_read(c), want = { 1234, 4096, 8192, 2, 5, 6 };

    assert_memory_equal(&got, &want, sizeof(got));
    cgroup_free(c);
}

static const char *means_of(const json_t *limits, const char *name)
{
    return json_string_value(json_object_get(json_object_get(limits, name), "enforced_by"));
}

static void a_shared_scope_is_left_alone(void **state)
{
    const struct cgroup_home home = { .unified = scope };
    AUTO(mem_drop) char *procs = mem_printf("1\n%d\n", getpid());
    AUTO(policy_free) struct policy policy;
    struct limits *limits = NULL;
    struct error err = { 0 };

    (void)state;
    policy_init(&policy);
    put(scope, "cgroup.procs", procs);
    assert_int_equal(limits_create(&policy, &home, &limits, &err), 0);
    json_t *described = limits_describe(limits);

    assert_true(cgroup_unified_fd(limits_cgroup(limits)) >= 0);
    assert_string_equal(means_of(described, "memory"), "sampling");
    assert_string_equal(get(scope, "cgroup.procs"), procs);
    json_decref(described);
    limits_free(limits);

    assert_int_equal(policy_set_flag(&policy, "cpus", "0.5", &err), 0);
    assert_int_equal(limits_create(&policy, &home, &limits, &err), -ENOTSUP);
    assert_non_null(strstr(err.remedy, "Delegate=yes"));
}

static void kills_in_our_own_cgroup_count_only_if_it_is_private(void **state)
{
    (void)state;
    put(scope, "cgroup.controllers", "\n");
    put(scope, "memory.events", "oom 4\noom_kill 3\n");
    for (int is_private = 0; is_private < 2; is_private++) {
        const struct cgroup_home home = { .unified = scope, .is_private = is_private };
        struct cgroup *c = cgroup_new(&home, all_controllers);

        assert_int_equal(cgroup_read(c).oom_kills, is_private ? 3 : -1);
        cgroup_free(c);
    }
}

static void a_controller_that_was_not_delegated_is_not_used(void **state)
{
    (void)state;
    put(scope, "cgroup.controllers", "cpuset memory pids\n");
    struct cgroup *c = cgroup_new(&(struct cgroup_home){ .unified = scope }, all_controllers);

    assert_int_equal(cgroup_version(c, CGROUP_PIDS), 2);
    assert_int_equal(cgroup_version(c, CGROUP_CPU), 0);
    cgroup_free(c);
}

static void only_abandoned_cgroups_are_swept(void **state)
{
    AUTO(fd_drop) int fd = open(scope, O_RDONLY);

    (void)state;
    mkdirat(fd, "sandtape-job-1-abc", 0755);
    mkdirat(fd, "somebody-else", 0755);
    cgroup_free(cgroup_new(&(struct cgroup_home){ .unified = scope }, all_controllers));
    assert_string_equal(get(scope, "sandtape-job-1-abc/cgroup.procs"), "absent");
    assert_string_equal(get(scope, "somebody-else/cgroup.procs"), "");
}

#define MOCKED(test) cmocka_unit_test_setup_teardown(test, make_tree, remove_tree)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(our_cgroups_are_found),
        MOCKED(a_delegated_scope_is_vacated_used_and_restored),
        MOCKED(a_second_run_goes_beside_the_first),
        MOCKED(v2_counters_are_read),
        MOCKED(a_shared_scope_is_left_alone),
        MOCKED(kills_in_our_own_cgroup_count_only_if_it_is_private),
        MOCKED(a_controller_that_was_not_delegated_is_not_used),
        MOCKED(only_abandoned_cgroups_are_swept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
