/*
 * The system calls that a job may make. This program runs at build time and prints them as a
 * compiled filter, since libseccomp would take longer than all the rest of a sandbox's start.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

/* Those that need a capability are here when the kernel's own refusal is what programs expect. */
static char allowed[] =
    /* Files */
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchown fchownat fcntl fdatasync "
    "fgetxattr flistxattr flock fremovexattr fsetxattr fstat fstatfs fsync ftruncate futimesat "
    "getcwd getdents getdents64 getxattr inotify_add_watch inotify_init inotify_init1 "
    "inotify_rm_watch ioctl lchown lgetxattr link linkat listxattr llistxattr lremovexattr lseek "
    "lsetxattr lstat memfd_create mkdir mkdirat mknod mknodat name_to_handle_at newfstatat open "
    "openat openat2 pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead "
    "readlink readlinkat readv removexattr rename renameat renameat2 rmdir sendfile setxattr "
    "splice stat statfs statx symlink symlinkat sync sync_file_range syncfs tee truncate umask "
    "unlink unlinkat utime utimensat utimes vmsplice write writev "
    /* Waiting */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "futex futex_waitv get_robust_list io_cancel io_destroy io_getevents io_pgetevents io_setup "
    "io_submit poll ppoll pselect6 restart_syscall select set_robust_list "
    /* Memory */
    "brk get_mempolicy madvise mbind membarrier mincore mlock mlock2 mlockall mmap mprotect mremap "
    "msync munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect remap_file_pages "
    "set_mempolicy set_mempolicy_home_node "
    /* Processes */
    "arch_prctl capget capset execve execveat exit exit_group fork get_thread_area getcpu getegid "
    "geteuid getgid getgroups getpgid getpgrp getpid getppid getpriority getrandom getresgid "
    "getresuid getrlimit getrusage getsid gettid getuid ioprio_get ioprio_set landlock_add_rule "
    "landlock_create_ruleset landlock_restrict_self personality pidfd_open prctl prlimit64 rseq "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr sched_setparam "
    "sched_setscheduler sched_yield set_thread_area set_tid_address setfsgid setfsuid setgid "
    "setgroups setpgid setpriority setregid setresgid setresuid setreuid setrlimit setsid setuid "
    "sysinfo uname vfork wait4 waitid "
    /* Debuggers and sanitizers */
    "kcmp process_vm_readv process_vm_writev ptrace "
    /* Signals and time */
    "adjtimex alarm clock_adjtime clock_getres clock_gettime clock_nanosleep getitimer "
    "gettimeofday kill nanosleep pause pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask "
    "rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo setitimer "
    "sigaltstack signalfd signalfd4 tgkill time timer_create timer_delete timer_getoverrun "
    "timer_gettime timer_settime timerfd_create timerfd_gettime timerfd_settime times tkill "
    /* Sockets, and messages within the job's own IPC namespace */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown mq_getsetattr mq_notify mq_open "
    "mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd semctl semget semop "
    "semtimedop shmat shmctl shmdt shmget";

/* Newer than the names that libseccomp 2.5.4 knows. */
static const int allowed_numbers[] = {
    451,           /* cachestat */
    452,           /* fchmodat2 */
    453,           /* map_shadow_stack */
    454, 455, 456, /* futex_wake, futex_wait, futex_requeue */
    457, 458,      /* statmount, listmount */
    459, 461,      /* lsm_get_self_attr, lsm_list_modules */
    462,           /* mseal */
    464, 465,      /* getxattrat, listxattrat */
};

#define NEW_NAMESPACES \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET)
#define UNSHARE_NEW_TIME 0x80
#define PROTOCOL_MPTCP 262

#define EQUALS(argument, value) SCMP_CMP(argument, SCMP_CMP_EQ, value)
#define LACKS(argument, bits) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bits, 0)
#define TYPE_IS(type) SCMP_CMP(1, SCMP_CMP_MASKED_EQ, 0xf, type)

static void must(int rc, const char *what)
{
    if (rc < 0) {
        fprintf(stderr, "allowlist: %s: %s\n", what, strerror(-rc));
        exit(1);
    }
}

static void allow_sockets(scmp_filter_ctx filter)
{
    static const int families[] = { AF_INET, AF_INET6 };
    static const int kinds[][2] = {
        { SOCK_STREAM, 0 },
        { SOCK_STREAM, IPPROTO_TCP },
        { SOCK_DGRAM, 0 },
        { SOCK_DGRAM, IPPROTO_UDP },
    };
    static const int netlinks[] = { NETLINK_ROUTE, NETLINK_SOCK_DIAG };
    const int call = SCMP_SYS(socket);

    must(seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 1, EQUALS(0, AF_UNIX)), "socket");
    must(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(socketpair), 1, EQUALS(0, AF_UNIX)),
         "socketpair");
    for (size_t i = 0; i < COUNT_OF(netlinks); i++)
        must(seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 2, EQUALS(0, AF_NETLINK),
                              EQUALS(2, netlinks[i])),
             "netlink");
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (size_t k = 0; k < COUNT_OF(kinds); k++)
            must(seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 3, EQUALS(0, families[i]),
                                  TYPE_IS(kinds[k][0]), EQUALS(2, kinds[k][1])),
                 "IP socket");
        /* Go tries this for every listener, and falls back to TCP. */
        must(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), call, 3,
                              EQUALS(0, families[i]), TYPE_IS(SOCK_STREAM),
                              EQUALS(2, PROTOCOL_MPTCP)),
             "MPTCP");
    }
}

static void add_rules(scmp_filter_ctx filter)
{
    for (char *name = strtok(allowed, " "); name; name = strtok(NULL, " ")) {
        int call = seccomp_syscall_resolve_name(name);

        must(call == __NR_SCMP_ERROR ? -ENOSYS : 0, name);
        if (call >= 0) /* else this architecture lacks it */
            must(seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0), name);
    }
    for (size_t i = 0; i < COUNT_OF(allowed_numbers); i++)
        must(seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed_numbers[i], 0), "a new call");
    must(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1, LACKS(0, NEW_NAMESPACES)),
         "clone");
    must(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(unshare), 1,
                          LACKS(0, NEW_NAMESPACES | UNSHARE_NEW_TIME)),
         "unshare");
    /* A listener of the job's own could answer calls before the recorder saw them. */
    must(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(seccomp), 1,
                          LACKS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)),
         "seccomp");
    /* Its flags lie in memory, where no filter sees them. The C library falls back to clone. */
    must(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0), "clone3");
    allow_sockets(filter);
}

int main(void)
{
    FILE *compiled = tmpfile();
    struct sock_filter step;
    unsigned length = 0;

    must(seccomp_api_set(6), "ask for notifications"); /* whatever the building kernel has */
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_NOTIFY);

    must(filter && compiled ? 0 : -ENOMEM, "start");
    must(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_NOTIFY), "foreign calls");
    must(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2), "binary search");
    add_rules(filter);
    must(seccomp_export_bpf(filter, fileno(compiled)), "compile");
    seccomp_release(filter);

    rewind(compiled);
    puts("#include \"runner/namespace/seccomp.h\"\nconst struct sock_filter seccomp_allowlist[] = "
         "{");
    for (; fread(&step, sizeof(step), 1, compiled) == 1; length++)
        printf("    { %#x, %u, %u, %#x },\n", step.code, step.jt, step.jf, step.k);
    printf("};\nconst unsigned short seccomp_allowlist_length = %u;\n", length);
    return fflush(stdout) != 0 || length == 0;
}
