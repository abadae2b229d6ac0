/* Names, addresses and patterns. The text may come from a job. */
#include "runner/policy/host.h"

#include <arpa/inet.h>
#include <ctype.h>

#include "base/hash.h"
#include "base/mem.h"

enum {
    V4_OFFSET = 12,
    V4_PREFIX_BITS = 96,
    MAX_LABEL = 63,
};

struct ip ip_from_v4(uint32_t host_order)
{
    struct ip ip = { .bytes = { [10] = 0xff, [11] = 0xff } };
    uint32_t wire = htonl(host_order);

    memcpy(ip.bytes + V4_OFFSET, &wire, sizeof(wire));
    return ip;
}

static uint32_t v4_at(const struct ip *ip, size_t offset)
{
    uint32_t wire;

    memcpy(&wire, ip->bytes + offset, sizeof(wire));
    return ntohl(wire);
}

uint32_t ip_to_v4(const struct ip *ip)
{
    return v4_at(ip, V4_OFFSET);
}

bool ip_parse(const char *text, struct ip *out)
{
    struct in_addr v4;

    if (inet_pton(AF_INET, text, &v4) != 1)
        return inet_pton(AF_INET6, text, out->bytes) == 1;
    *out = ip_from_v4(ntohl(v4.s_addr));
    return true;
}

char *ip_format(const struct ip *ip, char out[IP_TEXT_SIZE])
{
    if (ip_is_v4(ip))
        inet_ntop(AF_INET, ip->bytes + V4_OFFSET, out, IP_TEXT_SIZE);
    else
        inet_ntop(AF_INET6, ip->bytes, out, IP_TEXT_SIZE);
    return out;
}

bool ip_from_socket(const struct sockaddr *address, struct ip *out, uint16_t *port)
{
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;

    if (address->sa_family == AF_INET) {
        memcpy(&v4, address, sizeof(v4));
        *out = ip_from_v4(ntohl(v4.sin_addr.s_addr));
        *port = ntohs(v4.sin_port);
        return true;
    }
    if (address->sa_family != AF_INET6)
        return false;
    memcpy(&v6, address, offsetof(struct sockaddr_in6, sin6_scope_id));
    memcpy(out->bytes, &v6.sin6_addr, sizeof(out->bytes));
    *port = ntohs(v6.sin6_port);
    return true;
}

socklen_t ip_to_socket(const struct ip *ip, uint16_t port, struct sockaddr_storage *out)
{
    struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = htons(port) };
    struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = htons(port) };

    if (ip_is_v4(ip)) {
        v4.sin_addr.s_addr = htonl(ip_to_v4(ip));
        memcpy(out, &v4, sizeof(v4));
        return sizeof(v4);
    }
    memcpy(&v6.sin6_addr, ip->bytes, sizeof(ip->bytes));
    memcpy(out, &v6, sizeof(v6));
    return sizeof(v6);
}

bool ip_within(const struct ip *ip, const struct ip *network, unsigned prefix_bits)
{
    unsigned whole = prefix_bits / 8;
    unsigned rest = prefix_bits % 8;

    if (memcmp(ip->bytes, network->bytes, whole) != 0)
        return false;
    return rest == 0 || (ip->bytes[whole] ^ network->bytes[whole]) >> (8 - rest) == 0;
}

bool ip_is_v4(const struct ip *ip)
{
    struct ip any = ip_from_v4(0);

    return ip_within(ip, &any, V4_PREFIX_BITS);
}

bool ip_is_loopback(const struct ip *ip)
{
    if (ip_is_v4(ip))
        return ip->bytes[V4_OFFSET] == IN_LOOPBACKNET;
    return memcmp(ip->bytes, &in6addr_loopback, sizeof(ip->bytes)) == 0;
}

static bool v4_is_private(uint32_t address)
{
    static const struct {
        uint32_t network;
        unsigned bits;
    } ranges[] = {
        { 0x00000000, 8 },  /* 0.0.0.0, which reaches this host */
        { 0x0a000000, 8 },  /* 10.0.0.0 */
        { 0x64400000, 10 }, /* 100.64.0.0, carrier NAT and overlay networks */
        { 0x7f000000, 8 },  /* 127.0.0.0 */
        { 0xa83f8110, 32 }, /* 168.63.129.16, Azure's host agent */
        { 0xa9fe0000, 16 }, /* 169.254.0.0, link-local and cloud metadata */
        { 0xac100000, 12 }, /* 172.16.0.0 */
        { 0xc0000000, 24 }, /* 192.0.0.0 */
        { 0xc0a80000, 16 }, /* 192.168.0.0 */
        { 0xc6120000, 15 }, /* 198.18.0.0 */
        { 0xe0000000, 3 },  /* multicast, reserved and broadcast */
    };

    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if ((address ^ ranges[i].network) >> (32 - ranges[i].bits) == 0)
            return true;
    return false;
}

