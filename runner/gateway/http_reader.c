/* Pauses the parser at each step, and adds checks of its own. Both peers are untrusted. */
#include "runner/gateway/http_reader.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/mem.h"
#include "runner/gateway/sniff.h"

enum {
    MAX_FIELDS = 1000,
    SKIP_BODY = 1,
};

const char *http_fields_get(const struct http_fields *f, const char *name)
{
    for (size_t i = 0; i < f->count; i++)
        if (strcasecmp(f->items[i].name, name) == 0)
            return f->items[i].value;
    return NULL;
}

size_t http_fields_count(const struct http_fields *f, const char *name)
{
    size_t count = 0;

    for (size_t i = 0; i < f->count; i++)
        count += strcasecmp(f->items[i].name, name) == 0;
    return count;
}

void http_fields_add(struct http_fields *f, const char *name, const char *value)
{
    *ARRAY_PUSH(f->items, f->count) = (struct http_field){ mem_strdup(name), mem_strdup(value) };
}

void http_fields_remove(struct http_fields *f, const char *name)
{
    size_t kept = 0;

    for (size_t i = 0; i < f->count; i++) {
        if (name && strcasecmp(f->items[i].name, name) != 0) {
            f->items[kept++] = f->items[i];
            continue;
        }
        free(f->items[i].name);
        free(f->items[i].value);
    }
    f->count = kept;
}

void http_fields_format(const struct http_fields *f, struct buf *out)
{
    for (size_t i = 0; i < f->count; i++)
        buf_printf(out, "%s: %s\r\n", f->items[i].name, f->items[i].value);
    buf_add_text(out, "\r\n");
}

static void fields_free(struct http_fields *f)
{
    http_fields_remove(f, NULL);
    free(f->items);
}

static int refuse(struct http_reader *r, const char *problem)
{
    r->problem = problem;
    return -1;
}

static int end_field(struct http_reader *r)
{
    struct http_fields *fields = r->past_head ? &r->trailers : &r->headers;

    if (!r->in_value)
        return 0;
    if (fields->count == MAX_FIELDS)
        return refuse(r, "more than 1,000 headers");
    for (size_t i = 0; i < r->name.len; i++)
        if (!is_http_token_char(r->name.data[i]))
            return refuse(r, "invalid character in a header's name");
    for (size_t i = 0; i < r->value.len; i++)
        if (iscntrl((unsigned char)r->value.data[i]) && r->value.data[i] != '\t')
            return refuse(r, "control character in a header");
    while (r->value.len && isblank((unsigned char)r->value.data[r->value.len - 1]))
        buf_resize(&r->value, r->value.len - 1);
    http_fields_add(fields, buf_text(&r->name), buf_text(&r->value));
    buf_clear(&r->name);
    buf_clear(&r->value);
    r->in_value = false;
    return 0;
}

static int on_begin(http_parser *parser)
{
    ((struct http_reader *)parser->data)->started = true;
    return 0;
}

static int on_subject(http_parser *parser, const char *data, size_t len)
{
    struct http_reader *r = parser->data;

    for (size_t i = 0; i < len; i++)
        if (iscntrl((unsigned char)data[i]))
            return refuse(r, "control character in the first line");
    buf_add(&r->subject, data, len);
    return 0;
}

static int on_name(http_parser *parser, const char *data, size_t len)
{
    struct http_reader *r = parser->data;
    int rc = end_field(r);

    buf_add(&r->name, data, len);
    return rc;
}

static int on_value(http_parser *parser, const char *data, size_t len)
{
    struct http_reader *r = parser->data;

    r->in_value = true;
    buf_add(&r->value, data, len);
    return 0;
}

static void stop_at(struct http_reader *r, enum http_progress progress)
{
    r->progress = progress;
    http_parser_pause(&r->parser, 1);
}

static bool may_have_body(const struct http_reader *r)
{
    unsigned status = r->parser.status_code;

    if (r->parser.type == HTTP_REQUEST)
        return r->chunked || r->length != UINT64_MAX;
    return !r->answers_head && status >= 200 && status != 204 && status != 304;
}

/* Whoever reads the message next must find its end where this parser does. */
static int check_framing(struct http_reader *r)
{
    const char *coding = http_fields_get(&r->headers, "Transfer-Encoding");

    if (r->parser.http_major != 1 || r->parser.http_minor > 1)
        return refuse(r, "only HTTP/1.0 and HTTP/1.1 can be inspected");
    if (coding && (!r->chunked || strcasecmp(coding, "chunked") != 0 ||
                   http_fields_count(&r->headers, "Transfer-Encoding") > 1 ||
                   (r->parser.type == HTTP_REQUEST && r->parser.http_minor == 0)))
        return refuse(r, "unsupported Transfer-Encoding");
    if (!coding && r->chunked)
        return refuse(r, "unclear Transfer-Encoding");
    if (http_fields_count(&r->headers, "Content-Length") != (r->length != UINT64_MAX))
        return refuse(r, "unclear Content-Length");
    return 0;
}

static int on_head(http_parser *parser)
{
    struct http_reader *r = parser->data;

    r->chunked = parser->flags & F_CHUNKED;
    r->length = parser->content_length;
    if (end_field(r) < 0 || check_framing(r) < 0)
        return -1;
    r->past_head = true;
    r->has_body = may_have_body(r) && r->length != 0;
    if (!r->has_body)
        parser->flags |= F_SKIPBODY;
    r->keep_alive = http_should_keep_alive(parser);
    stop_at(r, HTTP_GOT_HEAD);
    return r->has_body ? 0 : SKIP_BODY;
}

static int on_body(http_parser *parser, const char *data, size_t len)
{
    struct http_reader *r = parser->data;

    r->piece = span_from(data, len);
    stop_at(r, HTTP_GOT_BODY);
    return 0;
}

static int on_end(http_parser *parser)
{
    struct http_reader *r = parser->data;

    if (end_field(r) < 0)
        return -1;
    stop_at(r, HTTP_GOT_END);
    return 0;
}

void http_reader_start(struct http_reader *r, enum http_parser_type type)
{
    http_reader_free(r);
    http_parser_init(&r->parser, type);
    r->parser.data = r;
}

void http_reader_free(struct http_reader *r)
{
    buf_free(&r->subject);
    buf_free(&r->name);
    buf_free(&r->value);
    fields_free(&r->headers);
    fields_free(&r->trailers);
    *r = (struct http_reader){ 0 };
}

enum http_progress http_reader_next(struct http_reader *r, struct span *input)
{
    static const http_parser_settings callbacks = {
        .on_message_begin = on_begin,
        .on_url = on_subject,
        .on_status = on_subject,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head,
        .on_body = on_body,
        .on_message_complete = on_end,
    };
    struct span used;

    r->progress = HTTP_NEEDS_INPUT;
    size_t len = http_parser_execute(&r->parser, &callbacks, input->data, input->len);
    enum http_errno failure = HTTP_PARSER_ERRNO(&r->parser);

    if (failure != HPE_OK && failure != HPE_PAUSED) {
        if (!r->problem)
            r->problem = failure == HPE_HEADER_OVERFLOW ? "a head of more than 80 KiB"
                                                        : http_errno_description(failure);
        return HTTP_MALFORMED;
    }
    http_parser_pause(&r->parser, 0);
    span_take(input, len, &used);
    return r->progress;
}
