/*
 * Moves bytes between the client, the session and the workers. Standard input and output may be
 * files, or be shared with other processes, so they are polled and left in blocking mode.
 */
#include "broker/mcp/mcp.h"

#include <limits.h>
#include <signal.h>

#include "base/clock.h"
#include "base/mem.h"
#include "broker/mcp/session.h"
#include "runner/signals.h"

enum {
    READ_BYTES = 64 * 1024,
    MAX_UNSENT_BYTES = 16 << 20, /* past this, nothing is read or started until the client reads */
    TICK_MS = 200,
    GRACE_MS = 3000, /* for calls once the input has ended, and then for a client to read */
};

enum {
    POLL_INPUT,
    POLL_OUTPUT,
    POLL_SIGNALS,
    POLL_WORKERS,
};

struct server {
    struct mcp_session session;
    struct mcp_frame frame;
    size_t sent; /* of the session's outbox */
    int signal_fd;
    bool input_ended, output_gone, stopped;
    int64_t deadline_ns; /* once the input has ended */
    int rc;
    struct error *err;
};

static size_t unsent(const struct server *s)
{
    return s->session.outbox.len - s->sent;
}

static void grant_grace(struct server *s)
{
    s->deadline_ns = clock_monotonic_ns() + GRACE_MS * NS_PER_MS;
}

static void stop(struct server *s)
{
    s->input_ended = s->stopped = true;
    mcp_calls_stop(&s->session.calls);
    grant_grace(s);
}

static void end_line(struct server *s)
{
    mcp_session_receive(&s->session, &s->frame);
    mcp_frame_reset(&s->frame);
}

static void read_input(struct server *s)
{
    char bytes[READ_BYTES];
    ssize_t got = read(STDIN_FILENO, bytes, sizeof(bytes));

    if (got < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    if (got < 0 && errno != ECONNRESET)
        s->rc = error_set(s->err, errno, "read standard input");
    for (struct span input = span_from(bytes, MAX(got, 0)); mcp_frame_feed(&s->frame, &input);)
        end_line(s);
    if (got > 0)
        return;
    end_line(s);
    s->input_ended = true;
    grant_grace(s);
}

static void lose_output(struct server *s)
{
    s->output_gone = true;
    stop(s);
}

/* Once poll has found room, a write of PIPE_BUF does not block. */
static void write_output(struct server *s)
{
    struct buf *outbox = &s->session.outbox;
    ssize_t put = write(STDOUT_FILENO, outbox->data + s->sent, MIN(unsent(s), PIPE_BUF));

    if (put < 0 && (errno == EINTR || errno == EAGAIN))
        return;
    if (put < 0 && errno != EPIPE && errno != ECONNRESET)
        s->rc = error_set(s->err, errno, "write to standard output");
    if (put < 0)
        return lose_output(s);
    s->sent += (size_t)put;
    if (s->stopped)
        grant_grace(s);
    if (s->sent < unsent(s))
        return;
    AUTO(buf_free) struct buf old = *outbox;

    *outbox = (struct buf){ 0 };
    buf_add(outbox, old.data + s->sent, old.len - s->sent);
    s->sent = 0;
}

static void read_signal(struct server *s)
{
    uint8_t byte = 0;
    int signal = read(s->signal_fd, &byte, 1) == 1 ? byte & ~SIGNAL_FROM_TERMINAL : 0;

    if (signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM)
        stop(s);
    else if (signal == SIGTSTP)
        signals_suspend(false);
}

static void step(struct server *s)
{
    struct mcp_calls *calls = &s->session.calls;
    bool congested = unsent(s) > MAX_UNSENT_BYTES;

    if (!congested)
        mcp_calls_advance(calls, unsent(s) < PIPE_BUF);
    struct pollfd fds[POLL_WORKERS + CALLS_MAX_WORKERS] = {
        [POLL_INPUT] = { s->input_ended || congested ? -1 : STDIN_FILENO, POLLIN, 0 },
        [POLL_OUTPUT] = { s->output_gone ? -1 : STDOUT_FILENO, unsent(s) ? POLLOUT : 0, 0 },
        [POLL_SIGNALS] = { s->signal_fd, POLLIN, 0 },
    };
    size_t count = POLL_WORKERS + mcp_calls_watch(calls, fds + POLL_WORKERS);

    if (poll(fds, count, calls->count || s->input_ended ? TICK_MS : -1) < 0)
        return;
    if (fds[POLL_OUTPUT].revents & POLLOUT)
        write_output(s);
    else if (fds[POLL_OUTPUT].revents)
        lose_output(s);
    for (size_t i = POLL_WORKERS; i < count; i++)
        if (fds[i].revents)
            mcp_calls_read(calls, fds[i].fd);
    if (fds[POLL_INPUT].revents && !s->input_ended)
        read_input(s);
    if (fds[POLL_SIGNALS].revents)
        read_signal(s);
}

static bool is_over(struct server *s)
{
    if (!s->input_ended)
        return false;
    if (!s->stopped && clock_monotonic_ns() > s->deadline_ns)
        stop(s);
    if (s->stopped && s->session.calls.count)
        grant_grace(s);
    return s->session.calls.count == 0 &&
           (!unsent(s) || s->output_gone || clock_monotonic_ns() > s->deadline_ns);
}

int mcp_serve(const struct mcp_options *options, struct error *err)
{
    struct server s = { .session.calls.options = options, .err = err };

    signal(SIGPIPE, SIG_IGN);
    if ((s.signal_fd = signals_catch(err)) < 0)
        return s.signal_fd;
    while (!is_over(&s))
        step(&s);
    signals_release();
    mcp_frame_reset(&s.frame);
    mcp_session_free(&s.session);
    return s.rc;
}
