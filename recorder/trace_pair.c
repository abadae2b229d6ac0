/*
 * The tracer and a stopped thread never run at once, yet the scheduler wakes each on an idle CPU,
 * which costs several times what the stop itself does. While one thread makes all the stops, the
 * two therefore share a CPU. They part before the job could notice or pass that on, and at every
 * tick, so that the scheduler can still move them.
 */
#include "recorder/traced.h"

enum {
    STOPS_BEFORE_PAIRING = 16
};

void trace_unpair(struct tracer *t)
{
    struct pair *p = &t->pair;
    cpu_set_t now;

    p->stops = 0;
    if (!p->paired)
        return;
    if (sched_getaffinity(p->tid, sizeof(now), &now) == 0 && CPU_EQUAL(&now, &p->shared))
        sched_setaffinity(p->tid, sizeof(p->theirs), &p->theirs);
    sched_setaffinity(p->tracer, sizeof(p->ours), &p->ours);
    p->paired = false;
}

void trace_unpair_child(struct tracer *t, pid_t child)
{
    struct pair *p = &t->pair;
    cpu_set_t now;

    /* It may have been forked just before the two parted. */
    if (p->tracer && sched_getaffinity(child, sizeof(now), &now) == 0 &&
        CPU_EQUAL(&now, &p->shared))
        sched_setaffinity(child, sizeof(p->theirs), &p->theirs);
    trace_unpair(t);
}

void trace_pair(struct tracer *t, pid_t tid)
{
    struct pair *p = &t->pair;
    int cpu;

    if (tid != p->tid)
        trace_unpair(t);
    p->tid = tid;
    if (p->paired || p->refused || ++p->stops < STOPS_BEFORE_PAIRING)
        return;
    p->stops = 0;
    cpu = sched_getcpu();
    if (cpu < 0 || sched_getaffinity(0, sizeof(p->ours), &p->ours) < 0 ||
        sched_getaffinity(tid, sizeof(p->theirs), &p->theirs) < 0 || !CPU_ISSET(cpu, &p->theirs))
        return;
    CPU_ZERO(&p->shared);
    CPU_SET(cpu, &p->shared);
    p->tracer = gettid();
    p->paired = true;
    if (sched_setaffinity(0, sizeof(p->shared), &p->shared) < 0 ||
        sched_setaffinity(tid, sizeof(p->shared), &p->shared) < 0)
        trace_refuse_pairs(t);
}

void trace_refuse_pairs(struct tracer *t)
{
    trace_unpair(t);
    t->pair.tracer = 0;
    t->pair.refused = true;
}
