/* The system calls that are recorded, and where each keeps its arguments. Both sensors use it. */
#pragma once

#include <asm/unistd_64.h>
#include <linux/types.h>

/* Newer than some kernel headers. */
#ifndef __NR_fchmodat2
#define __NR_fchmodat2 452
#endif
#ifndef __NR_setxattrat
#define __NR_setxattrat 463
#define __NR_removexattrat 466
#endif

enum call_op {
    OP_NONE,
    OP_OPEN,
    OP_MEMFD,
    OP_UNLINK,
    OP_MKDIR,
    OP_MKNOD,
    OP_RENAME,
    OP_LINK,
    OP_SYMLINK,
    OP_CHMOD,
    OP_CHOWN,
    OP_UTIME,
    OP_XATTR,
    OP_TRUNCATE,
    OP_FALLOCATE,
    OP_MMAP,
    OP_EXEC,
    OP_DUP,
    OP_PIPE,
    OP_KILL,
    OP_CONNECT,
    OP_SEND,
    OP_BIND,
    OP_LISTEN,
    /* Too frequent to stop on: only the eBPF sensor looks at these. */
    OP_WRITE,
    OP_CLOSE,
    OP_WAIT,
};

/* A record has eight arguments: the call's six, and two constants that the table can name. */
enum {
    CWD = 6, /* AT_FDCWD */
    NO = 7,  /* 0 */
    CALL_ARGS = 8,
    CALL_LIMIT = 512,
};

/* Indexes into the arguments. */
struct call {
    __u8 op;
    __u8 fd, path;   /* the first object: a name below a descriptor, or the descriptor itself */
    __u8 fd2, path2; /* the second; with no descriptor, plain text */
    __u8 flags;
    __u8 value;           /* a mode, owner, length, signal or new descriptor */
    __u8 data, data_size; /* a structure to copy, and its size in bytes */
    __u8 nofollow;        /* whether a link as the last name is itself the object */
};

