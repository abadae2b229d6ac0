/*
 * Waking a thread on another CPU costs several times what answering its open does. While one
 * thread makes all the opens, the gate stays on one CPU and wakes that thread there.
 */
#pragma once

#include "recorder/cpu_share.h"

/* A zeroed one is apart. Only one thread may use it. */
struct handover {
    pid_t tid;
    unsigned opens; /* in a row, by that thread */
    struct cpu_share cpu;
};

/* Wake the thread between these two; call the second only if the first gave true. */
bool handover_begin(struct handover *h, pid_t tid);
void handover_end(struct handover *h);

/* Gives up the calling thread's real-time priority, if a handover left it that. */
void handover_before_long_work(void);
