/* One guest from its boot to its result, as the host sees it. */
#pragma once

#include "runner/microvm/claims.h"
#include "runner/microvm/host_input.h"
#include "runner/microvm/host_output.h"
#include "runner/microvm/intake.h"
#include "runner/microvm/link.h"

enum session_phase {
    SESSION_BOOTING,
    SESSION_PREPARING, /* the guest has its order */
    SESSION_READY,
    SESSION_RUNNING,
    SESSION_CLOSING, /* the guest says that the job is gone */
    SESSION_OVER,
};

struct session {
    /* Set by whoever starts it, and borrowed. */
    const struct backend_job *job; /* as the guest is to run it */
    struct peer *peer;
    struct loop *loop;
    struct order_facts facts; /* its owner and `apart`; the rest is filled in */

    enum session_phase phase;
    struct link *link;
    struct intake *intake;
    struct host_input *input;
    struct host_output *output;
    struct tunnels *tunnels;
    int listener_fd; /* for pairs of TCP sockets */
    struct backend_control control;
    struct watch *cancel_watch, *failure_watch, *timer;

    struct claimed_start start;
    int64_t clock_offset_ns;
    int64_t started_ns, ended_ns;
    int64_t deadline_ns, kill_ns; /* the job's, and the guest's; 0 for none */
    int interrupts;
    bool cancelled, interrupted_by_key, asked_to_suspend, time_is_up;

    int refusal; /* a negative errno if the guest could not do its part, and said why */
    struct error refusal_error;
    struct run_end end;
    struct job_ending ending;
};

/* Each returns once its phase is reached, or the link is closed. */
int session_boot(struct session *s, struct error *err);
int session_run(struct session *s, struct sink *sink, struct redactor *redactor,
                const struct backend_control *control, struct error *err);
/* Says how the job ended. A fault of the guest becomes a gap in `sink`. */
void session_finish(struct session *s, struct sink *sink, struct run_end *end,
                    struct job_ending *ending);
int session_deliver(struct session *s, struct error *err);
void session_free(struct session *s); /* accepts a zeroed one */

/* For the parts of a session. */
void session_watch_control(struct session *s);
void session_kill_within(struct session *s, int64_t ms);
const char *session_take_suspend(struct session *s);
