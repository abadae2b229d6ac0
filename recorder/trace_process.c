/* The ptrace sensor's records of execs, crashes and exits. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/mem.h"
#include "recorder/traced.h"

static void send_piece(struct tracer *t, const struct thread *thread, uint64_t offset,
                       struct span bytes)
{
    struct record *r = &t->scratch.record;

    tracee_record_start(&t->scratch, &thread->id, WIRE_PIECE);
    r->head.args[0] = offset;
    r->text[TEXT_DATA] = bytes;
    decoder_take(t->feed->decoder, r);
}

bool trace_was_cut_off(const struct thread *thread)
{
    unsigned long message;

    return (thread->call.record.head.flags & WIRE_CUT) &&
           ptrace(PTRACE_GETEVENTMSG, thread->id.tid, 0, &message) < 0;
}

void trace_exec(struct tracer *t, struct thread *thread)
{
    AUTO(buf_free) struct buf argv = { 0 };
    struct tracee_call *c = &thread->call;
    struct record *r = &c->record;

    /* The record still has the name that was read before the call. */
    r->head.type = WIRE_EXEC;
    r->head.time_ns = (__u64)clock_monotonic_ns();
    r->head.tid = (__u32)thread->id.tid;
    r->head.flags &= ~WIRE_UNLINKED;
    memset(r->head.args, 0, sizeof(r->head.args));
    r->head.args[0] = tracee_read_file(thread->id.tid, "cmdline", &argv) ? argv.len : UINT64_MAX;
    tracee_read_path(c, &thread->id, TEXT_BASE2, TRACEE_PROGRAM, true);
    tracee_read_path(c, &thread->id, TEXT_NAME2, AT_FDCWD, false);
    /* The new program never ran. */
    if (trace_was_cut_off(thread))
        return;
    send_piece(t, thread, 0, buf_span(&argv));
    if (t->keeps_inputs)
        trace_input_exec(t, thread, buf_span(&argv));
    decoder_take(t->feed->decoder, r);
}

static void send_modules(struct tracer *t, const struct thread *thread)
{
    AUTO(buf_free) struct buf maps = { 0 };
    struct record *r = &t->scratch.record;
    struct span line;

    tracee_read_file(thread->id.tid, "maps", &maps);
    /* "START-END r-xp OFFSET DEVICE INODE   PATH" */
    for (struct span rest = buf_span(&maps); span_split(&rest, '\n', &line);) {
        const char *permissions = memchr(line.data, ' ', line.len);
        const char *path = memchr(line.data, '/', line.len);
        char *end;

        if (!permissions || !path || permissions[3] != 'x')
            continue;
        tracee_record_start(&t->scratch, &thread->id, WIRE_MODULE);
        r->head.args[MAPPING_START] = strtoull(line.data, &end, 16);
        r->head.args[MAPPING_SIZE] = strtoull(end + 1, NULL, 16) - r->head.args[MAPPING_START];
        r->head.args[MAPPING_OFFSET] = strtoull(permissions + 5, NULL, 16);
        r->text[TEXT_BASE] = span_from(path, line.len - (size_t)(path - line.data));
        if (span_ends(r->text[TEXT_BASE], " (deleted)"))
            r->text[TEXT_BASE].len -= strlen(" (deleted)");
        decoder_take(t->feed->decoder, r);
    }
}

static bool is_fault(int signal)
{
    return signal == SIGILL || signal == SIGTRAP || signal == SIGABRT || signal == SIGBUS ||
           signal == SIGFPE || signal == SIGSEGV || signal == SIGSYS;
}

void trace_signal(struct tracer *t, struct thread *thread, int signal)
{
    struct record *r = &t->scratch.record;
    pid_t tid = thread->id.tid;
    struct tracee_status status;
    struct user_regs_struct u;
    char page[WIRE_PAGE];
    siginfo_t info;

    if (!is_fault(signal) || !tracee_status(tid, &status) ||
        (status.handled_signals >> (signal - 1) & 1) || ptrace(PTRACE_GETREGS, tid, 0, &u) < 0 ||
        ptrace(PTRACE_GETSIGINFO, tid, 0, &info) < 0)
        return;
    uint64_t stack = u.rsp & ~(uint64_t)(WIRE_PAGE - 1);
    uint64_t registers[WIRE_REGISTERS] = { u.rax, u.rdx, u.rcx, u.rbx, u.rsi, u.rdi,
                                           u.rbp, u.rsp, u.r8,  u.r9,  u.r10, u.r11,
                                           u.r12, u.r13, u.r14, u.r15, u.rip };

    send_modules(t, thread);
    for (uint64_t offset = 0; offset < WIRE_STACK_PAGES * sizeof(page); offset += sizeof(page))
        if (tracee_read_memory(tid, stack + offset, page, sizeof(page)))
            send_piece(t, thread, offset, span_from(page, sizeof(page)));
    tracee_record_start(&t->scratch, &thread->id, WIRE_CRASH);
    r->head.result = signal;
    r->head.args[0] = info.si_code > 0 ? (uintptr_t)info.si_addr : 0;
    r->head.args[1] = stack;
    r->text[TEXT_DATA] = span_from(registers, sizeof(registers));
    decoder_take(t->feed->decoder, r);
}

static uint64_t io_counter(const struct buf *io, const char *key)
{
    const char *at = strstr(buf_text(io), key);

    return at ? strtoull(at + strlen(key), NULL, 10) : 0;
}

void trace_exiting(struct tracer *t, struct thread *thread)
{
    AUTO(buf_free) struct buf io = { 0 };
    struct thread *leader = map_get(&t->threads, MAP_KEY(thread->id.process));
    struct tracee_status status;
    struct timespec cpu;
    clockid_t clock;
    char name[40];

    /* The process's own io file also counts the children that it waited for. */
    snprintf(name, sizeof(name), "task/%d/io", thread->id.tid);
    tracee_read_file(thread->id.process, name, &io);
    thread->usage[USAGE_READ_BYTES] = io_counter(&io, "rchar:");
    thread->usage[USAGE_WRITE_BYTES] = io_counter(&io, "wchar:");
    if (tracee_status(thread->id.tid, &status))
        thread->usage[USAGE_PEAK_BYTES] = status.peak_bytes;
    if (leader && clock_getcpuclockid(thread->id.process, &clock) == 0 &&
        clock_gettime(clock, &cpu) == 0) {
        thread->usage[USAGE_CPU_NS] = (uint64_t)timespec_ns(cpu) - leader->reported_cpu_ns;
        leader->reported_cpu_ns += thread->usage[USAGE_CPU_NS];
    }
    if (thread->usage[USAGE_WRITE_BYTES])
        decoder_infer_writes(t->feed->decoder, thread->id.job_pid);
}

void trace_exit(struct tracer *t, struct thread *thread, int wait_status)
{
    struct record *r = &t->scratch.record;

    tracee_record_start(&t->scratch, &thread->id, WIRE_EXIT);
    r->head.result = wait_status;
    memcpy(r->head.args, thread->usage, sizeof(thread->usage));
    decoder_take(t->feed->decoder, r);
}
