/* Reads from the job only while the caller keeps up, so that a slow reader slows the job. */
#include "runner/outlet.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/mem.h"
#include "runner/endpoint.h"

enum {
    PIPE_DEFAULT_BYTES = 64 * 1024,
    READ_BYTES = 256 * 1024,
    MAX_DRAIN_READS = 1024,
};

struct outlet {
    struct outlet_spec spec;
    struct transcript *transcript;
    struct endpoint destination;
    struct watch *readable, *writable;
    struct buf pending; /* recorded, and delivered up to `sent` */
    size_t sent;
    bool delivering;
    bool widened;
    int64_t last_output_ns;
    bool mid_line;
    int failure;
};

static void close_source(struct outlet *o)
{
    watch_set(o->readable, false);
    o->readable = NULL;
    if (!o->spec.terminal)
        fd_drop(&o->spec.source_fd);
    o->spec.source_fd = -1;
}

/* Records one read's worth and queues it. False when there was nothing. */
static bool take(struct outlet *o)
{
    char *space = buf_reserve(&o->pending, READ_BYTES);
    ssize_t len = o->spec.source_fd < 0 ? 0 : read(o->spec.source_fd, space, READ_BYTES);

    if (len <= 0) {
        if (len == 0 || (errno != EAGAIN && errno != EINTR))
            close_source(o);
        return false;
    }
    /* Pipe memory has a quota for each user, so only a busy stream gets more. */
    if (len >= PIPE_DEFAULT_BYTES && !o->widened) {
        fcntl(o->spec.source_fd, F_SETPIPE_SZ, READ_BYTES);
        o->widened = true;
    }
    struct span allowed = transcript_output(o->transcript, o->spec.kind, span_from(space, len));

    if (allowed.len > 0) {
        o->last_output_ns = clock_monotonic_ns();
        o->mid_line = !span_ends(allowed, "\n") && !span_ends(allowed, "\r");
    }
    if (o->delivering)
        buf_resize(&o->pending, o->pending.len + allowed.len);
    return true;
}

static void lose_destination(struct outlet *o, int cause)
{
    bool hung_up = cause == EIO && o->destination.kind == ENDPOINT_TERMINAL;

    o->delivering = false;
    if (cause != EPIPE && cause != ECONNRESET && !hung_up)
        o->failure = cause;
    if (o->spec.terminal)
        return;
    /* The job's next write raises SIGPIPE, as it would outside. */
    take(o);
    close_source(o);
}

static void deliver(void *context)
{
    struct outlet *o = context;

    while (o->delivering && outlet_pending_bytes(o) > 0) {
        ssize_t len =
            endpoint_write(&o->destination, o->pending.data + o->sent, outlet_pending_bytes(o));

        if (len == -EAGAIN) {
            watch_set(o->readable, false);
            watch_set(o->writable, true);
            return;
        }
        if (len < 0)
            lose_destination(o, (int)-len);
        else
            o->sent += (size_t)len;
    }
    buf_clear(&o->pending);
    o->sent = 0;
    watch_set(o->writable, false);
    watch_set(o->readable, true);
}

static void source_ready(void *context)
{
    struct outlet *o = context;

    if (!take(o))
        return;
    if (o->spec.before_show)
        o->spec.before_show(o->spec.context);
    deliver(o);
}

struct outlet *outlet_new(struct loop *loop, struct transcript *transcript,
                          const struct outlet_spec *spec)
{
    struct outlet *o = mem_alloc(sizeof(*o));

    o->spec = *spec;
    o->transcript = transcript;
    o->delivering = spec->destination_fd >= 0;
    if (o->delivering) {
        o->destination = endpoint_open(spec->destination_fd, O_WRONLY);
        o->writable = watch_writable(loop, o->destination.fd, deliver, o);
    }
    o->readable = watch_readable(loop, spec->source_fd, source_ready, o);
    watch_set(o->readable, true);
    return o;
}

void outlet_free(struct outlet *o)
{
    if (!o)
        return;
    close_source(o);
    watch_set(o->writable, false);
    endpoint_close(&o->destination);
    buf_free(&o->pending);
    free(o);
}

void outlet_drain(struct outlet *o)
{
    for (int i = 0; i < MAX_DRAIN_READS && take(o); i++)
        ;
    close_source(o);
    deliver(o);
}

void outlet_say(struct outlet *o, enum event_kind kind, struct span text)
{
    buf_add_span(&o->pending, transcript_output(o->transcript, kind, text));
    deliver(o);
}

int64_t outlet_last_output_ns(const struct outlet *o, bool *mid_line)
{
    *mid_line = o->mid_line;
    return o->last_output_ns;
}

size_t outlet_pending_bytes(const struct outlet *o)
{
    return o->pending.len - o->sent;
}

int outlet_failure(const struct outlet *o)
{
    return o->failure;
}

int outlet_source_fd(const struct outlet *o)
{
    return o->spec.source_fd;
}
