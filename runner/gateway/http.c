/* Takes a connection from one exchange to the next, or into the tunnel of an upgrade. */
#include "runner/gateway/http.h"

#include <stdlib.h>

#include "base/mem.h"
#include "runner/gateway/exchange.h"

struct http_session {
    struct connection *connection;
    struct exchange exchange;
    bool reused;
};

struct http_session *http_session_new(struct connection *c)
{
    struct http_session *h = mem_alloc(sizeof(*h));

    h->connection = c;
    exchange_start(&h->exchange, c);
    return h;
}

void http_session_free(struct http_session *h)
{
    if (h)
        exchange_end(&h->exchange, &h->connection->outcome);
    free(h);
}

static bool close_connection(struct http_session *h)
{
    exchange_end(&h->exchange, &h->connection->outcome);
    connection_close(h->connection);
    return true;
}

static bool tunnel_step(struct http_session *h)
{
    struct connection *c = h->connection;
    struct exchange *x = &h->exchange;
    struct span up = stream_input(&c->job), down = stream_input(&c->server);
    struct outcome refusal;

    if (up.len && stream_has_room(&c->server)) {
        if (!connection_spend(c, up.len, &refusal)) {
            connection_reset(c, refusal);
            return true;
        }
        exchange_record_body(&x->request, up);
        stream_write(&c->server, up);
        stream_consume(&c->job, up.len);
        return true;
    }
    if (down.len && stream_has_room(&c->job)) {
        response_deliver(x, down);
        stream_consume(&c->server, down.len);
        c->bytes_received += down.len;
        return true;
    }
    if (!stream_exhausted(&c->server) || !stream_flushed(&c->server))
        return false;
    if (x->scrubber)
        scrubber_end(x->scrubber);
    return close_connection(h);
}

/* Between exchanges, a server has nothing to say but goodbye. */
static bool idle_step(struct http_session *h)
{
    struct connection *c = h->connection;
    bool server_left = h->reused && (c->server.ended || stream_input(&c->server).len);

    if (server_left || (stream_exhausted(&c->job) && !h->exchange.request.reader.started))
        return close_connection(h);
    return request_step(&h->exchange);
}

static bool next_exchange(struct http_session *h)
{
    struct exchange *x = &h->exchange;

    if (x->response.state != MESSAGE_DONE)
        return false;
    if (!x->keep_alive)
        return close_connection(h);
    if (x->request.state != MESSAGE_DONE)
        return (h->connection->server.ended || stream_exhausted(&h->connection->job)) &&
               close_connection(h);
    exchange_end(x, &h->connection->outcome);
    exchange_start(x, h->connection);
    h->reused = true;
    return true;
}

bool http_step(struct connection *c)
{
    struct http_session *h = c->http;
    struct exchange *x = &h->exchange;

    if (!x->id)
        return idle_step(h);
    if (x->tunnel ? tunnel_step(h) : request_step(x) || response_step(x) || next_exchange(h))
        return true;
    if (c->job.write_error || (c->job.read_error && stream_flushed(&c->server))) {
        connection_reset(c, (struct outcome){ 0 });
        return true;
    }
    if (stream_exhausted(&c->job))
        stream_end(&c->server);
    return false;
}
