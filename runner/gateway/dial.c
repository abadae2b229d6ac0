/*
 * The origin that is the real network: resolve, check the answers, connect, and ask a proxy for a
 * tunnel. It connects to the very address that it checked, so a second answer cannot differ.
 */
#include <netdb.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/gateway/lookup.h"
#include "runner/gateway/origin.h"
#include "runner/gateway/proxy.h"

enum {
    STEP_TIMEOUT_MS = 30000,
    SPARE_TIMEOUT_MS = 3000, /* where there is another way to go on */
    MAX_PROXY_REPLY_BYTES = 16 * 1024,
};

struct network {
    struct origin origin;
    const struct network_rules *rules;
    struct proxies proxies;
};

struct dial;
typedef void dial_step(struct dial *d, bool timed_out);

struct dial {
    struct network *network;
    struct origin_request request;
    const struct proxy *proxy;
    struct origin_link link;

    int fd;
    struct watch *ready, *timer;
    dial_step *next;

    struct lookup_answer found;
    size_t tried;
    struct buf reply;
};

static void drop_fd(struct dial *d)
{
    watch_free(TAKE(d->ready));
    fd_drop(&d->fd);
}

static void dial_free(void *dial)
{
    struct dial *d = dial;

    drop_fd(d);
    watch_free(d->timer);
    buf_free(&d->reply);
    free(d);
}

static void succeed(struct dial *d)
{
    watch_free(TAKE(d->ready));
    d->link.fd = fd_take(&d->fd);
    d->request.done(d->request.context, &d->link);
    dial_free(d);
}

static PRINTF_LIKE(3, 4) void fail(struct dial *d, int errnum, const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    vsnprintf(d->link.reason, sizeof(d->link.reason), fmt, args);
    va_end(args);
    d->link.result = errnum;
    d->request.done(d->request.context, &d->link);
    dial_free(d);
}

static void on_ready(void *dial)
{
    struct dial *d = dial;

    d->next(d, false);
}

static void on_timeout(void *dial)
{
    struct dial *d = dial;

    d->next(d, true);
}

static void await(struct dial *d, bool writable, int timeout_ms, dial_step *next)
{
    watch_free(d->ready);
    d->ready = (writable ? watch_writable : watch_readable)(d->request.loop, d->fd, on_ready, d);
    d->next = next;
    watch_set(d->ready, true);
    watch_after(d->timer, timeout_ms);
}

/* Byte by byte, because what follows the head is the server's and must stay in the socket. */
static void read_proxy_reply(struct dial *d, bool timed_out)
{
    char byte;

    while (!span_ends(buf_span(&d->reply), "\n\r\n") && !span_ends(buf_span(&d->reply), "\n\n")) {
        ssize_t got = read(d->fd, &byte, 1);

        if (got < 0 && errno == EAGAIN && !timed_out)
            return;
        if (got <= 0 || d->reply.len == MAX_PROXY_REPLY_BYTES)
            return fail(d, timed_out ? ETIMEDOUT : EPROTO, "the proxy %s gave no answer",
                        d->proxy->host);
        buf_add_char(&d->reply, byte);
    }
    const char *line = buf_text(&d->reply);
    const char *status = line + strcspn(line, " ");

    if (strncmp(line, "HTTP/1.", strlen("HTTP/1.")) == 0 && strncmp(status, " 2", 2) == 0)
        return succeed(d);
    fail(d, ECONNREFUSED, "the proxy %s answered: %.*s", d->proxy->host,
         (int)MIN(strcspn(line, "\r\n"), 100), line);
}

static void ask_proxy(struct dial *d)
{
    AUTO(buf_free) struct buf authority = { 0 };
    AUTO(buf_free) struct buf request = { 0 };

    host_format_authority(d->request.host, d->request.port, &authority);
    buf_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", authority.data,
               authority.data, buf_text(&d->proxy->headers));
    if (send(d->fd, request.data, request.len, MSG_NOSIGNAL) != (ssize_t)request.len)
        return fail(d, EPIPE, "the proxy %s closed the connection", d->proxy->host);
    await(d, false, STEP_TIMEOUT_MS, read_proxy_reply);
}

static void connect_next(struct dial *d, int last_errnum);

static void check_connected(struct dial *d, bool timed_out)
{
    int errnum = ETIMEDOUT;
    socklen_t len = sizeof(errnum);

    if (!timed_out)
        getsockopt(d->fd, SOL_SOCKET, SO_ERROR, &errnum, &len);
    if (errnum)
        return connect_next(d, errnum);
    if (d->proxy == &d->network->proxies.tunnel)
        return ask_proxy(d);
    if (d->proxy)
        d->link.proxy_headers = buf_text(&d->proxy->headers);
    succeed(d);
}

