/* Signals, cancelling and suspending. The guest is asked first, and the host sees that it happens.
 */
#include <signal.h>

#include "base/clock.h"
#include "runner/microvm/session.h"
#include "runner/signals.h"
#include "runner/supervisor.h"

void session_kill_within(struct session *s, int64_t ms)
{
    int64_t at_ns = clock_monotonic_ns() + (ms + s->peer->grace_ms) * NS_PER_MS;

    if (!s->kill_ns || at_ns < s->kill_ns)
        s->peer->ops->set_deadline(s->peer, s->kill_ns = at_ns);
}

/* Nothing of the guest may run while the host does not watch it. */
static void suspend(struct session *s, bool whole_group)
{
    int64_t stopped_ns = clock_monotonic_ns();

    s->peer->ops->pause(s->peer, true);
    s->peer->ops->set_deadline(s->peer, 0);
    if (s->input)
        host_input_release(s->input);
    signals_suspend(whole_group);
    if (s->input)
        host_input_update(s->input);
    /* The job's deadline stands, but the guest has had no chance to keep it. */
    if (s->kill_ns)
        s->peer->ops->set_deadline(s->peer, s->kill_ns += clock_monotonic_ns() - stopped_ns);
    s->peer->ops->pause(s->peer, false);
}

/* A guest may stop the caller's other processes only by a key that the user pressed. */
const char *session_take_suspend(struct session *s)
{
    bool by_key = host_input_key_signal(s->input) == SIGTSTP;
    bool as_a_shells_job = host_input_has_terminal(s->input) && getpgrp() == getpid();

    if (s->control.signal_fd >= 0 && (by_key || as_a_shells_job || s->asked_to_suspend))
        suspend(s, by_key);
    s->asked_to_suspend = false;
    link_send(s->link, FRAME_ANSWER, 0, WIRE_EMPTY);
    return NULL;
}

static void cancel(struct session *s, int signal)
{
    bool interrupt = signal == SIGINT || signal == SIGQUIT;

    s->time_is_up |= s->phase == SESSION_OVER;
    s->cancelled |= s->phase == SESSION_RUNNING;
    if (!interrupt)
        session_kill_within(s, CANCEL_GRACE_MS);
    else if (++s->interrupts >= INTERRUPTS_TO_KILL)
        session_kill_within(s, 0);
}

static void read_signal(void *session)
{
    struct session *s = session;
    uint8_t byte;

    if (read(s->control.signal_fd, &byte, 1) != 1)
        return;
    int signal = byte & ~SIGNAL_FROM_TERMINAL;

    s->interrupted_by_key |= byte == (SIGINT | SIGNAL_FROM_TERMINAL);
    s->asked_to_suspend |= signal == SIGTSTP;
    if (signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM)
        cancel(s, signal);
    if (signal == SIGTSTP && !s->input)
        suspend(s, false);
    /* A shell puts its own modes back when it finds us stopped. */
    if (s->input && signal == SIGCONT)
        host_input_release(s->input);
    if (s->input && (signal == SIGWINCH || signal == SIGCONT))
        host_input_update(s->input);
    else if (s->input)
        link_send(s->link, FRAME_SIGNAL, byte, WIRE_EMPTY);
}

static void cancel_asked(void *session)
{
    struct session *s = session;

    watch_set(s->cancel_watch, false);
    cancel(s, SIGTERM);
    link_send(s->link, FRAME_SIGNAL, SIGTERM, WIRE_EMPTY);
}

static void sink_failed(void *session)
{
    struct session *s = session;

    watch_set(s->failure_watch, false);
    s->refusal = error_fail(&s->refusal_error, EIO, "recording failed, so the job was ended");
    link_close(s->link, s->refusal_error.text);
}

static struct watch *watch_input(struct session *s, int fd, watch_fn *fire)
{
    struct watch *w = fd < 0 ? NULL : watch_readable(s->loop, fd, fire, s);

    watch_set(w, true);
    return w;
}

void session_watch_control(struct session *s)
{
    watch_input(s, s->control.signal_fd, read_signal);
    s->cancel_watch = watch_input(s, s->control.cancel_fd, cancel_asked);
    s->failure_watch = watch_input(s, s->control.failure_fd, sink_failed);
}
