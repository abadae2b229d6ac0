/* Replies that are ready at once. */
#include <stdarg.h>
#include <stdio.h>

#include "broker/http/private.h"
#include "broker/log.h"
#include "store/json.h"

void reply_format_head(struct buf *out, const struct reply_frame *frame, int status,
                       const char *type, uint64_t length)
{
    char date[40];

    evutil_date_rfc1123(date, sizeof(date), NULL);
    /* Nothing here is a page: a browser must neither guess a type nor run what a job wrote. */
    buf_printf(out,
               "HTTP/1.1 %d %s\r\nDate: %s\r\nCache-Control: no-store\r\n"
               "X-Content-Type-Options: nosniff\r\n"
               "Content-Security-Policy: sandbox; default-src 'none'\r\n",
               status, http_status_str(status), date);
    if (type)
        buf_printf(out, "Content-Type: %s\r\n", type);
    if (type && length != FEED_ENDLESS)
        buf_printf(out, "Content-Length: %ju\r\n", (uintmax_t)length);
    buf_printf(out, "%s%s\r\n", buf_text(&frame->headers),
               frame->close ? "Connection: close\r\n" : "");
}

void reply_format_json(struct buf *out, json_t *value)
{
    json_write(out, value, false);
    buf_add_char(out, '\n');
    json_decref(value);
}

void reply_header(struct request *r, const char *name, const char *fmt, ...)
{
    AUTO(mem_drop) char *value = NULL;
    va_list values;

    va_start(values, fmt);
    if (vasprintf(&value, fmt, values) < 0)
        abort();
    va_end(values);
    buf_printf(&((struct connection *)r)->frame.headers, "%s: %s\r\n", name, value);
}

bool reply_begun(const struct request *r)
{
    const struct connection *c = (const struct connection *)r;

    return c->stage > ANSWERING || c->feed;
}

void reply_bytes(struct request *r, int status, const char *type, struct span body)
{
    struct connection *c = (struct connection *)r;
    AUTO(buf_free) struct buf text = { 0 };

    if (reply_begun(r))
        return;
    connection_frame_reply(c);
    reply_format_head(&text, &c->frame, status, type, body.len);
    if (!c->frame.head_only)
        buf_add_span(&text, body);
    bufferevent_write(c->stream, text.data, text.len);
    connection_replied(c, status);
}

static void reply_value(struct request *r, int status, const char *type, json_t *value)
{
    AUTO(buf_free) struct buf body = { 0 };

    reply_format_json(&body, value);
    reply_bytes(r, status, type, buf_span(&body));
}

void reply_json(struct request *r, int status, json_t *value)
{
    reply_value(r, status, "application/json", value);
}

void reply_problem(struct request *r, enum problem problem, const char *fmt, ...)
{
    char detail[1024];
    va_list values;

    va_start(values, fmt);
    vsnprintf(detail, sizeof(detail), fmt, values);
    va_end(values);
    reply_value(r, problem_status(problem), PROBLEM_MEDIA, problem_json(problem, detail));
}

void reply_failure(struct request *r, const struct error *err)
{
    log_error(err);
    reply_problem(r, PROBLEM_INTERNAL, REPLY_FAILURE_DETAIL);
}
