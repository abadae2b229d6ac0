/* The gateway's protocols, between a loopback socket and an origin that is no network. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <zlib.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/mem.h"
#include "runner/gateway/connection.h"
#include "runner/gateway/scrub.h"
#include "runner/gateway/sniff.h"
#include "tests/support/text_sink.h"

#define VALUE "real-value-0123456789"
#define PLACEHOLDER "REDACTED_TOKEN_xxxxxx"
#define BYTES(literal) span_from(literal, sizeof(literal) - 1)

static unsigned seed = 1;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

static struct span take_some(struct span *rest)
{
    struct span piece = { 0 };
    size_t len = 1 + below(below(2) ? 3 : 60);

    span_take(rest, MIN(rest->len, len), &piece);
    return piece;
}

/* The test plays both the job and the server. */
struct bench {
    struct origin origin;
    struct origin_request request;
    struct watch *answer;
    struct network_rules *rules;
    struct gateway *gateway;
    struct text_sink sink;
    int listener, job, server;
    struct buf at_job, at_server;
};

static void link_up(void *bench)
{
    struct bench *b = bench;
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    b->server = ends[0];
    b->request.done(b->request.context,
                    &(struct origin_link){ .fd = ends[1], .without_tls = true });
}

static void *open_link(struct origin *o, const struct origin_request *request)
{
    struct bench *b = (struct bench *)o;

    b->request = *request;
    watch_trigger(b->answer);
    return b;
}

static int set_up(void **state)
{
    struct bench *b = mem_alloc(sizeof(*b));
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

    b->origin.open = open_link;
    b->sink = text_sink_make();
    b->rules = network_rules_new();
    b->listener = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(b->listener, (struct sockaddr *)&address, sizeof(address)), 0);
    assert_int_equal(listen(b->listener, 1), 0);
    assert_int_equal(network_rules_set(b->rules, NULL, "allow", "localhost:1-65535", NULL), 0);
    struct gateway_options options = { .rules = b->rules, .origin = &b->origin };

    assert_int_equal(gateway_open(&options, &b->gateway, NULL), 0);
    b->gateway->job.sink = &b->sink.sink;
    b->gateway->loop = loop_new();
    b->gateway->max_open = 1;
    b->answer = watch_timer(b->gateway->loop, link_up, b);
    *state = b;
    return 0;
}

static int tear_down(void **state)
{
    struct bench *b = *state;

    gateway_free(b->gateway);
    network_rules_free(b->rules);
    text_sink_free(&b->sink);
    buf_free(&b->at_job);
    buf_free(&b->at_server);
    close(b->listener);
    free(b);
    return 0;
}

static void do_nothing(void *context)
{
    (void)context;
}

static void collect(int fd, struct buf *out)
{
    ssize_t got;

    while ((got = recv(fd, buf_reserve(out, 4096), 4096, MSG_DONTWAIT)) > 0)
        buf_resize(out, out->len + (size_t)got);
    buf_resize(out, out->len);
}

static void turn(struct bench *b)
{
    struct watch *soon = watch_timer(b->gateway->loop, do_nothing, NULL);

    watch_trigger(soon);
    loop_step(b->gateway->loop);
    watch_free(soon);
    collect(b->job, &b->at_job);
    collect(b->server, &b->at_server);
}

static int connect_job(struct bench *b)
{
    struct sockaddr_in address;
    socklen_t len = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    getsockname(b->listener, (struct sockaddr *)&address, &len);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, len), 0);
    connection_accept(b->gateway, accept4(b->listener, NULL, NULL, SOCK_NONBLOCK),
                      (struct sockaddr *)&address);
    return fd;
}

static void trickle(struct bench *b, int fd, struct span bytes)
{
    while (bytes.len) {
        struct span piece = take_some(&bytes);

        send(fd, piece.data, piece.len, MSG_NOSIGNAL);
        turn(b);
    }
}

/* One connection from start to end, with both sides' bytes split at random. */
static void converse(struct bench *b, struct span request, struct span response)
{
    int64_t deadline = clock_monotonic_ns() + 20 * NS_PER_S;

    buf_clear(&b->at_job);
    buf_clear(&b->at_server);
    buf_clear(&b->sink.events);
    buf_clear(&b->sink.content);
    b->job = connect_job(b);
    turn(b);
    trickle(b, b->job, request);
    trickle(b, b->server, response);
    shutdown(b->server, SHUT_WR);
    shutdown(b->job, SHUT_WR);
    while (b->gateway->open_count) {
        assert_true(clock_monotonic_ns() < deadline);
        turn(b);
    }
    close(b->job);
    close(b->server);
}

