/* Both ends of the tunnels. The peer is untrusted: it gets no more room than the window. */
#include "runner/microvm/tunnel.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "base/cleanup.h"
#include "base/map.h"
#include "base/mem.h"

enum {
    READ_BYTES = 64 << 10
};

struct tunnels {
    struct loop *loop;
    frame_sender *send;
    void *context;
    struct map open; /* ID -> struct tunnel */
};

struct tunnel {
    struct tunnels *all;
    uint32_t id;
    int fd;
    struct watch *readable, *writable;
    struct buf pending; /* from the peer, for the socket */
    uint32_t credit;    /* what the peer has room for */
    bool read_ended, write_failed, peer_closed, peer_reset;
};

static void release(struct tunnel *t, bool reset)
{
    static const struct linger at_once = { .l_onoff = 1 };

    if (reset)
        setsockopt(t->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
    watch_free(t->readable);
    watch_free(t->writable);
    close(t->fd);
    buf_free(&t->pending);
    map_remove(&t->all->open, MAP_KEY(t->id));
    free(t);
}

static void tell(const struct tunnel *t, enum frame_type type, struct span body)
{
    t->all->send(t->all->context, type, t->id, body);
}

static void write_pending(struct tunnel *t)
{
    ssize_t len = t->pending.len ? send(t->fd, t->pending.data, t->pending.len, MSG_NOSIGNAL) : 0;

    if (len < 0 && errno != EAGAIN && errno != EINTR) {
        t->write_failed = true;
        buf_clear(&t->pending);
    } else if (len > 0) {
        uint32_t credit = (uint32_t)len;

        wire_consume(&t->pending, credit);
        tell(t, FRAME_CREDIT, WIRE_BODY(credit));
    }
}

static void advance(void *tunnel)
{
    struct tunnel *t = tunnel;

    write_pending(t);
    bool written = t->pending.len == 0;

    if (t->write_failed && t->read_ended)
        tell(t, FRAME_RESET, WIRE_EMPTY);
    if ((t->write_failed && t->read_ended) || (written && t->peer_reset))
        return release(t, true);
    if (written && t->peer_closed && t->read_ended)
        return release(t, false);
    if (written && t->peer_closed)
        shutdown(t->fd, SHUT_WR);
    watch_set(t->writable, !written);
    watch_set(t->readable, !t->read_ended && !t->peer_reset && t->credit > 0);
}

static void read_socket(void *tunnel)
{
    struct tunnel *t = tunnel;
    char bytes[READ_BYTES];
    ssize_t len = recv(t->fd, bytes, MIN(sizeof(bytes), t->credit), 0);

    if (len > 0) {
        t->credit -= (uint32_t)len;
        tell(t, FRAME_DATA, span_from(bytes, (size_t)len));
    } else if (len == 0 || (errno != EAGAIN && errno != EINTR)) {
        t->read_ended = true;
        t->write_failed |= len < 0;
        if (!t->write_failed)
            tell(t, FRAME_CLOSE, WIRE_EMPTY);
    }
    advance(t);
}

struct tunnels *tunnels_new(struct loop *loop, frame_sender *send, void *context)
{
    struct tunnels *all = mem_alloc(sizeof(*all));

    *all = (struct tunnels){ .loop = loop, .send = send, .context = context };
    return all;
}

void tunnels_free(struct tunnels *all)
{
    for (struct map_iter it = { 0 }; all && map_next(&all->open, &it);) {
        struct tunnel *t = it.value;

        release(t, !t->peer_closed || t->pending.len > 0);
    }
    free(all);
}

bool tunnels_has(const struct tunnels *all, uint32_t id)
{
    return map_get(&all->open, MAP_KEY(id));
}

size_t tunnels_count(const struct tunnels *all)
{
    return map_count(&all->open);
}

void tunnels_add(struct tunnels *all, uint32_t id, int fd)
{
    struct tunnel *t = mem_alloc(sizeof(*t));
    int on = 1;

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    *t = (struct tunnel){
        .all = all,
        .id = id,
        .fd = fd,
        .readable = watch_readable(all->loop, fd, read_socket, t),
        .writable = watch_writable(all->loop, fd, advance, t),
        .credit = TUNNEL_WINDOW_BYTES,
    };
    map_put(&all->open, MAP_KEY(id), t);
    advance(t);
}

bool tunnels_take(struct tunnels *all, const struct frame *f)
{
    struct tunnel *t = map_get(&all->open, MAP_KEY(f->id));
    uint32_t credit;

    /* Frames may have been under way when this end let go. */
    if (!t)
        return true;
    if (f->type == FRAME_DATA) {
        if (t->peer_closed || t->peer_reset || f->body.len > TUNNEL_WINDOW_BYTES - t->pending.len)
            return false;
        buf_add_span(&t->pending, f->body);
    } else if (f->type == FRAME_CREDIT) {
        if (!wire_read(f, &credit, sizeof(credit)) || credit > TUNNEL_WINDOW_BYTES - t->credit)
            return false;
        t->credit += credit;
    }
    t->peer_closed |= f->type == FRAME_CLOSE;
    t->peer_reset |= f->type == FRAME_RESET;
    advance(t);
    return true;
}

bool tunnels_all_read(const struct tunnels *all)
{
    for (struct map_iter it = { 0 }; map_next(&all->open, &it);)
        if (!((const struct tunnel *)it.value)->read_ended)
            return false;
    return true;
}

bool tunnels_all_written(const struct tunnels *all)
{
    for (struct map_iter it = { 0 }; map_next(&all->open, &it);)
        if (((const struct tunnel *)it.value)->pending.len > 0)
            return false;
    return true;
}
