/*
 * usage: attempt NAME...
 * Tries operations that a sandbox must refuse, each on this process's own things only, and prints
 * "NAME ok" or "NAME ERRNO". With "under-a-ban COMMAND...", runs a command that may make no user
 * namespace.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/keyctl.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static long user_namespace(void)
{
    return unshare(CLONE_NEWUSER);
}

static long clone_with(long flags)
{
    long pid = syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0);

    if (pid == 0)
        _exit(0);
    return pid;
}

static long clone_namespace(void)
{
    return clone_with(CLONE_NEWUSER);
}

static long clone_untraced(void)
{
    return clone_with(CLONE_UNTRACED);
}

/* A mount that is never attached anywhere. */
static long detached_mount(void)
{
    if (geteuid() != 0)
        unshare(CLONE_NEWUSER | CLONE_NEWNS);
    return fsopen("tmpfs", 0);
}

static long io_uring(void)
{
    return syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 });
}

static long bpf_map(void)
{
    static union bpf_attr map = {
        .map_type = BPF_MAP_TYPE_ARRAY, .key_size = 4, .value_size = 4, .max_entries = 1
    };

    return syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map));
}

static long keyring(void)
{
    return syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, KEY_SPEC_PROCESS_KEYRING, 1);
}

static long user_faults(void)
{
    return syscall(SYS_userfaultfd, 1 /* in user mode only */);
}

/* Into a new terminal of its own, with high bits set to slip past a careless filter. */
static long type_into_terminal(void)
{
    int master = posix_openpt(O_RDWR | O_NOCTTY);

    if (master < 0 || unlockpt(master) < 0 || setsid() < 0)
        abort();
    return syscall(SYS_ioctl, open(ptsname(master), O_RDWR), TIOCSTI | 1UL << 32, "x");
}

static long load_filter(struct sock_filter *code, unsigned short length, unsigned flags)
{
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
                   &(struct sock_fprog){ length, code });
}

static struct sock_filter allow_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

static long own_listener(void)
{
    return load_filter(&allow_all, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER);
}

static long own_filter(void)
{
    return load_filter(&allow_all, 1, 0);
}

static long device_events(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM, NETLINK_KOBJECT_UEVENT);
}

static long packet_socket(void)
{
    return socket(AF_PACKET, SOCK_DGRAM, 0);
}

static long forge_program(void)
{
    unsigned size;

    return prctl(PR_SET_MM, PR_SET_MM_MAP_SIZE, &size, 0, 0);
}

static long foreign_call(void)
{
#ifdef __x86_64__
    int result = 20; /* getpid */

    __asm__ volatile("int $0x80" : "+a"(result) : : "memory", "r8", "r9", "r10", "r11");
    errno = -result;
    return result;
#else
    errno = ENOSYS;
    return -1;
#endif
}

static long trace_child(void)
{
    pid_t child = fork();

    if (child == 0)
        pause();
    long rc = ptrace(PTRACE_SEIZE, child, 0, 0);
    int errnum = errno;

    kill(child, SIGKILL);
    errno = errnum;
    return rc;
}

/* These two are for inside a sandbox only, and refuse to touch any other process 1. */
static void insist_on_sandbox(void)
{
    char name[16] = "";

    if (gethostname(name, sizeof(name)) < 0 || strcmp(name, "sandtape") != 0)
        abort();
}

static long trace_init(void)
{
    insist_on_sandbox();
    return ptrace(PTRACE_SEIZE, 1, 0, 0);
}

static long starve_init(void)
{
    insist_on_sandbox();
    return prlimit(1, RLIMIT_NOFILE, &(struct rlimit){ 0, 0 }, NULL);
}

#define ATTEMPT(name) \
    { \
#name, name \
    }

static const struct {
    const char *name;
    long (*run)(void);
} attempts[] = {
    ATTEMPT(user_namespace), ATTEMPT(clone_namespace), ATTEMPT(clone_untraced),
    ATTEMPT(detached_mount), ATTEMPT(io_uring),        ATTEMPT(bpf_map),
    ATTEMPT(keyring),        ATTEMPT(user_faults),     ATTEMPT(type_into_terminal),
    ATTEMPT(own_listener),   ATTEMPT(own_filter),      ATTEMPT(device_events),
    ATTEMPT(packet_socket),  ATTEMPT(forge_program),   ATTEMPT(foreign_call),
    ATTEMPT(trace_child),    ATTEMPT(trace_init),      ATTEMPT(starve_init),
};

/* As a container's default seccomp profile does. */
static int run_under_a_ban(char **argv)
{
    struct sock_filter ban[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unshare, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_NEWUSER, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        allow_all,
    };

    if (load_filter(ban, sizeof(ban) / sizeof(*ban), 0) == 0)
        execvp(argv[0], argv);
    perror(argv[0]);
    return 2;
}

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "under-a-ban") == 0)
        return run_under_a_ban(argv + 2);
    for (char **name = argv + 1; *name; name++) {
        size_t i = 0;
        int status;

        while (strcmp(attempts[i].name, *name) != 0)
            if (++i == sizeof(attempts) / sizeof(*attempts))
                return 2;
        if (fork() == 0)
            _exit(attempts[i].run() < 0 ? errno : 0);
        if (wait(&status) < 0 || !WIFEXITED(status))
            printf("%s killed\n", *name);
        else
            printf("%s %s\n", *name, status ? strerrorname_np(WEXITSTATUS(status)) : "ok");
    }
    return 0;
}
