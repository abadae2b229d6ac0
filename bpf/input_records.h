/* Records of what a replay needs. Part of sensor.bpf.c. */
#pragma once

#include "bpf/emit.h"
#include "bpf/inputs.h"

static const struct input_call input_calls[CALL_LIMIT] = { INPUT_CALLS(AS_INPUT_CALL) };

/* /dev/random, /dev/urandom, and the files of /proc, /sys and cgroups. */
__noinline int is_made_up(__u32 fd)
{
    struct file *file = file_at(fd);
    struct inode *inode = BPF_CORE_READ(file, f_inode);
    __u32 type = BPF_CORE_READ(inode, i_mode) & S_IFMT;

    if (type == S_IFCHR)
        return (BPF_CORE_READ(inode, i_rdev) | 1) == URANDOM_DEVICE;
    if (type != S_IFREG)
        return 0;
    __u64 magic = BPF_CORE_READ(inode, i_sb, s_magic);

    return magic == PROC_SUPER_MAGIC || magic == SYSFS_MAGIC || magic == CGROUP_SUPER_MAGIC ||
           magic == CGROUP2_SUPER_MAGIC;
}

static __always_inline int has_name(__u64 address)
{
    char first = 0;

    bpf_probe_read_user(&first, 1, (void *)address);
    return first != 0;
}

/* The call's arguments are in the draft. An answer of more than a page goes ahead in pieces. */
__noinline int record_input(__u32 nr, long result)
{
    const struct input_call *call = &input_calls[nr & (CALL_LIMIT - 1)];
    struct draft *d = draft_of(DRAFT_CALL);

    if (!d)
        return 0;
    __u64 *args = d->record.args;
    __u64 out = args[call->out & NO], name = args[call->path & NO];
    __u64 size = out ? input_size(call, result) : 0;
    int fd = (int)args[call->fd & NO];

    if (size > WIRE_PAGE && size <= INPUT_MAX_BYTES)
        send_pieces(DRAFT_ANSWER, out, size);
    d->record.nr = nr;
    d->record.result = result < 0 ? (int)result : 0;
    if (call->path == NO ? call->fd != NO : has_name(name))
        add_object(DRAFT_CALL, TEXT_BASE, fd, name);
    d->record.file.token = result;
    if (size && size <= WIRE_PAGE)
        add_data(DRAFT_CALL, out, size);
    return draft_send(DRAFT_CALL, 0);
}

struct auxv_walk {
    __u64 start;
    __u64 random;
};

static long walk_auxv(__u32 index, struct auxv_walk *w)
{
    __u64 entry[2] = { 0 };

    bpf_probe_read_user(entry, sizeof(entry), (void *)(w->start + index * sizeof(entry)));
    if (entry[0] == AT_RANDOM)
        w->random = entry[1];
    return entry[0] == 0 || entry[0] == AT_RANDOM;
}

/* The new program's stack holds argc, argv, envp and then the auxiliary vector. */
static __always_inline __u64 find_random_bytes(struct linux_binprm *program)
{
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
    __u64 words = 3ULL + BPF_CORE_READ(program, argc) + BPF_CORE_READ(program, envc);
    struct auxv_walk w = { .start = regs->sp + words * 8 };

    bpf_loop(64, walk_auxv, &w, 0);
    return w.random;
}
