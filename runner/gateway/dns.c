/*
 * DNS over UDP, from the job and so untrusted. A query is a header of 12 bytes and one question: a
 * name, a type and a class. Whatever follows the question is ignored.
 */
#include "runner/gateway/dns.h"

#include <arpa/nameser.h>
#include <ctype.h>
#include <linux/sock_diag.h>
#include <resolv.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/gateway/state.h"

enum {
    QUERIES_PER_TURN = 64,
    MAX_QUERY_BYTES = 4096,
    TTL_S = 300,
};

struct question {
    HEADER header;
    struct span wire;       /* the question as it came */
    char name[NS_MAXDNAME]; /* in lower case, odd bytes as \DDD */
    uint16_t type, class;
};

struct answer {
    ns_rcode code;
    bool has_address;
    struct ip address;
    const char *verdict;
    struct network_decision decision;
    int result;
};

static bool parse_question(struct span packet, struct question *q)
{
    const unsigned char *start = (const unsigned char *)packet.data;
    struct span rest = packet;
    struct span name;
    uint16_t tail[2];

    if (!span_read(&rest, &q->header, sizeof(q->header)) || q->header.qr ||
        q->header.opcode != ns_o_query || ntohs(q->header.qdcount) != 1)
        return false;
    int len = dn_expand(start, start + packet.len, start + NS_HFIXEDSZ, q->name, sizeof(q->name));

    if (len < 0 || !span_take(&rest, (size_t)len, &name) || !span_read(&rest, tail, sizeof(tail)))
        return false;
    for (char *c = q->name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    q->wire = span_from(name.data, name.len + sizeof(tail));
    q->type = ntohs(tail[0]);
    q->class = ntohs(tail[1]);
    return true;
}

/* Reverse look-ups of addresses that mean nothing outside the sandbox. */
static bool is_own_reverse(struct span name)
{
    return span_ends(name, ".127.in-addr.arpa") || span_ends(name, ".18.198.in-addr.arpa") ||
           span_ends(name, ".19.198.in-addr.arpa") || span_is(name, "0.0.0.0.in-addr.arpa") ||
           span_ends(name, ".0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.0.ip6.arpa");
}

static struct answer decide(struct gateway *g, const struct question *q)
{
    struct answer a = { .verdict = "local",
                        .has_address = q->type == ns_t_a && q->class == ns_c_in };
    struct span name = span_of(q->name);
    char host[HOST_SIZE];

    if (span_is(name, "localhost") || span_ends(name, ".localhost")) {
        a.address = ip_from_v4(INADDR_LOOPBACK);
        return a;
    }
    if (is_own_reverse(name))
        return (struct answer){ .code = ns_r_nxdomain, .verdict = "local", .result = ENOENT };
    if (host_normalise(name, host) && !ip_parse(host, &a.address))
        a.decision = network_decide_host(g->options.rules, host, 0);
    else
        a.decision = (struct network_decision){ .rule = "not a host name" };
    if (!a.decision.allowed)
        return (struct answer){
            .code = ns_r_nxdomain, .verdict = "denied", .decision = a.decision, .result = EACCES
        };
    a.verdict = "allowed";
    a.result = a.has_address ? -names_assign(g->names, host, &a.address) : 0;
    if (a.result) {
        a.code = ns_r_servfail;
        a.has_address = false;
    }
    return a;
}

static void format_reply(const struct question *q, const struct answer *a, struct buf *out)
{
    HEADER header = {
        .id = q->header.id,
        .qr = 1,
        .opcode = q->header.opcode,
        .aa = 1,
        .rd = q->header.rd,
        .ra = 1,
        .rcode = a->code,
        .qdcount = htons(q->wire.len > 0),
        .ancount = htons(a->has_address),
    };
    /* A pointer to the question's name, type, class, time to live and the address's length. */
    uint16_t record[] = {
        htons(0xc000 | NS_HFIXEDSZ), htons(ns_t_a), htons(ns_c_in), 0, htons(TTL_S), htons(4)
    };
    uint32_t address = htonl(ip_to_v4(&a->address));

    buf_add(out, &header, sizeof(header));
    buf_add_span(out, q->wire);
    if (a->has_address) {
        buf_add(out, record, sizeof(record));
        buf_add(out, &address, sizeof(address));
    }
}

static const char *type_name(uint16_t type, char scratch[16])
{
    static const char *const known[] = {
        [ns_t_a] = "A",     [ns_t_ns] = "NS", [ns_t_cname] = "CNAME", [ns_t_soa] = "SOA",
        [ns_t_ptr] = "PTR", [ns_t_mx] = "MX", [ns_t_txt] = "TXT",     [ns_t_aaaa] = "AAAA",
        [ns_t_srv] = "SRV", [65] = "HTTPS",
    };

    if (type < COUNT_OF(known) && known[type])
        return known[type];
    snprintf(scratch, 16, "TYPE%u", type);
    return scratch;
}

static void record(struct gateway *g, uint16_t port, const struct question *q,
                   const struct answer *a)
{
    struct event e = gateway_event(g, EV_NET_DNS, IPPROTO_UDP, port);
    char address[IP_TEXT_SIZE], type[16];

    e.result = a->result;
    if (q->wire.len) {
        event_set_text(&e, FIELD_HOST, q->name[0] ? q->name : ".");
        event_set_text(&e, FIELD_TYPE, type_name(q->type, type));
    }
    if (a->has_address)
        event_set_text(&e, FIELD_ADDRESS, ip_format(&a->address, address));
    event_set_text(&e, FIELD_VERDICT, a->verdict);
    event_set_text(&e, FIELD_RULE, a->decision.rule[0] ? a->decision.rule : NULL);
    sink_emit(g->job.sink, &e);
}

static bool serve_one(struct gateway *g)
{
    static const struct answer malformed = { .code = ns_r_formerr,
                                             .verdict = "denied",
                                             .decision.rule = "malformed DNS",
                                             .result = EBADMSG };
    char packet[MAX_QUERY_BYTES];
    struct sockaddr_in from = { 0 };
    socklen_t from_len = sizeof(from);
    ssize_t len = recvfrom(g->resolver.fd, packet, sizeof(packet), MSG_DONTWAIT,
                           (struct sockaddr *)&from, &from_len);
    AUTO(buf_free) struct buf reply = { 0 };
    struct question q = { 0 };

    if (len < 0)
        return false;
    struct answer a =
        parse_question(span_from(packet, (size_t)len), &q) ? decide(g, &q) : malformed;

    /* First, or the job could give the port to another process before it is attributed. */
    record(g, ntohs(from.sin_port), &q, &a);
    if (len >= NS_HFIXEDSZ && !q.header.qr) {
        format_reply(&q, &a, &reply);
        sendto(g->resolver.fd, reply.data, reply.len, MSG_DONTWAIT, (struct sockaddr *)&from,
               from_len);
    }
    return true;
}

void dns_serve(struct gateway *g)
{
    for (int i = 0; i < QUERIES_PER_TURN && serve_one(g); i++)
        continue;
}

void dns_finish(struct gateway *g)
{
    uint32_t counters[SK_MEMINFO_VARS] = { 0 };
    socklen_t len = sizeof(counters);
    struct event gap = { .kind = EV_RECORD_GAP };

    while (serve_one(g))
        continue;
    getsockopt(g->resolver.fd, SOL_SOCKET, SO_MEMINFO, counters, &len);
    if (counters[SK_MEMINFO_DROPS] == 0)
        return;
    event_set_text(&gap, FIELD_REASON, "DNS queries came faster than they could be recorded");
    event_set_int(&gap, FIELD_COUNT, counters[SK_MEMINFO_DROPS]);
    sink_emit(g->job.sink, &gap);
}
