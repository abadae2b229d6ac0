/*
 * The calls through which a job learns what a second run would not tell it again. Both sensors
 * record these for replay, and nothing of them under --record audit.
 */
#pragma once

#include "bpf/calls.h"

enum input_kind {
    INPUT_NONE,
    INPUT_CLOCK,
    INPUT_VALUE, /* chance, or a fact about the machine */
    INPUT_STAT,
    INPUT_LIST,
    INPUT_READ,  /* of a file that the kernel makes up */
    INPUT_PROBE, /* only whether the name exists matters, and that needs no result */
};

/* Indexes into the arguments, as in struct call. */
struct input_call {
    __u8 kind;
    __u8 fd, path;
    __u8 key;   /* tells one question from another, where no name does */
    __u8 out;   /* where the answer goes */
    __u8 room;  /* the room there, where the result is the answer's size */
    __u16 size; /* of the answer otherwise */
};

/* clang-format off */
#define INPUT_CALLS(X) \
    /* name              kind   fd   path key out room size */ \
    X(clock_gettime,     CLOCK, NO,  NO,  0,  1,  NO,  16) \
    X(gettimeofday,      CLOCK, NO,  NO,  NO, 0,  NO,  16) \
    X(time,              CLOCK, NO,  NO,  NO, 0,  NO,  8) \
    X(times,             VALUE, NO,  NO,  NO, 0,  NO,  32) \
    X(getrusage,         VALUE, NO,  NO,  0,  1,  NO,  144) \
    X(getrandom,         VALUE, NO,  NO,  1,  0,  1,   0) \
    X(uname,             VALUE, NO,  NO,  NO, 0,  NO,  390) \
    X(sysinfo,           VALUE, NO,  NO,  NO, 0,  NO,  112) \
    X(sched_getaffinity, VALUE, NO,  NO,  1,  2,  1,   0) \
    X(getcpu,            VALUE, NO,  NO,  NO, 0,  NO,  4) \
    X(statfs,            VALUE, CWD, 0,   NO, 1,  NO,  120) \
    X(fstatfs,           VALUE, NO,  NO,  0,  1,  NO,  120) \
    X(stat,              STAT,  CWD, 0,   NO, 1,  NO,  144) \
    X(lstat,             STAT,  CWD, 0,   NO, 1,  NO,  144) \
    X(fstat,             STAT,  NO,  NO,  0,  1,  NO,  144) \
    X(newfstatat,        STAT,  0,   1,   0,  2,  NO,  144) \
    X(statx,             STAT,  0,   1,   0,  4,  NO,  256) \
    X(getdents,          LIST,  0,   NO,  NO, 1,  2,   0) \
    X(getdents64,        LIST,  0,   NO,  NO, 1,  2,   0) \
    X(read,              READ,  0,   NO,  NO, 1,  2,   0) \
    X(pread64,           READ,  0,   NO,  NO, 1,  2,   0) \
    X(access,            PROBE, CWD, 0,   NO, NO, NO,  0) \
    X(faccessat,         PROBE, 0,   1,   NO, NO, NO,  0) \
    X(faccessat2,        PROBE, 0,   1,   NO, NO, NO,  0) \
    X(readlink,          PROBE, CWD, 0,   NO, NO, NO,  0) \
    X(readlinkat,        PROBE, 0,   1,   NO, NO, NO,  0) \
    X(chdir,             PROBE, CWD, 0,   NO, NO, NO,  0)
/* clang-format on */

/* Initialises a `struct input_call [CALL_LIMIT]`. */
#define AS_INPUT_CALL(name, kind, ...) [__NR_##name] = { INPUT_##kind, __VA_ARGS__ },

enum {
    INPUT_MAX_BYTES = 4 << 20, /* of one answer */
};

/* How many bytes a call that returned `result` wrote at its `out` argument. */
static inline __u64 input_size(const struct input_call *call, long result)
{
    return result < 0 ? 0 : call->size ? call->size : (__u64)result;
}
