/* One client's requests, one at a time. All that it sends is untrusted, and so is its pace. */
#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "broker/http/private.h"

enum {
    MAX_HEAD_BYTES = 32 << 10,
    MAX_UNREAD_BYTES = 64 << 10,
    LEAST_BYTES_PER_S = 16 << 10, /* of a body */
    IDLE_TIMEOUTS = 6,            /* how many a client gets between requests, or to take a reply */
    LINGER_MS = 2000,
};

static struct timeval timeval_of(int64_t ns)
{
    return (struct timeval){ ns / NS_PER_S, ns % NS_PER_S / 1000 };
}

static void set_deadline(struct connection *c, int64_t ns)
{
    struct timeval after = timeval_of(MAX(ns, 0));

    evtimer_add(c->deadline, &after);
}

static void end_request(struct connection *c)
{
    if (c->feed)
        feed_abandon(c->feed);
    if (c->announced)
        c->server->handler.on_close(&c->request);
    c->feed = NULL;
    c->announced = false;
    c->request = (struct request){ 0 };
    buf_free(&c->frame.headers);
    c->frame = (struct reply_frame){ 0 };
    http_reader_free(&c->reader);
}

void connection_free(struct connection *c)
{
    end_request(c);
    TAILQ_REMOVE(&c->server->connections, c, link);
    c->server->counts.connections--;
    bufferevent_free(c->stream);
    event_free(c->deadline);
    free(c);
    ERR_clear_error();
}

void request_abort(struct request *r)
{
    struct connection *c = (struct connection *)r;

    c->stage = ABORTED;
    set_deadline(c, 0);
}

void connection_frame_reply(struct connection *c)
{
    /* What is left of a body could not be told from the next request. */
    c->frame.close |= c->stage != ANSWERING || !c->reader.keep_alive;
    c->stage = ANSWERING;
    evtimer_del(c->deadline);
}

void connection_replied(struct connection *c, int status)
{
    c->server->counts.replies[status]++;
    if (c->stage == ABORTED)
        return;
    c->stage = SENDING;
    bufferevent_trigger(c->stream, EV_WRITE, BEV_TRIG_DEFER_CALLBACKS);
}

static void announce(struct connection *c)
{
    const struct http_reader *reader = &c->reader;

    c->frame.head_only = reader->parser.method == HTTP_HEAD;
    c->request = (struct request){
        .method = c->frame.head_only ? "GET" : http_method_str(reader->parser.method),
        .target = buf_text(&reader->subject),
        .headers = &reader->headers,
        .length = reader->has_body ? reader->length : 0,
    };
    c->announced = true;
    c->server->handler.on_head(c->server->handler.context, &c->request);
}

static void begin_body(struct connection *c)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    const char *expect = http_fields_get(&c->reader.headers, "Expect");

    c->stage = READING_BODY;
    c->body_due_ns = clock_monotonic_ns() + c->server->limits.timeout_ns;
    set_deadline(c, c->server->limits.timeout_ns);
    announce(c);
    if (c->stage == READING_BODY && expect && strcasecmp(expect, "100-continue") == 0)
        bufferevent_write(c->stream, go_on, strlen(go_on));
}

/* Each byte buys a little time, but a fast start buys no more than one timeout. */
static void take_piece(struct connection *c)
{
    int64_t now_ns = clock_monotonic_ns();

    c->body_due_ns += (int64_t)c->reader.piece.len * NS_PER_S / LEAST_BYTES_PER_S;
    c->body_due_ns = MIN(c->body_due_ns, now_ns + c->server->limits.timeout_ns);
    set_deadline(c, c->body_due_ns - now_ns);
    c->server->handler.on_body(&c->request, c->reader.piece);
}

static void finish_request(struct connection *c)
{
    c->stage = ANSWERING;
    evtimer_del(c->deadline);
    if (!c->announced)
        announce(c);
    if (!reply_begun(&c->request))
        c->server->handler.on_end(&c->request);
}

static void parse_some(struct connection *c, struct evbuffer *input)
{
    size_t len = evbuffer_get_contiguous_space(input) ?: evbuffer_get_length(input);
    struct span rest = span_from(evbuffer_pullup(input, (ssize_t)len), len);
    enum http_progress progress = http_reader_next(&c->reader, &rest);

    if (c->stage == READING_HEAD && c->head_bytes == 0)
        set_deadline(c, c->server->limits.timeout_ns);
    c->head_bytes += c->stage == READING_HEAD ? len - rest.len : 0;
    if (c->head_bytes > MAX_HEAD_BYTES)
        reply_problem(&c->request, PROBLEM_HEAD_TOO_LARGE, "they may have %s in all",
                      format_size(MAX_HEAD_BYTES).text);
    else if (progress == HTTP_MALFORMED)
        reply_problem(&c->request, PROBLEM_MALFORMED, "this is not HTTP/1.1: %s",
                      c->reader.problem);
    else if (progress == HTTP_GOT_HEAD && c->reader.has_body)
        begin_body(c);
    else if (progress == HTTP_GOT_BODY)
        take_piece(c);
    else if (progress == HTTP_GOT_END)
        finish_request(c);
    evbuffer_drain(input, len - rest.len);
}

