/*
 * The log of what a job learnt from the kernel, for replay. It goes on the tape as the content of
 * replay.inputs events, each holding whole entries. docs/replay.md gives the format.
 */
#pragma once

#include <stdint.h>

#include "base/span.h"

/* Besides these, an entry's `call` is the number of a call in bpf/inputs.h. */
enum {
    LOG_FORK = 1000, /* result: the new thread's ID; data: its stream, as a uint32_t */
    LOG_EXEC =
        1001, /* key: a hash of folder and arguments; result: the new stream; data: AT_RANDOM */
    LOG_NAME =
        1002,       /* key: a path from before the run; data: struct log_name, then a link's text */
    LOG_CUT = 1003, /* key: why the log is not whole */
};

/* Little-endian, and followed by the key and the data. */
struct log_entry {
    int64_t result;
    uint32_t stream; /* one thread, from its start or an exec until its next exec; the first is 1 */
    uint16_t call;
    uint16_t key_len;
    uint32_t data_len;
    uint32_t image; /* the stream that the last exec of the thread's process, or its fork, began */
};

struct log_name {
    int64_t size;
    int64_t mtime_ns;
    uint32_t mode;
    uint32_t zero;
};

_Static_assert(sizeof(struct log_entry) == 24 && sizeof(struct log_name) == 24, "no padding");

#define LOG_MAX_BYTES (UINT64_C(512) << 20)
