/* Silence is counted in ticks of the loop, so that time for which we were held up does not count.
 */
#include "runner/microvm/link.h"

#include <sys/socket.h>

#include "base/cleanup.h"
#include "base/mem.h"

enum {
    READ_BYTES = 256 << 10,
    /* Above the windows of all tunnels together. */
    MAX_UNSENT_BYTES = MAX_TUNNELS * TUNNEL_WINDOW_BYTES + (32 << 20),
};

struct link {
    struct peer *peer;
    frame_taker *take;
    void *context;
    struct watch *readable, *writable, *log, *tick;
    struct buf received, unsent;
    size_t sent; /* of `unsent` */
    unsigned silent_ticks;
    bool closed;
    const char *if_late;
    char *fault;
};

void link_close(struct link *l, const char *fault)
{
    if (l->closed)
        return;
    l->closed = true;
    l->fault = fault ? mem_strdup(fault) : NULL;
    watch_set(l->readable, false);
    watch_set(l->writable, false);
    watch_set(l->log, false);
    watch_set(l->tick, false);
}

static void refuse(struct link *l, const char *what)
{
    AUTO(mem_drop) char *fault = mem_printf("the guest sent %s", what);

    link_close(l, fault);
}

void link_name_deadline(struct link *l, const char *fault)
{
    l->if_late = fault;
}

static const char *why_ended(struct link *l)
{
    const char *cause = l->peer->ops->explain(l->peer, false);

    return l->if_late && l->peer->ops->passed_deadline(l->peer) ? l->if_late : cause;
}

static void receive(void *link)
{
    struct link *l = link;
    ssize_t len = read(l->peer->port_fd, buf_reserve(&l->received, READ_BYTES), READ_BYTES);
    struct frame f;

    if (len < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (len <= 0)
        return link_close(l, why_ended(l));
    buf_resize(&l->received, l->received.len + (size_t)len);
    struct span rest = buf_span(&l->received);

    for (int rc; !l->closed && (rc = wire_take(&rest, &f)) != 0;) {
        const char *wrong =
            rc < 0 ? "bytes that are no frame of at most 8 MiB" : l->take(l->context, &f);

        l->silent_ticks = 0;
        if (wrong)
            refuse(l, wrong);
    }
    wire_consume(&l->received, l->received.len - rest.len);
}

static void transmit(void *link)
{
    struct link *l = link;
    ssize_t len =
        send(l->peer->port_fd, l->unsent.data + l->sent, l->unsent.len - l->sent, MSG_NOSIGNAL);

    /* If the guest is gone, reading tells why. */
    if (len >= 0 || (errno != EAGAIN && errno != EINTR))
        l->sent = len < 0 ? l->unsent.len : l->sent + (size_t)len;
    if (l->sent >= l->unsent.len / 2) {
        wire_consume(&l->unsent, l->sent);
        l->sent = 0;
    }
    watch_set(l->writable, l->unsent.len > 0);
}

void link_send(void *link, enum frame_type type, uint32_t id, struct span body)
{
    struct link *l = link;

    if (l->closed)
        return;
    wire_add(&l->unsent, type, id, body);
    transmit(l);
    if (type != FRAME_ORDER && l->unsent.len - l->sent > MAX_UNSENT_BYTES)
        link_close(l, "the guest asks, and does not read the answers");
}

static void read_log(void *link)
{
    struct link *l = link;

    watch_set(l->log, l->peer->ops->read_log(l->peer));
}

static void tick(void *link)
{
    struct link *l = link;

    watch_after(l->tick, WIRE_HEARTBEAT_MS);
    if (++l->silent_ticks > l->peer->silence_ms / WIRE_HEARTBEAT_MS)
        link_close(l, l->peer->ops->explain(l->peer, true));
}

struct link *link_new(struct peer *peer, struct loop *loop, frame_taker *take, void *context)
{
    struct link *l = mem_alloc(sizeof(*l));

    *l = (struct link){
        .peer = peer,
        .take = take,
        .context = context,
        .readable = watch_readable(loop, peer->port_fd, receive, l),
        .writable = watch_writable(loop, peer->port_fd, transmit, l),
        .log = peer->log_fd < 0 ? NULL : watch_readable(loop, peer->log_fd, read_log, l),
        .tick = watch_timer(loop, tick, l),
    };
    watch_set(l->readable, true);
    watch_set(l->log, true);
    tick(l);
    return l;
}

void link_free(struct link *l)
{
    if (!l)
        return;
    watch_free(l->readable);
    watch_free(l->writable);
    watch_free(l->log);
    watch_free(l->tick);
    buf_free(&l->received);
    buf_free(&l->unsent);
    free(l->fault);
    free(l);
}

bool link_is_open(const struct link *l)
{
    return !l->closed;
}

const char *link_fault(const struct link *l)
{
    return l->fault;
}
