/* Holds one of the recorder's threads, and a thread of the job, to one CPU for a while. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <sys/types.h>

/* A zeroed one holds nobody. */
struct cpu_share {
    pid_t recorder; /* the thread that is held to `here`, or 0 */
    cpu_set_t here, ours, theirs;
};

/* Holds the calling thread to the CPU that it is on, until any thread lets it leave. */
bool cpu_share_stay(struct cpu_share *s);
/* The same on `cpu`, if the calling thread may run there. */
bool cpu_share_go(struct cpu_share *s, int cpu);
void cpu_share_leave(struct cpu_share *s);

/* Notes the CPUs of the job's thread, and tells whether the shared one is among them. */
bool cpu_share_suits(struct cpu_share *s, pid_t tid);
/* These two come after cpu_share_suits. */
bool cpu_share_bring(const struct cpu_share *s, pid_t tid);
void cpu_share_give_back(const struct cpu_share *s, pid_t tid);
/* Whether the thread has only the shared CPU; if not, the job has chosen others since. */
bool cpu_share_holds(const struct cpu_share *s, pid_t tid);