static const char upload[] = "PUT http://localhost/a?b HTTP/1.1\r\nX-A:  1 \r\nConnection: Host\r\n"
                             "transfer-encoding: Chunked\r\n\r\n1;x=y\r\nh\r\n1\r\ni\r\n0\r\n"
                             "Host: other.test\r\n\r\n";
static const char download[] = "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 Made\r\nX-Empty:\r\n"
                               "Transfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n"
                               "X-Sum: 2\r\n\r\n";

static void any_split_gives_the_same_exchange(void **state)
{
    struct bench *b = *state;

    for (int round = 0; round < 200; round++) {
        converse(b, BYTES(upload), BYTES(download));
        assert_true(span_starts(buf_span(&b->at_server),
                                "PUT /a?b HTTP/1.1\r\nX-A: 1\r\nTransfer-Encoding: chunked\r\n"
                                "Host: localhost:"));
        assert_true(span_ends(buf_span(&b->at_server), "\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\n\r\n"));
        assert_string_equal(b->at_job.data,
                            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 Made\r\nX-Empty: \r\n"
                            "Transfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n"
                            "X-Sum: 2\r\n\r\n");
        assert_non_null(strstr(b->sink.content.data, "\r\n\r\nhiHTTP/1.1 201 Made\r\n"));
        assert_true(span_ends(buf_span(&b->sink.content), "\r\n\r\nok"));
        assert_non_null(strstr(b->sink.events.data, "status=201"));
    }
}

static void damage(struct span sample, size_t from, struct buf *out)
{
    static const char telling[] = "\r\n :;,0f9\t\xff";

    buf_add_span(out, sample);
    for (size_t n = below(4); n; n--)
        out->data[from + below(out->len - from)] = telling[below(sizeof(telling))];
}

static void damaged_messages_end_on_the_tape(void **state)
{
    struct bench *b = *state;

    for (int round = 0; round < 1500; round++) {
        AUTO(buf_free) struct buf request = { 0 }, response = { 0 };

        damage(BYTES(upload), strlen("PUT http://"), &request);
        damage(BYTES(download), 0, &response);
        converse(b, buf_span(&request), buf_span(&response));
        assert_non_null(strstr(b->sink.events.data, "net.http"));
        assert_non_null(strstr(b->sink.events.data, "net.close"));
        assert_true(b->at_server.len == 0 || span_starts(buf_span(&b->at_server), "PUT /"));
    }
}

