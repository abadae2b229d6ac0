/*
 * What a sensor tells the decoder. The eBPF sensor sends these records through its ring, each
 * followed by its texts; the ptrace sensor fills in the same records from /proc.
 */
#pragma once

#include "bpf/calls.h"
#include "bpf/inputs.h"

enum wire_type {
    WIRE_CALL = 1, /* a system call has returned */
    WIRE_FORK,     /* args: enum wire_fork */
    WIRE_EXEC,    /* BASE, NAME: as asked; BASE2: the program; NAME2: the folder; DATA: AT_RANDOM */
    WIRE_EXIT,    /* of one thread; result: the wait status; args: enum wire_usage */
    WIRE_PIECE,   /* DATA: part of the arguments or stack of the record to come, at args[0] */
    WIRE_MODULE,  /* BASE: a file mapped as code; args: enum wire_mapping */
    WIRE_CRASH,   /* result: the signal; args[0], args[1]: address, stack start; DATA: registers */
    WIRE_WROTE,   /* the process wrote to file.token, and was not the last to do so */
    WIRE_CLOSED,  /* nothing has file.token open for writing any more */
    WIRE_SETTLED, /* result: how the connection file.token, which was pending, ended up */
    WIRE_INPUT,   /* a call of inputs.h has returned file.token; DATA or the pieces: its answer */
};

enum wire_fork {
    FORK_PROCESS,    /* as the job sees it; 0 for a thread */
    FORK_THREAD,     /* as the recorder sees it */
    FORK_JOB_THREAD, /* as the job sees it */
};

enum wire_mapping {
    MAPPING_START,
    MAPPING_SIZE,
    MAPPING_OFFSET,
    MAPPING_WORDS,
    /* An exec has the size of its arguments first, and may give two mappings from these on. */
    EXEC_PROGRAM = 1,
    EXEC_LOADER = EXEC_PROGRAM + MAPPING_WORDS,
};

enum wire_usage {
    USAGE_CPU_NS,
    USAGE_PEAK_BYTES,
    USAGE_READ_BYTES,
    USAGE_WRITE_BYTES,
};

/* In the ring a BASE is the names from the file up to the root, each ended by a NUL. */
enum wire_text {
    TEXT_BASE,  /* the opened file, or what a descriptor or the working folder stands for */
    TEXT_NAME,  /* the name given, if any; it may be absolute */
    TEXT_BASE2, /* with NAME2, the second object; for an open, the name that was asked for */
    TEXT_NAME2,
    TEXT_DATA,
    WIRE_TEXTS,
};

enum wire_flag {
    WIRE_CUT = 1 << 0,      /* a path or argument could not be read whole */
    WIRE_UNLINKED = 1 << 1, /* `file` has no name */
    WIRE_WRITABLE = 1 << 2, /* `file` is open for writing */
    WIRE_CREATED = 1 << 3,  /* the open is known to have made the file */
    WIRE_FOLLOWED = 1 << 4, /* a WIRE_CLOSED will come for this open */
    WIRE_PENDING = 1 << 5,  /* a WIRE_SETTLED will come for this connect */
    WIRE_RELATIVE = 1 << 6, /* NAME is below BASE although it starts with a slash */
    WIRE_RELATIVE2 = 1 << 7,
    WIRE_NATIVE = 1 << 8,  /* the program that was asked for is known to need no interpreter */
    WIRE_BY_CALL = 1 << 9, /* the file was closed by a call, and not by an exit */
};

/* The file behind TEXT_BASE, or the program of an exec. */
struct wire_file {
    __u64 token; /* stands for the file or socket while it is open */
    __u64 inode;
    __u64 size; /* for a pair of sockets, the other inode */
    __u32 mode;
    __u16 protocol; /* of a socket */
    __u16 port;     /* its own */
};

struct wire_record {
    __u64 time_ns; /* CLOCK_MONOTONIC */
    __u16 type;
    __u16 nr;
    __u16 flags;
    __u16 umask;
    __u32 pid; /* of the process, as the job sees it */
    __u32 tid; /* of the thread, as the recorder sees it */
    __s32 result;
    __u16 lengths[WIRE_TEXTS];
    __u16 size; /* of all texts */
    __u64 args[CALL_ARGS];
    struct wire_file file;
};

_Static_assert(sizeof(struct wire_record) == 136, "the record has no padding");

enum {
    WIRE_INTERRUPTED = -512, /* the result of an open that never returned to the job */
    WIRE_PAGE = 4096,
    WIRE_MAX_BASE = 8192,
    WIRE_STACK_PAGES = 64,
    WIRE_REGISTERS = 17,
    WIRE_RANDOM_BYTES = 16,
    WIRE_WRITE_SLOTS = 128,
    WIRE_RING_BYTES = 16 << 20,
    WIRE_WAKE_BYTES = 256 << 10, /* below this the recorder finds records at its next tick */
    WIRE_HIGH_WATER_BYTES = 4 << 20,
};

/* The eBPF sensor's memory, which the recorder maps. */
struct wire_state {
    __u64 cgroup_id;      /* of the job; 0 while there is none */
    __u64 keeps_inputs;   /* the job is recorded for replay */
    __u64 opened_made_up; /* the job has opened a file that the kernel makes up */
    __u64 lost;           /* records that did not fit in the ring */
    __u64 alarmed;        /* the high-water alarm has been raised and not yet cleared */
    __u64 writing_count;
    __u64 writing_limit;             /* no slot from here on was ever used */
    __u64 writing[WIRE_WRITE_SLOTS]; /* inodes that the job has open for writing */
    __u32 last_writer[WIRE_WRITE_SLOTS];
};
