/*
 * Drives a connection through its phases. Every callback ends in `advance`, which alone frees it,
 * so the phases can close a connection without losing the ground under them.
 */
#include "runner/gateway/connection.h"

#include <netinet/in.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/gateway/http.h"

enum {
    FIRST_WAIT_MS = 500, /* for the first bytes to show their protocol */
    LAST_WAIT_MS = 30000,
};

void connection_enter(struct connection *c, enum phase phase)
{
    c->phase = phase;
    c->waits = 0;
    if (phase == PHASE_HTTP || phase == PHASE_RELAY) {
        watch_set(c->timer, false);
        connection_announce(c);
    } else {
        watch_after(c->timer, FIRST_WAIT_MS);
    }
}

void connection_close(struct connection *c)
{
    stream_close(&c->server, false);
    stream_end(&c->job);
    connection_enter(c, PHASE_CLOSING);
}

void connection_reset(struct connection *c, struct outcome outcome)
{
    c->outcome = outcome;
    stream_flush(&c->job);
    stream_close(&c->job, true);
    stream_close(&c->server, true);
    c->phase = PHASE_DONE;
}

static void destroy(struct connection *c)
{
    struct gateway *g = c->gateway;

    if (c->dialing)
        g->origin->cancel(c->dialing);
    http_session_free(c->http);
    connection_record_close(c);
    stream_close(&c->job, false);
    stream_close(&c->server, false);
    watch_free(c->timer);
    buf_free(&c->opening);
    LIST_REMOVE(c, link);
    free(c);
    if (--g->open_count == 0 && g->finishing)
        loop_stop(g->loop);
}

static bool relay_one_way(struct connection *c, struct stream *from, struct stream *to)
{
    struct span bytes = stream_input(from);
    struct outcome refusal;

    if (bytes.len == 0 && from->ended && !from->read_error)
        stream_end(to);
    if (bytes.len == 0 || !stream_has_room(to))
        return false;
    if (to == &c->job) {
        c->bytes_received += bytes.len;
    } else if (!opening_permits(c, bytes)) {
        return true;
    } else if (!connection_spend(c, bytes.len, &refusal)) {
        connection_reset(c, refusal);
        return true;
    }
    stream_write(to, bytes);
    stream_consume(from, bytes.len);
    return true;
}

/* An error on one side reaches the other as a reset, after all that came before it. */
static int broken(const struct stream *from, const struct stream *to)
{
    return stream_exhausted(from) && stream_flushed(to) ? MAX(from->read_error, from->write_error)
                                                        : 0;
}

static bool relay(struct connection *c)
{
    if (relay_one_way(c, &c->job, &c->server) || relay_one_way(c, &c->server, &c->job))
        return true;
    int errnum = broken(&c->server, &c->job);

    if (stream_exhausted(&c->job) && stream_exhausted(&c->server) && stream_flushed(&c->job) &&
        stream_flushed(&c->server) && !c->server.read_error)
        c->phase = PHASE_DONE;
    else if (errnum)
        connection_reset(c, outcome_of(errnum, NULL, "the server broke the connection"));
    else if (broken(&c->job, &c->server))
        connection_reset(c, (struct outcome){ 0 });
    return c->phase == PHASE_DONE;
}

/* Closing over unread input would send a reset, which can destroy the last bytes. */
static bool linger(struct connection *c)
{
    stream_consume(&c->job, stream_input(&c->job).len);
    if (stream_flushed(&c->job) && (c->job.ended || c->waits > 1))
        c->phase = PHASE_DONE;
    return false;
}

static bool step(struct connection *c)
{
    static bool (*const steps[PHASE_DONE + 1])(struct connection *) = {
        [PHASE_SNIFFING] = opening_sniff,
        [PHASE_HELLO] = opening_hello,
        [PHASE_SERVER_TLS] = opening_server_tls,
        [PHASE_JOB_TLS] = opening_job_tls,
        [PHASE_HTTP] = http_step,
        [PHASE_RELAY] = relay,
        [PHASE_CLOSING] = linger,
    };

    return steps[c->phase] && steps[c->phase](c);
}

static bool all_delivered(const struct connection *c)
{
    return c->phase != PHASE_DIALING && stream_exhausted(&c->job) && stream_flushed(&c->server);
}

static void advance(void *connection)
{
    struct connection *c = connection;
    bool flushed;

    do {
        while (step(c))
            continue;
        flushed = stream_flush(&c->job);
        flushed |= stream_flush(&c->server);
    } while (flushed);
    if (c->phase == PHASE_DONE || (c->gateway->finishing && all_delivered(c)))
        return destroy(c);
    stream_wait(&c->job);
    stream_wait(&c->server);
}

