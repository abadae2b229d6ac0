/*
 * The guest is given one piece at a time, and says how much of it was read. A piece of standard
 * input stays in the inlet's pipe until then, so that what the job leaves is left for the next
 * reader. The guest has a stand-in for the caller's terminal, and treats it as runner/terminal.c
 * does the real one; the host makes the real one follow.
 */
#include "runner/microvm/host_input.h"

#include <fcntl.h>
#include <signal.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/endpoint.h"
#include "runner/inlet.h"
#include "runner/raw_mode.h"
#include "runner/streams.h"

enum {
    UPDATE_MS = 100
};

struct host_input {
    struct host_input_spec spec;
    size_t in_flight[WIRE_INPUTS];

    struct transcript *transcript;
    struct inlet *inlet;
    int pipe_fd, peek_fds[2];
    struct watch *piped;

    struct endpoint keyboard;
    struct watch *typed, *timer;
    struct termios modes;
    struct winsize size;
    bool taken_over, keyboard_closed;
    int key_signal;
};

static int terminal_fd(const int caller[3], const uint32_t streams[3])
{
    for (int i = 0; i < 3; i++)
        if (streams[i] == STREAM_TERMINAL)
            return caller[i];
    return -1;
}

void host_input_describe(const struct backend_job *job, struct order_facts *facts)
{
    bool on_terminal[3] = { 0 };

    if (job->allow_terminal)
        streams_choose_terminal(job->stdio, on_terminal);
    for (int i = 0; i < 3; i++)
        facts->streams[i] = on_terminal[i]      ? STREAM_TERMINAL
                            : job->stdio[i] < 0 ? STREAM_NONE
                                                : STREAM_PIPE;
    if (streams_input_is_empty(job->stdio[0]))
        facts->streams[0] = STREAM_NONE;

    const struct endpoint terminal = { terminal_fd(job->stdio, facts->streams), ENDPOINT_TERMINAL,
                                       false };

    /* In the background, or beside a pager, the modes are those of some other program. */
    facts->has_modes = terminal.fd >= 0 && !endpoint_in_background(&terminal) &&
                       ((on_terminal[0] && on_terminal[1]) || endpoint_edits_lines(&terminal)) &&
                       tcgetattr(terminal.fd, &facts->modes) == 0;
}

static void pass(struct host_input *in, enum wire_input which, struct span bytes)
{
    in->in_flight[which] = bytes.len;
    in->spec.send(in->spec.context, FRAME_INPUT, which, bytes);
}

