/*
 * Output reaches the caller by way of the record, so what the backend writes here is thrown away.
 * It is read only while the caller keeps up, which is what slows or breaks the job's own stream.
 */
#include "runner/microvm/guest_streams.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/raw_mode.h"

enum {
    PAGE_BYTES = 4096
};

struct feed {
    struct guest_streams *streams;
    enum wire_input which;
    int fd;
    struct watch *writable;
    struct buf piece;
    size_t written;
};

struct drain {
    struct guest_streams *streams;
    int fd;
    struct watch *readable;
};

struct guest_streams {
    struct uplink *uplink;
    struct feed feeds[WIRE_INPUTS];
    struct drain terminal, pipes[3];
    struct drain *outputs[3];
    int input_fd; /* the pipe's other end */
    bool told_raw, finished;
};

static void report(struct feed *f, size_t unread)
{
    uint32_t taken = (uint32_t)(f->written - MIN(unread, f->written));

    watch_set(f->writable, false);
    buf_clear(&f->piece);
    f->written = 0;
    uplink_send(f->streams->uplink, FRAME_TAKEN, f->which, WIRE_BODY(taken));
}

/* The pipe has room for one page, so it is writable again once the job has read all. */
static void feed(void *context)
{
    struct feed *f = context;

    if (f->written == f->piece.len)
        return report(f, 0);
    ssize_t len = write(f->fd, f->piece.data + f->written, f->piece.len - f->written);

    f->written += (size_t)MAX(len, 0);
    watch_set(f->writable, true);
}

static void drain(void *context)
{
    const struct drain *d = context;
    static char discarded[64 << 10];

    (void)!read(d->fd, discarded, sizeof(discarded));
    guest_streams_follow(d->streams);
}

static void start_drain(struct guest_streams *s, struct drain *d, struct loop *loop, int fd)
{
    *d = (struct drain){ s, fd, watch_readable(loop, fd, drain, d) };
    watch_set(d->readable, true);
}

static void start_feed(struct guest_streams *s, enum wire_input which, struct loop *loop, int fd)
{
    struct feed *f = &s->feeds[which];

    *f = (struct feed){ s, which, fd, watch_writable(loop, fd, feed, f), { 0 }, 0 };
}

/* The caller's terminal has done the echoing and editing, so this one is told to do none. */
static int open_terminal(struct guest_streams *s, const struct order_facts *facts,
                         struct loop *loop)
{
    int master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    int slave =
        unlockpt(master) < 0 ? -1 : ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct termios modes = facts->modes;

    if (slave < 0 || (!facts->has_modes && tcgetattr(slave, &modes) < 0))
        return -1;
    modes.c_lflag |= EXTPROC;
    start_drain(s, &s->terminal, loop, master);
    start_feed(s, INPUT_KEYS, loop, master);
    return tcsetattr(slave, TCSANOW, &modes) < 0 ? -1 : slave;
}

static int open_pipe(struct guest_streams *s, int number, struct loop *loop)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;
    if (number != STDIN_FILENO) {
        start_drain(s, s->outputs[number] = &s->pipes[number], loop, ends[0]);
        return ends[1];
    }
    fcntl(ends[1], F_SETPIPE_SZ, PAGE_BYTES);
    start_feed(s, INPUT_PIPE, loop, ends[1]);
    return s->input_fd = ends[0];
}

int guest_streams_open(const struct order_facts *facts, struct loop *loop, struct uplink *uplink,
                       int stdio[3], struct guest_streams **out, struct error *err)
{
    struct guest_streams *s = *out = mem_alloc(sizeof(*s));
    int slave = -1;

    s->uplink = uplink;
    for (int i = 0; i < 3; i++) {
        stdio[i] = -1;
        if (facts->streams[i] == STREAM_TERMINAL) {
            stdio[i] = slave = slave < 0 ? open_terminal(s, facts, loop) : slave;
            s->outputs[i] = &s->terminal;
        } else if (facts->streams[i] == STREAM_PIPE) {
            stdio[i] = open_pipe(s, i, loop);
        }
        if (stdio[i] < 0 && facts->streams[i] != STREAM_NONE)
            return error_set(err, errno, "stand in for the caller's descriptor %d", i);
    }
    return 0;
}

static void take_input(struct feed *f, struct span bytes)
{
    if (bytes.len == 0)
        return fd_drop(&f->fd);
    if (f->which == INPUT_PIPE && bytes.len > PAGE_BYTES)
        fcntl(f->fd, F_SETPIPE_SZ, WIRE_PIECE_BYTES);
    buf_add_span(&f->piece, bytes);
    feed(f);
}

static void take_flow(struct guest_streams *s, struct drain *d, uint32_t flow)
{
    bool breaks = flow == FLOW_CLOSED && d != &s->terminal;

    watch_set(d->readable, flow != FLOW_PAUSED && !breaks);
    if (breaks)
        fd_drop(&d->fd);
}

void guest_streams_take(struct guest_streams *s, const struct frame *f)
{
    struct winsize size;
    uint32_t flow;

    if (s->finished)
        return;
    if (f->type == FRAME_INPUT)
        take_input(&s->feeds[f->id], f->body);
    else if (f->type == FRAME_FLOW && wire_read(f, &flow, sizeof(flow)))
        take_flow(s, s->outputs[f->id], flow);
    else if (f->type == FRAME_RESIZE && wire_read(f, &size, sizeof(size)))
        ioctl(s->terminal.fd, TIOCSWINSZ, &size);
}

void guest_streams_follow(struct guest_streams *s)
{
    if (s->told_raw || s->finished || !raw_mode_active())
        return;
    s->told_raw = true;
    uplink_send(s->uplink, FRAME_RAW, 0, WIRE_EMPTY);
}

void guest_streams_finish(struct guest_streams *s)
{
    int unread = 0;

    s->finished = true;
    watch_set(s->feeds[INPUT_KEYS].writable, false);
    if (s->feeds[INPUT_PIPE].piece.len > 0 && ioctl(s->input_fd, FIONREAD, &unread) == 0)
        report(&s->feeds[INPUT_PIPE], (size_t)unread);
}
