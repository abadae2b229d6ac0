/* Anyone may connect. Strangers get a few seconds, and make room for those who come later. */
#include "broker/kubernetes/door.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/queue.h>

#include "base/address.h"
#include "base/mem.h"
#include "broker/log.h"

enum {
    MAX_STRANGERS = DOOR_SPARE_FDS,
    HANDSHAKE_S = 10,
    UNREAD_S = 300, /* after which a worker that takes nothing loses its connection */
};

TAILQ_HEAD(visitors, visitor);

struct visitor {
    struct door *door;
    struct line_keys keys;
    struct bufferevent *stream; /* until it is spliced */
    struct event *deadline;
    struct splice *splice;
    TAILQ_ENTRY(visitor) link;
};

struct door {
    struct door_spec spec;
    SSL_CTX *tls;
    struct evconnlistener *listener;
    struct event *rest;
    struct visitors strangers, workers;
    size_t stranger_count;
};

static void visitor_free(void *visitor)
{
    struct visitor *v = visitor;
    struct door *d = v->door;

    TAILQ_REMOVE(v->splice ? &d->workers : &d->strangers, v, link);
    d->stranger_count -= !v->splice;
    if (v->stream)
        bufferevent_free(v->stream);
    splice_free(v->splice);
    event_free(v->deadline);
    free(v);
    ERR_clear_error();
}

static void on_deadline(int fd, short what, void *visitor)
{
    (void)fd, (void)what;
    visitor_free(visitor);
}

/* One that is turned away hangs up, or runs into its deadline. */
static void answer(struct visitor *v)
{
    struct door *d = v->door;
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return visitor_free(v);
    AUTO(fd_drop) int ours = ends[0];
    AUTO(fd_drop) int theirs = ends[1];
    char verdict = (char)d->spec.admit(d->spec.context, v->keys.run, theirs);

    bufferevent_write(v->stream, &verdict, 1);
    if (verdict != LINE_ADMITTED)
        return;
    evtimer_del(v->deadline);
    bufferevent_set_timeouts(v->stream, NULL, &(struct timeval){ .tv_sec = UNREAD_S });
    TAILQ_REMOVE(&d->strangers, v, link);
    TAILQ_INSERT_TAIL(&d->workers, v, link);
    d->stranger_count--;
    v->splice =
        splice_new(TAKE(v->stream),
                   bufferevent_socket_new(d->spec.base, fd_take(&ours), BEV_OPT_CLOSE_ON_FREE),
                   visitor_free, v);
}

static void on_event(struct bufferevent *stream, short what, void *visitor)
{
    /* A session counts as reused when it rests on a pre-shared key. */
    if (what == BEV_EVENT_CONNECTED && SSL_session_reused(bufferevent_openssl_get_ssl(stream)))
        answer(visitor);
    else
        visitor_free(visitor);
}

static void discard(struct bufferevent *stream, void *visitor)
{
    (void)visitor;
    evbuffer_drain(bufferevent_get_input(stream), SIZE_MAX);
}

static void on_accept(struct evconnlistener *listener, int fd, struct sockaddr *peer, int len,
                      void *door)
{
    struct door *d = door;
    struct visitor *v = mem_alloc(sizeof(*v));

    (void)listener, (void)peer, (void)len;
    if (d->stranger_count >= MAX_STRANGERS)
        visitor_free(TAILQ_FIRST(&d->strangers));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    v->door = d;
    v->keys = (struct line_keys){ d->spec.token, d->spec.context, "" };
    v->deadline = evtimer_new(d->spec.base, on_deadline, v);
    TAILQ_INSERT_TAIL(&d->strangers, v, link);
    d->stranger_count++;
    SSL *session = line_session(d->tls, &v->keys);

    if (!session ||
        !(v->stream = bufferevent_openssl_socket_new(
              d->spec.base, fd, session, BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE))) {
        close(fd);
        return visitor_free(v);
    }
    evtimer_add(v->deadline, &(struct timeval){ .tv_sec = HANDSHAKE_S });
    bufferevent_setcb(v->stream, discard, NULL, on_event, v);
    bufferevent_enable(v->stream, EV_READ | EV_WRITE);
}

/* Out of descriptors, the socket stays readable: rest, or the loop would spin. */
static void on_accept_failed(struct evconnlistener *listener, void *door)
{
    log_line("error: accept a worker's connection: %s", strerror(errno));
    evconnlistener_disable(listener);
    evtimer_add(((struct door *)door)->rest, &(struct timeval){ .tv_sec = 1 });
}

static void on_rested(int fd, short what, void *door)
{
    (void)fd, (void)what;
    evconnlistener_enable(((struct door *)door)->listener);
}

int door_open(const struct door_spec *spec, struct buf *bound, struct door **out, struct error *err)
{
    struct door *d = *out = mem_alloc(sizeof(*d));
    AUTO(addresses_drop) struct addrinfo *found = NULL;

    d->spec = *spec;
    d->rest = evtimer_new(spec->base, on_rested, d);
    TAILQ_INIT(&d->strangers);
    TAILQ_INIT(&d->workers);
    if (!(d->tls = line_tls_new()))
        return error_fail(err, ENOTSUP, "OpenSSL offers no TLS 1.3 with a pre-shared key");
    int rc = address_resolve(spec->address, &found, err);

    if (rc < 0)
        return error_wrap(err, rc, "listen for workers on %s", spec->address);
    d->listener = evconnlistener_new_bind(
        spec->base, on_accept, d, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
        SOMAXCONN, found->ai_addr, (int)found->ai_addrlen);
    if (!d->listener)
        return error_set(err, errno, "listen for workers on %s", spec->address);
    evconnlistener_set_error_cb(d->listener, on_accept_failed);
    address_of_socket(evconnlistener_get_fd(d->listener), bound);
    return 0;
}

void door_free(struct door *d)
{
    if (!d)
        return;
    for (struct visitor *v; (v = TAILQ_FIRST(&d->strangers) ?: TAILQ_FIRST(&d->workers));)
        visitor_free(v);
    if (d->listener)
        evconnlistener_free(d->listener);
    event_free(d->rest);
    SSL_CTX_free(d->tls);
    free(d);
}
