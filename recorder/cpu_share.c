#include "recorder/cpu_share.h"

#include <unistd.h>

bool cpu_share_stay(struct cpu_share *s)
{
    return cpu_share_go(s, -1);
}

bool cpu_share_go(struct cpu_share *s, int cpu)
{
    if (s->recorder)
        return true;
    if (sched_getaffinity(0, sizeof(s->ours), &s->ours) < 0)
        return false;
    if (cpu < 0 || !CPU_ISSET(cpu, &s->ours))
        cpu = sched_getcpu();
    if (cpu < 0)
        return false;
    CPU_ZERO(&s->here);
    CPU_SET(cpu, &s->here);
    if (sched_setaffinity(0, sizeof(s->here), &s->here) == 0)
        s->recorder = gettid();
    return s->recorder != 0;
}

void cpu_share_leave(struct cpu_share *s)
{
    if (s->recorder)
        sched_setaffinity(s->recorder, sizeof(s->ours), &s->ours);
    s->recorder = 0;
}

bool cpu_share_suits(struct cpu_share *s, pid_t tid)
{
    cpu_set_t both;

    if (sched_getaffinity(tid, sizeof(s->theirs), &s->theirs) < 0)
        CPU_ZERO(&s->theirs);
    CPU_AND(&both, &s->here, &s->theirs);
    return CPU_COUNT(&both) > 0;
}

bool cpu_share_bring(const struct cpu_share *s, pid_t tid)
{
    return CPU_COUNT(&s->theirs) > 0 && sched_setaffinity(tid, sizeof(s->here), &s->here) == 0;
}

void cpu_share_give_back(const struct cpu_share *s, pid_t tid)
{
    sched_setaffinity(tid, sizeof(s->theirs), &s->theirs);
}

bool cpu_share_holds(const struct cpu_share *s, pid_t tid)
{
    cpu_set_t now;

    return sched_getaffinity(tid, sizeof(now), &now) == 0 && CPU_EQUAL(&now, &s->here);
}
