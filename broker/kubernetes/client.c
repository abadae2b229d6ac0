/* The server must prove its name to the given authority alone. The token is read for each request.
 */
#include "broker/kubernetes/client.h"

#include <ctype.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/queue.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/units.h"
#include "runner/gateway/http_reader.h"
#include "store/json.h"

enum {
    MAX_BODY_BYTES = 128 << 20,
    MAX_TOKEN_BYTES = 16 << 10,
    PATIENCE_S = 30,
    MAX_HOLD_S = 300,
    RESOLVE_EVERY_S = 30,
    MAX_OPEN = 32,
};

struct cluster_client {
    struct event_base *base;
    const struct cluster_access *access;
    SSL_CTX *tls;
    char *host;
    struct addrinfo *addresses, *address; /* the next is tried when one does not answer */
    int64_t resolved_ns, hold_until_ns;
    size_t open;
    TAILQ_HEAD(, cluster_call) calls;
};

struct cluster_call {
    struct cluster_client *client;
    struct cluster_request request; /* without its texts */
    char *first_line, *payload;
    struct event *timer;
    bool awaits_turn;
    struct bufferevent *stream;
    struct http_reader reader;
    struct buf body;
    TAILQ_ENTRY(cluster_call) link;
};

json_t *object_at(const json_t *object, const char *path)
{
    for (struct span rest = span_of(path), key; span_split(&rest, '.', &key);)
        object = isdigit(key.data[0]) ? json_array_get(object, strtoul(key.data, NULL, 10))
                                      : json_object_getn(object, key.data, key.len);
    return (json_t *)object;
}

const char *text_at(const json_t *object, const char *path)
{
    return json_string_value(object_at(object, path)) ?: "";
}

int64_t cluster_backoff_ms(unsigned failures)
{
    return failures ? MIN(INT64_C(100) << MIN(failures - 1, 10), 10000) : 0;
}

static int read_token(const char *path, struct buf *out, struct error *err)
{
    AUTO(buf_free) struct buf text = { 0 };
    int rc = io_read_file(AT_FDCWD, path, MAX_TOKEN_BYTES, &text);

    if (rc < 0)
        return error_set(err, rc, "read the API token %s", path);
    const char *token = buf_text(&text) + (span_starts(buf_span(&text), "\xef\xbb\xbf") ? 3 : 0);

    token += strspn(token, " \t\r\n");
    size_t len = strcspn(token, " \t\r\n");

    if (len == 0 || token[len + strspn(token + len, " \t\r\n")])
        return error_fail(err, EINVAL, "%s must hold one token and nothing else", path);
    buf_add(out, token, len);
    return 0;
}

static void start_after(struct cluster_call *call, int64_t delay_ns)
{
    const struct timeval after = { delay_ns / NS_PER_S, delay_ns % NS_PER_S / 1000 };

    call->awaits_turn = false;
    evtimer_add(call->timer, &after);
}

void cluster_abandon(struct cluster_call *call)
{
    struct cluster_call *next;

    if (!call)
        return;
    TAILQ_REMOVE(&call->client->calls, call, link);
    if (call->stream) {
        bufferevent_free(call->stream);
        call->client->open--;
    }
    TAILQ_FOREACH(next, &call->client->calls, link)
    {
        if (next->awaits_turn) {
            start_after(next, 0);
            break;
        }
    }
    event_free(call->timer);
    http_reader_free(&call->reader);
    buf_free(&call->body);
    free(call->first_line);
    free(call->payload);
    free(call);
    ERR_clear_error();
}

static void conclude(struct cluster_call *call, const struct cluster_reply *reply)
{
    const struct cluster_request request = call->request;

    cluster_abandon(call);
    if (request.on_reply)
        request.on_reply(request.context, reply);
}

static void fail(struct cluster_call *call, int status, const char *problem)
{
    AUTO(mem_drop) char *text = mem_printf("%s: %s", call->client->access->address, problem);

    conclude(call, &(struct cluster_reply){ status, NULL, text });
}

static void heed_retry_after(struct cluster_call *call)
{
    const char *asked = http_fields_get(&call->reader.headers, "Retry-After");
    struct cluster_client *c = call->client;
    int64_t seconds;

    if (asked && parse_integer(asked, 0, INT64_MAX, &seconds, NULL) == 0)
        c->hold_until_ns =
            MAX(c->hold_until_ns, clock_monotonic_ns() + MIN(seconds, MAX_HOLD_S) * NS_PER_S);
}

