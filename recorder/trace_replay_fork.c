/*
 * Gives each new process and thread of a replay the ID that it had, in whatever order they now
 * start. The next ID is set for the whole namespace, so forks take turns.
 */
#include <sys/ptrace.h>

#include "base/mem.h"
#include "recorder/ids.h"
#include "recorder/traced.h"

int serve_open(struct tracer *t, struct answers *answers, struct error *err)
{
    t->replay = mem_alloc(sizeof(*t->replay));
    t->replay->answers = answers;
    t->replay->ids_fd = -1;
    /* Below the smallest limit on IDs that a kernel has by default. */
    t->replay->spare_id = MIN(MAX(answers_highest_id(answers), 2) + 1, 30000);
    return ids_open(t->first_pid, t->replay->spare_id++, &t->replay->ids_fd, err);
}

void serve_close(struct tracer *t)
{
    if (!t->replay)
        return;
    fd_drop(&t->replay->ids_fd);
    free(t->replay->waiting);
    free(TAKE(t->replay));
}

static bool recorded_fork(struct tracer *t, const struct thread *creator, bool use,
                          struct answer *out)
{
    return answers_next(t->replay->answers, creator->place, SCOPE_PROCESS, LOG_FORK, span_of(""),
                        use, out);
}

static void begin_turn(struct tracer *t, struct thread *thread)
{
    struct serving *replay = t->replay;
    struct answer fork;
    bool known = recorded_fork(t, thread, false, &fork);

    replay->forking = thread->id.tid;
    /* A failure shows as an ID that has moved. */
    ids_choose(replay->ids_fd, known ? (uint32_t)fork.result : replay->spare_id++);
}

bool serve_fork_enter(struct tracer *t, struct thread *thread)
{
    struct serving *replay = t->replay;

    if (replay->forking)
        *ARRAY_PUSH(replay->waiting, replay->waiting_count) = thread->id.tid;
    else
        begin_turn(t, thread);
    return replay->forking == thread->id.tid;
}

void serve_forked(struct tracer *t, struct thread *child, uint32_t job_tid)
{
    /* Only one fork is under way, whatever the child's parent is. */
    const struct thread *creator = map_get(&t->threads, MAP_KEY(t->replay->forking));
    struct answer fork = { 0 };
    uint32_t stream = 0;

    if (!creator)
        return;
    memcpy(child->lead_ns, creator->lead_ns, sizeof(child->lead_ns));
    if (recorded_fork(t, creator, true, &fork) && span_read(&fork.data, &stream, sizeof(stream)))
        answers_tally(t->replay->answers)->moved_ids += fork.result != job_tid;
    child->place.stream = stream;
    child->place.image = child->id.tid == child->id.process ? stream : creator->place.image;
}

void serve_fork_done(struct tracer *t, pid_t tid)
{
    struct serving *replay = t->replay;

    if (replay->forking != tid)
        return;
    replay->forking = 0;
    while (replay->waiting_count && !replay->forking) {
        struct thread *next = map_get(&t->threads, MAP_KEY(replay->waiting[0]));

        memmove(replay->waiting, replay->waiting + 1, --replay->waiting_count * sizeof(pid_t));
        if (!next || !next->waits_to_fork)
            continue;
        next->waits_to_fork = false;
        begin_turn(t, next);
        ptrace(PTRACE_SYSCALL, next->id.tid, 0, 0);
    }
}
