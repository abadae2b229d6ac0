/*
 * The job's request: checked against the rules, then written afresh from what was parsed, so that
 * the server cannot find a second request in it.
 */
#include <inttypes.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/gateway/credentials.h"
#include "runner/gateway/exchange.h"

static uint16_t usual_port(const struct connection *c)
{
    return c->secure ? 443 : 80;
}

static bool agrees(const struct connection *c, struct span authority, char host[HOST_SIZE])
{
    uint16_t port;

    return host_parse_authority(authority, host, &port) && (port == 0 || port == c->port) &&
           connection_serves(c, host);
}

/* Cuts a whole URL down to its path and query, and gives the authority, if any. */
static struct span split_target(const struct buf *target, struct buf *path)
{
    const char *text = buf_text(target);
    const char *scheme_end = text[0] == '/' ? NULL : strstr(text, "://");

    if (!scheme_end) {
        buf_add_text(path, text);
        return span_of(NULL);
    }
    struct span authority = span_from(scheme_end + 3, strcspn(scheme_end + 3, "/?#"));
    const char *rest = authority.data + authority.len;

    buf_printf(path, rest[0] == '/' ? "%s" : "/%s", rest);
    return authority;
}

/* Sets the exchange's host and URL. When the job named another host, gives that. */
static struct span locate(struct exchange *x, struct buf *path)
{
    const struct connection *c = x->connection;
    const struct http_reader *r = &x->request.reader;
    struct span claims[] = { split_target(&r->subject, path),
                             span_of(http_fields_get(&r->headers, "Host")) };
    struct span stranger = { 0 };
    char host[HOST_SIZE];

    memcpy(x->host, c->name, sizeof(x->host));
    for (size_t i = 0; i < COUNT_OF(claims) && !stranger.data; i++) {
        if (!claims[i].data)
            continue;
        if (!agrees(c, claims[i], host) || (i && claims[0].data && strcmp(host, x->host) != 0))
            stranger = claims[i];
        else
            memcpy(x->host, host, sizeof(host));
    }
    buf_add_text(&x->url, c->secure ? "https://" : "http://");
    host_format_authority(x->host, c->port == usual_port(c) ? 0 : c->port, &x->url);
    if (path->len && path->data[0] == '/')
        buf_add_span(&x->url, buf_span(path));
    return stranger;
}

/* What would let a server see another method or path, or another request, than the rules did. */
static const char *find_evasion(const struct http_reader *r)
{
    static const char *const overrides[] = { "X-HTTP-Method-Override", "X-HTTP-Method",
                                             "X-Method-Override", "X-Original-URL",
                                             "X-Rewrite-URL" };

    if (r->has_body && (r->parser.method == HTTP_GET || r->parser.method == HTTP_HEAD))
        return "a body";
    for (size_t i = 0; i < COUNT_OF(overrides); i++)
        if (http_fields_get(&r->headers, overrides[i]))
            return overrides[i];
    return NULL;
}

static struct network_decision decide(const struct exchange *x, struct span path)
{
    const struct connection *c = x->connection;
    const struct network_rules *rules = c->gateway->options.rules;
    struct network_decision decision =
        network_decide_request(rules, c->to.host, c->port, x->method, path);

    if (decision.allowed && strcmp(x->host, c->to.host) != 0 &&
        network_decide_host(rules, x->host, c->port).allowed)
        return network_decide_request(rules, x->host, c->port, x->method, path);
    return decision;
}

static struct outcome check(struct exchange *x, struct span path, struct span stranger, bool ruled)
{
    const struct http_reader *r = &x->request.reader;
    const char *evasion = ruled ? find_evasion(r) : NULL;

