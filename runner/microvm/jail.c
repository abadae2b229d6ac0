/* The child is a raw fork of a program with threads, so its code allocates nothing. */
#include "runner/microvm/jail.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/keyctl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/mem.h"

/* Every host has this folder, and nothing below comes from it. */
#define STAGE "/dev/pts"

static const char *const system_paths[] = {
    "/usr", "/lib", "/lib64", "/etc/ld.so.cache", "/dev/null", "/dev/urandom",
};

struct inmate {
    const struct jail_spec *spec;
    int parent_fd; /* a socket: leave to go on comes in, and a struct failure goes out */
    int kvm_fd;    /* a detached mount with a node of its own for /dev/kvm, or -1 */
};

struct failure {
    int errnum;
    char action[64];
};

static _Noreturn void fail(const struct inmate *in, const char *action, const char *object)
{
    struct failure failure = { .errnum = errno };

    snprintf(failure.action, sizeof(failure.action), "%s %s", action, object);
    (void)!write(in->parent_fd, &failure, sizeof(failure));
    _exit(1);
}

/* Its caps survive the change, since no user is root in its namespace. */
static void become_user(const struct inmate *in)
{
    const struct share *share = in->spec->share;
    const struct identity *id = &share->id;
    char leave;

    if (TEMP_FAILURE_RETRY(read(in->parent_fd, &leave, 1)) != 1)
        _exit(1);
    if (id->privileged && (syscall(SYS_setgroups, 0, NULL) < 0 ||
                           syscall(SYS_setresgid, share->gid, share->gid, share->gid) < 0 ||
                           syscall(SYS_setresuid, share->uid, share->uid, share->uid) < 0))
        fail(in, "become", "the job's user");
    /* The socket is at its end if the parent died before we were tied to it. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0 ||
        recv(in->parent_fd, &leave, 1, MSG_DONTWAIT) >= 0)
        _exit(1);
}

static void show(const struct inmate *in, const char *path)
{
    struct stat st;

    if (stat(path, &st) < 0)
        return;
    if ((S_ISDIR(st.st_mode) ? mkdir(path + 1, 0755) : mknod(path + 1, S_IFREG, 0)) < 0 ||
        mount(path, path + 1, NULL, MS_BIND | MS_REC, NULL) < 0)
        fail(in, "mount", path);
}

static void attach(const struct inmate *in, int tree_fd, const char *name)
{
    if (mkdir(name, 0755) < 0 ||
        move_mount(tree_fd, "", AT_FDCWD, name, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        fail(in, "mount", name);
}

static void build_root(const struct inmate *in)
{
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID };

    umask(022);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("sandtape", STAGE, "tmpfs", 0, "mode=755") < 0 || chdir(STAGE) < 0 ||
        mkdir("etc", 0755) < 0 || mkdir("dev", 0755) < 0 || mkdir("proc", 0755) < 0)
        fail(in, "make", "its root");
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        show(in, system_paths[i]);
    if (in->kvm_fd >= 0) {
        attach(in, in->kvm_fd, "kvm");
        if (symlink("/kvm/kvm", "dev/kvm") < 0)
            fail(in, "link", "/dev/kvm");
    } else if (in->spec->uses_kvm) {
        show(in, "/dev/kvm");
    }
    if (mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        fail(in, "mount", "/proc");
    if (in->spec->serves_share) {
        attach(in, in->spec->share->tree_fd, "." JAIL_SHARE);
        if (mount("sandtape", "." JAIL_SHARE "/proc", "tmpfs", 0, NULL) < 0)
            fail(in, "cover", "the share's /proc");
    }
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0 ||
        mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof(read_only)) < 0)
        fail(in, "change to", "its root");
}

static void arrange_descriptors(struct inmate *in)
{
    const struct jail_spec *spec = in->spec;
    int kept[JAIL_FIRST_FD + JAIL_MAX_FDS + 1] = { open("/dev/null", O_RDONLY), spec->log_fd,
                                                   spec->log_fd };
    int last = JAIL_FIRST_FD + (int)spec->fd_count;

    memcpy(kept + JAIL_FIRST_FD, spec->fds, spec->fd_count * sizeof(int));
    kept[last] = in->parent_fd;
    for (int fd = 0; fd <= last; fd++)
        if ((kept[fd] = fcntl(kept[fd], F_DUPFD, last + 1)) < 0)
            fail(in, "copy", "a descriptor");
    in->parent_fd = kept[last];
    for (int fd = 0; fd <= last; fd++)
        if (dup3(kept[fd], fd, fd == last ? O_CLOEXEC : 0) < 0)
            fail(in, "set", "a descriptor");
    in->parent_fd = last;
    if (close_range(last + 1, ~0U, 0) < 0)
        fail(in, "close", "descriptors");
}

/*
 * virtiofsd insists on dropping its groups, which an ordinary user may not do. They give it no
 * more than they give that user's job in the namespace sandbox.
 */
static int excuse_setgroups(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setgroups, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT_OF(code), code });
}

/* virtiofsd gives up the first two itself, before it serves. */
static uint32_t capabilities_of(const struct jail_spec *spec)
{
    uint32_t set_up = 1U << CAP_SYS_CHROOT | 1U << CAP_SETPCAP;

    return spec->serves_share ? set_up | (share_reads_all(spec->share) ? 1U << CAP_DAC_OVERRIDE : 0)
                              : 0;
}

