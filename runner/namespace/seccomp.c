/* Puts the exceptions, which an allowlist cannot express, in front of the compiled allowlist. */
#include "runner/namespace/seccomp.h"

#include <linux/audit.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/mem.h"

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#endif

#define WAIT_KILLABLE_RECV (1UL << 5)
#define NEWEST_KNOWN_CALL 450 /* numbers from 424 on are the same on every architecture */

/* Allowed calls that are refused for one value of one 32-bit argument. */
static const struct exception {
    int call;
    unsigned argument;
    uint32_t value;
} exceptions[] = {
    { SYS_ioctl, 1, TIOCSTI },   /* types into a terminal */
    { SYS_ioctl, 1, TIOCLINUX }, /* likewise, on a console */
    { SYS_ioctl, 1, TIOCSETD },  /* loads line disciplines */
    { SYS_prctl, 0, PR_SET_MM }, /* forges the program and arguments that /proc shows */
    { SYS_prlimit64, 0, 1 },     /* starves init */
};

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define UNLESS_EQUAL_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define TO_LISTENER BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)

static const struct change_of_owner {
    int call;
    unsigned uid_argument; /* the group's follows */
} changes_of_owner[] = {
#ifdef SYS_chown
    { SYS_chown, 1 },
    { SYS_lchown, 1 },
#endif
    { SYS_fchown, 1 },
    { SYS_fchownat, 2 },
};

/* With 1 added, the two IDs that the kernel accepts, -1 and 0, are those below 2. */
static void catch_other_owners(struct buf *code, const struct change_of_owner *change)
{
    uint32_t uid = offsetof(struct seccomp_data, args) + change->uid_argument * sizeof(uint64_t);
    const struct sock_filter test[] = {
        UNLESS_EQUAL_SKIP(change->call, 8),
        LOAD(uid),
        BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, 1),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 2, 3, 0),
        LOAD(uid + sizeof(uint64_t)),
        BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, 1),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 2, 0, 1),
        TO_LISTENER,
        LOAD(offsetof(struct seccomp_data, nr)),
    };

    buf_add(code, test, sizeof(test));
}

/* The front needs no check of the ABI: the allowlist sends a foreign call to the listener too. */
struct sock_fprog seccomp_filter_new(const struct recorder_filters *recorder, bool lone_root)
{
    const struct sock_filter load_call = LOAD(offsetof(struct seccomp_data, nr));
    struct buf code = { 0 };

    buf_add(&code, &load_call, sizeof(load_call));
    for (size_t i = 0; i < recorder->held_count; i++) {
        const struct sock_filter hold[] = { UNLESS_EQUAL_SKIP(recorder->held_calls[i], 1),
                                            TO_LISTENER };

        buf_add(&code, hold, sizeof(hold));
    }
    for (const struct exception *e = exceptions; e < exceptions + COUNT_OF(exceptions); e++) {
        const struct sock_filter refuse[] = {
            UNLESS_EQUAL_SKIP(e->call, 4),
            LOAD(offsetof(struct seccomp_data, args) + e->argument * sizeof(uint64_t)),
            UNLESS_EQUAL_SKIP(e->value, 1),
            TO_LISTENER,
            load_call,
        };

        buf_add(&code, refuse, sizeof(refuse));
    }
    for (size_t i = 0; lone_root && i < COUNT_OF(changes_of_owner); i++)
        catch_other_owners(&code, &changes_of_owner[i]);
    /* Only a tracer loses sight of such a child; LeakSanitizer needs one. */
    const struct sock_filter refuse_untraced[] = {
        UNLESS_EQUAL_SKIP(SYS_clone, 3),
        LOAD(offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, CLONE_UNTRACED, 0, 1),
        TO_LISTENER,
    };

    if (recorder->extra)
        buf_add(&code, refuse_untraced, sizeof(refuse_untraced));
    buf_add(&code, seccomp_allowlist, seccomp_allowlist_length * sizeof(load_call));
    return (struct sock_fprog){ code.len / sizeof(load_call), (struct sock_filter *)code.data };
}

int seccomp_load_with_listener(const struct sock_fprog *filter)
{
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | WAIT_KILLABLE_RECV, filter);

    if (fd < 0 && errno == EINVAL)
        fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, filter);
    return fd < 0 ? -errno : (int)fd;
}

/* Where a program has a fallback, the answer is the one of a kernel without the feature. */
int seccomp_denial_errno(const struct seccomp_data *call)
{
    if (call->arch != NATIVE_ARCH || call->nr < 0 || call->nr > NEWEST_KNOWN_CALL)
        return ENOSYS;
    for (size_t i = 0; i < COUNT_OF(changes_of_owner); i++)
        if (call->nr == changes_of_owner[i].call)
            return 0;
    switch (call->nr) {
    case SYS_io_uring_setup:
    case SYS_io_uring_enter:
    case SYS_io_uring_register:
    case SYS_memfd_secret:
    case SYS_userfaultfd:
        return ENOSYS;
    case SYS_socket:
    case SYS_socketpair:
        if (call->args[0] == AF_INET || call->args[0] == AF_INET6 || call->args[0] == AF_NETLINK)
            return EPROTONOSUPPORT;
        return EAFNOSUPPORT;
    default:
        /* No architecture has calls just below the common numbers. */
        return call->nr > 334 && call->nr < SYS_pidfd_send_signal ? ENOSYS : EPERM;
    }
}
