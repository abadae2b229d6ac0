/* What the parts of the ptrace sensor share. */
#pragma once

#include "base/map.h"
#include "recorder/sensor.h"
#include "recorder/tracee.h"

struct thread {
    struct tracee id;
    bool in_call; /* between the stops before and after the call in `call` */
    struct tracee_call call;
    uint64_t usage[4];        /* by enum wire_usage, read as it exits */
    uint64_t reported_cpu_ns; /* in a leader: of the whole process */
};

struct tracer {
    struct sensor sensor;
    struct feed *feed;
    struct sock_fprog filter;
    bool helps_renames;
    struct map threads; /* tid -> struct thread */
    struct tracee_call scratch;

    int *connecting; /* duplicates of sockets whose handshake has not ended */
    size_t connecting_count;

    pthread_t thread;
    pid_t first_pid;
    int attach_fd; /* an eventfd: 1 once attached, or else 1 + errno */
};

/* trace_call.c. The first says whether to stop the thread again when the call returns. */
bool trace_call_enter(struct tracer *t, struct thread *thread, unsigned nr, const __u64 args[6]);
void trace_call_return(struct tracer *t, struct thread *thread, int64_t result);
void trace_settle_connects(struct tracer *t);

/* trace_process.c */
void trace_exec(struct tracer *t, struct thread *thread);
void trace_signal(struct tracer *t, struct thread *thread, int signal);
void trace_exiting(struct tracer *t, struct thread *thread);
void trace_exit(struct tracer *t, struct thread *thread, int wait_status);