static void shed_rights(const struct inmate *in)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    uint32_t kept = capabilities_of(in->spec);
    struct __user_cap_data_struct sets[2] = { { kept, kept, kept } };
    struct rlimit files, no_core = { 0 };

    for (int cap = 0; prctl(PR_CAPBSET_READ, cap) >= 0; cap++)
        if ((cap >= 32 || !(kept & 1U << cap)) && prctl(PR_CAPBSET_DROP, cap) < 0)
            fail(in, "drop", "capabilities");
    if (syscall(SYS_capset, &header, sets) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        (in->spec->serves_share && excuse_setgroups() < 0))
        fail(in, "drop", "capabilities");
    for (int cap = 0; cap < 32; cap++)
        if ((kept & 1U << cap) && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, cap, 0, 0) < 0)
            fail(in, "keep", "a capability");
    /* virtiofsd holds a descriptor for each file that the guest knows. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    setrlimit(RLIMIT_CORE, &no_core);
    /* The caller's keys are in no namespace. A container may forbid the call, and so their use. */
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS &&
        errno != EPERM)
        fail(in, "part from", "the caller's keyring");
}

static _Noreturn void run_inmate(struct inmate *in)
{
    char *const environment[] = { in->spec->variable, NULL };
    sigset_t none;

    setsid();
    become_user(in);
    /* Out of memory, the kernel should take the machine before its recorder. */
    io_write_file(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    build_root(in);
    arrange_descriptors(in);
    shed_rights(in);
    for (int signal = 1; signal < NSIG; signal++)
        sigaction(signal, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(in->spec->argv[0], in->spec->argv, environment);
    fail(in, "run", "it");
}

/* Root's jobs are not in the group that may open the host's node. */
static int make_kvm_node(const struct share *share)
{
    AUTO(fd_drop) int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    struct stat kvm;

    if (context < 0 || stat("/dev/kvm", &kvm) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -errno;
    AUTO(fd_drop) int tree = fsmount(context, FSMOUNT_CLOEXEC, 0);

    if (tree < 0 || mknodat(tree, "kvm", S_IFCHR | 0600, kvm.st_rdev) < 0 ||
        fchownat(tree, "kvm", share->uid, share->gid, 0) < 0)
        return -errno;
    return fd_take(&tree);
}

/* The guest must see the owners that its own sandbox expects. All others are nobody to it. */
static int write_map(int proc_fd, const char *file, unsigned inside, unsigned outside, bool range)
{
    AUTO(buf_free) struct buf map = { 0 };

    if (range)
        buf_printf(&map, "%u %u %u\n", SANDBOX_ID_BASE, SANDBOX_ID_BASE, SANDBOX_ID_COUNT);
    if (!range || inside - SANDBOX_ID_BASE >= SANDBOX_ID_COUNT)
        buf_printf(&map, "%u %u 1\n", inside, outside);
    return io_write_file(proc_fd, file, map.data);
}

static int admit(const struct jail_spec *spec, pid_t pid, int child_fd, struct error *err)
{
    const struct share *s = spec->share;
    bool range = spec->serves_share && s->id.has_range;
    AUTO(mem_drop) char *path = mem_printf("/proc/%d", pid);
    AUTO(fd_drop) int proc_fd = open(path, O_PATH | O_CLOEXEC);
    int rc = s->id.privileged ? 0 : io_write_file(proc_fd, "setgroups", "deny");
    struct failure failure;

    if (rc < 0 || (rc = write_map(proc_fd, "uid_map", s->uid, s->id.host_uid, range)) < 0 ||
        (rc = write_map(proc_fd, "gid_map", s->gid, s->id.host_gid, range)) < 0 ||
        (rc = io_write_all(child_fd, "", 1)) < 0)
        return error_set(err, rc, "map its user");
    if (io_read_full(child_fd, &failure, sizeof(failure)) == sizeof(failure))
        return error_set(err, failure.errnum, "%s", failure.action);
    return 0;
}

static int fork_inmate(struct inmate *in, int our_fd, int *pidfd)
{
    long flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                 CLONE_NEWUTS | CLONE_PIDFD | SIGCHLD;
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    long pid = syscall(SYS_clone, flags, NULL, pidfd, NULL, NULL);
    int rc = pid < 0 ? -errno : (int)pid;

    if (pid == 0) {
        close(our_fd);
        run_inmate(in);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return rc;
}

int jail_start(const struct jail_spec *spec, struct error *err)
{
    bool needs_node = spec->uses_kvm && spec->share->id.privileged;
    AUTO(fd_drop) int kvm_fd = needs_node ? make_kvm_node(spec->share) : -1;
    AUTO(fd_drop) int pidfd = -1;
    int ends[2];

    if (needs_node && kvm_fd < 0)
        return error_set(err, kvm_fd, "make a node for /dev/kvm");
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "make a socket pair");
    AUTO(fd_drop) int our_fd = ends[0];
    int pid = fork_inmate(&(struct inmate){ spec, ends[1], kvm_fd }, our_fd, &pidfd);

    close(ends[1]);
    int rc = pid < 0 ? identity_explain_refusal(-pid, err) : admit(spec, pid, our_fd, err);

    if (rc == 0)
        return fd_take(&pidfd);
    if (pid > 0) {
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
    return error_wrap(err, rc, "confine %s", spec->argv[0]);
}