    if (r->parser.method == HTTP_CONNECT)
        return outcome_of(EACCES, "no tunnels", "CONNECT to %s", buf_text(&r->subject));
    if (r->parser.method == HTTP_TRACE && span_of(x->connection->proxy_headers).len)
        return outcome_of(EACCES, "no TRACE", "the proxy would echo its password");
    if (http_fields_count(&r->headers, "Host") > 1)
        return outcome_of(EACCES, "Host mismatch", "the request has several Host headers");
    if (stranger.data)
        return outcome_of(EACCES, "Host mismatch", "the job asked %s for %.*s", x->connection->name,
                          SPAN_ARG(stranger));
    if (!span_starts(path, "/") && !(span_is(path, "*") && r->parser.method == HTTP_OPTIONS))
        return outcome_of(EACCES, "ambiguous path", "the request's target is no path");
    x->decision = decide(x, path);
    if (!x->decision.allowed)
        return outcome_of(EACCES, x->decision.rule, "%s is not allowed here", x->method);
    if (evasion)
        return outcome_of(EACCES, "ambiguous request",
                          "%s with %s could get round the request rules", x->method, evasion);
    return (struct outcome){ 0 };
}

/* HTTP/2, or any protocol under request rules, could carry requests unseen. */
static bool may_upgrade(const struct http_reader *r, bool ruled)
{
    const char *protocol = http_fields_get(&r->headers, "Upgrade");

    if (!r->parser.upgrade || !protocol || r->has_body ||
        http_fields_count(&r->headers, "Upgrade") > 1)
        return false;
    if (strcasecmp(protocol, "websocket") == 0)
        return true;
    return !ruled && !strcasestr(protocol, "h2") && !strcasestr(protocol, "http") &&
           !strcasestr(protocol, "tls");
}

static void rewrite_headers(struct exchange *x, bool ruled)
{
    static const char *const dropped[] = { "Connection", "Proxy-Connection", "HTTP2-Settings",
                                           "Content-Length", "Transfer-Encoding" };
    struct http_reader *r = &x->request.reader;
    struct http_fields *headers = &r->headers;
    AUTO(buf_free) struct buf text = { 0 };

    x->wants_upgrade = may_upgrade(r, ruled);
    for (size_t i = 0; i < COUNT_OF(dropped); i++)
        http_fields_remove(headers, dropped[i]);
    if (!x->wants_upgrade)
        http_fields_remove(headers, "Upgrade");
    if (x->wants_upgrade || r->keep_alive != r->parser.http_minor)
        http_fields_add(headers, "Connection",
                        x->wants_upgrade ? "Upgrade"
                        : r->keep_alive  ? "keep-alive"
                                         : "close");
    if (r->chunked) {
        http_fields_add(headers, "Transfer-Encoding", "chunked");
    } else if (r->length != UINT64_MAX) {
        buf_printf(&text, "%" PRIu64, r->length);
        http_fields_add(headers, "Content-Length", text.data);
    }
    if (!http_fields_get(headers, "Host")) {
        buf_clear(&text);
        host_format_authority(x->host, x->connection->port, &text);
        http_fields_add(headers, "Host", text.data);
    }
}

/* A secret cannot be found in compressed bytes, nor in a reply that was asked for in slices. */
static void ask_for_plain_reply(struct exchange *x)
{
    struct http_fields *headers = &x->request.reader.headers;
    const struct gateway *g = x->connection->gateway;

    for (size_t i = 0; i < g->options.secrets->count; i++)
        x->scrubs |= secret_goes_to(&g->options.secrets->items[i], x->host, 0) ||
                     secret_goes_to(&g->options.secrets->items[i], x->connection->name, 0);
    if (x->scrubs || gateway_job_holds_secret(g)) {
        http_fields_remove(headers, "Accept-Encoding");
        http_fields_remove(headers, "Sec-WebSocket-Extensions");
        http_fields_add(headers, "Accept-Encoding", "identity");
    }
    if (x->scrubs)
        http_fields_remove(headers, "Range");
}

static void insert_secrets(struct exchange *x)
{
    const struct connection *c = x->connection;
    const struct secrets *secrets = c->gateway->options.secrets;

    for (size_t i = 0; c->secure && i < secrets->count; i++) {
        const struct secret *secret = &secrets->items[i];

        if (!secret_goes_to(secret, c->name, c->port) ||
            !credentials_insert(secret, &x->request.reader.headers))
            continue;
        struct event e = connection_event(c, EV_SECRET_USE);

        event_set_int(&e, FIELD_EXCHANGE, x->id);
        event_set_text(&e, FIELD_NAME, secret->name);
        event_set_text(&e, FIELD_HOST, c->name);
        sink_emit(c->gateway->job.sink, &e);
    }
}

