/* What the parts of the ptrace sensor share. */
#pragma once

#include "base/map.h"
#include "recorder/answers.h"
#include "recorder/cpu_share.h"
#include "recorder/sensor.h"
#include "recorder/tracee.h"

enum {
    JOB_CLOCKS = 3 /* real time, monotonic time and time since boot */
};

/* What a call means for the descriptors that are watched. */
enum step {
    STEP_NONE,
    STEP_REVIEW,
    STEP_COPY,
};

struct thread {
    struct tracee id;
    bool in_call; /* between the stops before and after the call in `call` */
    bool exiting; /* its parent may know of its end before the decoder does */
    struct tracee_call call;
    uint64_t usage[4];        /* by enum wire_usage, read as it exits */
    uint64_t reported_cpu_ns; /* in a leader: of the whole process */

    int *watched; /* in a leader: the descriptors whose reads are inputs */
    size_t watched_count;
    enum step step;

    /* In a replay. */
    struct answers_place place;
    int64_t lead_ns[JOB_CLOCKS];
    size_t moved_register; /* to put `moved_value` back into after the call, or 0 */
    uint64_t moved_value;
    bool waits_to_fork;
};

struct serving {
    struct answers *answers;
    int64_t lead_ns[JOB_CLOCKS];
    int ids_fd;
    uint32_t spare_id; /* for a thread that the tape does not know */
    pid_t forking;     /* the thread whose turn it is, or 0 */
    pid_t *waiting;
    size_t waiting_count;
};

struct id_map {
    struct id_range {
        uint32_t inside, outside, count;
    } ranges[8];
    size_t count;
};

/* The tracer and one thread, on one CPU. */
struct pair {
    pid_t tid;
    unsigned stops; /* in a row, by that thread */
    bool ever, refused;
    struct cpu_share cpu;
};

struct tracer {
    struct sensor sensor;
    struct feed *feed;
    struct sock_fprog filter;
    bool helps_renames, keeps_inputs;
    struct answers *answers;
    struct serving *replay; /* NULL unless inputs are being served */
    struct map threads;     /* tid -> struct thread */
    struct tracee_call scratch;
    struct pair pair;
    int root_fd;
    struct id_map uids, gids;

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
/* Whether its record is incomplete because it was killed at this stop, and is gone. */
bool trace_was_cut_off(const struct thread *thread);
void trace_exec(struct tracer *t, struct thread *thread);
void trace_signal(struct tracer *t, struct thread *thread, int signal);
void trace_exiting(struct tracer *t, struct thread *thread);
void trace_exit(struct tracer *t, struct thread *thread, int wait_status);

/* trace_input.c */
bool trace_input_enter(struct tracer *t, struct thread *thread, unsigned nr, const __u64 args[6]);
void trace_input_return(struct tracer *t, struct thread *thread, int64_t result);
/* Hides the vDSO from the new program, and puts its AT_RANDOM in the record. */
void trace_input_exec(struct tracer *t, struct thread *thread, struct span argv);
void trace_watch_opened(struct tracer *t, struct thread *thread);
void trace_watch_inherit(struct tracer *t, struct thread *child, struct thread *creator);
/* While this holds, the thread stops at every call, for the next two. */
bool trace_is_watching(struct tracer *t, struct thread *thread);
void trace_step_enter(struct tracer *t, struct thread *thread, unsigned nr, const __u64 args[6]);
void trace_step_return(struct tracer *t, struct thread *thread, int64_t result);

/* trace_answer.c. The last two are false if the job's own answer must be waited for. */
void trace_stat_start(struct tracer *t, const struct recorder_target *target);
bool trace_stat_at_once(struct tracer *t, struct thread *thread);
bool trace_clock_at_once(struct tracer *t, struct thread *thread);

/* trace_pair.c */
void trace_pair(struct tracer *t, pid_t tid); /* at each stop */
void trace_unpair(struct tracer *t);
void trace_unpair_child(struct tracer *t, pid_t child);
void trace_refuse_pairs(struct tracer *t); /* for a job that chooses its own CPUs */

/* trace_replay.c and trace_replay_time.c. The first two give the result that the job will see. */
int64_t serve_answer(struct tracer *t, struct thread *thread, int64_t result);
int64_t serve_clock(struct tracer *t, struct thread *thread, int64_t result);
void serve_exec(struct tracer *t, struct thread *thread, struct span argv, uint64_t random_address);
bool serve_move_deadline(struct tracer *t, struct thread *thread, unsigned nr, const __u64 args[6]);
void serve_restore_deadline(struct thread *thread);

/* trace_replay_fork.c */
int serve_open(struct tracer *t, struct answers *answers, struct error *err);
void serve_close(struct tracer *t);
/* False if the thread must stay stopped until its turn. */
bool serve_fork_enter(struct tracer *t, struct thread *thread);
void serve_forked(struct tracer *t, struct thread *child, uint32_t job_tid);
void serve_fork_done(struct tracer *t, pid_t tid);
