/* The feeder has a thread, and a handle on the tape, of its own. */
#include "replay/rerun/feeder.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/thread.h"
#include "replay/contents.h"

enum {
    PAGE_BYTES = 4096,
    WIDE_BYTES = 256 << 10, /* from here on the job's own pipe is as wide */
    SIZE_DELAY_MS = 150,    /* the runner looks at its terminal's size ten times a second */
    STOPPED = 1,
};

#define PROMPT_NS (20 * NS_PER_MS) /* input that came quicker was no answer to any output */
#define MAX_PAUSE_NS NS_PER_S
#define PATIENCE_NS (5 * NS_PER_S)

struct feeder {
    struct tape *tape;
    int stdio[3];
    int master_fd, input_fd, output_fd, stop_fd; /* its own ends */
    bool raw;                                    /* the job has the terminal to itself */
    pthread_t thread;
    bool running;
    uint64_t fed_bytes, output_bytes;
    int64_t output_ns; /* when output last came */
    bool out_of_step;  /* output has failed to come, and is no longer waited for */
};

static void drain(struct feeder *f, const struct pollfd *p)
{
    char discarded[64 << 10];
    ssize_t len = p->revents ? read(p->fd, discarded, sizeof(discarded)) : 0;

    if (len > 0) {
        f->output_bytes += (size_t)len;
        f->output_ns = clock_monotonic_ns();
    }
}

/* Waits for one thing to happen. Returns 1 if `writable_fd` is ready, and -1 when told to stop. */
static int step(struct feeder *f, int writable_fd, int timeout_ms)
{
    struct pollfd fds[] = { { f->stop_fd, POLLIN, 0 },
                            { writable_fd, POLLOUT, 0 },
                            { f->master_fd, POLLIN, 0 },
                            { f->output_fd, POLLIN, 0 } };

    if (poll(fds, COUNT_OF(fds), timeout_ms) < 0 || fds[0].revents)
        return -1;
    drain(f, &fds[2]);
    drain(f, &fds[3]);
    return fds[1].revents != 0;
}

static bool pause_for(struct feeder *f, int64_t ns)
{
    for (int64_t end_ns = clock_monotonic_ns() + ns; ns > 0; ns = end_ns - clock_monotonic_ns())
        if (step(f, -1, (int)((ns + NS_PER_MS - 1) / NS_PER_MS)) < 0)
            return false;
    return true;
}

static bool await_output(struct feeder *f, uint64_t bytes, int64_t took_ns)
{
    int64_t patience_ns = PATIENCE_NS + 3 * MIN(took_ns, RUN_MAX_NS / 4);

    f->output_ns = clock_monotonic_ns();
    while (!f->out_of_step && f->output_bytes < bytes) {
        if (step(f, -1, 100) < 0)
            return false;
        f->out_of_step = clock_monotonic_ns() - f->output_ns > patience_ns;
    }
    return true;
}

/* A pipe of one page is writable only when it is empty, which keeps the recorded pieces apart. */
static int feed_piece(void *feeder, const void *data, size_t len)
{
    struct feeder *f = feeder;
    int fd = f->input_fd >= 0 ? f->input_fd : f->master_fd;

    for (size_t done = 0; done < len;) {
        int ready = step(f, fd, -1);
        ssize_t count = ready > 0 ? write(fd, (const char *)data + done, len - done) : 0;

        if (ready < 0 || (count < 0 && errno != EAGAIN))
            return STOPPED;
        done += (size_t)MAX(count, 0);
    }
    if (f->fed_bytes < WIDE_BYTES && (f->fed_bytes += len) >= WIDE_BYTES)
        fcntl(f->input_fd, F_SETPIPE_SZ, WIDE_BYTES);
    return 0;
}

static void resize(struct feeder *f, const struct event *e)
{
    struct winsize size = { .ws_row = (unsigned short)event_int(e, FIELD_ROWS),
                            .ws_col = (unsigned short)event_int(e, FIELD_COLUMNS) };

    ioctl(f->master_fd, TIOCSWINSZ, &size);
}