static void on_readable(struct bufferevent *stream, void *context)
{
    struct connection *c = context;
    struct evbuffer *input = bufferevent_get_input(stream);

    while (c->stage <= READING_BODY && evbuffer_get_length(input))
        parse_some(c, input);
    if (c->stage == LINGERING)
        evbuffer_drain(input, SIZE_MAX);
    /* libevent would call again and again for a full buffer that is left as it is. */
    if (evbuffer_get_length(input) >= MAX_UNREAD_BYTES)
        bufferevent_disable(stream, EV_READ);
}

static void await_request(struct connection *c, int64_t patience_ns)
{
    c->stage = READING_HEAD;
    c->head_bytes = 0;
    http_reader_start(&c->reader, HTTP_REQUEST);
    set_deadline(c, patience_ns);
    TAILQ_INSERT_TAIL(&c->server->connections, c, link);
}

static void linger(struct connection *c)
{
    SSL *tls = bufferevent_openssl_get_ssl(c->stream);

    if (tls)
        SSL_shutdown(tls);
    shutdown(bufferevent_getfd(c->stream), SHUT_WR);
    c->stage = LINGERING;
    set_deadline(c, LINGER_MS * NS_PER_MS);
}

static void on_drained(struct bufferevent *stream, void *context)
{
    struct connection *c = context;
    bool close = c->frame.close;

    if (c->feed)
        feed_resume(c->feed);
    if (c->stage != SENDING || evbuffer_get_length(bufferevent_get_output(stream)))
        return;
    end_request(c);
    if (close) {
        linger(c);
    } else {
        TAILQ_REMOVE(&c->server->connections, c, link);
        await_request(c, IDLE_TIMEOUTS * c->server->limits.timeout_ns);
    }
    bufferevent_enable(stream, EV_READ);
    on_readable(stream, c);
}

static void on_event(struct bufferevent *stream, short what, void *context)
{
    struct connection *c = context;

    (void)stream;
    /* A client may close its side once it has asked, and still want the reply that is ready. */
    if (what == (BEV_EVENT_EOF | BEV_EVENT_READING) && c->stage == SENDING)
        c->frame.close = true;
    else if (!(what & BEV_EVENT_CONNECTED))
        connection_free(c);
}

static void on_deadline(int fd, short what, void *context)
{
    struct connection *c = context;
    struct unit_text timeout = format_duration(c->server->limits.timeout_ns);

    (void)fd, (void)what;
    if (c->stage == READING_BODY)
        reply_problem(&c->request, PROBLEM_TOO_SLOW, "the body fell %s behind a rate of %s/s",
                      timeout.text, format_size(LEAST_BYTES_PER_S).text);
    else if (c->stage == READING_HEAD && c->reader.started)
        reply_problem(&c->request, PROBLEM_TOO_SLOW, "the headers took more than %s", timeout.text);
    else
        connection_free(c);
}

/* So that idlers and strangers cannot lock others out. */
static bool make_room(struct http_server *s)
{
    struct connection *c;

    if (s->counts.connections < (uint64_t)s->limits.max_connections)
        return true;
    TAILQ_FOREACH(c, &s->connections, link)
    {
        if (!c->request.vouched) {
            connection_free(c);
            return true;
        }
    }
    return false;
}

static struct bufferevent *open_stream(struct http_server *s, int fd, bool tls)
{
    int options = BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS;

    if (!tls)
        return bufferevent_socket_new(s->base, fd, options);
    SSL *session = SSL_new(s->tls);

    return session ? bufferevent_openssl_socket_new(s->base, fd, session, BUFFEREVENT_SSL_ACCEPTING,
                                                    options)
                   : NULL;
}

void connection_open(struct http_server *s, int fd, bool tls)
{
    struct timeval patience = timeval_of(IDLE_TIMEOUTS * s->limits.timeout_ns);
    struct bufferevent *stream = make_room(s) ? open_stream(s, fd, tls) : NULL;

    if (!stream) {
        close(fd);
        return;
    }
    struct connection *c = mem_alloc(sizeof(*c));

    c->server = s;
    c->stream = stream;
    c->deadline = evtimer_new(s->base, on_deadline, c);
    s->counts.connections++;
    await_request(c, s->limits.timeout_ns);
    bufferevent_setcb(stream, on_readable, on_drained, on_event, c);
    bufferevent_set_timeouts(stream, NULL, &patience);
    bufferevent_set_max_single_write(stream, 1 << 20);
    bufferevent_enable(stream, EV_READ | EV_WRITE);
}
