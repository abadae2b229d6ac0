/*
 * Follows the files that the job has open for writing. Part of sensor.bpf.c.
 *
 * A file is closed by close, dup2, exec, exit or the loss of a message that carried it. Rather
 * than follow each, every record is preceded by a look at the write counts of the open files, so
 * that a close always comes before whatever the job does next.
 */
#pragma once

#include "bpf/emit.h"

static long sweep_slot(__u32 index, struct wire_record *record)
{
    __u64 *slot = &state.writing[index & (WIRE_WRITE_SLOTS - 1)];
    struct inode *inode = (struct inode *)*slot;

    if (!inode || BPF_CORE_READ(inode, i_writecount.counter) > 0)
        return 0;
    if (__sync_val_compare_and_swap(slot, (__u64)inode, 0) != (__u64)inode)
        return 0;
    __sync_fetch_and_add(&state.writing_count, -1);
    record->file.token = (__u64)inode;
    send(record, sizeof(*record), 0);
    return 0;
}

__noinline int sweep_closed(__u16 flags)
{
    if (!state.writing_count)
        return 0;
    /* Timed before the look, so that the recorder can tell if an open overtook it. */
    struct wire_record record = { .time_ns = bpf_ktime_get_ns(), .type = WIRE_CLOSED };

    record.flags = flags;
    bpf_loop(state.writing_limit, sweep_slot, &record, 0);
    return 0;
}

struct search {
    __u64 wanted, replacement;
    long found;
};

static long search_slot(__u32 index, struct search *s)
{
    __u64 *slot = &state.writing[index & (WIRE_WRITE_SLOTS - 1)];

    if (*slot != s->wanted)
        return 0;
    if (s->replacement && __sync_val_compare_and_swap(slot, 0, s->replacement) != 0)
        return 0;
    s->found = index;
    return 1;
}

/* The slot that holds `inode`, or -1. */
__noinline long slot_of(__u64 inode)
{
    struct search s = { .wanted = inode, .found = -1 };

    bpf_loop(state.writing_limit, search_slot, &s, 0);
    return s.found;
}

/* Returns 0 when every slot is taken. */
__noinline int follow_writes(__u64 inode)
{
    struct search s = { .replacement = inode, .found = slot_of(inode) };

    if (s.found < 0) {
        bpf_loop(WIRE_WRITE_SLOTS, search_slot, &s, 0);
        if (s.found < 0)
            return 0;
        __sync_fetch_and_add(&state.writing_count, 1);
        /* Adding, unlike storing, cannot undo a rise that another CPU made meanwhile. */
        if (state.writing_limit <= (__u64)s.found)
            __sync_fetch_and_add(&state.writing_limit, 1);
    }
    state.last_writer[s.found & (WIRE_WRITE_SLOTS - 1)] = 0;
    return 1;
}

__noinline int note_write(__u32 fd)
{
    struct file *file = file_at(fd);
    __u64 inode = (__u64)BPF_CORE_READ(file, f_inode);
    __u32 writer = bpf_get_current_pid_tgid() >> 32;
    long slot = inode ? slot_of(inode) : -1;
    struct wire_record record;

    if (slot < 0 || state.last_writer[slot & (WIRE_WRITE_SLOTS - 1)] == writer)
        return 0;
    state.last_writer[slot & (WIRE_WRITE_SLOTS - 1)] = writer;
    stamp(&record, WIRE_WROTE);
    record.file.token = inode;
    send(&record, sizeof(record), 0);
    return 0;
}