static void succeed(struct cluster_call *call)
{
    int status = call->reader.parser.status_code;
    AUTO(json_drop) json_t *body = json_loadb(buf_text(&call->body), call->body.len, 0, NULL);
    const char *message = text_at(body, "message");
    AUTO(mem_drop)
    char *problem = mem_printf("%d %.1000s", status, *message ? message : http_status_str(status));

    heed_retry_after(call);
    conclude(call, &(struct cluster_reply){ status, body, problem });
}

/* False if the watch is over. */
static bool pass_lines(struct cluster_call *call)
{
    struct span rest = buf_span(&call->body), line;

    while (memchr(rest.data, '\n', rest.len) && span_split(&rest, '\n', &line)) {
        AUTO(json_drop) json_t *value = json_loadb(line.data, line.len, 0, NULL);

        if (line.len && !call->request.on_line(call->request.context, value))
            return false;
    }
    memmove(call->body.data, rest.data, rest.len);
    buf_resize(&call->body, rest.len);
    return true;
}

/* False once the call is gone. */
static bool read_some(struct cluster_call *call, struct span *rest)
{
    enum http_progress progress = http_reader_next(&call->reader, rest);
    bool watching = call->request.on_line && call->reader.parser.status_code == 200;

    if (progress == HTTP_GOT_BODY)
        buf_add_span(&call->body, call->reader.piece);
    if (progress == HTTP_MALFORMED || call->body.len > MAX_BODY_BYTES)
        fail(call, CLUSTER_UNREACHABLE, "its reply is malformed or too large");
    else if (progress == HTTP_GOT_END ||
             (progress == HTTP_GOT_BODY && watching && !pass_lines(call)))
        succeed(call);
    else
        return true;
    return false;
}

static void on_readable(struct bufferevent *stream, void *context)
{
    struct evbuffer *input = bufferevent_get_input(stream);
    size_t len = evbuffer_get_length(input);
    struct span rest = span_from(evbuffer_pullup(input, -1), len);

    while (rest.len > 0)
        if (!read_some(context, &rest))
            return;
    evbuffer_drain(input, len);
}

static void on_event(struct bufferevent *stream, short what, void *context)
{
    struct cluster_call *call = context;
    struct cluster_client *c = call->client;
    int errnum = errno;
    long verdict = SSL_get_verify_result(bufferevent_openssl_get_ssl(stream));

    if (what & BEV_EVENT_CONNECTED)
        return;
    if (verdict != X509_V_OK)
        return fail(call, CLUSTER_UNTRUSTED, X509_verify_cert_error_string(verdict));
    /* A reply may end where its connection does. */
    if ((what & BEV_EVENT_EOF) && call->reader.past_head &&
        !read_some(call, &(struct span){ "", 0 }))
        return;
    if (!call->reader.started)
        c->address = c->address->ai_next ?: c->addresses;
    fail(call, CLUSTER_UNREACHABLE,
         what & BEV_EVENT_TIMEOUT                                 ? "it did not answer in time"
         : (what & BEV_EVENT_ERROR) && errnum && errnum != EAGAIN ? strerror(errnum)
                                                                  : "the connection was closed");
}

/* In a pod the host is an address, and nothing is waited for. */
static int resolve(struct cluster_client *c, struct error *err)
{
    struct addrinfo *found = NULL;

    if (c->addresses && clock_monotonic_ns() - c->resolved_ns < RESOLVE_EVERY_S * NS_PER_S)
        return 0;
    int rc = address_resolve(c->access->address, &found, err);

    c->resolved_ns = clock_monotonic_ns();
    if (rc < 0)
        return c->addresses ? 0 : rc;
    addresses_drop(&c->addresses);
    c->address = c->addresses = found;
    return 0;
}

static SSL *session_for(const struct cluster_client *c)
{
    SSL *session = SSL_new(c->tls);

    if (session &&
        (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), c->host) ||
         (SSL_set1_host(session, c->host) && SSL_set_tlsext_host_name(session, c->host))))
        return session;
    SSL_free(session);
    return NULL;
}

