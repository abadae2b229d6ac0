/*
 * Waking a thread on another CPU costs several times what answering its open does. While one
 * thread makes all the opens, the recorder stays on one CPU and wakes that thread there.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <sys/types.h>

/* A zeroed one is apart. */
struct handover {
    pid_t tid;
    unsigned opens; /* in a row, by that thread */
    pid_t recorder; /* the thread that is held to `here`, or 0 */
    cpu_set_t here, ours, theirs;
};

/* Wake the thread between these two; call the second only if the first gave true. */
bool handover_begin(struct handover *h, pid_t tid);
void handover_end(struct handover *h);

/* Gives up the calling thread's real-time priority, if a handover left it that. */
void handover_before_long_work(void);
/* Lets the recorder's thread move again. */
void handover_part(struct handover *h);
