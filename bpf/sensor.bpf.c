/*
 * The eBPF sensor: turns the system calls of one cgroup into wire records. It runs for every call
 * on the host, so it leaves early. It hooks only the return of a call, where the arguments are
 * still in the registers and the memory that they point to has been paged in.
 */
#include "bpf/emit.h"
#include "bpf/input_records.h"
#include "bpf/processes.h"
#include "bpf/sockets.h"
#include "bpf/writers.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static const struct call calls[CALL_LIMIT] = { CALLS(AS_CALL) };

static __always_inline __u64 inode_at(__u32 fd)
{
    struct file *file = file_at(fd);

    return BPF_CORE_READ(file, f_inode, i_ino);
}

static __always_inline void describe_opened(struct wire_record *record, int op)
{
    struct inode *inode;

    add_descriptor(DRAFT_CALL, TEXT_BASE, record->result);
    inode = (struct inode *)record->file.token;
    if (!state.opened_made_up && is_made_up(record->result))
        state.opened_made_up = 1;
    if (op == OP_OPEN && (record->flags & WIRE_WRITABLE) &&
        (record->file.mode & S_IFMT) == S_IFREG &&
        BPF_CORE_READ(inode, i_sb, s_magic) != PROC_SUPER_MAGIC && follow_writes((__u64)inode))
        record->flags |= WIRE_FOLLOWED;
}

static __always_inline void describe_pipe(struct wire_record *record, __u64 address)
{
    __u32 ends[2] = { ~0U, ~0U };

    bpf_probe_read_user(ends, sizeof(ends), (void *)address);
    record->file.inode = inode_at(ends[0]);
    record->file.size = inode_at(ends[1]);
}

/* Fills in the texts of the call whose number, arguments and result are in the draft. */
__noinline int record_call(void)
{
    struct draft *d = draft_of(DRAFT_CALL);

    if (!d)
        return 0;
    struct wire_record *record = &d->record;
    const struct call *call = &calls[record->nr & (CALL_LIMIT - 1)];
    __u64 *args = record->args;
    __u64 data = args[call->data & NO];
    __u32 data_size = call_data_size(call, args[call->value & NO]);
    int op = call->op;

    if (op >= OP_CONNECT)
        return record_socket_call(op, data, data_size);
    if ((op == OP_OPEN || op == OP_MEMFD) && record->result >= 0)
        describe_opened(record, op);
    else if (op == OP_PIPE)
        describe_pipe(record, data);
    else if (call->fd != NO)
        add_object(DRAFT_CALL, TEXT_BASE, (int)args[call->fd & NO], args[call->path & NO]);
    if (op == OP_OPEN && record->result >= 0)
        add_object(DRAFT_CALL, TEXT_BASE2, (int)args[call->fd & NO], args[call->path & NO]);
    else if (call->fd2 != NO)
        add_object(DRAFT_CALL, TEXT_BASE2, (int)args[call->fd2 & NO], args[call->path2 & NO]);
    else if (call->path2 != NO)
        add_string(DRAFT_CALL, TEXT_NAME2, args[call->path2 & NO]);
    if (data)
        add_data(DRAFT_CALL, data, data_size);
    if (op == OP_MMAP && !(record->flags & WIRE_WRITABLE))
        return 0;
    return draft_send(DRAFT_CALL, 0);
}

__noinline int record_module(int fd, __u64 start, __u64 size, __u64 offset)
{
    struct draft *d = draft_of(DRAFT_CALL);

    if (!d)
        return 0;
    draft_start(DRAFT_CALL, WIRE_MODULE);
    d->record.args[MAPPING_START] = start;
    d->record.args[MAPPING_SIZE] = size;
    d->record.args[MAPPING_OFFSET] = offset;
    add_descriptor(DRAFT_CALL, TEXT_BASE, fd);
    return draft_send(DRAFT_CALL, 0);
}

SEC("tp_btf/sys_exit") int on_return(__u64 *ctx)
{
    struct pt_regs *regs = (struct pt_regs *)ctx[0];
    long result = (long)ctx[1];
    __u64 nr = regs->orig_ax;

    if (nr >= CALL_LIMIT)
        return 0;
    const struct call *call = &calls[nr];
    int op = call->op, input = state.keeps_inputs ? input_calls[nr].kind : INPUT_NONE;

    if (input == INPUT_READ && !state.opened_made_up)
        return 0;
    if ((op == OP_NONE && !input) || (op >= OP_WRITE && !state.writing_count) || !in_job())
        return 0;
    if (input == INPUT_READ && !is_made_up(regs->di))
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();

    /* A 32-bit call has other numbers, and was denied. */
    if (task->thread_info.status & TS_COMPAT)
        return 0;
    /* An interrupted call comes again, but an open may have been killed at the gate. */
    if (result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK) {
        if (op != OP_OPEN)
            return 0;
        result = WIRE_INTERRUPTED;
    }
    __u64 args[CALL_ARGS] = { regs->di, regs->si, regs->dx,        regs->r10,
                              regs->r8, regs->r9, (__u64)AT_FDCWD, 0 };

    if (op == OP_WRITE)
        return result > 0 ? note_write(call->fd ? args[2] : args[0]) : 0;
    if (op == OP_MMAP && (args[2] & PROT_EXEC) && !(args[3] & MAP_ANONYMOUS) && result > 0)
        record_module((int)args[4], result, args[1], args[5]);
    if (op == OP_MMAP && !call_matters(call, args))
        return 0;
    if (!input)
        sweep_closed(op == OP_CLOSE || op == OP_DUP ? WIRE_BY_CALL : 0);

    struct draft *d = op >= OP_CLOSE ? NULL : draft_of(DRAFT_CALL);

    if (!d)
        return 0;
    draft_start(DRAFT_CALL, input ? WIRE_INPUT : WIRE_CALL);
    __builtin_memcpy(d->record.args, args, sizeof(args));
    if (input)
        return record_input(nr, result);
    d->record.nr = nr;
    d->record.result = op == OP_MMAP && (__u64)result < (__u64)-4095 ? 0 : (int)result;
    d->record.umask = task->fs->umask;
    if (call_matters(call, d->record.args))
        record_call();
    return 0;
}
