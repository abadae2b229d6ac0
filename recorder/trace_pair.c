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

    p->stops = 0;
    if (p->cpu.recorder && cpu_share_holds(&p->cpu, p->tid))
        cpu_share_give_back(&p->cpu, p->tid);
    cpu_share_leave(&p->cpu);
}

void trace_unpair_child(struct tracer *t, pid_t child)
{
    struct pair *p = &t->pair;

    /* It may have been forked just before the two parted. */
    if (p->ever && cpu_share_holds(&p->cpu, child))
        cpu_share_give_back(&p->cpu, child);
    trace_unpair(t);
}

void trace_pair(struct tracer *t, pid_t tid)
{
    struct pair *p = &t->pair;
    struct cpu_share cpu = { 0 };

    if (tid != p->tid)
        trace_unpair(t);
    p->tid = tid;
    if (p->cpu.recorder || p->refused || ++p->stops < STOPS_BEFORE_PAIRING)
        return;
    p->stops = 0;
    if (!cpu_share_stay(&cpu) || !cpu_share_suits(&cpu, tid))
        return cpu_share_leave(&cpu);
    p->cpu = cpu;
    p->ever = true;
    if (!cpu_share_bring(&p->cpu, tid))
        trace_refuse_pairs(t);
}

void trace_refuse_pairs(struct tracer *t)
{
    trace_unpair(t);
    t->pair.ever = false;
    t->pair.refused = true;
}
