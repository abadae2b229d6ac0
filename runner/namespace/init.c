/* Process 1 of the sandbox: builds it, sheds its rights, starts the job and reaps orphans. */
#include "runner/namespace/init.h"

#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/mem.h"
#include "runner/namespace/channel.h"

enum {
    CONTROL_FD = 3,
    GATE_FD,
    KEPT_FDS,
};

/* Handlers of the runner must never run here, and the job starts with none ignored or blocked. */
static void reset_signals(void)
{
    const uint64_t default_action[4] = { 0 };
    sigset_t none;

    /* The raw call, since the C library refuses to touch the two signals that it uses. */
    for (int signal = 1; signal < NSIG; signal++)
        syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof(uint64_t));
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void await_runner(const struct launch *l)
{
    struct message m;

    if (channel_receive(l->control_fd, &m, 0) < 0)
        _exit(1);
}

static int send_fd(const struct launch *l, enum message_kind kind, int fd, struct error *err)
{
    struct message m = { .kind = kind, .fds = { fd }, .fd_count = 1 };
    int rc = channel_send(l->control_fd, &m);

    close(fd);
    return rc < 0 ? error_fail(err, rc, "pass a descriptor to the runner") : 0;
}

static int map_own_ids(const struct identity *id, struct error *err)
{
    char uid_map[48], gid_map[48];
    int rc;

    snprintf(uid_map, sizeof(uid_map), "%u %u 1", id->uid, id->host_uid);
    snprintf(gid_map, sizeof(gid_map), "%u %u 1", id->gid, id->host_gid);
    prctl(PR_SET_DUMPABLE, 1); /* or these files would be root's */
    if ((rc = io_write_file(AT_FDCWD, "/proc/self/setgroups", "deny")) < 0 ||
        (rc = io_write_file(AT_FDCWD, "/proc/self/uid_map", uid_map)) < 0 ||
        (rc = io_write_file(AT_FDCWD, "/proc/self/gid_map", gid_map)) < 0)
        return error_fail(err, rc, "map the job's user");
    return 0;
}

static int make_network(struct error *err)
{
    struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };

    if (unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
        return error_fail(err, errno, "make the network, IPC and UTS namespaces");
    AUTO(fd_drop) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
        return error_fail(err, errno, "bring the loopback interface up");
    if (sethostname(SANDBOX_HOST_NAME, strlen(SANDBOX_HOST_NAME)) < 0)
        return error_fail(err, errno, "set the host name");
    return 0;
}

static int send_namespaces(const struct launch *l, struct error *err)
{
    static const char *const paths[] = { "/", "/proc/self/ns/mnt", "/proc/self/ns/net",
                                         "/proc/self/ns/user" };
    struct message m = { .kind = MESSAGE_NAMESPACES, .fd_count = COUNT_OF(paths) };

    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if ((m.fds[i] = open(paths[i], O_RDONLY | O_CLOEXEC)) < 0)
            return error_fail(err, errno, "open %s", paths[i]);
    int rc = channel_send(l->control_fd, &m);

    return rc < 0 ? error_fail(err, rc, "pass the namespaces to the runner") : 0;
}