static bool act(struct feeder *f, const struct event *e)
{
    struct content_ref content;

    if (e->kind == EV_IO_RESIZE) {
        resize(f, e);
        return pause_for(f, SIZE_DELAY_MS * NS_PER_MS);
    }
    if (event_content(e, &content) && content.size)
        return contents_stream(f->tape, &content, feed_piece, f, NULL) != STOPPED;
    fd_drop(&f->input_fd);
    return true;
}

/* Keys typed sooner would be echoed and edited twice. */
static bool await_raw_mode(struct feeder *f)
{
    struct termios modes;

    for (int64_t end_ns = clock_monotonic_ns() + PATIENCE_NS; clock_monotonic_ns() < end_ns;) {
        if (tcgetattr(f->master_fd, &modes) < 0 || !(modes.c_lflag & ICANON))
            break;
        if (step(f, -1, 1) < 0)
            return false;
    }
    return true;
}

static bool follow_tape(struct feeder *f, struct tape_cursor *cursor)
{
    int64_t latest_ns = tape_start(f->tape)->started_ns, fed_ns = latest_ns;
    uint64_t output_bytes = 0;
    bool sized = false;
    struct event e;

    while (tape_next(cursor, &e, NULL) > 0) {
        int64_t pause_ns = e.time_ns - latest_ns, took_ns = e.time_ns - fed_ns;
        bool first_size = e.kind == EV_IO_RESIZE && !sized;

        latest_ns = e.time_ns;
        sized |= first_size;
        if (e.kind == EV_IO_STDOUT || e.kind == EV_IO_STDERR)
            output_bytes += (uint64_t)event_int(&e, FIELD_SIZE);
        if (e.kind == EV_IO_STDOUT || e.kind == EV_IO_STDERR || first_size)
            continue;
        if ((f->input_fd < 0 || took_ns > PROMPT_NS) &&
            (!await_output(f, output_bytes, took_ns) || !pause_for(f, MIN(pause_ns, MAX_PAUSE_NS))))
            return false;
        fed_ns = e.time_ns;
        if (!act(f, &e))
            return false;
    }
    return true;
}

static void *feed(void *feeder)
{
    struct feeder *f = feeder;
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;

    if (tape_events(f->tape, 1, &cursor, NULL) == 0) {
        tape_cursor_only(cursor, EVENT_BIT(EV_IO_STDIN) | EVENT_BIT(EV_IO_STDOUT) |
                                     EVENT_BIT(EV_IO_STDERR) | EVENT_BIT(EV_IO_RESIZE));
        if (!f->raw || await_raw_mode(f))
            follow_tape(f, cursor);
    }
    while (step(f, -1, -1) >= 0)
        continue;
    return NULL;
}

static int first_event(struct tape *t, enum event_kind kind, struct tape_cursor **cursor,
                       struct event *e, struct error *err)
{
    int rc = tape_events(t, 1, cursor, err);

    if (rc < 0)
        return rc;
    tape_cursor_only(*cursor, EVENT_BIT(kind));
    return tape_next(*cursor, e, err);
}

static void set_modes(struct feeder *f, const json_t *recorded)
{
    struct termios modes;
    tcflag_t *flags[] = { &modes.c_iflag, &modes.c_oflag, &modes.c_cflag, &modes.c_lflag };

    if (tcgetattr(f->master_fd, &modes) < 0)
        return;
    for (size_t i = 0; i < MIN(json_array_size(recorded), COUNT_OF(flags) + NCCS); i++) {
        json_int_t value = json_integer_value(json_array_get(recorded, i));

        if (i < COUNT_OF(flags))
            *flags[i] = (tcflag_t)value;
        else
            modes.c_cc[i - COUNT_OF(flags)] = (cc_t)value;
    }
    /* An echo from here would count as the job's output. */
    if (!f->raw)
        modes.c_lflag &= ~(tcflag_t)ECHO;
    tcsetattr(f->master_fd, TCSANOW, &modes);
}

