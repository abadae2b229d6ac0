/* Chooses the job's IDs, and makes and enters user namespaces. */
#include "runner/namespace/identity.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/mem.h"

/* Root's jobs are this user inside, and on the host the same number above a base nobody uses. */
#define JOB_ID 1000U
#define ID_COUNT 4294967295U
#define INITIAL_USER_NAMESPACE 0xEFFFFFFDU /* its inode number, fixed by the kernel */

const char *sandbox_user_name(const struct store_owner *owner)
{
    bool usable = owner->uid != 0 && owner->name && *owner->name && !strpbrk(owner->name, ":\n");

    return usable ? owner->name : "sandtape";
}

bool identity_is_privileged(void)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct caps[2] = { 0 };
    struct stat st;

    if (geteuid() != 0 || syscall(SYS_capget, &header, caps) < 0)
        return false;
    if (stat("/proc/self/ns/user", &st) == 0 && st.st_ino != INITIAL_USER_NAMESPACE)
        return false;
    return caps[0].effective & (1U << CAP_SYS_ADMIN);
}

static int choose_unprivileged(struct identity *out, struct error *err)
{
    uid_t uid = geteuid();
    gid_t gid = getegid();
    struct stat proc;

    if (stat("/proc/self/ns", &proc) < 0 || stat("/proc", &proc) < 0)
        return error_set(err, errno, "look into /proc");
    /* /proc belongs to the host's root, whatever number that user has here. */
    if (uid == 0 && proc.st_uid == 0) {
        error_format(err, 0,
                     "this root user lacks CAP_SYS_ADMIN over the host, so cannot give "
                     "the job an identity other than root");
        error_remedy(err, "run sandtape as an ordinary user, or in a privileged container");
        return -EPERM;
    }
    *out = (struct identity){
        .uid = uid ? uid : JOB_ID, .gid = gid ? gid : JOB_ID, .host_uid = uid, .host_gid = gid
    };
    return 0;
}

static void choose_privileged(const struct store_owner *owner, struct identity *out)
{
    *out = (struct identity){
        .privileged = true,
        .for_root = owner->uid == 0,
        .uid = owner->uid ? owner->uid : JOB_ID,
        .host_uid = owner->uid ? owner->uid : SANDBOX_ID_BASE + JOB_ID,
        .gid = owner->uid && owner->gid ? owner->gid : JOB_ID,
        .host_gid = owner->uid && owner->gid ? owner->gid : SANDBOX_ID_BASE + JOB_ID,
    };
    if (out->for_root || !owner->name)
        return;

    gid_t groups[COUNT_OF(out->groups)];
    int count = COUNT_OF(groups);

    getgrouplist(owner->name, owner->gid, groups, &count);
    for (int i = 0; i < MIN(count, (int)COUNT_OF(groups)); i++)
        if (groups[i] != 0)
            out->groups[out->group_count++] = groups[i];
}

int identity_choose(const struct sandbox_spec *spec, struct identity *out, struct error *err)
{
    const struct sandbox_root *root = &spec->root;
    int rc = 0;

    if (identity_is_privileged())
        choose_privileged(spec->owner, out);
    else
        rc = choose_unprivileged(out, err);
    if (rc < 0 || !root->folder)
        return rc;
    out->is_root = spec->policy->user_root;
    if (out->is_root) {
        out->uid = out->gid = 0;
    } else if (root->user_name) {
        if (root->uid == 0 || root->uid == ID_COUNT || root->gid == ID_COUNT ||
            strpbrk(root->user_name, ":\n"))
            return error_fail(err, EINVAL, "a job cannot be the user %s with ID %u",
                              root->user_name, root->uid);
        out->uid = root->uid;
        out->gid = root->gid;
    }
    if (out->for_root && out->uid < SANDBOX_ID_COUNT && out->gid < SANDBOX_ID_COUNT) {
        out->host_uid = SANDBOX_ID_BASE + out->uid;
        out->host_gid = SANDBOX_ID_BASE + out->gid;
        out->has_range = true;
    }
    out->has_range |= out->privileged && out->is_root;
    return 0;
}

