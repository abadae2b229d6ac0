/*
 * The ptrace sensor's records of inputs for replay. Reads are too frequent to stop on, so a process
 * is stopped at every call only while it has a file of /proc or /sys, or a random device, open.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "recorder/auxv.h"
#include "recorder/traced.h"

static struct thread *leader_of(struct tracer *t, struct thread *thread)
{
    struct thread *leader = map_get(&t->threads, MAP_KEY(thread->id.process));

    return leader ? leader : thread;
}

static bool is_made_up(const struct record *r)
{
    struct span path = r->text[TEXT_BASE];

    if (S_ISCHR(r->head.file.mode))
        return span_is(path, "/dev/urandom") || span_is(path, "/dev/random");
    return S_ISREG(r->head.file.mode) &&
           (span_starts(path, "/proc/") || span_starts(path, "/sys/"));
}

static bool is_watched(const struct thread *leader, int fd)
{
    for (size_t i = 0; i < leader->watched_count; i++)
        if (leader->watched[i] == fd)
            return true;
    return false;
}

static void watch(struct thread *leader, int fd)
{
    if (!is_watched(leader, fd))
        *ARRAY_PUSH(leader->watched, leader->watched_count) = fd;
}

void trace_watch_opened(struct tracer *t, struct thread *thread)
{
    /* Such a file may tell of the thread's CPUs. */
    if (is_made_up(&thread->call.record))
        trace_unpair(t);
    if (t->keeps_inputs && is_made_up(&thread->call.record))
        watch(leader_of(t, thread), thread->call.record.head.result);
}

void trace_watch_inherit(struct tracer *t, struct thread *child, struct thread *creator)
{
    const struct thread *leader = leader_of(t, creator);

    for (size_t i = 0; child->id.tid == child->id.process && i < leader->watched_count; i++)
        watch(child, leader->watched[i]);
}

bool trace_is_watching(struct tracer *t, struct thread *thread)
{
    return t->keeps_inputs && leader_of(t, thread)->watched_count > 0;
}

/* Keeps those of the watched descriptors, and of `added`, that still stand for such a file. */
static void review_watched(struct tracer *t, struct thread *thread, int added)
{
    struct thread *leader = leader_of(t, thread);

    if (added >= 0)
        watch(leader, added);
    for (size_t i = leader->watched_count; i-- > 0;) {
        tracee_record_start(&t->scratch, &thread->id, WIRE_INPUT);
        tracee_read_path(&t->scratch, &thread->id, TEXT_BASE, leader->watched[i], true);
        if (!is_made_up(&t->scratch.record))
            leader->watched[i] = leader->watched[--leader->watched_count];
    }
}

static bool copies_descriptor(unsigned nr, const __u64 args[6])
{
    return nr == __NR_dup || nr == __NR_dup2 || nr == __NR_dup3 ||
           (nr == __NR_fcntl && (args[1] == F_DUPFD || args[1] == F_DUPFD_CLOEXEC));
}

void trace_step_enter(struct tracer *t, struct thread *thread, unsigned nr, const __u64 args[6])
{
    bool of_watched = is_watched(leader_of(t, thread), (int)args[0]);

    thread->step = STEP_NONE;
    if (of_watched && record_input_call(nr)->kind == INPUT_READ)
        thread->in_call = trace_input_enter(t, thread, nr, args);
    else if (of_watched && copies_descriptor(nr, args))
        thread->step = STEP_COPY;
    else if ((of_watched && nr == __NR_close) || nr == __NR_close_range || nr == __NR_dup2 ||
             nr == __NR_dup3)
        thread->step = STEP_REVIEW;
}

void trace_step_return(struct tracer *t, struct thread *thread, int64_t result)
{
    review_watched(t, thread, thread->step == STEP_COPY ? (int)result : -1);
    thread->step = STEP_NONE;
}

bool trace_input_enter(struct tracer *t, struct thread *thread, unsigned nr, const __u64 args[6])
{
    const struct input_call *call = record_input_call(nr);
    struct tracee_call *c = &thread->call;

    tracee_call_start(c, &thread->id, nr, args);
    c->record.head.type = WIRE_INPUT;
    if (call->path != NO)
        tracee_read_name(c, &thread->id, TEXT_BASE, (int)record_arg(&c->record, call->fd),
                         record_arg(&c->record, call->path));
    else if (call->fd != NO)
        tracee_read_path(c, &thread->id, TEXT_BASE, (int)record_arg(&c->record, call->fd), false);
    c->record.head.flags &= ~WIRE_CUT;
    if (call->kind == INPUT_CLOCK && trace_clock_at_once(t, thread))
        return false;
    if (call->kind == INPUT_STAT && !t->replay && trace_stat_at_once(t, thread))
        return false;
    if (call->kind == INPUT_PROBE)
        decoder_take(t->feed->decoder, &c->record);
    return call->kind != INPUT_PROBE;
}

void trace_input_return(struct tracer *t, struct thread *thread, int64_t result)
{
    struct record *r = &thread->call.record;
    const struct input_call *call = record_input_call(r->head.nr);
    uint64_t out = record_arg(r, call->out);

    if (t->replay)
        result = serve_answer(t, thread, result);
    uint64_t size = out ? input_size(call, result) : 0;

    r->head.result = (int)MIN(result, 0);
    r->head.file.token = (__u64)result;
    if (size && size <= INPUT_MAX_BYTES)
        tracee_read_data(&thread->call, &thread->id, out, size);
    decoder_take(t->feed->decoder, r);
}

void trace_input_exec(struct tracer *t, struct thread *thread, struct span argv)
{
    uint64_t random = 0;

    if (leader_of(t, thread)->watched_count)
        review_watched(t, thread, -1);
    if (!auxv_hide_vdso(thread->id.tid, &random))
        decoder_cut_inputs(t->feed->decoder, "a program could read the clock unseen");
    if (t->replay)
        serve_exec(t, thread, argv, random);
    tracee_read_data(&thread->call, &thread->id, random, WIRE_RANDOM_BYTES);
}