static void on_timer(void *connection)
{
    struct connection *c = connection;
    bool in_tls = c->phase >= PHASE_HELLO && c->phase <= PHASE_JOB_TLS;

    if (++c->waits == 1)
        watch_after(c->timer, LAST_WAIT_MS);
    else if (in_tls)
        connection_reset(c, outcome_of(ETIMEDOUT, NULL, "the %s did not finish its TLS handshake",
                                       c->phase == PHASE_SERVER_TLS ? "server" : "job"));
    if (c->phase == PHASE_SNIFFING)
        connection_announce(c);
    advance(c);
}

static void on_link(void *connection, const struct origin_link *link)
{
    struct connection *c = connection;

    c->dialing = NULL;
    if (link->address[0])
        memcpy(c->address, link->address, sizeof(c->address));
    c->without_tls = link->without_tls;
    c->tls_result = link->tls_result;
    c->proxy_headers = link->proxy_headers;
    if (link->fd < 0) {
        connection_reset(c, outcome_of(link->result, link->refused_by, "%s", link->reason));
    } else {
        stream_open(&c->server, c->gateway->loop, link->fd, advance, c);
        connection_enter(c, PHASE_SNIFFING);
    }
    advance(c);
}

static void begin(struct gateway *g, int fd, const struct gateway_call *call,
                  const struct destination *to)
{
    struct connection *c = mem_alloc(sizeof(*c));

    c->gateway = g;
    c->id = ++g->last_connection;
    c->process = call->process;
    c->pid = call->pid;
    c->port = call->port;
    c->to = *to;
    if (!to->named)
        ip_format(&call->address, c->address);
    memcpy(c->name, to->host, sizeof(c->name));
    c->treatment = connection_treatment(c, c->name);
    c->timer = watch_timer(g->loop, on_timer, c);
    if (fd >= 0)
        stream_open(&c->job, g->loop, fd, advance, c);
    LIST_INSERT_HEAD(&g->connections, c, link);
    struct origin_request request = { g->loop, c->to.host, c->port, on_link, c };

    if (++g->open_count > g->max_open || fd < 0)
        connection_reset(c, outcome_of(EMFILE, "connection limit",
                                       "%zu connections are open already", g->open_count - 1));
    else if (!c->to.decision.allowed || !g->origin)
        connection_reset(
            c,
            outcome_of(EACCES, c->to.local ? NETWORK_RULE_DEFAULT : c->to.decision.rule, "%s", ""));
    else
        c->dialing = g->origin->open(g->origin, &request);
    advance(c);
}

void connection_accept(struct gateway *g, int fd, const struct sockaddr *from)
{
    struct sockaddr_storage wanted = { 0 };
    socklen_t len = sizeof(wanted);
    struct gateway_call call = { 0 };
    uint16_t source_port = 0;

    ip_from_socket(from, &call.address, &source_port);
    struct event who = gateway_event(g, EV_NET_CONNECT, IPPROTO_TCP, source_port);

    call.process = who.process;
    call.pid = who.pid;
    getsockname(fd, (struct sockaddr *)&wanted, &len);
    ip_from_socket((struct sockaddr *)&wanted, &call.address, &call.port);
    struct destination to = names_destination(g->names, &call.address, call.port);

    if (!g->options.forward)
        return begin(g, fd, &call, &to);
    if (to.named)
        memcpy(call.name, to.host, sizeof(call.name));
    g->options.forward(g->options.forward_context, fd, &call);
}

void connection_adopt(struct gateway *g, int fd, const struct gateway_call *call)
{
    struct span name = span_from(call->name, strnlen(call->name, sizeof(call->name)));
    struct destination to = names_claimed(g->names, &call->address, name, call->port);

    begin(g, fd, call, &to);
}

void connections_hurry(struct gateway *g)
{
    for (struct connection *c = LIST_FIRST(&g->connections), *next; c; c = next) {
        next = LIST_NEXT(c, link);
        advance(c);
    }
}

void connections_abandon(struct gateway *g)
{
    for (struct connection *c = LIST_FIRST(&g->connections), *next; c; c = next) {
        next = LIST_NEXT(c, link);
        if (!c->outcome.result)
            connection_reset(c, outcome_of(ECANCELED, NULL, "the run ended first"));
        destroy(c);
    }
}