static void format_head(const struct exchange *x, const char *target, const char *extra_headers,
                        struct buf *out)
{
    const struct http_reader *r = &x->request.reader;

    buf_clear(out);
    buf_printf(out, "%s %s HTTP/1.%u\r\n%s", x->method, target, r->parser.http_minor,
               extra_headers ? extra_headers : "");
    http_fields_format(&r->headers, out);
}

static void take_head(struct exchange *x)
{
    struct connection *c = x->connection;
    struct http_reader *r = &x->request.reader;
    AUTO(buf_free) struct buf path = { 0 };
    AUTO(buf_free) struct buf head = { 0 };
    struct span stranger = locate(x, &path);
    struct host_treatment treatment = connection_treatment(c, x->host);

    x->method = http_method_str(r->parser.method);
    x->response.reader.answers_head = r->parser.method == HTTP_HEAD;
    exchange_number(x);
    format_head(x, buf_text(&r->subject), NULL, &head);
    exchange_record_head(&x->request, buf_span(&head));
    struct outcome refusal = check(x, buf_span(&path), stranger, treatment.http_only);

    if (refusal.result)
        return exchange_refuse(x, HTTP_STATUS_FORBIDDEN, refusal);
    x->request.keep = x->response.keep = treatment.hash_bodies ? KEEP_HASH : KEEP_TAPE;
    if (http_fields_get(&r->headers, "Content-Encoding") && gateway_job_holds_secret(c->gateway))
        x->request.keep = KEEP_HASH;
    rewrite_headers(x, treatment.http_only);
    ask_for_plain_reply(x);
    const char *target = c->proxy_headers ? x->url.data : path.data;

    format_head(x, target, NULL, &head);
    if (!connection_spend(c, head.len, &refusal))
        return exchange_refuse(x, HTTP_STATUS_FORBIDDEN, refusal);
    insert_secrets(x);
    format_head(x, target, c->proxy_headers, &head);
    stream_write(&c->server, buf_span(&head));
    x->request.state = MESSAGE_BODY;
}

static void take_body(struct exchange *x, struct span piece)
{
    struct outcome refusal;

    if (!connection_spend(x->connection, piece.len, &refusal))
        return exchange_refuse(x, HTTP_STATUS_FORBIDDEN, refusal);
    exchange_record_body(&x->request, piece);
    exchange_send(&x->connection->server, piece, x->request.reader.chunked);
}

/* Trailers are dropped: a server might merge them into the headers that were checked. */
static void take_end(struct exchange *x)
{
    if (x->request.reader.chunked)
        stream_write(&x->connection->server, span_of("0\r\n\r\n"));
    exchange_end_body(&x->request, 0);
}

static void refuse_malformed(struct exchange *x)
{
    exchange_refuse(x, HTTP_STATUS_BAD_REQUEST,
                    outcome_of(EBADMSG, "malformed HTTP", "%s", x->request.reader.problem));
}

bool request_step(struct exchange *x)
{
    struct connection *c = x->connection;
    struct span input = stream_input(&c->job), rest = input;

    if (input.len == 0 && c->job.ended && x->request.state == MESSAGE_HEAD &&
        x->request.reader.started) {
        x->request.reader.problem = "the request stops within its head";
        refuse_malformed(x);
        return true;
    }
    if (input.len == 0 || x->request.state == MESSAGE_DONE || !stream_has_room(&c->server) ||
        (x->request.state == MESSAGE_HEAD && !stream_has_room(&c->job)))
        return false;
    enum http_progress progress = http_reader_next(&x->request.reader, &rest);

    stream_consume(&c->job, input.len - rest.len);
    if (progress == HTTP_GOT_HEAD)
        take_head(x);
    else if (progress == HTTP_GOT_BODY)
        take_body(x, x->request.reader.piece);
    else if (progress == HTTP_GOT_END)
        take_end(x);
    else if (progress == HTTP_MALFORMED)
        refuse_malformed(x);
    return true;
}
