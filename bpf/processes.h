/* Records of forks, execs, exits and crashes. Part of sensor.bpf.c. */
#pragma once

#include "bpf/emit.h"
#include "bpf/input_records.h"
#include "bpf/writers.h"

SEC("raw_tp/sched_process_fork") int on_fork(struct bpf_raw_tracepoint_args *ctx)
{
    struct task_struct *child = (struct task_struct *)ctx->args[1];
    struct wire_record record;

    if (!in_job())
        return 0;
    sweep_closed(0);
    stamp(&record, WIRE_FORK);

    struct pid *pid = BPF_CORE_READ(child, thread_pid);
    __u64 level = BPF_CORE_READ(pid, level);

    record.args[FORK_THREAD] = number_at(pid, level - 1);
    record.args[FORK_JOB_THREAD] = number_at(pid, level);
    if (BPF_CORE_READ(child, pid) == BPF_CORE_READ(child, tgid))
        record.args[FORK_PROCESS] = record.args[FORK_JOB_THREAD];
    send(&record, sizeof(record), 0);
    return 0;
}

static long describe_mapping(struct task_struct *task, struct vm_area_struct *area, __u64 *out)
{
    (void)task;
    out[MAPPING_START] = BPF_CORE_READ(area, vm_start);
    out[MAPPING_SIZE] = BPF_CORE_READ(area, vm_end) - out[MAPPING_START];
    out[MAPPING_OFFSET] = BPF_CORE_READ(area, vm_pgoff) * WIRE_PAGE;
    return 0;
}

static __always_inline void find_mapping(__u64 address, __u64 *out)
{
    __u64 found[MAPPING_WORDS] = { 0 };

    bpf_find_vma(bpf_get_current_task_btf(), address, describe_mapping, found, 0);
    __builtin_memcpy(out, found, sizeof(found));
}

SEC("raw_tp/sched_process_exec") int on_exec(struct bpf_raw_tracepoint_args *ctx)
{
    struct task_struct *task = (struct task_struct *)ctx->args[0];
    struct linux_binprm *program = (struct linux_binprm *)ctx->args[2];
    struct draft *d = in_job() ? draft_of(DRAFT_EXEC) : NULL;

    if (!d)
        return 0;
    __u64 start = BPF_CORE_READ(task, mm, arg_start);
    __u64 size = BPF_CORE_READ(task, mm, arg_end) - start;
    const char *asked = BPF_CORE_READ(program, filename);

    sweep_closed(0);
    send_pieces(DRAFT_EXEC, start, size);
    draft_start(DRAFT_EXEC, WIRE_EXEC);
    d->record.args[0] = size;
    /* A backtrace needs these, and when a signal is delivered they can no longer be looked up. */
    find_mapping(BPF_CORE_READ(task, mm, start_code), &d->record.args[EXEC_PROGRAM]);
    find_mapping(((struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf()))->ip,
                 &d->record.args[EXEC_LOADER]);
    add_object(DRAFT_EXEC, TEXT_BASE, AT_FDCWD, (__u64)asked);
    d->record.flags &= ~WIRE_UNLINKED;
    if (asked == BPF_CORE_READ(program, interp))
        d->record.flags |= WIRE_NATIVE;
    add_path(DRAFT_EXEC, TEXT_BASE2, path_of(BPF_CORE_READ(program, file)), 1);
    add_descriptor(DRAFT_EXEC, TEXT_NAME2, AT_FDCWD);
    if (state.keeps_inputs)
        add_data(DRAFT_EXEC, find_random_bytes(program), WIRE_RANDOM_BYTES);
    /* Nothing holds back a write to a memfd, so the recorder must copy it soon. */
    return draft_send(DRAFT_EXEC, d->record.flags & WIRE_UNLINKED);
}

/* The kernel's own maximum also covers what the parent used before the exec, so it comes last. */
static __always_inline __u64 peak_pages(struct task_struct *task)
{
    struct mm_struct *mm = task->mm;

    if (bpf_core_type_exists(struct mm_rss_stat) || !mm)
        return task->signal->maxrss;
    long long now = BPF_CORE_READ(mm, rss_stat[0].count) + BPF_CORE_READ(mm, rss_stat[1].count) +
                    BPF_CORE_READ(mm, rss_stat[3].count);
    long long earlier = (long long)mm->hiwater_rss;

    return now > earlier ? now : earlier;
}

SEC("raw_tp/sched_process_exit") int on_exit(void *ctx)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct wire_record record;

    (void)ctx;
    if (!in_job())
        return 0;
    sweep_closed(0);
    stamp(&record, WIRE_EXIT);
    record.result =
        task->signal->flags & SIGNAL_GROUP_EXIT ? task->signal->group_exit_code : task->exit_code;
    record.args[USAGE_CPU_NS] = task->se.sum_exec_runtime;
    record.args[USAGE_PEAK_BYTES] = peak_pages(task) * WIRE_PAGE;
    if (bpf_core_field_exists(task->ioac.rchar)) {
        record.args[USAGE_READ_BYTES] = task->ioac.rchar;
        record.args[USAGE_WRITE_BYTES] = task->ioac.wchar;
    }
    send(&record, sizeof(record), 0);
    return 0;
}

/* SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS. */
#define FAULT_SIGNALS (1 << 4 | 1 << 5 | 1 << 6 | 1 << 7 | 1 << 8 | 1 << 11 | 1U << 31)

SEC("raw_tp/signal_deliver") int on_signal(struct bpf_raw_tracepoint_args *ctx)
{
    __u32 signal = ctx->args[0];
    struct k_sigaction *action = (struct k_sigaction *)ctx->args[2];

    if (signal > 31 || !(FAULT_SIGNALS >> signal & 1) || !in_job() ||
        BPF_CORE_READ(action, sa.sa_handler))
        return 0;
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
    __u64 stack = regs->sp & ~(__u64)(WIRE_PAGE - 1);
    struct draft *d = draft_of(DRAFT_CRASH);
    struct {
        int number, error, code, padding;
        __u64 address;
    } info = { 0 };

    if (!d)
        return 0;
    sweep_closed(0);
    send_pieces(DRAFT_CRASH, stack, WIRE_STACK_PAGES * WIRE_PAGE);
    draft_start(DRAFT_CRASH, WIRE_CRASH);
    bpf_probe_read_kernel(&info, sizeof(info), (void *)ctx->args[1]);
    d->record.result = (int)signal;
    d->record.args[0] = info.code > 0 ? info.address : 0;
    d->record.args[1] = stack;

    __u64 *out = (__u64 *)d->text;

    out[0] = regs->ax, out[1] = regs->dx, out[2] = regs->cx, out[3] = regs->bx;
    out[4] = regs->si, out[5] = regs->di, out[6] = regs->bp, out[7] = regs->sp;
    out[8] = regs->r8, out[9] = regs->r9, out[10] = regs->r10, out[11] = regs->r11;
    out[12] = regs->r12, out[13] = regs->r13, out[14] = regs->r14, out[15] = regs->r15;
    out[16] = regs->ip;
    text_grow(d, TEXT_DATA, WIRE_REGISTERS * sizeof(*out));
    return draft_send(DRAFT_CRASH, 1);
}
