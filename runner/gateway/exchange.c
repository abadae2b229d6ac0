/*
 * An exchange on the tape: net.content for the request's head, then net.http once the status is
 * known, and net.content for each other part as it ends. An empty body has no event unless cut.
 */
#include "runner/gateway/exchange.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/escape.h"

static struct sink *sink_of(const struct exchange *x)
{
    return x->connection->gateway->job.sink;
}

static struct event event_of(const struct exchange *x, enum event_kind kind)
{
    struct event e = connection_event(x->connection, kind);

    event_set_int(&e, FIELD_EXCHANGE, x->id);
    return e;
}

void exchange_start(struct exchange *x, struct connection *c)
{
    x->connection = c;
    x->request.exchange = x->response.exchange = x;
    http_reader_start(&x->request.reader, HTTP_REQUEST);
    http_reader_start(&x->response.reader, HTTP_RESPONSE);
}

void exchange_number(struct exchange *x)
{
    if (!x->id)
        x->id = ++x->connection->gateway->last_exchange;
}

void exchange_report(struct exchange *x, unsigned status, const struct outcome *outcome)
{
    if (x->reported)
        return;
    x->reported = true;
    exchange_number(x);
    struct event e = event_of(x, EV_NET_HTTP);

    connection_describe(x->connection, outcome, &e);
    if (!outcome->refused_by[0] && x->decision.allowed)
        event_set_text(&e, FIELD_RULE, x->decision.rule);
    event_set_text(&e, FIELD_METHOD, x->method);
    event_set_text(&e, FIELD_URL, x->url.data);
    if (status)
        event_set_int(&e, FIELD_STATUS, status);
    sink_emit(sink_of(x), &e);
}

static void emit_content(struct message *m, bool is_head, const struct content_ref *ref, int result)
{
    static const char *const parts[2][2] = { { "response_body", "response_head" },
                                             { "request_body", "request_head" } };
    struct event e = event_of(m->exchange, EV_NET_CONTENT);

    e.result = result;
    event_set_text(&e, FIELD_PART, parts[m == &m->exchange->request][is_head]);
    event_set_content(&e, ref);
    sink_emit(sink_of(m->exchange), &e);
}

void exchange_record_head(struct message *m, struct span head)
{
    struct content_ref ref;

    if (sink_put(sink_of(m->exchange), head, KEEP_TAPE, &ref) == 0)
        emit_content(m, true, &ref, 0);
}

static void store_body(void *message, const char *data, size_t len, bool replaced)
{
    struct message *m = message;

    if (!m->body)
        m->body = sink_content_begin(sink_of(m->exchange), m->keep);
    sink_content_write(m->body, data, len);
    m->redacted |= replaced;
}

void exchange_record_body(struct message *m, struct span bytes)
{
    if (m->frames)
        scrubber_write(m->frames, bytes);
    else
        store_body(m, bytes.data, bytes.len, false);
}

/* Masks and frame headers would hide a secret from the sink's own redaction. */
void exchange_record_frames(struct message *m)
{
    const struct gateway *g = m->exchange->connection->gateway;

    m->frames = scrubber_new(gateway_job_holds_secret(g) ? g->options.secrets->all : NULL,
                             SCRUB_FRAMES, store_body, m);
}

void exchange_end_body(struct message *m, int result)
{
    struct content_ref ref;

    if (m->frames)
        scrubber_end(m->frames);
    scrubber_free(TAKE(m->frames));
    if (result)
        store_body(m, "", 0, false);
    if (m->body && sink_content_end(TAKE(m->body), &ref) == 0) {
        ref.redacted |= m->redacted;
        emit_content(m, false, &ref, result);
    }
    m->state = MESSAGE_DONE;
}

static void end_message(struct message *m, int result)
{
    if (m->state == MESSAGE_BODY)
        exchange_end_body(m, result);
    http_reader_free(&m->reader);
}

void exchange_end(struct exchange *x, const struct outcome *outcome)
{
    struct outcome cut =
        outcome->result ? *outcome : outcome_of(ECONNABORTED, NULL, "the job did not wait");
    int result = x->tunnel ? outcome->result : cut.result;

    end_message(&x->request, result);
    if (x->id)
        exchange_report(x, 0, &cut);
    end_message(&x->response, result);
    scrubber_free(x->scrubber);
    buf_free(&x->url);
    *x = (struct exchange){ 0 };
}

void exchange_send(struct stream *to, struct span body, bool as_chunk)
{
    char size[24];

    if (body.len == 0)
        return;
    if (as_chunk)
        stream_write(to,
                     span_from(size, (size_t)snprintf(size, sizeof(size), "%zx\r\n", body.len)));
    stream_write(to, body);
    if (as_chunk)
        stream_write(to, span_of("\r\n"));
}

static void answer(struct exchange *x, unsigned status, const struct outcome *outcome)
{
    AUTO(buf_free) struct buf head = { 0 };
    AUTO(buf_free) struct buf body = { 0 };

    buf_add_text(&body, "sandtape: ");
    escape_line(&body, span_of(outcome->reason));
    if (outcome->refused_by[0])
        buf_printf(&body, " (%s)", outcome->refused_by);
    buf_add_char(&body, '\n');
    buf_printf(&head,
               "HTTP/1.1 %u %s\r\nContent-Type: text/plain; charset=utf-8\r\n"
               "X-Content-Type-Options: nosniff\r\nContent-Length: %zu\r\n"
               "Connection: close\r\n\r\n",
               status, http_status_str(status), body.len);
    exchange_report(x, status, outcome);
    exchange_record_head(&x->response, buf_span(&head));
    stream_write(&x->connection->job, buf_span(&head));
    if (!x->response.reader.answers_head) {
        x->response.keep = KEEP_TAPE;
        exchange_record_body(&x->response, buf_span(&body));
        stream_write(&x->connection->job, buf_span(&body));
    }
    exchange_end_body(&x->response, 0);
}

void exchange_refuse(struct exchange *x, unsigned status, struct outcome outcome)
{
    struct connection *c = x->connection;

    if (x->reported) {
        connection_reset(c, outcome);
    } else {
        answer(x, status, &outcome);
        connection_close(c);
    }
    exchange_end(x, &outcome);
}
