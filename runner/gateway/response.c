/* The server's response, on its way to the job: scrubbed of secrets where they may be in it. */
#include <strings.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/gateway/exchange.h"

enum {
    /* Deflate packs up to 1,032 to one, and all that a slice unpacks to must be queued. */
    DEFLATED_SLICE_BYTES = 512
};

static const struct replacer *secrets_to_scrub(const struct exchange *x)
{
    return x->scrubs ? x->connection->gateway->options.secrets->withheld : NULL;
}

static void send_to_job(void *exchange, const char *data, size_t len, bool replaced)
{
    struct exchange *x = exchange;

    (void)replaced;
    exchange_record_body(&x->response, span_from(data, len));
    exchange_send(&x->connection->job, span_from(data, len), x->sends_chunks);
}

static void refuse_damaged(struct exchange *x)
{
    exchange_refuse(x, HTTP_STATUS_BAD_GATEWAY,
                    outcome_of(EPROTO, NULL, "the server's compressed reply is damaged"));
}

void response_deliver(struct exchange *x, struct span bytes)
{
    if (!x->scrubber)
        send_to_job(x, bytes.data, bytes.len, false);
    else if (!scrubber_write(x->scrubber, bytes))
        refuse_damaged(x);
}

static void send_text(struct exchange *x, struct buf *text)
{
    if (x->scrubs)
        replacer_apply(secrets_to_scrub(x), text->data, text->len);
    stream_write(&x->connection->job, buf_span(text));
}

static void send_head(struct exchange *x, struct buf *head)
{
    const struct http_reader *r = &x->response.reader;

    buf_printf(head, "HTTP/1.%u %03u %s\r\n", x->sends_chunks ? 1 : r->parser.http_minor,
               r->parser.status_code, buf_text(&r->subject));
    http_fields_format(&r->headers, head);
    send_text(x, head);
}

/* The body's length is no longer known, so chunks or the connection's end must mark it. */
static void start_inflating(struct exchange *x)
{
    struct http_fields *headers = &x->response.reader.headers;

    x->inflates = true;
    x->sends_chunks = x->request.reader.parser.http_minor > 0;
    x->keep_alive &= x->sends_chunks;
    http_fields_remove(headers, "Content-Encoding");
    http_fields_remove(headers, "Content-Length");
    http_fields_remove(headers, "Transfer-Encoding");
    if (x->sends_chunks)
        http_fields_add(headers, "Transfer-Encoding", "chunked");
    if (!x->keep_alive) {
        http_fields_remove(headers, "Connection");
        http_fields_add(headers, "Connection", "close");
    }
}

/* Some servers compress although asked not to. False if a secret could then slip through. */
static bool prepare_body(struct exchange *x)
{
    const struct http_reader *r = &x->response.reader;
    const char *coding = http_fields_get(&r->headers, "Content-Encoding");
    bool single = http_fields_count(&r->headers, "Content-Encoding") <= 1;
    bool encoded = !single || (coding && coding[0] && strcasecmp(coding, "identity") != 0);

    x->sends_chunks = r->chunked;
    if (encoded && x->scrubs) {
        if (!single || (strcasecmp(coding, "gzip") != 0 && strcasecmp(coding, "x-gzip") != 0 &&
                        strcasecmp(coding, "deflate") != 0))
            return false;
        start_inflating(x);
    } else if (encoded && gateway_job_holds_secret(x->connection->gateway)) {
        x->response.keep = KEEP_HASH;
    }
    if (x->scrubs)
        x->scrubber = scrubber_new(secrets_to_scrub(x), x->inflates ? SCRUB_DEFLATED : SCRUB_PLAIN,
                                   send_to_job, x);
    return true;
}

static bool is_interim(const struct http_reader *r)
{
    return r->parser.status_code < 200 && r->parser.status_code != HTTP_STATUS_SWITCHING_PROTOCOLS;
}

static const char *find_fault(struct exchange *x)
{
    const struct http_reader *r = &x->response.reader;

    if (r->parser.status_code != HTTP_STATUS_SWITCHING_PROTOCOLS)
        return !r->has_body || prepare_body(x)
                   ? NULL
                   : "compressed its reply in a way that cannot be scrubbed of secrets";
    if (!x->wants_upgrade)
        return "switched protocols unasked";
    if (x->scrubs && http_fields_get(&r->headers, "Sec-WebSocket-Extensions"))
        return "chose a WebSocket extension that was not offered";
    return NULL;
}

