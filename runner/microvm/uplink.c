/* Content goes to the host as it is: the host redacts and hashes it, and answers with the result.
 */
#include "runner/microvm/uplink.h"

#include <pthread.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"

enum {
    FLUSH_BYTES = 32 << 10,
    READ_BYTES = 64 << 10,
};

struct uplink {
    struct sink sink;
    int fd;

    pthread_mutex_t send_lock;
    struct buf unsent, event;

    pthread_mutex_t ask_lock; /* held from a question to its answer */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool answered, found;
    struct wire_content answer;
    bool content_open[WIRE_MAX_CONTENTS];

    struct buf received;
    size_t taken;
};

struct uplink_content {
    struct sink_content content;
    uint32_t id;
};

static void flush_locked(struct uplink *u)
{
    if (io_write_all(u->fd, u->unsent.data, u->unsent.len) < 0)
        _exit(1);
    buf_clear(&u->unsent);
}

static void add_locked(struct uplink *u, enum frame_type type, uint32_t id, struct span body)
{
    bool may_wait = type >= FRAME_EVENT && type <= FRAME_HOLE;

    wire_add(&u->unsent, type, id, body);
    if (!may_wait || u->unsent.len >= FLUSH_BYTES)
        flush_locked(u);
}

void uplink_send(void *uplink, enum frame_type type, uint32_t id, struct span body)
{
    struct uplink *u = uplink;

    pthread_mutex_lock(&u->send_lock);
    add_locked(u, type, id, body);
    pthread_mutex_unlock(&u->send_lock);
}

void uplink_flush(struct uplink *u)
{
    pthread_mutex_lock(&u->send_lock);
    flush_locked(u);
    pthread_mutex_unlock(&u->send_lock);
}

void uplink_send_error(struct uplink *u, int rc, const struct error *err)
{
    AUTO(buf_free) struct buf body = { 0 };

    buf_add(&body, err->text, strlen(err->text) + 1);
    buf_add_text(&body, err->remedy);
    uplink_send(u, FRAME_FAILED, (uint32_t)-rc, buf_span(&body));
}

bool uplink_ask(struct uplink *u, enum frame_type type, uint32_t id, struct span body,
                struct wire_content *answer)
{
    pthread_mutex_lock(&u->ask_lock);
    uplink_send(u, type, id, body);
    pthread_mutex_lock(&u->lock);
    while (!u->answered)
        pthread_cond_wait(&u->changed, &u->lock);
    bool found = u->found;

    *answer = u->answer;
    u->answered = false;
    pthread_mutex_unlock(&u->lock);
    pthread_mutex_unlock(&u->ask_lock);
    return found;
}

void uplink_answer(struct uplink *u, const struct frame *f)
{
    pthread_mutex_lock(&u->lock);
    u->found = wire_read(f, &u->answer, sizeof(u->answer));
    u->answered = true;
    pthread_mutex_unlock(&u->lock);
    pthread_cond_broadcast(&u->changed);
}

void uplink_receive(struct uplink *u)
{
    wire_consume(&u->received, u->taken);
    u->taken = 0;
    ssize_t len =
        TEMP_FAILURE_RETRY(read(u->fd, buf_reserve(&u->received, READ_BYTES), READ_BYTES));

    /* Until QEMU has told the driver that the host is there, the port reads as ended. */
    if (len < 0)
        _exit(1);
    buf_resize(&u->received, u->received.len + (size_t)len);
}

bool uplink_next(struct uplink *u, struct frame *out)
{
    struct span rest = span_from(buf_text(&u->received) + u->taken, u->received.len - u->taken);
    int rc = wire_take(&rest, out);

    if (rc < 0)
        _exit(1);
    u->taken = u->received.len - rest.len;
    return rc;
}

/* The host records the standard streams and the terminal's size where it sees them. */
static int emit(struct sink *s, struct event *e)
{
    struct uplink *u = (struct uplink *)s;
    struct event stamped = *e;

    if (e->kind == EV_IO_RESIZE)
        return 0;
    stamped.time_ns = e->time_ns ? e->time_ns : clock_monotonic_ns();
    pthread_mutex_lock(&u->send_lock);
    buf_clear(&u->event);
    wire_add_event(&u->event, &stamped);
    add_locked(u, FRAME_EVENT, 0, buf_span(&u->event));
    pthread_mutex_unlock(&u->send_lock);
    return 0;
}

static struct sink_content *content_begin(struct sink *s, enum content_keep keep)
{
    struct uplink *u = (struct uplink *)s;
    struct uplink_content *c = mem_alloc(sizeof(*c));
    uint32_t wanted = keep;
    bool *free_place;

    pthread_mutex_lock(&u->lock);
    while (!(free_place = memchr(u->content_open, false, sizeof(u->content_open))))
        pthread_cond_wait(&u->changed, &u->lock);
    *free_place = true;
    pthread_mutex_unlock(&u->lock);
    *c = (struct uplink_content){ { s }, (uint32_t)(free_place - u->content_open) };
    uplink_send(u, FRAME_BEGIN, c->id, WIRE_BODY(wanted));
    return &c->content;
}

static void content_write(struct sink_content *content, const void *data, size_t len)
{
    uint32_t id = ((struct uplink_content *)content)->id;

    for (uint64_t at = 0, step; at < len; at += step) {
        step = MIN(len - at, data ? WIRE_PIECE_BYTES : WIRE_MAX_HOLE_BYTES);
        if (data)
            uplink_send(content->sink, FRAME_WRITE, id, span_from((const char *)data + at, step));
        else
            uplink_send(content->sink, FRAME_HOLE, id, WIRE_BODY(step));
    }
}

static bool ask_content(struct uplink *u, enum frame_type type, uint32_t id, struct span body,
                        struct content_ref *out)
{
    struct wire_content answer;
    bool found = uplink_ask(u, type, id, body, &answer);

    if (found)
        *out = (struct content_ref){ answer.sha256, answer.size, answer.kept, answer.redacted };
    return found;
}

static int content_end(struct sink_content *content, struct content_ref *out)
{
    AUTO(mem_drop) struct uplink_content *c = (struct uplink_content *)content;
    struct uplink *u = (struct uplink *)content->sink;
    bool done = true;

    if (out)
        done = ask_content(u, FRAME_KEEP, c->id, WIRE_EMPTY, out);
    else
        uplink_send(u, FRAME_ABANDON, c->id, WIRE_EMPTY);
    pthread_mutex_lock(&u->lock);
    u->content_open[c->id] = false;
    pthread_mutex_unlock(&u->lock);
    pthread_cond_broadcast(&u->changed);
    return done ? 0 : -EIO;
}

static bool recall(struct sink *s, struct span key, enum content_keep keep, struct content_ref *out)
{
    return ask_content((struct uplink *)s, FRAME_RECALL, keep, key, out) && out->kept == keep;
}

/* The host remembers only what it has read itself. */
static void remember(struct sink *s, struct span key, const struct content_ref *ref)
{
    (void)s;
    (void)key;
    (void)ref;
}

struct uplink *uplink_new(int port_fd)
{
    static const struct sink_ops ops = { emit,        content_begin, content_write,
                                         content_end, recall,        remember };
    struct uplink *u = mem_alloc(sizeof(*u));

    *u = (struct uplink){
        .sink.ops = &ops,
        .fd = port_fd,
        .send_lock = PTHREAD_MUTEX_INITIALIZER,
        .ask_lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    return u;
}

struct sink *uplink_sink(struct uplink *u)
{
    return &u->sink;
}
