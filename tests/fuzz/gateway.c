/* The gateway's protocols. The target plays both the job and the server, over socket pairs. */
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "runner/gateway/connection.h"
#include "runner/gateway/dns.h"
#include "runner/gateway/http_reader.h"
#include "runner/gateway/origin.h"
#include "runner/gateway/proxy.h"
#include "runner/gateway/routes.h"
#include "runner/gateway/state.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/text_sink.h"

#define SECRET "real-value-0123456789"
#define HOST "Host: api.test\r\n"

static const char policy_text[] = "[network]\n"
                                  "allow = *.open.test\n"
                                  "deny = bad.open.test\n"
                                  "[host api.test]\n"
                                  "allow = GET /public*\n"
                                  "allow = POST /upload\n"
                                  "deny = /public/closed*\n"
                                  "[secrets]\n"
                                  "secret = KEY@api.test\n";

static struct policy policy;
static struct secrets secrets;
static struct gateway *gateway;
static struct text_sink sink;
static struct origin_request dialled;

static void *open_link(struct origin *o, const struct origin_request *request)
{
    dialled = *request;
    return o;
}

static void open_gateway(void)
{
    static struct origin origin = { .open = open_link };

    setenv("KEY", SECRET, 1);
    policy_init(&policy);
    REQUIRE_OK(policy_parse(&policy, span_of(policy_text), "policy", &err));
    REQUIRE_OK(secrets_load(&policy, &secrets, &err));
    struct gateway_options options = { .rules = policy.network,
                                       .secrets = &secrets,
                                       .origin = &origin };

    REQUIRE_OK(gateway_open(&options, &gateway, &err));
    gateway->job.sink = &sink.sink;
    gateway->loop = loop_new();
    gateway->max_open = 1;
}

static void clear_sink(void)
{
    text_sink_free(&sink);
    sink = text_sink_make();
}

static bool recorded(const char *text)
{
    return fuzz_contains(buf_span(&sink.events), text);
}

static int asker_fd;

static bool run_dns(struct span input)
{
    AUTO(buf_free) struct buf reply = { 0 };

    clear_sink();
    names_free(gateway->names);
    gateway->names = names_new(policy.network);
    REQUIRE(send(asker_fd, input.data, input.len, 0) == (ssize_t)input.len);
    dns_serve(gateway);
    fuzz_collect(asker_fd, &reply);
    REQUIRE(sink.count == 1 && reply.len <= input.len + 16);
    if (reply.len)
        REQUIRE(reply.len >= 12 && memcmp(reply.data, input.data, 2) == 0 && reply.data[2] & 0x80);
    if (reply.len && reply.data[7])
        REQUIRE(recorded(".open.test type=A ") || recorded("host=api.test ") ||
                recorded("verdict=local"));
    return !recorded("malformed");
}