static void take_head(struct exchange *x)
{
    static const struct outcome fine;
    const struct http_reader *r = &x->response.reader;
    AUTO(buf_free) struct buf head = { 0 };

    if (is_interim(r))
        return send_head(x, &head);
    x->keep_alive = r->keep_alive && x->request.reader.keep_alive;
    const char *fault = find_fault(x);

    if (fault)
        return exchange_refuse(x, HTTP_STATUS_BAD_GATEWAY,
                               outcome_of(EPROTO, NULL, "the server %s", fault));
    send_head(x, &head);
    exchange_report(x, r->parser.status_code, &fine);
    exchange_record_head(&x->response, buf_span(&head));
    x->response.state = MESSAGE_BODY;
}

static void start_tunnel(struct exchange *x)
{
    const char *protocol = http_fields_get(&x->request.reader.headers, "Upgrade");
    bool websocket = strcasecmp(protocol, "websocket") == 0;

    x->tunnel = true;
    x->request.state = MESSAGE_BODY;
    if (websocket) {
        exchange_record_frames(&x->request);
        exchange_record_frames(&x->response);
    }
    if (x->scrubs)
        x->scrubber = scrubber_new(secrets_to_scrub(x), websocket ? SCRUB_FRAMES : SCRUB_PLAIN,
                                   send_to_job, x);
}

static void take_end(struct exchange *x)
{
    struct http_reader *r = &x->response.reader;
    AUTO(buf_free) struct buf ending = { 0 };
    bool answers_head = r->answers_head;

    if (is_interim(r)) {
        http_reader_start(r, HTTP_RESPONSE);
        r->answers_head = answers_head;
        return;
    }
    if (r->parser.status_code == HTTP_STATUS_SWITCHING_PROTOCOLS)
        return start_tunnel(x);
    if (x->scrubber && !scrubber_end(x->scrubber))
        return refuse_damaged(x);
    if (x->sends_chunks) {
        buf_add_text(&ending, "0\r\n");
        http_fields_format(&r->trailers, &ending);
        send_text(x, &ending);
    }
    exchange_end_body(&x->response, 0);
}

/* The job sees the same cut as the gateway did: clients retry on a stale kept-alive connection. */
static void pass_on_cut(struct exchange *x)
{
    struct connection *c = x->connection;
    struct outcome cut = outcome_of(c->server.read_error ? c->server.read_error : ECONNRESET, NULL,
                                    "the server closed the connection before its reply was whole");
    bool end_looks_whole =
        x->reported && !x->sends_chunks && (x->inflates || x->response.reader.length == UINT64_MAX);

    if (end_looks_whole)
        connection_reset(c, cut);
    else
        connection_close(c);
    exchange_end(x, &cut);
}

bool response_step(struct exchange *x)
{
    struct connection *c = x->connection;
    struct http_reader *r = &x->response.reader;
    struct span input = stream_input(&c->server);

    if (!x->id || x->response.state == MESSAGE_DONE || !stream_has_room(&c->job) ||
        (input.len == 0 && !c->server.ended))
        return false;
    if (x->inflates)
        input.len = MIN(input.len, DEFLATED_SLICE_BYTES);
    struct span rest = input;
    enum http_progress progress =
        input.len || !c->server.read_error ? http_reader_next(r, &rest) : HTTP_MALFORMED;

    stream_consume(&c->server, input.len - rest.len);
    c->bytes_received += input.len - rest.len;
    if (progress == HTTP_GOT_HEAD)
        take_head(x);
    else if (progress == HTTP_GOT_BODY)
        response_deliver(x, r->piece);
    else if (progress == HTTP_GOT_END)
        take_end(x);
    else if (input.len == 0)
        pass_on_cut(x);
    else if (progress == HTTP_MALFORMED)
        exchange_refuse(
            x, HTTP_STATUS_BAD_GATEWAY,
            outcome_of(EPROTO, NULL, "the server's reply is malformed: %s", r->problem));
    return true;
}