static int open_terminal(struct feeder *f, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct event e;
    int rc = first_event(f->tape, EV_IO_RESIZE, &cursor, &e, err);

    if (rc < 0)
        return rc;
    f->master_fd = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (f->master_fd < 0 || unlockpt(f->master_fd) < 0)
        return error_set(err, errno, "make a terminal for the job");
    if (rc > 0)
        resize(f, &e);
    set_modes(f, json_object_get(tape_start(f->tape)->details, "terminal_modes"));
    return 0;
}

/* Returns the end that the runner gets. */
static int open_pipe(struct feeder *f, int number)
{
    int ends[2];

    if (number == STDERR_FILENO && f->output_fd >= 0)
        return fcntl(f->stdio[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0);
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    if (number != STDIN_FILENO) {
        f->output_fd = ends[0];
        return ends[1];
    }
    f->input_fd = ends[1];
    fcntl(f->input_fd, F_SETPIPE_SZ, PAGE_BYTES);
    return ends[0];
}

static bool stream_was(const struct tape *t, size_t number, const char *kind)
{
    const json_t *streams = json_object_get(tape_start(t)->details, "streams");

    return span_is(span_of(json_string_value(json_array_get(streams, number))), kind);
}

static int open_streams(struct feeder *f, bool has_input, struct error *err)
{
    for (int i = 0; i < 3; i++) {
        if (f->master_fd >= 0 && stream_was(f->tape, (size_t)i, "terminal"))
            f->stdio[i] = ioctl(f->master_fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
        else if (has_input || (i == STDIN_FILENO && stream_was(f->tape, 0, "pipe")))
            f->stdio[i] = open_pipe(f, i);
        else
            continue;
        if (f->stdio[i] < 0)
            return error_set(err, errno, "make the job's standard streams");
    }
    return 0;
}

static int prepare(struct feeder *f, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct event e;
    int has_input = first_event(f->tape, EV_IO_STDIN, &cursor, &e, err), rc = MIN(has_input, 0);

    f->raw = stream_was(f->tape, 0, "terminal") && stream_was(f->tape, 1, "terminal");
    if (rc == 0 && tape_start(f->tape)->terminal)
        rc = open_terminal(f, err);
    if (rc == 0)
        rc = open_streams(f, has_input, err);
    if (rc == 0 && (f->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        rc = error_set(err, errno, "make an eventfd");
    return rc;
}

int feeder_new(struct tape *t, struct feeder **out, struct error *err)
{
    AUTO(feeder_drop) struct feeder *f = mem_alloc(sizeof(*f));

    f->stdio[0] = f->stdio[1] = f->stdio[2] = -1;
    f->master_fd = f->input_fd = f->output_fd = f->stop_fd = -1;
    int rc = tape_open(tape_store(t), tape_path(t), &f->tape, err);

    if (rc == 0 && !(tape_digest(f->tape) && hash_equal(tape_digest(f->tape), tape_digest(t))))
        rc = error_fail(err, ESTALE, "%s was replaced after it was verified", tape_path(t));
    if (rc < 0 || (rc = prepare(f, err)) < 0)
        return rc;
    *out = TAKE(f);
    return 0;
}

const int *feeder_stdio(const struct feeder *f)
{
    return f->stdio;
}

void feeder_start(struct feeder *f)
{
    f->running = thread_start(&f->thread, feed, f) == 0;
}

void feeder_free(struct feeder *f)
{
    if (!f)
        return;
    if (f->running) {
        eventfd_write(f->stop_fd, 1);
        pthread_join(f->thread, NULL);
    }
    int *fds[] = { &f->stdio[0], &f->stdio[1], &f->stdio[2], &f->master_fd,
                   &f->input_fd, &f->stop_fd,  &f->output_fd };

    for (size_t i = 0; i < COUNT_OF(fds); i++)
        fd_drop(fds[i]);
    tape_free(f->tape);
    free(f);
}