static void an_origin_can_answer_tls_in_plain_text(void **state)
{
    static const char request[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
    static const char response[] = "HTTP/1.1 204 No Content\r\n\r\n";
    int64_t deadline = clock_monotonic_ns() + 20 * NS_PER_S;
    struct bench *b = *state;
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *client = SSL_new(context);
    int fd = connect_job(b);
    char got[sizeof(response)] = "";

    b->job = b->server = -1;
    buf_clear(&b->at_server);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    SSL_set_fd(client, fd);
    SSL_set_connect_state(client);
    while (SSL_write(client, request, strlen(request)) <= 0 && clock_monotonic_ns() < deadline)
        turn(b);
    trickle(b, b->server, BYTES(response));
    while (SSL_read(client, got, strlen(response)) <= 0 && clock_monotonic_ns() < deadline)
        turn(b);
    assert_string_equal(buf_text(&b->at_server), request);
    assert_string_equal(got, response);
    connections_abandon(b->gateway);
    SSL_free(client);
    SSL_CTX_free(context);
    close(fd);
    close(b->server);
}

static void a_connection_past_the_limit_is_refused_and_recorded(void **state)
{
    struct bench *b = *state;

    b->job = connect_job(b);
    turn(b);
    close(connect_job(b));
    assert_non_null(strstr(b->sink.events.data, "rule=connection limit"));
    connections_abandon(b->gateway);
    close(b->job);
    close(b->server);
}

static void addresses_for_names_run_out_in_order(void **state)
{
    AUTO(buf_free) struct buf name = { 0 };
    struct bench *b = *state;
    struct ip ip, again;
    int count = 0, rc;

    do {
        buf_clear(&name);
        buf_printf(&name, "n%d.test", count);
        rc = names_assign(b->gateway->names, name.data, &ip);
    } while (rc == 0 && ++count);
    assert_int_equal(rc, -ENOSPC);
    assert_int_equal(count, 512 * 254);
    assert_int_equal(names_assign(b->gateway->names, "n300.test", &again), 0);
    assert_string_equal(names_destination(b->gateway->names, &again, 80).host, "n300.test");
}

static void protocols_are_told_from_their_first_bytes(void **state)
{
    static const struct {
        const char *opening;
        enum sniffed found;
    } cases[] = {
        { "\x16\x03\x01", SNIFF_TLS },
        { "\x16", SNIFF_LIKELY },
        { "GET /", SNIFF_HTTP },
        { "\r\n\r\nGET http://a/", SNIFF_HTTP },
        { "odd\t/ http/1.1", SNIFF_HTTP },
        { "PO", SNIFF_LIKELY },
        { "odd /", SNIFF_UNLIKELY },
        { "\r\n", SNIFF_UNLIKELY },
        { "GET key\r\n", SNIFF_OTHER },
        { "SSH-2.0-OpenSSH\r\n", SNIFF_OTHER },
        { "*1\r\n$4\r\nPING\r\n", SNIFF_OTHER },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (sniff(span_of(cases[i].opening)) != cases[i].found)
            fail_msg("case %zu", i);
}

static void append(void *out, const char *data, size_t len, bool replaced)
{
    (void)replaced;
    buf_add(out, data, len);
}

static bool scrubs_to(enum scrub_format format, struct span input, struct span expected)
{
    struct replacer *secrets = replacer_new();
    AUTO(buf_free) struct buf out = { 0 };
    bool whole = true;

    replacer_add(secrets, span_of(VALUE), PLACEHOLDER);
    replacer_compile(secrets);
    struct scrubber *s = scrubber_new(secrets, format, append, &out);

    while (input.len && whole)
        whole = scrubber_write(s, take_some(&input));
    whole = whole && scrubber_end(s);
    scrubber_free(s);
    replacer_free(secrets);
    return whole && span_equal(buf_span(&out), expected);
}

static void add_frame(struct buf *out, int first_byte, struct span payload, char mask)
{
    const char header[] = { (char)first_byte, (char)0xfe, 0, (char)payload.len };

    if (first_byte & 0x08)
        buf_printf(out, "%c%c", first_byte, 0x80 | (int)payload.len);
    else
        buf_add(out, header, sizeof(header));
    for (int i = 0; i < 4; i++)
        buf_add_char(out, mask);
    for (size_t i = 0; i < payload.len; i++)
        buf_add_char(out, (char)(payload.data[i] ^ mask));
}

static void secrets_are_scrubbed_however_they_are_packed(void **state)
{
    const struct span text = span_of("real-" VALUE VALUE " and a start: real-value-01");
    const struct span clean =
        span_of("real-" PLACEHOLDER PLACEHOLDER " and a start: real-value-01");
    unsigned char packed[256];
    uLongf packed_len = sizeof(packed);

    (void)state;
    assert_int_equal(compress(packed, &packed_len, (const Bytef *)text.data, text.len), Z_OK);
    assert_false(scrubs_to(SCRUB_DEFLATED, span_from(packed, packed_len - 1), clean));
    for (int round = 0; round < 500; round++) {
        AUTO(buf_free) struct buf frames = { 0 }, clean_frames = { 0 };

        assert_true(scrubs_to(SCRUB_PLAIN, text, clean));
        assert_true(scrubs_to(SCRUB_DEFLATED, span_from(packed, packed_len), clean));
        for (struct span rest = text; rest.len;) {
            struct span piece = take_some(&rest);
            int first_byte = (piece.data == text.data) | (rest.len ? 0 : 0x80);

            add_frame(&frames, first_byte, piece, 0x55);
            add_frame(&clean_frames, first_byte,
                      span_from(clean.data + (piece.data - text.data), piece.len), 0);
            if (below(4) == 0) {
                add_frame(&frames, 0x89, span_of(VALUE), 0x33);
                add_frame(&clean_frames, 0x89, span_of(PLACEHOLDER), 0);
            }
        }
        assert_true(scrubs_to(SCRUB_FRAMES, buf_span(&frames), buf_span(&clean_frames)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_split_gives_the_same_exchange),
        cmocka_unit_test(damaged_messages_end_on_the_tape),
        cmocka_unit_test(an_origin_can_answer_tls_in_plain_text),
        cmocka_unit_test(a_connection_past_the_limit_is_refused_and_recorded),
        cmocka_unit_test(addresses_for_names_run_out_in_order),
        cmocka_unit_test(protocols_are_told_from_their_first_bytes),
        cmocka_unit_test(secrets_are_scrubbed_however_they_are_packed),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