/* Runs `start` to its end in a process that shares our memory, and leaves it to be reaped. */
static pid_t run_sibling(int (*start)(void *), void *argument, int flags)
{
    _Alignas(16) char stack[64 * 1024];
    sigset_t all, old;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pid_t pid =
        clone(start, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | CLONE_FILES | flags, argument);
    if (pid < 0)
        pid = -errno;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return pid;
}

static void reap_sibling(pid_t pid)
{
    while (waitpid(pid, NULL, __WALL) < 0 && errno == EINTR)
        continue;
}

static int do_nothing(void *unused)
{
    (void)unused;
    return 0;
}

/* A process keeps its user namespace until it is reaped, which is long enough to set it up. */
static int make_namespace(const char *uid_map, const char *gid_map)
{
    pid_t pid = run_sibling(do_nothing, NULL, CLONE_NEWUSER);
    char path[32];

    if (pid < 0)
        return pid;
    snprintf(path, sizeof(path), "/proc/%d", pid);
    AUTO(fd_drop) int proc = open(path, O_PATH | O_CLOEXEC);
    int rc = proc < 0 ? -errno : io_write_file(proc, "uid_map", uid_map);

    if (rc >= 0)
        rc = io_write_file(proc, "gid_map", gid_map);
    if (rc >= 0 && (rc = openat(proc, "ns/user", O_RDONLY | O_CLOEXEC)) < 0)
        rc = -errno;
    reap_sibling(pid);
    return rc;
}

/* Under sudo, root inside is the invoking user, and only the IDs after it are shifted. */
static char *format_map(const struct identity *id, unsigned inside, unsigned outside)
{
    if (!id->has_range)
        return mem_printf("%u %u 1\n", inside, outside);
    return mem_printf("0 %u 1\n1 %u %u\n", id->is_root ? outside : SANDBOX_ID_BASE,
                      SANDBOX_ID_BASE + 1, SANDBOX_ID_COUNT - 1);
}

int identity_namespace(const struct identity *id, struct error *err)
{
    AUTO(mem_drop) char *uid_map = format_map(id, id->uid, id->host_uid);
    AUTO(mem_drop) char *gid_map = format_map(id, id->gid, id->host_gid);
    int fd = make_namespace(uid_map, gid_map);

    return fd < 0 ? identity_explain_refusal(-fd, err) : fd;
}

/* A map in which two IDs change places and the rest stay: an unmapped file cannot be copied up. */
static void format_swap(struct buf *map, unsigned a, unsigned b)
{
    unsigned low = MIN(a, b), high = MAX(a, b);

    if (low > 0)
        buf_printf(map, "0 0 %u\n", low);
    buf_printf(map, "%u %u 1\n", low, high);
    if (high > low + 1)
        buf_printf(map, "%u %u %u\n", low + 1, low + 1, high - low - 1);
    if (high > low)
        buf_printf(map, "%u %u 1\n", high, low);
    if (high < ID_COUNT - 1)
        buf_printf(map, "%u %u %u\n", high + 1, high + 1, ID_COUNT - high - 1);
}

int identity_mapped_mount(const struct identity *id, const char *path, const struct stat *st)
{
    AUTO(buf_free) struct buf uid_map = { 0 }, gid_map = { 0 };

    format_swap(&uid_map, st->st_uid, id->host_uid);
    format_swap(&gid_map, st->st_gid, id->host_gid);
    AUTO(fd_drop) int user_fd = make_namespace(uid_map.data, gid_map.data);
    if (user_fd < 0)
        return user_fd;
    AUTO(fd_drop) int tree = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    struct mount_attr attr = {
        .attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_RDONLY,
        .propagation = MS_PRIVATE,
        .userns_fd = user_fd,
    };

    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attr, sizeof(attr)) < 0)
        return -errno;
    return fd_take(&tree);
}

struct call {
    int user_fd;
    int net_fd;
    int (*work)(void *argument);
    void *argument;
    int result;
};