static void pipe_ready(void *context)
{
    struct host_input *in = context;
    AUTO(buf_free) struct buf piece = { 0 };
    ssize_t len = tee(in->pipe_fd, in->peek_fds[1], WIRE_PIECE_BYTES, SPLICE_F_NONBLOCK);

    if (len < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (len > 0)
        len = io_read_full(in->peek_fds[0], buf_reserve(&piece, (size_t)len), (size_t)len);
    watch_set(in->piped, false);
    pass(in, INPUT_PIPE, span_from(buf_text(&piece), (size_t)MAX(len, 0)));
}

static int start_pipe(struct host_input *in, struct error *err)
{
    int ends[2];

    if (pipe2(in->peek_fds, O_CLOEXEC) < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_set(err, errno, "make a pipe for the job");
    fcntl(in->peek_fds[1], F_SETPIPE_SZ, WIRE_PIECE_BYTES);
    in->pipe_fd = ends[0];
    in->piped = watch_readable(in->spec.loop, in->pipe_fd, pipe_ready, in);
    watch_set(in->piped, true);
    in->transcript = transcript_new(in->spec.loop, NULL, in->spec.redactor, 0);
    in->inlet = inlet_new(in->spec.loop, in->transcript, in->spec.caller[0], ends);
    return 0;
}

static bool on_terminal(const struct host_input *in, int number)
{
    return in->spec.streams[number] == STREAM_TERMINAL;
}

static bool is_alone(const struct host_input *in)
{
    return in->taken_over || (on_terminal(in, STDIN_FILENO) && on_terminal(in, STDOUT_FILENO));
}

static bool wants_keys(const struct host_input *in)
{
    if (in->keyboard_closed || in->in_flight[INPUT_KEYS] || endpoint_in_background(&in->keyboard))
        return false;
    return is_alone(in) || (on_terminal(in, STDIN_FILENO) && endpoint_edits_lines(&in->keyboard));
}

static void follow_size(struct host_input *in)
{
    struct event e = { .kind = EV_IO_RESIZE };
    struct winsize size;

    if (ioctl(in->keyboard.fd, TIOCGWINSZ, &size) < 0 ||
        memcmp(&size, &in->size, sizeof(size)) == 0)
        return;
    in->size = size;
    event_set_int(&e, FIELD_COLUMNS, size.ws_col);
    event_set_int(&e, FIELD_ROWS, size.ws_row);
    sink_emit(redactor_sink(in->spec.redactor), &e);
    in->spec.send(in->spec.context, FRAME_RESIZE, 0, WIRE_BODY(size));
}

void host_input_update(void *context)
{
    struct host_input *in = context;

    if (!in->typed)
        return;
    follow_size(in);
    if (is_alone(in) && !endpoint_in_background(&in->keyboard))
        raw_mode_enter(in->keyboard.fd, !on_terminal(in, STDOUT_FILENO));
    watch_set(in->typed, wants_keys(in));
    watch_within(in->timer, UPDATE_MS);
}

static void keys_typed(void *context)
{
    struct host_input *in = context;
    char keys[4096];

    host_input_update(in);
    ssize_t len = wants_keys(in) ? endpoint_read(&in->keyboard, keys, sizeof(keys)) : -EAGAIN;

    if (len == -EAGAIN)
        return;
    watch_set(in->typed, false);
    if (len == 0 && endpoint_edits_lines(&in->keyboard))
        keys[len++] = (char)in->modes.c_cc[VEOF];
    if (len <= 0) {
        in->keyboard_closed = true;
        return;
    }
    cc_t last = is_alone(in) ? (cc_t)keys[len - 1] : _POSIX_VDISABLE;
    struct span bytes = span_from(keys, (size_t)len);

    in->key_signal = last == _POSIX_VDISABLE         ? 0
                     : last == in->modes.c_cc[VINTR] ? SIGINT
                     : last == in->modes.c_cc[VSUSP] ? SIGTSTP
                                                     : 0;
    if (on_terminal(in, STDIN_FILENO))
        redactor_io(in->spec.redactor, EV_IO_STDIN, bytes);
    else
        redactor_keys(in->spec.redactor, bytes);
    pass(in, INPUT_KEYS, bytes);
}

int host_input_start(const struct host_input_spec *spec, struct host_input **out, struct error *err)
{
    struct host_input *in = *out = mem_alloc(sizeof(*in));
    int terminal = terminal_fd(spec->caller, spec->streams);

    in->spec = *spec;
    in->peek_fds[0] = in->peek_fds[1] = -1;
    if (terminal >= 0) {
        in->keyboard = endpoint_open(terminal, O_RDONLY);
        tcgetattr(terminal, &in->modes);
        in->typed = watch_readable(spec->loop, in->keyboard.fd, keys_typed, in);
        in->timer = watch_timer(spec->loop, host_input_update, in);
        host_input_update(in);
    }
    return spec->streams[STDIN_FILENO] == STREAM_PIPE ? start_pipe(in, err) : 0;
}

void host_input_release(struct host_input *in)
{
    watch_set(in->typed, false);
    in->key_signal = 0;
    if (in->typed)
        raw_mode_leave();
}

void host_input_free(struct host_input *in)
{
    if (!in)
        return;
    host_input_release(in);
    watch_free(in->typed);
    watch_free(in->timer);
    watch_free(in->piped);
    endpoint_close(&in->keyboard);
    inlet_free(in->inlet);
    transcript_free(in->transcript);
    fd_drop(&in->peek_fds[0]);
    fd_drop(&in->peek_fds[1]);
    free(in);
}

bool host_input_take(struct host_input *in, const struct frame *f)
{
    AUTO(buf_free) struct buf discarded = { 0 };
    uint32_t len;

    if (f->type == FRAME_RAW) {
        in->taken_over = true;
        host_input_update(in);
        return in->typed;
    }
    if (f->id >= WIRE_INPUTS || !wire_read(f, &len, sizeof(len)) || !in->in_flight[f->id] ||
        len > in->in_flight[f->id])
        return false;
    in->in_flight[f->id] = 0;
    if (f->id == INPUT_KEYS) {
        host_input_update(in);
    } else {
        io_read_full(in->pipe_fd, buf_reserve(&discarded, len), len);
        watch_set(in->piped, true);
    }
    return true;
}

bool host_input_has_terminal(const struct host_input *in)
{
    return in->typed;
}

int host_input_key_signal(const struct host_input *in)
{
    return in->key_signal;
}
