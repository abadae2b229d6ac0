/* Network rules as text and as decisions. Nothing here opens a socket. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/policy/network.h"
#include "store/event.h"

DEFINE_DROP(rules_drop, struct network_rules *, network_rules_free)

static void set(struct network_rules *r, const char *host, const char *key, const char *value)
{
    struct error err;

    if (network_rules_set(r, host, key, value, &err) < 0)
        fail_msg("%s", err.text);
}

static void patterns_have_one_spelling(void **state)
{
    static const char *const cases[][2] = {
        { "Index.Example.", "index.example" },
        { "*.Example.com:443", "*.example.com:443" },
        { "*:80-81", "*:80-81" },
        { "a.test:*", "a.test" },
        { "10.1.2.3/8:5432", "10.0.0.0/8:5432" },
        { "10.1.2.3/32", "10.1.2.3" },
        { "::ffff:10.0.0.1", "10.0.0.1" },
        { "2001:DB8:0::1", "2001:db8::1" },
        { "[::1]:8080", "[::1]:8080" },
        { "2001:db8::/32:443", "[2001:db8::]/32:443" },
        { "[2001:db8::/32]:443", "[2001:db8::]/32:443" },
        { "::/0", "::/0" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(buf_free) struct buf text = { 0 };
        struct host_pattern pattern, again;

        assert_int_equal(host_pattern_parse(cases[i][0], &pattern, NULL), 0);
        host_pattern_format(&pattern, &text);
        assert_string_equal(text.data, cases[i][1]);
        assert_int_equal(host_pattern_parse(text.data, &again, NULL), 0);
        assert_true(host_pattern_equal(&pattern, &again));
    }
}

static void bad_settings_are_refused(void **state)
{
    static const char *const cases[][4] = {
        { NULL, "allow", "", "missing" },
        { NULL, "allow", "https://index.example/simple", "is a URL" },
        { NULL, "allow", "a.test:0", "port" },
        { NULL, "allow", "a.test:65536", "port" },
        { NULL, "allow", "a.test:9-8", "port" },
        { NULL, "allow", "a..test", "not a host" },
        { NULL, "allow", "a*.test", "not a host" },
        { NULL, "allow", "*.10.0.0.1", "not a host" },
        { NULL, "allow", "127.1", "not a host" },
        { NULL, "allow", "0x7f000001", "not a host" },
        { NULL, "allow", "10.0.0.0/33", "not a host" },
        { NULL, "allow", "b\303\274cher.test", "not a host" },
        { NULL, "private", "a.test", "addresses and ranges" },
        { NULL, "proxy", "http://me:word@proxy.test", "password" },
        { NULL, "proxy", "socks5://proxy.test", "http://HOST:PORT" },
        { NULL, "alow", "a.test", "unknown key" },
        { "a.test", "allow", "GTE /", "neither" },
        { "a.test", "allow", "GET /a /b", "more than one path" },
        { "a.test", "allow", "GET /a?b", "query" },
        { "a.test", "bodies", "none", "keep or hash" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(rules_drop) struct network_rules *r = network_rules_new();
        struct error err;

        assert_true(network_rules_set(r, cases[i][0], cases[i][1], cases[i][2], &err) < 0);
        if (!strstr(err.text, cases[i][3]))
            fail_msg("%s: %s", cases[i][2], err.text);
    }
}

static void hosts_are_decided_by_name_range_and_port(void **state)
{
    static const struct {
        const char *host;
        uint16_t port;
        const char *rule;
    } cases[] = {
        { "a.test", 0, "allow a.test:443" },
        { "a.test", 443, "allow a.test:443" },
        { "a.test", 80, "default deny" },
        { "xa.test", 443, "default deny" },
        { "b.test", 1, "default deny" },
        { "xb.test", 1, "default deny" },
        { "x.y.b.test", 1, "allow *.b.test" },
        { "no.b.test", 0, "deny no.b.test" },
        { "x.b.test", 0, "allow *.b.test" },
        { "x.b.test", 25, "deny *:25" },
        { "192.0.2.127", 9, "allow 192.0.2.0/25" },
        { "192.0.2.128", 9, "default deny" },
        { "2001:db8::1", 9, "allow ::/0" },
        { "ruled.test", 9, "allow ruled.test" },
        { "hashed.test", 9, "default deny" },
    };
    AUTO(rules_drop) struct network_rules *r = network_rules_new();

    (void)state;
    set(r, "hashed.test", "bodies", "hash");
    assert_true(network_rules_offline(r));
    set(r, NULL, "allow", "a.test:443, *.b.test 192.0.2.0/25 ::/0");
    set(r, NULL, "deny", "no.b.test *:25");
    set(r, "ruled.test", "allow", "GET");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct network_decision d = network_decide_host(r, cases[i].host, cases[i].port);

        assert_string_equal(d.rule, cases[i].rule);
        assert_int_equal(d.allowed, span_starts(span_of(cases[i].rule), "allow"));
    }
}

static bool may_lead_to(const struct network_rules *r, const char *address, uint16_t port)
{
    struct ip ip;

    assert_true(ip_parse(address, &ip));
    return network_decide_answer(r, &ip, port).allowed;
}

static void names_lead_to_private_addresses_only_by_a_rule(void **state)
{
    static const char *const refused[] = {
        "0.0.0.0",
        "10.0.0.1",
        "100.64.0.1",
        "127.0.0.1",
        "169.254.169.254",
        "172.31.0.1",
        "224.0.0.1",
        "192.168.1.1",
        "168.63.129.16",
        "255.255.255.255",
        "198.18.0.1",
        "::",
        "::1",
        "fe80::1",
        "fd00:ec2::254",
        "::127.0.0.1",
        "ff02::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a9fe:a9fe::",
    };
    static const char *const public[] = { "203.0.113.1", "172.32.0.1", "100.128.0.1", "2001:db8::1",
                                          "64:ff9b::cb00:7101" };
    AUTO(rules_drop) struct network_rules *r = network_rules_new();

    (void)state;
    set(r, NULL, "allow", "*");
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        if (may_lead_to(r, refused[i], 80))
            fail_msg("%s", refused[i]);
    for (size_t i = 0; i < COUNT_OF(public); i++)
        assert_true(may_lead_to(r, public[i], 80));
    set(r, NULL, "allow", "10.0.0.0/8:443");
    set(r, NULL, "private", "192.168.0.0/16");
    set(r, NULL, "deny", "192.168.9.9");
    assert_true(may_lead_to(r, "10.0.0.1", 443));
    assert_false(may_lead_to(r, "10.0.0.1", 80));
    assert_true(may_lead_to(r, "192.168.1.1", 80));
    assert_false(may_lead_to(r, "192.168.9.9", 80));
    assert_false(network_decide_host(r, "192.168.1.1", 80).allowed);
}

static void requests_are_decided_on_every_reading_of_the_path(void **state)
{
    static const char *const cases[][3] = {
        { "GET", "/pub/a", "[host a.test] allow GET /pub/*" },
        { "HEAD", "/pub/a/b?x=/../..", "[host a.test] allow GET /pub/*" },
        { "GET", "/pub/@scope%2fname", "[host a.test] allow GET /pub/*" },
        { "GET", "/pub/.well-known/a..b", "[host a.test] allow GET /pub/*" },
        { "POST", "/v1/x/run", "[host *.test] allow POST PUT /v1/*/run" },
        { "POST", "/v1/x/run/more", "[host *.test] default deny" },
        { "DELETE", "/pub/a", "[host *.test] default deny" },
        { "GET", "/PUB/a", "[host *.test] default deny" },
        { "GET", "/x?/pub/", "[host *.test] default deny" },
        { "GET", "/pub/keys", "[host a.test] deny * /pub/keys/*" },
        { "GET", "/pub//KEYS;v=1/a", "[host a.test] deny * /pub/keys/*" },
        { "GET", "/pub/%6beys./a", "[host a.test] deny * /pub/keys/*" },
        { "GET", "/pub/../x", "ambiguous path" },
        { "GET", "/pub/./keys/a", "ambiguous path" },
        { "GET", "/pub/%2E%2e%2fx", "ambiguous path" },
        { "GET", "/pub/%252e%252e/x", "ambiguous path" },
        { "GET", "/pub/..;/x", "ambiguous path" },
        { "GET", "/pub/..\\x", "ambiguous path" },
        { "GET", "/pub/%c0%ae%c0%ae/x", "ambiguous path" },
        { "GET", "/pub/keys%00", "ambiguous path" },
        { "POST", "/v1/x#/run", "ambiguous path" },
    };
    AUTO(rules_drop) struct network_rules *r = network_rules_new();

    (void)state;
    set(r, "a.test", "allow", "get /pub/*");
    set(r, "a.test", "deny", "/pub/keys/*");
    set(r, "*.test", "allow", "POST,PUT /v1/*/run");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct network_decision d =
            network_decide_request(r, "a.test", 443, cases[i][0], span_of(cases[i][1]));

        assert_string_equal(d.rule, cases[i][2]);
        assert_int_equal(d.allowed, strstr(cases[i][2], "] allow") != NULL);
    }
}

