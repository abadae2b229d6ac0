/*
 * When both standard input and output are the terminal, it is the job's alone: it goes raw, and
 * the job's own terminal does the echoing, editing and signalling.
 *
 * Otherwise other programs of a pipeline may be using it, so it is shared: it keeps its modes and
 * edits the lines, which reach the job's terminal unprocessed (EXTPROC). If the job then changes
 * its modes, as a password prompt or a pager does, it takes the terminal over.
 */
#include "runner/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/endpoint.h"
#include "runner/raw_mode.h"

enum {
    /* Neither coming to the foreground nor a change of the job's modes raises a signal. */
    UPDATE_MS = 100,
    COOKED = ICANON | ECHO | ISIG | EXTPROC,
};

struct terminal {
    struct terminal_spec spec;
    struct transcript *transcript;
    struct endpoint keyboard;
    int slave_fd; /* keeps the master usable while the job has its side closed */
    struct watch *typed, *writable, *timer;
    struct winsize size;
    struct buf pending;
    bool shared;
    bool closed;
    int key_signal;
};

static void follow_size(struct terminal *t)
{
    struct winsize size;

    if (ioctl(t->keyboard.fd, TIOCGWINSZ, &size) < 0 || memcmp(&size, &t->size, sizeof(size)) == 0)
        return;
    t->size = size;
    transcript_resize(t->transcript, size.ws_col, size.ws_row);
    ioctl(t->spec.master_fd, TIOCSWINSZ, &size);
}

static void follow_modes(struct terminal *t)
{
    struct termios modes;

    if (tcgetattr(t->spec.master_fd, &modes) < 0)
        return;
    if ((modes.c_lflag & COOKED) != COOKED)
        t->shared = false;
    /* The job brings the flag back whenever it restores the modes that it found. */
    if (!t->shared && (modes.c_lflag & EXTPROC)) {
        modes.c_lflag &= ~EXTPROC;
        tcsetattr(t->spec.master_fd, TCSANOW, &modes);
    }
}

static bool wants_keys(const struct terminal *t)
{
    if (t->closed || t->pending.len > 0 || endpoint_in_background(&t->keyboard))
        return false;
    /* One line at a time, and none while a pager further down the pipeline reads keys. */
    return !t->shared || (t->spec.is_stdin && endpoint_edits_lines(&t->keyboard) &&
                          !endpoint_ready(t->slave_fd, POLLIN));
}

void terminal_update(void *terminal)
{
    struct terminal *t = terminal;

    follow_size(t);
    follow_modes(t);
    if (!t->shared && !endpoint_in_background(&t->keyboard))
        raw_mode_enter(t->keyboard.fd, !t->spec.is_stdout);
    watch_set(t->typed, wants_keys(t));
    watch_within(t->timer, UPDATE_MS);
}

static void pass_keys(void *context)
{
    struct terminal *t = context;
    ssize_t len = write(t->spec.master_fd, t->pending.data, t->pending.len);

    if (len > 0) {
        memmove(t->pending.data, t->pending.data + len, t->pending.len - (size_t)len);
        buf_resize(&t->pending, t->pending.len - (size_t)len);
    } else if (errno != EAGAIN && errno != EINTR) {
        buf_clear(&t->pending);
    }
    watch_set(t->writable, t->pending.len > 0);
    watch_set(t->typed, wants_keys(t));
}

static void keys_typed(void *context)
{
    struct terminal *t = context;
    struct termios modes = { 0 };
    char keys[4096];

    terminal_update(t);
    ssize_t len = wants_keys(t) ? endpoint_read(&t->keyboard, keys, sizeof(keys)) : -EAGAIN;

    if (len == -EAGAIN)
        return;
    tcgetattr(t->spec.master_fd, &modes);
    if (len == 0 && endpoint_edits_lines(&t->keyboard))
        keys[len++] = (char)modes.c_cc[VEOF];
    if (len <= 0) {
        t->closed = true;
        watch_set(t->typed, false);
        return;
    }
    cc_t last = t->shared ? _POSIX_VDISABLE : (cc_t)keys[len - 1];

    t->key_signal = last == _POSIX_VDISABLE     ? 0
                    : last == modes.c_cc[VINTR] ? SIGINT
                    : last == modes.c_cc[VSUSP] ? SIGTSTP
                                                : 0;
    if (t->spec.is_stdin)
        transcript_input(t->transcript, span_from(keys, (size_t)len));
    else
        transcript_keys(t->transcript, span_from(keys, (size_t)len));
    buf_add(&t->pending, keys, (size_t)len);
    pass_keys(t);
}

static void set_first_modes(struct terminal *t)
{
    struct termios modes;
    /* In the background, the terminal's modes are those of some other program. */
    bool usual =
        !endpoint_in_background(&t->keyboard) && (!t->shared || endpoint_edits_lines(&t->keyboard));

    if (tcgetattr(usual ? t->keyboard.fd : t->spec.master_fd, &modes) < 0)
        return;
    if (t->shared)
        modes.c_lflag |= COOKED;
    tcsetattr(t->spec.master_fd, TCSANOW, &modes);
}

struct terminal *terminal_new(struct loop *loop, struct transcript *transcript,
                              const struct terminal_spec *spec)
{
    struct terminal *t = mem_alloc(sizeof(*t));

    t->spec = *spec;
    t->transcript = transcript;
    t->keyboard = endpoint_open(spec->caller_fd, O_RDONLY);
    t->slave_fd = ioctl(spec->master_fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    t->shared = !spec->is_stdin || !spec->is_stdout;
    t->typed = watch_readable(loop, t->keyboard.fd, keys_typed, t);
    t->writable = watch_writable(loop, spec->master_fd, pass_keys, t);
    t->timer = watch_timer(loop, terminal_update, t);
    set_first_modes(t);
    terminal_update(t);
    return t;
}

void terminal_release(struct terminal *t)
{
    watch_set(t->typed, false);
    t->key_signal = 0;
    raw_mode_leave();
}

void terminal_free(struct terminal *t)
{
    if (!t)
        return;
    terminal_release(t);
    watch_set(t->writable, false);
    watch_set(t->timer, false);
    endpoint_close(&t->keyboard);
    fd_drop(&t->slave_fd);
    buf_free(&t->pending);
    free(t);
}

int terminal_key_signal(const struct terminal *t)
{
    return t->key_signal;
}
