/*
 * The job's pipe starts with room for one page, so that it is writable exactly when the job has
 * read all that it was given. Each page is copied from the source without being consumed there,
 * and consumed once the job has read it. A job that keeps reading gets a wide pipe instead.
 */
#include "runner/inlet.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/endpoint.h"

enum {
    STEP_BYTES = 4096,
    WIDE_AFTER_BYTES = 256 * 1024,
    WIDE_BYTES = 256 * 1024,
    BACKGROUND_RETRY_MS = 100,
};

struct inlet {
    struct transcript *transcript;
    struct endpoint source;
    int job_read_fd, job_write_fd;
    int peek_fds[2]; /* a pipe that tee(2) copies into */
    struct watch *readable, *writable, *retry;
    struct buf pending; /* recorded, and given to the job up to `sent` */
    size_t sent;
    size_t borrowed; /* bytes of `pending` that are still in the source too */
    uint64_t total;
};

static bool is_wide(const struct inlet *in)
{
    return in->total >= WIDE_AFTER_BYTES;
}

/* -ENOTSUP when the source cannot be read without consuming it. */
static ssize_t peek(struct inlet *in, char *data, size_t len)
{
    ssize_t got = -1;

    if (in->source.kind == ENDPOINT_SOCKET) {
        int type = 0;
        socklen_t size = sizeof(type);

        getsockopt(in->source.fd, SOL_SOCKET, SO_TYPE, &type, &size);
        if (type != SOCK_STREAM)
            return -ENOTSUP;
        got = recv(in->source.fd, data, len, MSG_PEEK | MSG_DONTWAIT);
    } else if (in->source.kind == ENDPOINT_PIPE && in->peek_fds[0] >= 0) {
        got = tee(in->source.fd, in->peek_fds[1], len, SPLICE_F_NONBLOCK);
        if (got > 0)
            return io_read_full(in->peek_fds[0], data, (size_t)got);
    } else {
        return -ENOTSUP;
    }
    return got >= 0 ? got : errno == EAGAIN ? -EAGAIN : -ENOTSUP;
}

static void consume(struct inlet *in, size_t len)
{
    char discarded[STEP_BYTES];

    if (len > 0)
        endpoint_read(&in->source, discarded, MIN(len, sizeof(discarded)));
    in->borrowed = 0;
}

static ssize_t fetch(struct inlet *in)
{
    size_t want = is_wide(in) ? WIDE_BYTES : STEP_BYTES;

    consume(in, in->borrowed);
    buf_clear(&in->pending);
    in->sent = 0;
    char *space = buf_reserve(&in->pending, want);
    ssize_t len = is_wide(in) ? -ENOTSUP : peek(in, space, want);

    if (len == -ENOTSUP)
        len = endpoint_read(&in->source, space, want);
    else if (len > 0)
        in->borrowed = (size_t)len;
    if (len <= 0)
        return len;
    buf_resize(&in->pending, (size_t)len);
    in->total += (size_t)len;
    if (is_wide(in) && in->total - (size_t)len < WIDE_AFTER_BYTES) {
        consume(in, in->borrowed);
        fcntl(in->job_write_fd, F_SETPIPE_SZ, WIDE_BYTES);
    }
    return len;
}

/* A terminal is not ours in the background, nor while a program such as a pager has it raw. */
static bool must_wait_for_terminal(const struct inlet *in)
{
    return in->source.kind == ENDPOINT_TERMINAL &&
           (endpoint_in_background(&in->source) || !endpoint_edits_lines(&in->source));
}

static void wait_for(struct inlet *in, const struct watch *next)
{
    watch_set(in->readable, next == in->readable);
    watch_set(in->writable, next == in->writable);
}

static void advance(void *context)
{
    struct inlet *in = context;

    if (in->sent == in->pending.len) {
        if (must_wait_for_terminal(in)) {
            wait_for(in, NULL);
            watch_within(in->retry, BACKGROUND_RETRY_MS);
            return;
        }
        ssize_t len = fetch(in);

        if (len == -EAGAIN) {
            wait_for(in, in->readable);
            return;
        }
        /* A source that cannot be read, as under nohup, is an empty one. */
        transcript_input(in->transcript, buf_span(&in->pending));
        if (len <= 0) {
            wait_for(in, NULL);
            fd_drop(&in->job_write_fd);
            return;
        }
    }
    ssize_t len = write(in->job_write_fd, in->pending.data + in->sent, in->pending.len - in->sent);

    if (len > 0)
        in->sent += (size_t)len;
    wait_for(in, in->writable);
}

struct inlet *inlet_new(struct loop *loop, struct transcript *transcript, int source_fd,
                        const int pipe_fds[2])
{
    struct inlet *in = mem_alloc(sizeof(*in));

    in->transcript = transcript;
    in->source = endpoint_open(source_fd, O_RDONLY);
    in->job_read_fd = pipe_fds[0];
    in->job_write_fd = pipe_fds[1];
    if (in->source.kind != ENDPOINT_PIPE || pipe2(in->peek_fds, O_CLOEXEC) < 0)
        in->peek_fds[0] = in->peek_fds[1] = -1;
    fcntl(in->job_write_fd, F_SETPIPE_SZ, STEP_BYTES);
    in->readable = watch_readable(loop, in->source.fd, advance, in);
    in->writable = watch_writable(loop, in->job_write_fd, advance, in);
    in->retry = watch_timer(loop, advance, in);
    advance(in);
    return in;
}

void inlet_free(struct inlet *in)
{
    int queued = 0;

    if (!in)
        return;
    wait_for(in, NULL);
    watch_set(in->retry, false);
    ioctl(in->job_read_fd, FIONREAD, &queued);
    /* The job can put bytes of its own into the pipe. */
    uint64_t unread = MIN((size_t)queued + in->pending.len - in->sent, in->total);

    if (in->source.kind == ENDPOINT_FILE)
        lseek(in->source.fd, -(off_t)unread, SEEK_CUR);
    else
        consume(in, in->borrowed - MIN(unread, in->borrowed));
    endpoint_close(&in->source);
    fd_drop(&in->job_read_fd);
    fd_drop(&in->job_write_fd);
    fd_drop(&in->peek_fds[0]);
    fd_drop(&in->peek_fds[1]);
    buf_free(&in->pending);
    free(in);
}