bool ip_is_private(const struct ip *ip)
{
    static const struct ip nat64 = { { 0x00, 0x64, 0xff, 0x9b } };
    static const struct ip six_to_four = { { 0x20, 0x02 } };
    static const struct ip teredo = { { 0x20, 0x01 } };
    static const struct ip global = { { 0x20 } };

    if (ip_is_v4(ip) || ip_within(ip, &nat64, V4_PREFIX_BITS))
        return v4_is_private(ip_to_v4(ip));
    if (ip_within(ip, &six_to_four, 16))
        return v4_is_private(v4_at(ip, 2));
    return ip_within(ip, &teredo, 32) || !ip_within(ip, &global, 3);
}

/* The last label may not be a number: resolvers read 127.1 and 0x7f000001 as addresses. */
static bool name_valid(const char *name)
{
    for (const char *label = name;; label++) {
        size_t len = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");

        if (len == 0 || len > MAX_LABEL)
            return false;
        if (label[len] == '\0')
            return strspn(label, "0123456789") < len && strncmp(label, "0x", 2) != 0;
        label += len;
        if (*label != '.')
            return false;
    }
}

bool host_normalise(struct span text, char out[HOST_SIZE])
{
    bool bracketed = span_starts(text, "[") && span_ends(text, "]");
    struct ip ip;

    if (bracketed)
        text = span_from(text.data + 1, text.len - 2);
    else if (span_ends(text, "."))
        text.len--;
    if (text.len == 0 || text.len >= HOST_SIZE || memchr(text.data, '\0', text.len))
        return false;
    for (size_t i = 0; i < text.len; i++)
        out[i] = (char)tolower((unsigned char)text.data[i]);
    out[text.len] = '\0';
    if (!ip_parse(out, &ip))
        return !bracketed && name_valid(out);
    ip_format(&ip, out);
    return true;
}

bool host_is_loopback(const char *host)
{
    struct ip ip;

    return ip_parse(host, &ip) ? ip_is_loopback(&ip) : strcmp(host, "localhost") == 0;
}

static bool parse_number(struct span text, unsigned max, unsigned *out)
{
    unsigned value = 0;

    for (size_t i = 0; i < text.len; i++) {
        if (!isdigit((unsigned char)text.data[i]))
            return false;
        value = value * 10 + (unsigned)(text.data[i] - '0');
        if (value > max)
            return false;
    }
    *out = value;
    return text.len > 0;
}

static bool parse_port(struct span text, uint16_t *out)
{
    unsigned value;

    if (!parse_number(text, UINT16_MAX, &value) || value == 0)
        return false;
    *out = (uint16_t)value;
    return true;
}

/* Cuts what follows the last `separator` off `text`; it has NULL data when there is none. */
static struct span cut_last(struct span *text, char separator)
{
    const char *at = text->len ? memrchr(text->data, separator, text->len) : NULL;

    if (!at)
        return span_of(NULL);
    struct span tail = span_from(at + 1, text->len - (size_t)(at + 1 - text->data));

    text->len -= tail.len + 1;
    return tail;
}

/* The last colon of a bare IPv6 address starts no port. */
static struct span cut_port(struct span *text)
{
    struct span host = *text;
    struct span port = cut_last(&host, ':');

    if (!port.data)
        return port;
    if (memchr(host.data, ':', host.len) && !span_ends(host, "]") &&
        !memchr(host.data, '/', host.len))
        return span_of(NULL);
    *text = host;
    return port;
}

bool host_parse_authority(struct span text, char host[HOST_SIZE], uint16_t *port)
{
    struct span digits = cut_port(&text);

    *port = 0;
    return (!digits.data || parse_port(digits, port)) && host_normalise(text, host);
}

void host_format_authority(const char *host, uint16_t port, struct buf *out)
{
    buf_printf(out, strchr(host, ':') ? "[%s]" : "%s", host);
    if (port)
        buf_printf(out, ":%u", port);
}

static bool parse_ports(struct span text, struct host_pattern *p)
{
    if (!text.data || span_is(text, "*"))
        return true;
    struct span last = cut_last(&text, '-');

    return parse_port(text, &p->first_port) && parse_port(last.data ? last : text, &p->last_port) &&
           p->first_port <= p->last_port;
}

