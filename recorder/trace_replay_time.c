/*
 * Serves recorded clock readings. The job then lives in the recorded run's time while the kernel
 * lives in today's, so each deadline that the job names is moved by the difference.
 */
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "base/clock.h"
#include "base/mem.h"
#include "recorder/traced.h"

enum {
    RED_ZONE_BYTES = 128,
};

static const clockid_t real_clocks[JOB_CLOCKS] = { CLOCK_REALTIME, CLOCK_MONOTONIC,
                                                   CLOCK_BOOTTIME };

/* JOB_CLOCKS for a clock of CPU time, which has no deadlines. */
static size_t clock_index(__u64 clock)
{
    switch ((clockid_t)clock) {
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_TAI:
        return 0;
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_MONOTONIC_COARSE:
        return 1;
    case CLOCK_BOOTTIME:
        return 2;
    default:
        return JOB_CLOCKS;
    }
}

static struct timespec timespec_of(int64_t ns)
{
    return ns > 0 ? (struct timespec){ ns / NS_PER_S, ns % NS_PER_S } : (struct timespec){ 0, 1 };
}

static int64_t wrapping_add(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

/* How far the job's clock is ahead of the real one: as this thread last saw it, or any did. */
static int64_t lead_ns(const struct tracer *t, const struct thread *thread, size_t clock)
{
    return thread->lead_ns[clock] ? thread->lead_ns[clock] : t->replay->lead_ns[clock];
}

static int64_t reading_ns(unsigned nr, const struct answer *answer)
{
    struct span data = answer->data;
    struct timespec time = { 0 };

    if (nr == __NR_time)
        return timespec_ns((struct timespec){ answer->result, 0 });
    span_read(&data, &time, sizeof(time));
    if (nr == __NR_gettimeofday)
        time.tv_nsec = time.tv_nsec % 1000000 * 1000;
    return timespec_ns(time);
}

int64_t serve_clock(struct tracer *t, struct thread *thread, int64_t result)
{
    struct answers *p = t->replay->answers;
    const struct record *r = &thread->call.record;
    unsigned nr = r->head.nr;
    const struct input_call *call = record_input_call(nr);
    size_t clock = clock_index(record_arg(r, call->key));
    int64_t real_ns = clock < JOB_CLOCKS ? clock_read_ns(real_clocks[clock]) : 0, job_ns;
    uint64_t out = record_arg(r, call->out);
    struct answer answer;
    __u32 number;

    struct span key = input_key(r, &number);

    /* Until some reading has been served, the job's time is unknown: borrow another thread's. */
    if (answers_next(p, thread->place, SCOPE_THREAD, nr, key, true, &answer) ||
        (clock < JOB_CLOCKS && !lead_ns(t, thread, clock) &&
         answers_next(p, thread->place, SCOPE_PROCESS, nr, key, false, &answer))) {
        job_ns = reading_ns(nr, &answer);
        if (clock < JOB_CLOCKS && job_ns > 0)
            thread->lead_ns[clock] = t->replay->lead_ns[clock] = job_ns - real_ns;
        answers_tally(p)->served++;
    } else {
        answers_tally(p)->missed_clocks++;
        if (clock == JOB_CLOCKS)
            return result;
        job_ns = wrapping_add(real_ns, lead_ns(t, thread, clock));
    }
    struct timespec time = timespec_of(job_ns);

    if (nr == __NR_gettimeofday)
        time.tv_nsec /= 1000;
    if (out)
        tracee_write_memory(thread->id.tid, out, &time, call->size);
    if (nr != __NR_time)
        return result;
    ptrace(PTRACE_POKEUSER, thread->id.tid, offsetof(struct user, regs.rax), time.tv_sec);
    return time.tv_sec;
}

/* Where a call keeps an absolute time, and on which clock. */
struct deadline {
    size_t argument;
    size_t offset; /* of the time in what the argument points to */
    size_t clock;  /* JOB_CLOCKS when the call does not say */
};

static bool find_deadline(unsigned nr, const __u64 args[6], struct deadline *out)
{
    int command = (int)args[1] & FUTEX_CMD_MASK;
    bool realtime = (args[1] & FUTEX_CLOCK_REALTIME) || command == FUTEX_LOCK_PI;

    if (nr == __NR_futex)
        *out = (struct deadline){ 3, 0, realtime ? 0 : 1 };
    else if (nr == __NR_clock_nanosleep)
        *out = (struct deadline){ 2, 0, clock_index(args[0]) };
    else if (nr == __NR_timerfd_settime || nr == __NR_timer_settime)
        *out = (struct deadline){ 2, sizeof(struct timespec), JOB_CLOCKS };
    else
        return false;
    if (nr == __NR_futex)
        return command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI ||
               command == FUTEX_WAIT_REQUEUE_PI;
    return (args[1] & TIMER_ABSTIME) && (nr != __NR_clock_nanosleep || out->clock < JOB_CLOCKS);
}

static size_t register_offset(size_t argument)
{
    return argument == 3 ? offsetof(struct user, regs.r10) : offsetof(struct user, regs.rdx);
}

bool serve_move_deadline(struct tracer *t, struct thread *thread, unsigned nr, const __u64 args[6])
{
    pid_t tid = thread->id.tid;
    struct timespec times[2];
    struct deadline d;

    if (!find_deadline(nr, args, &d) ||
        !tracee_read_memory(tid, args[d.argument], times, d.offset + sizeof(*times)))
        return false;
    struct timespec *when = &times[d.offset / sizeof(*times)];

    /* Zero turns a timer off, and a time centuries away means never. */
    if (timespec_ns(*when) <= 0 || when->tv_sec > INT64_MAX / NS_PER_S / 2)
        return false;
    /* A timer's clock is not among the arguments, but no machine has been up since 2001. */
    if (d.clock == JOB_CLOCKS)
        d.clock = when->tv_sec > 1000000000 ? 0 : 1;
    *when = timespec_of(wrapping_add(timespec_ns(*when), -lead_ns(t, thread, d.clock)));

    /* The job's own copy stays as it is; the kernel gets one from below the stack. */
    uint64_t stack = (uint64_t)ptrace(PTRACE_PEEKUSER, tid, offsetof(struct user, regs.rsp), 0);
    uint64_t copy = (stack - RED_ZONE_BYTES - sizeof(times)) & ~UINT64_C(15);

    if (!tracee_write_memory(tid, copy, times, d.offset + sizeof(*times)))
        return false;
    thread->moved_register = register_offset(d.argument);
    thread->moved_value = args[d.argument];
    return ptrace(PTRACE_POKEUSER, tid, thread->moved_register, copy) == 0;
}

void serve_restore_deadline(struct thread *thread)
{
    if (thread->moved_register)
        ptrace(PTRACE_POKEUSER, thread->id.tid, thread->moved_register, thread->moved_value);
    thread->moved_register = 0;
}