static void connect_next(struct dial *d, int last_errnum)
{
    while (d->tried < d->found.count) {
        const struct ip *ip = &d->found.addresses[d->tried++];
        struct sockaddr_storage address;
        socklen_t len = ip_to_socket(ip, d->proxy ? d->proxy->port : d->request.port, &address);

        drop_fd(d);
        if (!d->proxy)
            ip_format(ip, d->link.address);
        d->fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (d->fd >= 0 &&
            (connect(d->fd, (struct sockaddr *)&address, len) == 0 || errno == EINPROGRESS))
            return await(d, true, d->tried < d->found.count ? SPARE_TIMEOUT_MS : STEP_TIMEOUT_MS,
                         check_connected);
        /* That a family has no route says less than how another address failed. */
        if (!last_errnum)
            last_errnum = errno;
    }
    fail(d, last_errnum, "connect to %s%s: %s", d->proxy ? "the proxy " : "",
         d->proxy ? d->proxy->host : d->request.host, strerror(last_errnum));
}

static void resolve(struct dial *d, const char *host, int timeout_ms, dial_step *next)
{
    d->found = (struct lookup_answer){ .count = 1 };
    if (ip_parse(host, &d->found.addresses[0]))
        return next(d, false);
    int fd = lookup_start(host);

    if (fd < 0)
        return fail(d, -fd, "look up %s: %s", host, strerror(-fd));
    d->fd = fd;
    await(d, false, timeout_ms, next);
}

static void take_answer(struct dial *d, bool timed_out)
{
    if (d->fd >= 0 && (timed_out || read(d->fd, &d->found, sizeof(d->found)) != sizeof(d->found)))
        d->found = (struct lookup_answer){ .failure = EAI_AGAIN };
    drop_fd(d);
}

static void proxy_resolved(struct dial *d, bool timed_out)
{
    take_answer(d, timed_out);
    if (d->found.count == 0)
        return fail(d, EHOSTUNREACH, "look up the proxy %s: %s", d->proxy->host,
                    gai_strerror(d->found.failure));
    connect_next(d, 0);
}

/* Keeps the answers that the rules allow, and gives the number refused. */
static size_t filter_answers(struct dial *d, struct network_decision *refusal)
{
    size_t kept = 0, count = d->found.count;

    for (size_t i = 0; i < count; i++) {
        struct ip ip = d->found.addresses[i];
        struct network_decision decision =
            network_decide_answer(d->network->rules, &ip, d->request.port);

        if (decision.allowed || (ip_is_loopback(&ip) && host_is_loopback(d->request.host))) {
            d->found.addresses[kept++] = ip;
        } else if (kept == i) {
            *refusal = decision;
            ip_format(&ip, d->link.address);
        }
    }
    d->found.count = kept;
    return count - kept;
}

static void host_resolved(struct dial *d, bool timed_out)
{
    const char *host = d->request.host;
    struct network_decision refusal = { 0 };
    bool by_name = d->fd >= 0;

    take_answer(d, timed_out);
    size_t refused = by_name ? filter_answers(d, &refusal) : 0;

    /* A proxy picks among the answers itself, so there all of them must pass. */
    if (refused && (d->proxy || d->found.count == 0)) {
        snprintf(d->link.refused_by, sizeof(d->link.refused_by), "%s", refusal.rule);
        return fail(d, EACCES, "%s resolves to %s", host, d->link.address);
    }
    if (d->proxy)
        return resolve(d, d->proxy->host, STEP_TIMEOUT_MS, proxy_resolved);
    if (d->found.count == 0)
        return fail(d, EHOSTUNREACH, "look up %s: %s", host, gai_strerror(d->found.failure));
    connect_next(d, 0);
}

static void start(struct dial *d, bool timed_out)
{
    (void)timed_out;
    /* Behind a proxy, this machine may have no way to resolve outside names. */
    resolve(d, d->request.host, d->proxy ? SPARE_TIMEOUT_MS : STEP_TIMEOUT_MS, host_resolved);
}

static void *dial_open(struct origin *o, const struct origin_request *request)
{
    struct dial *d = mem_alloc(sizeof(*d));

    d->network = (struct network *)o;
    d->request = *request;
    d->proxy = proxies_choose(&d->network->proxies, request->host, request->port);
    d->fd = d->link.fd = -1;
    d->next = start;
    d->timer = watch_timer(request->loop, on_timeout, d);
    watch_trigger(d->timer);
    return d;
}

int origin_network_new(const struct network_rules *rules, struct origin **out, struct error *err)
{
    struct network *n = mem_alloc(sizeof(*n));
    int rc = proxies_load(&n->proxies, rules, err);

    n->origin = (struct origin){ dial_open, dial_free };
    n->rules = rules;
    if (rc < 0)
        origin_network_free(&n->origin);
    else
        *out = &n->origin;
    return rc;
}

void origin_network_free(struct origin *o)
{
    struct network *n = (struct network *)o;

    if (n)
        proxies_free(&n->proxies);
    free(n);
}