static bool parse_range(struct span text, struct host_pattern *p)
{
    if (span_starts(text, "[") && span_ends(text, "]"))
        text = span_from(text.data + 1, text.len - 2);
    struct span bits = cut_last(&text, '/');
    char address[HOST_SIZE];

    if (!host_normalise(text, address) || !ip_parse(address, &p->network))
        return false;
    unsigned base = memchr(text.data, ':', text.len) ? 0 : V4_PREFIX_BITS;
    unsigned length = 128 - base;

    if (bits.data && !parse_number(bits, 128 - base, &length))
        return false;
    p->kind = PATTERN_RANGE;
    p->prefix_bits = base + length;
    for (unsigned bit = p->prefix_bits; bit < 128; bit++)
        p->network.bytes[bit / 8] &= ~(0x80 >> bit % 8);
    return true;
}

static bool parse_names(struct span text, struct host_pattern *p)
{
    p->kind = span_starts(text, "*") ? PATTERN_SUFFIX : PATTERN_NAME;
    if (span_is(text, "*"))
        return true;
    if (span_starts(text, "*."))
        text = span_from(text.data + 2, text.len - 2);
    return host_normalise(text, p->name) && name_valid(p->name);
}

static int refuse_url(const char *text, struct error *err)
{
    const char *host = strstr(text, "://") + 3;
    int rc = error_fail(err, EINVAL, "'%s' is a URL, not a host", text);

    error_remedy(err, "write %.*s", (int)strcspn(host, "/?#"), host);
    return rc;
}

int host_pattern_parse(const char *text, struct host_pattern *out, struct error *err)
{
    struct host_pattern p = { 0 };
    struct span host = span_of(text);
    struct span ports = cut_port(&host);

    if (strstr(text, "://"))
        return refuse_url(text, err);
    if (!parse_ports(ports, &p))
        return error_fail(err, EINVAL, "the port in '%s' is not 1 to 65535, or a range of those",
                          text);
    if (!parse_range(host, &p) && !parse_names(host, &p)) {
        int rc = error_fail(err, EINVAL, "'%s' is not a host name, address or range", text);

        error_remedy(err, "write it like example.com, *.example.com:443, 10.0.0.0/8 or [::1]:8080; "
                          "an international name in its xn-- form");
        return rc;
    }
    *out = p;
    return 0;
}

void host_pattern_format(const struct host_pattern *p, struct buf *out)
{
    char address[IP_TEXT_SIZE];

    if (p->kind == PATTERN_RANGE) {
        bool v4 = ip_is_v4(&p->network);

        buf_printf(out, !v4 && p->first_port ? "[%s]" : "%s", ip_format(&p->network, address));
        if (p->prefix_bits < 128)
            buf_printf(out, "/%u", p->prefix_bits - (v4 ? V4_PREFIX_BITS : 0));
    } else {
        if (p->kind == PATTERN_SUFFIX)
            buf_add_text(out, p->name[0] ? "*." : "*");
        buf_add_text(out, p->name);
    }
    if (p->first_port)
        buf_printf(out, ":%u", p->first_port);
    if (p->last_port != p->first_port)
        buf_printf(out, "-%u", p->last_port);
}

bool host_pattern_equal(const struct host_pattern *a, const struct host_pattern *b)
{
    if (a->kind != b->kind || a->first_port != b->first_port || a->last_port != b->last_port)
        return false;
    if (a->kind == PATTERN_RANGE)
        return a->prefix_bits == b->prefix_bits && ip_within(&a->network, &b->network, 128);
    return strcmp(a->name, b->name) == 0;
}

bool host_pattern_matches(const struct host_pattern *p, const char *host, uint16_t port)
{
    struct ip ip;

    if (port && p->first_port && (port < p->first_port || port > p->last_port))
        return false;
    if (ip_parse(host, &ip))
        return p->kind == PATTERN_RANGE && ip_is_v4(&ip) == ip_is_v4(&p->network) &&
               ip_within(&ip, &p->network, p->prefix_bits);
    if (p->kind != PATTERN_SUFFIX)
        return p->kind == PATTERN_NAME && strcmp(p->name, host) == 0;
    size_t len = strlen(host);
    size_t suffix = strlen(p->name);

    return suffix == 0 ||
           (len > suffix && host[len - suffix - 1] == '.' && span_ends(span_of(host), p->name));
}

bool percent_escape_at(struct span text, size_t i, char *out)
{
    return text.len - i >= 3 && text.data[i] == '%' &&
           hex_decode(span_from(text.data + i + 1, 2), out, 1);
}

void percent_decode(struct span text, struct buf *out)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.data[i];

        if (percent_escape_at(text, i, &c))
            i += 2;
        buf_add_char(out, c);
    }
}