static void request_rules_win_over_passthrough(void **state)
{
    AUTO(rules_drop) struct network_rules *r = network_rules_new();

    (void)state;
    set(r, "*.test", "tls", "passthrough");
    set(r, "a.test", "deny", "PUT");
    assert_true(network_treatment(r, "b.test", 443).passthrough);
    assert_false(network_treatment(r, "a.test", 443).passthrough);
    assert_int_equal(network_rules_set(r, "a.test", "tls", "passthrough", NULL), -EINVAL);
}

static void a_flag_is_offered_only_where_it_would_help(void **state)
{
    static const struct {
        enum event_kind kind;
        const char *host, *address, *protocol, *rule, *flag;
    } cases[] = {
        { EV_NET_DNS, "a.test", NULL, "udp", "default deny", "--allow a.test" },
        { EV_NET_DNS, "a.test;reboot", NULL, "udp", "default deny", "" },
        { EV_NET_CONNECT, "a.test", "198.18.0.1", "tcp", "default deny", "--allow a.test:80" },
        { EV_NET_CONNECT, NULL, "2001:db8::1", "tcp", NULL, "--allow '[2001:db8::1]:80'" },
        { EV_NET_CONNECT, "a.test", "10.0.0.1", "tcp", "private address", "--allow 10.0.0.1:80" },
        { EV_NET_CONNECT, "a.test", NULL, "tcp", "deny a.test", "" },
        { EV_NET_DATAGRAM, NULL, "192.0.2.1", "udp", "default deny", "" },
        { EV_NET_HTTP, "a.test", NULL, "tcp", "[host a.test] default deny", "" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(buf_free) struct buf flag = { 0 };
        struct event e = { .kind = cases[i].kind };

        event_set_text(&e, FIELD_VERDICT, "denied");
        event_set_text(&e, FIELD_HOST, cases[i].host);
        event_set_text(&e, FIELD_ADDRESS, cases[i].address);
        event_set_int(&e, FIELD_PORT, 80);
        event_set_text(&e, FIELD_PROTOCOL, cases[i].protocol);
        event_set_text(&e, FIELD_RULE, cases[i].rule);
        assert_int_equal(network_allow_flag(&e, &flag), cases[i].flag[0] != '\0');
        assert_string_equal(buf_text(&flag), cases[i].flag);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_have_one_spelling),
        cmocka_unit_test(bad_settings_are_refused),
        cmocka_unit_test(hosts_are_decided_by_name_range_and_port),
        cmocka_unit_test(names_lead_to_private_addresses_only_by_a_rule),
        cmocka_unit_test(requests_are_decided_on_every_reading_of_the_path),
        cmocka_unit_test(request_rules_win_over_passthrough),
        cmocka_unit_test(a_flag_is_offered_only_where_it_would_help),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