static void prepare_dns(void)
{
    int ends[2];

    open_gateway();
    REQUIRE(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    gateway->resolver.fd = ends[0];
    asker_fd = ends[1];
#define QUERY(name, type) SEED("id\1\0\0\1\0\0\0\0\0\0" name "\0\0" type "\0\1")
    QUERY("\1A\4open\4test", "\1");
    QUERY("\3bad\4open\4test", "\34");
    QUERY("\11localhost", "\1");
    QUERY("\0011\0010\0010\003127\7in-addr\4arpa", "\14");
}

FUZZ_TARGET(dns, 3000);

static bool run_tls_hello(struct span input)
{
    struct hello hello;
    char again[HOST_SIZE];

    if (tls_read_hello(gateway->tls, input, &hello) < 0)
        return false;
    REQUIRE(!hello.name[0] ||
            (host_normalise(span_of(hello.name), again) && strcmp(again, hello.name) == 0));
    struct span rest = span_from(hello.protocols, hello.protocols_len), name;

    REQUIRE(rest.len <= sizeof(hello.protocols));
    for (unsigned char len; span_read(&rest, &len, 1);)
        REQUIRE(len > 0 && span_take(&rest, len, &name) && !span_is(name, "h2"));
    return true;
}

static void prepare_tls_hello(void)
{
    open_gateway();
#define HELLO_START "\1\0\0\116\3\3................................\0\0\2\300\53\1\0"
#define EXTENSIONS "\0\43\0\0\0\15\0\13\0\0\10api.test\0\20\0\16\0\14\2h2\10http/1.1"
    SEED("\26\3\1\0\122" HELLO_START EXTENSIONS);
    SEED("\26\3\1\0\55" HELLO_START "\26\3\1\0\45" EXTENSIONS);
}

FUZZ_TARGET(tls_hello, 2000);

struct peer {
    int fd;
    struct buf got;
};

static void peer_free(struct peer *p)
{
    fd_drop(&p->fd);
    buf_free(&p->got);
}

/* Gives the gateway's end. */
static int peer_open(struct peer *p)
{
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    p->fd = ends[0];
    return ends[1];
}

static void do_nothing(void *context)
{
    (void)context;
}

static void turn(struct peer *job, struct peer *server)
{
    struct watch *soon = watch_timer(gateway->loop, do_nothing, NULL);

    watch_trigger(soon);
    loop_step(gateway->loop);
    watch_free(soon);
    fuzz_collect(job->fd, &job->got);
    fuzz_collect(server->fd, &server->got);
}

/* As a server would read them, every request is one that the rules allow. */
static void check_requests(struct span rest)
{
    AUTO(http_reader_free) struct http_reader r = { 0 };

    http_reader_start(&r, HTTP_REQUEST);
    while (rest.len) {
        enum http_progress progress = http_reader_next(&r, &rest);

        REQUIRE(progress != HTTP_MALFORMED);
        if (progress == HTTP_GOT_HEAD) {
            struct network_decision decision =
                network_decide_request(policy.network, "api.test", 80,
                                       http_method_str(r.parser.method), buf_span(&r.subject));

            REQUIRE(decision.allowed && !span_starts(buf_span(&r.subject), "/public/closed"));
            REQUIRE(http_fields_count(&r.headers, "Host") == 1);
        }
        if (progress == HTTP_GOT_END && r.parser.upgrade && recorded("status=101"))
            return;
        if (progress == HTTP_GOT_END)
            http_reader_start(&r, HTTP_REQUEST);
    }
}

/* The parts are what the job and the server send in turn. TOKEN stands for the placeholder. */
static bool run_gateway_http(struct span input)
{
    struct gateway_call call = { .address = ip_from_v4(NAMES_NETWORK + 1),
                                 .port = 80,
                                 .name = "api.test" };
    AUTO(peer_free) struct peer job = { 0 };
    AUTO(peer_free) struct peer server = { 0 };
    AUTO(buf_free) struct buf text = { 0 };
    struct peer *turns[] = { &job, &server };

    clear_sink();
    fuzz_substitute(&text, input, "TOKEN", secrets.items[0].placeholder);
    connection_adopt(gateway, peer_open(&job), &call);
    /* As if inside TLS, where secrets are put in. */
    LIST_FIRST(&gateway->connections)->secure = true;
    dialled.done(dialled.context, &(struct origin_link){ .fd = peer_open(&server) });
    struct span rest = buf_span(&text);

    for (size_t i = 0; rest.len; i++)
        for (struct span part = fuzz_part(&rest); part.len && gateway->open_count;) {
            struct span piece = fuzz_piece(&part);

            send(turns[i % 2]->fd, piece.data, piece.len, 0);
            turn(&job, &server);
        }
    for (size_t i = 0; i < COUNT_OF(turns); i++) {
        shutdown(turns[1 - i]->fd, SHUT_WR);
        turn(&job, &server);
    }
    connections_abandon(gateway);
    REQUIRE(gateway->open_count == 0 && recorded("net.connect"));
    check_requests(buf_span(&server.got));
    return recorded("status=200") || recorded("status=101");
}

static void prepare_gateway_http(void)
{
    open_gateway();
    SEED("GET /public/a?b HTTP/1.1\r\n" HOST "Authorization: Bearer TOKEN\r\n\r\n" FUZZ_BREAK
         "HTTP/1.1 200 OK\r\nContent-Length: 21\r\n\r\n" SECRET FUZZ_BREAK
         "GET http://api.test:80/public/../public/closed HTTP/1.0\r\n\r\n");
    SEED("POST /upload HTTP/1.1\r\n" HOST "Authorization: Basic dXNlcjpUT0tFTg==\r\n"
         "Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\nA: b\r\n\r\n"
         "HEAD /public HTTP/1.1\r\n" HOST "Connection: close\r\n\r\n" FUZZ_BREAK
         "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
         "2\r\nhi\r\n0\r\nT: v\r\n\r\nHTTP/1.1 304 Same\r\nContent-Length: 5\r\n\r\n");
    SEED("GET /public HTTP/1.1\r\n" HOST "Range: bytes=0-1\r\n\r\n" FUZZ_BREAK
         "HTTP/1.0 200 OK\r\nContent-Encoding: deflate\r\n\r\nx\1\1\2\0\375\377hi\1;\0\322");
    SEED("GET /public HTTP/1.1\r\n" HOST "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
         "" FUZZ_BREAK "HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
         "\1\2hi\211\0\200\25" SECRET FUZZ_BREAK "\201\202maskhi");
}

FUZZ_TARGET(gateway_http, 1000);

/* The parts are the values of https_proxy and no_proxy. Nothing is connected to. */
static bool run_proxy_settings(struct span input)
{
    static char *variables[3];
    struct span url = fuzz_part(&input);
    AUTO(mem_drop) char *proxy = mem_printf("https_proxy=%.*s", SPAN_ARG(url));
    AUTO(mem_drop) char *exempt = mem_printf("no_proxy=%.*s", SPAN_ARG(input));
    AUTO(proxies_free) struct proxies proxies = { 0 };
    char **usual = environ;

    variables[0] = proxy;
    variables[1] = exempt;
    environ = variables;
    int rc = proxies_load(&proxies, &(struct network_rules){ 0 }, &(struct error){ 0 });

    environ = usual;
    struct span lines = buf_span(&proxies.tunnel.headers), line;

    REQUIRE(!span_split(&lines, '\n', &line) || (lines.len == 0 && fuzz_is_safe(line, "\r")));
    return rc == 0 && proxies_choose(&proxies, "api.test", 443);
}

static void prepare_proxy_settings(void)
{
    SEED("http://user:p%40ss@proxy.test:3128/" FUZZ_BREAK ".corp.test, 10.0.0.0/8,[::1]:80");
    SEED("[2001:db8::1]:8080");
}

FUZZ_TARGET(proxy_settings, 1500);
