/* The thread writes the reply into a socket pair, and the loop passes it on as room allows. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"
#include "broker/http/private.h"
#include "broker/log.h"

enum {
    PIECE_BYTES = 64 << 10,
    MAX_UNSENT_BYTES = 256 << 10,
};

struct feed {
    /* The loop's. */
    struct connection *connection; /* NULL once it is gone */
    struct event *readable;
    int loop_fd;
    pthread_t thread;
    LIST_ENTRY(feed) link;

    atomic_bool abandoned;

    /* The thread's, until it is joined. */
    struct feed_source source;
    struct reply_frame frame;
    int thread_fd;
    int status; /* 0 until the head is written */
};

static int send_bytes(struct feed *f, const void *data, size_t len)
{
    return f->abandoned || io_write_all(f->thread_fd, data, len) < 0 ? -EPIPE : 0;
}

static int send_start(struct feed *f, int status, const char *type, uint64_t length,
                      struct span body)
{
    AUTO(buf_free) struct buf text = { 0 };

    f->status = status;
    f->frame.close |= length == FEED_ENDLESS;
    reply_format_head(&text, &f->frame, status, type, length);
    if (!f->frame.head_only)
        buf_add_span(&text, body);
    int rc = send_bytes(f, text.data, text.len);

    return f->frame.head_only ? -EPIPE : rc;
}

void feed_header(struct feed *f, const char *name, const char *value)
{
    buf_printf(&f->frame.headers, "%s: %s\r\n", name, value);
}

int feed_begin(struct feed *f, int status, const char *type, uint64_t length)
{
    return send_start(f, status, type, length, span_of(""));
}

int feed_write(void *feed, const void *data, size_t len)
{
    return send_bytes(feed, data, len);
}

static int send_value(struct feed *f, int status, const char *type, json_t *value)
{
    AUTO(buf_free) struct buf body = { 0 };

    reply_format_json(&body, value);
    return send_start(f, status, type, body.len, buf_span(&body));
}

int feed_json(struct feed *f, int status, json_t *value)
{
    return send_value(f, status, "application/json", value);
}

int feed_problem(struct feed *f, enum problem problem, const char *detail)
{
    buf_clear(&f->frame.headers); /* they described another reply */
    return send_value(f, problem_status(problem), PROBLEM_MEDIA, problem_json(problem, detail));
}

int feed_pause(struct feed *f, int ms)
{
    poll(&(struct pollfd){ .fd = f->thread_fd, .events = POLLIN }, 1, ms);
    return f->abandoned ? -EPIPE : 0;
}

static void *run_source(void *context)
{
    struct feed *f = context;
    struct error err = { 0 };
    int rc = f->source.write(f, f->source.context, &err);

    if (rc < 0 && rc != -EPIPE) {
        log_error(&err);
        if (f->status)
            f->frame.close = true;
        else
            feed_problem(f, PROBLEM_INTERNAL, REPLY_FAILURE_DETAIL);
    }
    shutdown(f->thread_fd, SHUT_WR);
    return NULL;
}

static void feed_free(struct feed *f)
{
    if (f->readable)
        event_free(f->readable);
    fd_drop(&f->loop_fd);
    fd_drop(&f->thread_fd);
    f->source.release(f->source.context);
    buf_free(&f->frame.headers);
    free(f);
}

static void finish(struct feed *f)
{
    struct connection *c = f->connection;

    pthread_join(f->thread, NULL);
    if (c) {
        c->feed = NULL;
        c->frame.close |= f->frame.close;
        connection_replied(c, f->status);
    }
    LIST_REMOVE(f, link);
    feed_free(f);
}

static void on_readable(int fd, short what, void *context)
{
    struct feed *f = context;
    char piece[PIECE_BYTES];
    ssize_t len = recv(fd, piece, sizeof(piece), MSG_DONTWAIT);

    (void)what;
    if (len == 0) {
        finish(f);
    } else if (len > 0 && f->connection) {
        struct evbuffer *output = bufferevent_get_output(f->connection->stream);

        evbuffer_add(output, piece, (size_t)len);
        if (evbuffer_get_length(output) > MAX_UNSENT_BYTES)
            event_del(f->readable);
    }
}

void feed_resume(struct feed *f)
{
    event_add(f->readable, NULL);
}

/* The thread may be busy for a while yet: its end is awaited by the loop, not here. */
void feed_abandon(struct feed *f)
{
    f->connection = NULL;
    f->abandoned = true;
    shutdown(f->loop_fd, SHUT_WR);
    feed_resume(f);
}

void feeds_finish(struct http_server *s)
{
    for (struct feed *f = LIST_FIRST(&s->feeds), *next; f; f = next) {
        next = LIST_NEXT(f, link);
        shutdown(f->loop_fd, SHUT_RDWR);
        finish(f);
    }
}

void reply_feed(struct request *r, const struct feed_source *source)
{
    struct connection *c = (struct connection *)r;
    struct feed *f = mem_alloc(sizeof(*f));
    int fds[2] = { -1, -1 };
    int failure = reply_begun(r) ? EALREADY : 0;

    if (!failure && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        failure = errno;
    if (!failure)
        connection_frame_reply(c);
    f->connection = c;
    f->source = *source;
    f->loop_fd = fds[0];
    f->thread_fd = fds[1];
    f->frame = (struct reply_frame){ .head_only = c->frame.head_only, .close = c->frame.close };
    buf_add_span(&f->frame.headers, buf_span(&c->frame.headers));
    buf_clear(&c->frame.headers);
    if (failure || (failure = pthread_create(&f->thread, NULL, run_source, f))) {
        feed_free(f);
        reply_header(r, "Retry-After", "1");
        reply_problem(r, PROBLEM_UNAVAILABLE, "start a reader: %s", strerror(failure));
        return;
    }
    c->feed = f;
    f->readable = event_new(c->server->base, f->loop_fd, EV_READ | EV_PERSIST, on_readable, f);
    LIST_INSERT_HEAD(&c->server->feeds, f, link);
    feed_resume(f);
}