/* clang-format off */
#define CALLS(X) \
    /* name              op         fd   path fd2  path2 flags value data size nofollow */ \
    X(open,              OPEN,      CWD, 0,   NO,  NO,   1,    2,    NO,  0,   0) \
    X(creat,             OPEN,      CWD, 0,   NO,  NO,   NO,   1,    NO,  0,   0) \
    X(openat,            OPEN,      0,   1,   NO,  NO,   2,    3,    NO,  0,   0) \
    X(openat2,           OPEN,      0,   1,   NO,  NO,   NO,   NO,   2,   8,   0) \
    X(memfd_create,      MEMFD,     NO,  NO,  NO,  0,    1,    NO,   NO,  0,   0) \
    X(unlink,            UNLINK,    CWD, 0,   NO,  NO,   NO,   NO,   NO,  0,   1) \
    X(rmdir,             UNLINK,    CWD, 0,   NO,  NO,   NO,   NO,   NO,  0,   1) \
    X(unlinkat,          UNLINK,    0,   1,   NO,  NO,   2,    NO,   NO,  0,   1) \
    X(mkdir,             MKDIR,     CWD, 0,   NO,  NO,   NO,   1,    NO,  0,   1) \
    X(mkdirat,           MKDIR,     0,   1,   NO,  NO,   NO,   2,    NO,  0,   1) \
    X(mknod,             MKNOD,     CWD, 0,   NO,  NO,   NO,   1,    NO,  0,   1) \
    X(mknodat,           MKNOD,     0,   1,   NO,  NO,   NO,   2,    NO,  0,   1) \
    X(rename,            RENAME,    CWD, 0,   CWD, 1,    NO,   NO,   NO,  0,   1) \
    X(renameat,          RENAME,    0,   1,   2,   3,    NO,   NO,   NO,  0,   1) \
    X(renameat2,         RENAME,    0,   1,   2,   3,    4,    NO,   NO,  0,   1) \
    X(link,              LINK,      CWD, 0,   CWD, 1,    NO,   NO,   NO,  0,   1) \
    X(linkat,            LINK,      0,   1,   2,   3,    4,    NO,   NO,  0,   1) \
    X(symlink,           SYMLINK,   CWD, 1,   NO,  0,    NO,   NO,   NO,  0,   1) \
    X(symlinkat,         SYMLINK,   1,   2,   NO,  0,    NO,   NO,   NO,  0,   1) \
    X(chmod,             CHMOD,     CWD, 0,   NO,  NO,   NO,   1,    NO,  0,   0) \
    X(fchmod,            CHMOD,     0,   NO,  NO,  NO,   NO,   1,    NO,  0,   0) \
    X(fchmodat,          CHMOD,     0,   1,   NO,  NO,   NO,   2,    NO,  0,   0) \
    X(fchmodat2,         CHMOD,     0,   1,   NO,  NO,   3,    2,    NO,  0,   0) \
    X(chown,             CHOWN,     CWD, 0,   NO,  NO,   NO,   1,    NO,  0,   0) \
    X(lchown,            CHOWN,     CWD, 0,   NO,  NO,   NO,   1,    NO,  0,   1) \
    X(fchown,            CHOWN,     0,   NO,  NO,  NO,   NO,   1,    NO,  0,   0) \
    X(fchownat,          CHOWN,     0,   1,   NO,  NO,   4,    2,    NO,  0,   0) \
    X(utime,             UTIME,     CWD, 0,   NO,  NO,   NO,   NO,   1,   16,  0) \
    X(utimes,            UTIME,     CWD, 0,   NO,  NO,   NO,   NO,   1,   32,  0) \
    X(futimesat,         UTIME,     0,   1,   NO,  NO,   NO,   NO,   2,   32,  0) \
    X(utimensat,         UTIME,     0,   1,   NO,  NO,   3,    NO,   2,   32,  0) \
    X(setxattr,          XATTR,     CWD, 0,   NO,  1,    NO,   3,    2,   252, 0) \
    X(lsetxattr,         XATTR,     CWD, 0,   NO,  1,    NO,   3,    2,   252, 1) \
    X(fsetxattr,         XATTR,     0,   NO,  NO,  1,    NO,   3,    2,   252, 0) \
    X(setxattrat,        XATTR,     0,   1,   NO,  3,    2,    NO,   NO,  0,   0) \
    X(removexattr,       XATTR,     CWD, 0,   NO,  1,    NO,   NO,   NO,  0,   0) \
    X(lremovexattr,      XATTR,     CWD, 0,   NO,  1,    NO,   NO,   NO,  0,   1) \
    X(fremovexattr,      XATTR,     0,   NO,  NO,  1,    NO,   NO,   NO,  0,   0) \
    X(removexattrat,     XATTR,     0,   1,   NO,  3,    2,    NO,   NO,  0,   0) \
    X(truncate,          TRUNCATE,  CWD, 0,   NO,  NO,   NO,   1,    NO,  0,   0) \
    X(ftruncate,         TRUNCATE,  0,   NO,  NO,  NO,   NO,   1,    NO,  0,   0) \
    X(fallocate,         FALLOCATE, 0,   NO,  NO,  NO,   NO,   1,    NO,  0,   0) \
    X(mmap,              MMAP,      4,   NO,  NO,  NO,   3,    NO,   NO,  0,   0) \
    X(execve,            EXEC,      CWD, 0,   NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(execveat,          EXEC,      0,   1,   NO,  NO,   4,    NO,   NO,  0,   0) \
    X(dup,               DUP,       0,   NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(dup2,              DUP,       1,   NO,  NO,  NO,   NO,   1,    NO,  0,   0) \
    X(dup3,              DUP,       1,   NO,  NO,  NO,   NO,   1,    NO,  0,   0) \
    X(pipe,              PIPE,      NO,  NO,  NO,  NO,   NO,   NO,   0,   8,   0) \
    X(pipe2,             PIPE,      NO,  NO,  NO,  NO,   NO,   NO,   0,   8,   0) \
    X(socketpair,        PIPE,      NO,  NO,  NO,  NO,   NO,   NO,   3,   8,   0) \
    X(kill,              KILL,      NO,  NO,  NO,  NO,   NO,   1,    NO,  0,   0) \
    X(tkill,             KILL,      NO,  NO,  NO,  NO,   NO,   1,    NO,  0,   0) \
    X(tgkill,            KILL,      NO,  NO,  NO,  NO,   NO,   2,    NO,  0,   0) \
    X(rt_sigqueueinfo,   KILL,      NO,  NO,  NO,  NO,   NO,   1,    NO,  0,   0) \
    X(rt_tgsigqueueinfo, KILL,      NO,  NO,  NO,  NO,   NO,   2,    NO,  0,   0) \
    X(pidfd_send_signal, KILL,      NO,  NO,  NO,  NO,   NO,   1,    NO,  0,   0) \
    X(connect,           CONNECT,   0,   NO,  NO,  NO,   NO,   2,    1,   128, 0) \
    X(sendto,            SEND,      0,   NO,  NO,  NO,   NO,   5,    4,   128, 0) \
    X(sendmsg,           SEND,      0,   NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(sendmmsg,          SEND,      0,   NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(bind,              BIND,      0,   NO,  NO,  NO,   NO,   2,    1,   128, 0) \
    X(listen,            LISTEN,    0,   NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(write,             WRITE,     0,   NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(writev,            WRITE,     0,   NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(pwrite64,          WRITE,     0,   NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(pwritev,           WRITE,     0,   NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(pwritev2,          WRITE,     0,   NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(sendfile,          WRITE,     0,   NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(splice,            WRITE,     2,   NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(copy_file_range,   WRITE,     2,   NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(close,             CLOSE,     NO,  NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(close_range,       CLOSE,     NO,  NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(wait4,             WAIT,      NO,  NO,  NO,  NO,   NO,   NO,   NO,  0,   0) \
    X(waitid,            WAIT,      NO,  NO,  NO,  NO,   NO,   NO,   NO,  0,   0)
/* clang-format on */

/* Initialises a `struct call [CALL_LIMIT]`. */
#define AS_CALL(name, op, ...) [__NR_##name] = { OP_##op, __VA_ARGS__ },

/* How much of `data` to copy: where the call takes a length, no more than that. */
static inline __u32 call_data_size(const struct call *call, __u64 value)
{
    return call->value != NO && (__u32)value < call->data_size ? (__u32)value : call->data_size;
}

/* Whether a call with these arguments is worth a record at all. */
static inline int call_matters(const struct call *call, const __u64 args[CALL_ARGS])
{
    enum {
        SHARED = 0x01,
        ANONYMOUS = 0x20,
    };

    switch (call->op) {
    case OP_MMAP:
        return (args[3] & (SHARED | ANONYMOUS)) == SHARED;
    case OP_DUP:
        return (__u32)args[call->value & NO] <= 2;
    case OP_KILL:
        return (__u32)args[call->value & NO] != 0;
    case OP_SEND:
        return call->data == NO || args[4] != 0;
    default:
        return 1;
    }
}

/* The length of the number at the start of `text`, of at most seven digits. */
static inline int call_number(const char *text, int *number)
{
    int len = 0;

    for (*number = 0; len < 7 && text[len] >= '0' && text[len] <= '9'; len++)
        *number = *number * 10 + (text[len] - '0');
    return len;
}

/*
 * A name such as /proc/self/fd/3/x means something only while the call is made, so a sensor turns
 * it into descriptor 3 and "/x". Returns the length of that prefix, or 0. `name` has 32 bytes.
 */
static inline int call_descriptor_prefix(const char *name, int *fd)
{
    static const __u64 dev_fd = 0x2f64662f7665642f, proc_se = 0x65732f636f72702f;
    static const __u64 lf_fd = 0x2f64662f666c, lf_cwd = 0x6477632f666c, six = 0xffffffffffff;
    __u64 first, second;
    int len = 0;

    __builtin_memcpy(&first, name, 8);
    __builtin_memcpy(&second, name + 8, 8);
    if (first == dev_fd) {
        len = call_number(name + 8, fd);
        len = len ? len + 8 : 0;
    } else if (first == proc_se && (second & six) == lf_fd) {
        len = call_number(name + 14, fd);
        len = len ? len + 14 : 0;
    } else if (first == proc_se && (second & six) == lf_cwd) {
        *fd = -100;
        len = 14;
    }
    return len && (name[len & 31] == '/' || name[len & 31] == '\0') ? len : 0;
}
