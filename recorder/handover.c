/*
 * The job's thread is held to the gate's CPU only while it is woken. The gate runs at real-time
 * priority meanwhile, so the thread has its own CPUs back before it can look.
 */
#include "recorder/handover.h"

enum {
    OPENS_BEFORE_SHARING = 16,
    OPENS_WHILE_SHARING = 1024, /* then the scheduler may choose again */
};

static __thread bool urgent;

static bool set_urgent(bool wanted)
{
    struct sched_param priority = { .sched_priority = wanted };
    int policy = wanted ? SCHED_FIFO | SCHED_RESET_ON_FORK : SCHED_OTHER;

    if (urgent != wanted && sched_setscheduler(0, policy, &priority) == 0)
        urgent = wanted;
    return urgent == wanted;
}

void handover_before_long_work(void)
{
    set_urgent(false);
}

static void part(struct handover *h)
{
    cpu_share_leave(&h->cpu);
    set_urgent(false);
    h->opens = 0;
}

bool handover_begin(struct handover *h, pid_t tid)
{
    if (tid != h->tid || h->opens > OPENS_WHILE_SHARING)
        part(h);
    h->tid = tid;
    if (++h->opens < OPENS_BEFORE_SHARING)
        return false;
    if (cpu_share_stay(&h->cpu) && cpu_share_suits(&h->cpu, tid) && set_urgent(true) &&
        cpu_share_bring(&h->cpu, tid))
        return true;
    part(h);
    return false;
}

void handover_end(struct handover *h)
{
    cpu_share_give_back(&h->cpu, h->tid);
}
