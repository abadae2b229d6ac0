/* One report from a sensor, as the decoder takes it. Texts come from the job and are untrusted. */
#pragma once

#include "base/hash.h"
#include "base/span.h"
#include "bpf/wire.h"

struct record {
    struct wire_record head;
    struct span text[WIRE_TEXTS]; /* each BASE is a whole path, with slashes */
    /* The file of `head.file`, open for reading or as O_PATH, or -1. The decoder may take it. */
    int fd;
    bool fd_is_readable;
};

/* The table's row for a system call number; its op is OP_NONE if the call is not recorded. */
const struct call *record_call(unsigned nr);

const struct input_call *record_input_call(unsigned nr);

/* The argument that a column of the table names. */
static inline __u64 record_arg(const struct record *r, unsigned index)
{
    return r->head.args[index & NO];
}

int record_open_flags(const struct record *r);

/* What tells one question of a job from another, in the log of inputs. The first may use `number`.
 */
struct span input_key(const struct record *r, __u32 *number);
/*
 * Whether this reads the job's own memory back through /proc. That is no input, and read in pieces
 * it could carry a secret past redaction.
 */
bool input_is_echo(const struct record *r);
struct hash input_exec_key(struct span cwd, struct span argv);

/* Gives `fd` as a descriptor that can be read, or -1. It stays the record's. */
int record_file(struct record *r);

/* Opens an O_PATH descriptor for reading, even if the job took its own read permission away. */
int record_reopen(int path_fd);