static int enter_and_call(void *argument)
{
    struct call *call = argument;

    if ((call->user_fd >= 0 && setns(call->user_fd, CLONE_NEWUSER) < 0) ||
        (call->net_fd >= 0 && setns(call->net_fd, CLONE_NEWNET) < 0))
        call->result = -errno;
    else
        call->result = call->work(call->argument);
    return 0;
}

int identity_call(int user_fd, int net_fd, int (*work)(void *argument), void *argument)
{
    struct call call = { user_fd, net_fd, work, argument, -EINTR };

    if (user_fd < 0 && net_fd < 0)
        return work(argument);
    pid_t pid = run_sibling(enter_and_call, &call, 0);

    if (pid < 0)
        return pid;
    reap_sibling(pid);
    return call.result;
}

struct trial {
    const struct identity *id;
    int fd, right;
    bool granted;
};

/* With any file-system user but root, the capabilities that override modes are off. */
static int try_as_job(void *argument)
{
    struct trial *t = argument;

    syscall(SYS_setfsgid, t->id->host_gid);
    syscall(SYS_setfsuid, t->id->host_uid);
    t->granted = syscall(SYS_setfsuid, -1) == t->id->host_uid &&
                 syscall(SYS_setgroups, t->id->group_count, t->id->groups) == 0 &&
                 syscall(SYS_faccessat2, t->fd, "", t->right, AT_EACCESS | AT_EMPTY_PATH) == 0;
    return 0;
}

bool identity_has_right(const struct identity *id, int fd, int right)
{
    struct trial trial = { id, fd, right, false };
    struct stat st;

    if (id->is_root && fstat(fd, &st) == 0 && st.st_uid - SANDBOX_ID_BASE < SANDBOX_ID_COUNT)
        return true;
    pid_t pid = run_sibling(try_as_job, &trial, 0);

    if (pid > 0)
        reap_sibling(pid);
    return trial.granted;
}

static bool setting_is(const char *path, const char *value)
{
    AUTO(buf_free) struct buf text = { 0 };

    return io_read_file(AT_FDCWD, path, 64, &text) >= 0 && span_is(buf_span(&text), value);
}

bool identity_in_container(void)
{
    return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0 ||
           getenv("KUBERNETES_SERVICE_HOST") || getenv("container");
}

bool identity_apparmor_restricts(void)
{
    return setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n");
}

int identity_explain_refusal(int errnum, struct error *err)
{
    const char *cause = strerror(errnum);
    const char *remedy = "run sandtape with sudo; `sandtape doctor` shows what this host supports";

    if (errnum == EAGAIN || errnum == ENOMEM || errnum == EMFILE)
        return error_set(err, errnum, "start the sandbox's first process");
    if (errnum == ENOSPC) {
        cause = "the limit on their number is 0, or is reached";
        remedy = "raise it: sudo sysctl user.max_user_namespaces=16384";
    } else if (errnum == EINVAL) {
        cause = "this kernel was built without them";
        remedy = "use a kernel with CONFIG_USER_NS, CONFIG_PID_NS and CONFIG_NET_NS";
    } else if (geteuid() != 0 && identity_apparmor_restricts()) {
        cause = "AppArmor restricts them to programs that have a profile";
        remedy = "install sandtape's: sandtape doctor --apparmor-profile | sudo tee "
                 "/etc/apparmor.d/sandtape && sudo apparmor_parser -r /etc/apparmor.d/sandtape";
    } else if (setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n")) {
        cause = "they are switched off for ordinary users";
        remedy = "sudo sysctl kernel.unprivileged_userns_clone=1, or run sandtape with sudo";
    } else if (identity_in_container()) {
        cause = "the container forbids them";
        remedy = "start the container with --privileged, or as an ordinary user with "
                 "--security-opt seccomp=unconfined, apparmor=unconfined and "
                 "systempaths=unconfined";
    }
    error_format(err, 0, "user namespaces are not available: %s", cause);
    error_remedy(err, "%s", remedy);
    return error_code(errnum);
}