static int open_stream(struct cluster_call *call, struct error *err)
{
    struct cluster_client *c = call->client;
    const struct addrinfo *to = c->address;
    AUTO(fd_drop) int fd = socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || (connect(fd, to->ai_addr, to->ai_addrlen) < 0 && errno != EINPROGRESS)) {
        c->address = to->ai_next ?: c->addresses;
        return error_set(err, errno, "connect");
    }
    SSL *session = session_for(c);

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    if (!session || !(call->stream = bufferevent_openssl_socket_new(
                          c->base, fd_take(&fd), session, BUFFEREVENT_SSL_CONNECTING,
                          BEV_OPT_CLOSE_ON_FREE | BEV_OPT_DEFER_CALLBACKS)))
        return error_fail(err, EIO, "TLS could not be set up");
    c->open++;
    return 0;
}

static void on_due(int fd, short what, void *context)
{
    struct cluster_call *call = context;
    struct cluster_client *c = call->client;
    struct timeval patience = { .tv_sec =
                                    PATIENCE_S + (call->request.on_line ? CLUSTER_WATCH_S : 0) };
    int64_t hold_ns = c->hold_until_ns - clock_monotonic_ns();
    AUTO(buf_free) struct buf token = { 0 };
    struct error err = { 0 };

    (void)fd, (void)what;
    if (hold_ns > 0)
        return start_after(call, hold_ns);
    if ((call->awaits_turn = c->open >= MAX_OPEN))
        return;
    if (read_token(c->access->token_file, &token, &err) < 0 || resolve(c, &err) < 0 ||
        open_stream(call, &err) < 0)
        return fail(call, CLUSTER_UNREACHABLE, err.text);
    http_reader_start(&call->reader, HTTP_RESPONSE);
    bufferevent_openssl_set_allow_dirty_shutdown(call->stream, true);
    bufferevent_setcb(call->stream, on_readable, NULL, on_event, call);
    bufferevent_set_timeouts(call->stream, &patience, &(struct timeval){ .tv_sec = PATIENCE_S });
    evbuffer_add_printf(bufferevent_get_output(call->stream),
                        "%s\r\nHost: %s\r\nAuthorization: Bearer %s\r\n"
                        "User-Agent: sandtape/" SANDTAPE_VERSION "\r\nAccept: application/json\r\n"
                        "Content-Type: application/json\r\nContent-Length: %zu\r\n"
                        "Connection: close\r\n\r\n%s",
                        call->first_line, c->access->address, token.data, strlen(call->payload),
                        call->payload);
    bufferevent_enable(call->stream, EV_READ | EV_WRITE);
}

struct cluster_call *cluster_send(struct cluster_client *c, const struct cluster_request *request,
                                  int64_t delay_ms)
{
    struct cluster_call *call = mem_alloc(sizeof(*call));

    call->client = c;
    call->request = *request;
    call->first_line = mem_printf("%s %s HTTP/1.1", request->method, request->path);
    call->payload = json_dumps(request->body, JSON_COMPACT) ?: mem_strdup("");
    call->timer = evtimer_new(c->base, on_due, call);
    TAILQ_INSERT_TAIL(&c->calls, call, link);
    start_after(call, delay_ms * NS_PER_MS);
    return call;
}

int cluster_client_open(struct event_base *base, const struct cluster_access *access,
                        struct cluster_client **out, struct error *err)
{
    struct cluster_client *c = *out = mem_alloc(sizeof(*c));
    AUTO(buf_free) struct buf token = { 0 };
    uint16_t port;

    c->base = base;
    c->access = access;
    TAILQ_INIT(&c->calls);
    int rc = address_split(access->address, &c->host, &port, err);

    if (rc < 0)
        return error_wrap(err, rc, "the API server's address %s", access->address);
    if (euidaccess(access->ca_file, R_OK) < 0)
        return error_set(err, errno, "read the API server's authority %s", access->ca_file);
    if (!(c->tls = SSL_CTX_new(TLS_client_method())) ||
        !SSL_CTX_load_verify_file(c->tls, access->ca_file))
        return error_fail(err, EINVAL, "%s holds no PEM certificate", access->ca_file);
    SSL_CTX_set_min_proto_version(c->tls, TLS1_2_VERSION);
    SSL_CTX_set_options(c->tls, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_verify(c->tls, SSL_VERIFY_PEER, NULL);
    return read_token(access->token_file, &token, err);
}

void cluster_client_free(struct cluster_client *c)
{
    if (!c)
        return;
    for (struct cluster_call *call = TAILQ_FIRST(&c->calls), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        cluster_abandon(call);
    }
    addresses_drop(&c->addresses);
    SSL_CTX_free(c->tls);
    free(c->host);
    free(c);
}
