/*
 * The job's thread is held to the recorder's CPU only while it is woken. The recorder runs at
 * real-time priority meanwhile, so the thread has its own CPUs back before it can look.
 */
#include "recorder/handover.h"

#include <unistd.h>

enum {
    OPENS_BEFORE_SHARING = 16,
    OPENS_WHILE_SHARING = 512, /* then the scheduler may choose again */
};

#define URGENT (SCHED_FIFO | SCHED_RESET_ON_FORK)

static bool set_policy(pid_t tid, int policy)
{
    struct sched_param priority = { .sched_priority = policy == URGENT };

    return sched_setscheduler(tid, policy, &priority) == 0;
}

void handover_before_long_work(void)
{
    if (sched_getscheduler(0) == URGENT)
        set_policy(0, SCHED_OTHER);
}

void handover_part(struct handover *h)
{
    if (h->recorder) {
        sched_setaffinity(h->recorder, sizeof(h->ours), &h->ours);
        set_policy(h->recorder, SCHED_OTHER);
    }
    h->recorder = 0;
    h->opens = 0;
}

static bool stay_here(struct handover *h)
{
    int cpu = sched_getcpu();

    if (cpu < 0 || sched_getscheduler(0) != SCHED_OTHER ||
        sched_getaffinity(0, sizeof(h->ours), &h->ours) < 0)
        return false;
    CPU_ZERO(&h->here);
    CPU_SET(cpu, &h->here);
    h->recorder = gettid();
    return sched_setaffinity(0, sizeof(h->here), &h->here) == 0;
}

bool handover_begin(struct handover *h, pid_t tid)
{
    cpu_set_t both;

    if (tid != h->tid || h->opens > OPENS_WHILE_SHARING)
        handover_part(h);
    h->tid = tid;
    if (++h->opens < OPENS_BEFORE_SHARING)
        return false;
    if ((h->recorder || stay_here(h)) && sched_getaffinity(tid, sizeof(both), &h->theirs) == 0) {
        CPU_AND(&both, &h->here, &h->theirs);
        if (CPU_COUNT(&both) && (sched_getscheduler(0) == URGENT || set_policy(0, URGENT))) {
            sched_setaffinity(tid, sizeof(h->here), &h->here);
            return true;
        }
    }
    handover_part(h);
    return false;
}

void handover_end(struct handover *h)
{
    sched_setaffinity(h->tid, sizeof(h->theirs), &h->theirs);
}