/* Raw calls throughout: the C library's would try to reach threads that a fork does not have. */
static int become_user(const struct launch *l, struct error *err)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    const struct identity *id = l->id;
    uint32_t jobs = id->is_root ? ROOT_CAPABILITIES : 0;
    /* Holding one capability more than the job also keeps it from tracing or renicing us. */
    struct __user_cap_data_struct caps[2] = { { .permitted = jobs | 1U << CAP_LEASE,
                                                .effective = jobs & 1U << CAP_KILL } };
    int cap = 0;

    if (id->privileged && (syscall(SYS_setgroups, id->group_count, id->groups) < 0 ||
                           setns(l->user_fd, CLONE_NEWUSER) < 0 ||
                           syscall(SYS_setresgid, id->gid, id->gid, id->gid) < 0 ||
                           syscall(SYS_setresuid, id->uid, id->uid, id->uid) < 0))
        return error_fail(err, errno, "become the job's user");
    while ((cap < 32 && (jobs >> cap & 1)) || prctl(PR_CAPBSET_DROP, cap) == 0)
        cap++;
    if (errno != EINVAL || syscall(SYS_capset, &header, caps) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_fail(err, errno, "drop capabilities");
    /* A change of user resets both. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return error_fail(err, errno, "tie init to the runner");
    return 0;
}

/* Init leads the session, so that the job's group is no orphan and can be suspended. */
static int open_terminal(const struct launch *l, struct error *err)
{
    int master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC), unlocked = 0, slave;

    if (master < 0 || ioctl(master, TIOCSPTLCK, &unlocked) < 0 ||
        (slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        ioctl(slave, TIOCSCTTY, 0) < 0)
        return error_fail(err, errno, "open a terminal");
    int rc = send_fd(l, MESSAGE_TERMINAL, master, err);

    return rc < 0 ? rc : slave;
}

/* Leaves the job's three descriptors and the two channels, and closes all else of the runner's. */
static int arrange_descriptors(struct launch *l, int *terminal_fd, struct error *err)
{
    const int *stdio = l->spec->stdio;
    int kept[KEPT_FDS] = { stdio[0], stdio[1], stdio[2], l->control_fd, l->gate_fd }, slave = -1;

    for (int fd = 0; fd < KEPT_FDS; fd++) {
        if (kept[fd] < 0 && slave < 0 && (slave = open_terminal(l, err)) < 0)
            return slave;
        if (kept[fd] < 0)
            *terminal_fd = fd;
        if ((kept[fd] = fcntl(kept[fd] < 0 ? slave : kept[fd], F_DUPFD, KEPT_FDS)) < 0)
            return error_fail(err, errno, "copy descriptor %d", fd);
    }
    for (int fd = 0; fd < KEPT_FDS; fd++)
        if (dup3(kept[fd], fd, fd < CONTROL_FD ? 0 : O_CLOEXEC) < 0)
            return error_fail(err, errno, "set descriptor %d", fd);
    l->control_fd = CONTROL_FD;
    l->gate_fd = GATE_FD;
    return close_range(KEPT_FDS, ~0U, 0) < 0 ? error_fail(err, errno, "close descriptors") : 0;
}

static void reap(pid_t job)
{
    struct message m = { .kind = MESSAGE_STATUS };

    for (pid_t pid; (pid = waitpid(-1, &m.value, WNOHANG | WUNTRACED | __WALL)) > 0;)
        if (pid == job)
            channel_send(CONTROL_FD, &m);
}

/* Process 1 gets no signal from inside that it has not asked for, and it asks only for SIGCHLD. */
static _Noreturn void serve(pid_t job, int children_fd)
{
    struct pollfd watched[] = { { CONTROL_FD, POLLIN, 0 }, { children_fd, POLLIN, 0 } };
    struct signalfd_siginfo info;
    struct message m;

    while (poll(watched, COUNT_OF(watched), -1) >= 0 || errno == EINTR) {
        if (watched[1].revents && read(children_fd, &info, sizeof(info)) > 0)
            reap(job);
        if (!watched[0].revents)
            continue;
        if (channel_receive(CONTROL_FD, &m, 0) < 0)
            break;
        /* The first process may have left its group for another. */
        if (m.kind == MESSAGE_SIGNAL && kill(-job, m.value) < 0)
            kill(job, m.value);
    }
    _exit(0);
}

/* Returns only on failure. */
static int start_job(struct launch *l, struct error *err)
{
    int terminal_fd = -1, rc = arrange_descriptors(l, &terminal_fd, err);
    sigset_t children;

    if (rc < 0)
        return rc;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    int children_fd = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    pid_t job = children_fd < 0 ? -1 : (pid_t)syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL);

    if (job < 0)
        return error_fail(err, errno, "start the job's process");
    if (job == 0) {
        close(children_fd);
        close(CONTROL_FD);
        job_main(l, terminal_fd);
    }
    close_range(0, CONTROL_FD - 1, 0);
    close(GATE_FD);
    /* If the runner died before we were tied to it, this is where we learn. */
    if (channel_send(CONTROL_FD, &(struct message){ .kind = MESSAGE_STARTED }) < 0)
        _exit(1);
    serve(job, children_fd);
}

/* "0" and not a process ID: only for the writing thread itself does the kernel skip a slow lock. */
static int join_cgroups(const struct sandbox_cgroups *cgroups, struct error *err)
{
    for (size_t i = 0; cgroups && i < cgroups->tasks_count; i++)
        if (write(cgroups->tasks_fds[i], "0", 1) < 0)
            return error_fail(err, errno, "join the job's cgroups");
    return 0;
}

/* The runner fills the stage while we make the network. */
static int build(struct launch *l, int stage_fd, int *failed_mount, struct error *err)
{
    int rc;

    if ((rc = send_fd(l, MESSAGE_STAGE, stage_fd, err)) < 0 || (rc = make_network(err)) < 0)
        return rc;
    await_runner(l);
    if ((rc = mounts_build(l, failed_mount, err)) < 0 || (rc = send_namespaces(l, err)) < 0)
        return rc;
    if ((rc = join_cgroups(l->spec->cgroups, err)) < 0)
        return rc;
    if (unshare(CLONE_NEWCGROUP) < 0)
        return error_fail(err, errno, "make the cgroup namespace");
    return become_user(l, err);
}

void init_main(struct launch *l)
{
    struct error err;
    int failed_mount = 0;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "sandtape-init");
    setsid();
    reset_signals();
    int rc = l->id->privileged ? 0 : map_own_ids(l->id, &err);

    if (rc == 0)
        rc = mounts_make_stage(&err);
    if (rc < 0) {
        channel_send_error(l->control_fd, MESSAGE_REFUSED, rc, 0, &err);
        _exit(1);
    }
    rc = build(l, rc, &failed_mount, &err);
    if (rc == 0)
        rc = start_job(l, &err);
    channel_send_error(l->control_fd, MESSAGE_FAILED, rc, failed_mount, &err);
    _exit(1);
}
