/* Builds records by reading a stopped thread's memory and its files in /proc. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"
#include "recorder/record.h"

struct tracee {
    pid_t tid;
    pid_t process;    /* as the recorder sees it */
    uint32_t job_pid; /* the same, as the job sees it */
};

struct tracee_status {
    pid_t process, parent, tracer;
    uint32_t job_pid, job_tid;
    unsigned umask;
    uint64_t handled_signals; /* bit N - 1 for a signal that is caught or ignored */
    uint64_t peak_bytes;
};

bool tracee_status(pid_t tid, struct tracee_status *out);
/* The CPU that the thread last ran on, or -1. */
int tracee_cpu(pid_t tid);
/* Appends /proc/TID/NAME. */
bool tracee_read_file(pid_t tid, const char *name, struct buf *out);
/* Whether all of it could be read. */
bool tracee_read_memory(pid_t tid, uint64_t address, void *out, size_t len);
bool tracee_write_memory(pid_t tid, uint64_t address, const void *data, size_t len);
/* A duplicate of the thread's descriptor, or -1. */
int tracee_duplicate(const struct tracee *t, int fd);

/* A record, and the memory behind its texts. */
struct tracee_call {
    struct record record;
    struct buf texts[WIRE_TEXTS];
};

#define TRACEE_CALL_INIT \
    { \
        .record.fd = -1 \
    }

void tracee_record_start(struct tracee_call *c, const struct tracee *t, enum wire_type type);
void tracee_call_start(struct tracee_call *c, const struct tracee *t, unsigned nr,
                       const __u64 args[6]);
void tracee_call_free(struct tracee_call *c);

/* Reads the names, descriptors and data that the call's row of the table points to. */
void tracee_read_objects(struct tracee_call *c, const struct tracee *t);
/* Reads a name, and what it is below unless it is absolute or empty. */
void tracee_read_name(struct tracee_call *c, const struct tracee *t, enum wire_text base, int fd,
                      uint64_t address);
void tracee_read_data(struct tracee_call *c, const struct tracee *t, uint64_t address, size_t len);

/* Besides a descriptor and AT_FDCWD, tracee_read_path takes this. */
#define TRACEE_PROGRAM (-1000)

/* Sets a text to a path. With `describe`, that becomes the record's file and descriptor too. */
void tracee_read_path(struct tracee_call *c, const struct tracee *t, enum wire_text text, int fd,
                      bool describe);
/* 0 if there is no such descriptor. */
uint64_t tracee_inode(const struct tracee *t, int fd);
