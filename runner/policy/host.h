/* Host names, IP addresses, and the patterns that rules and secrets use to name them. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "base/buf.h"

enum {
    HOST_SIZE = 254,
    IP_TEXT_SIZE = 46,
};

/* IPv4 addresses are held in their mapped form, ::ffff:a.b.c.d. */
struct ip {
    uint8_t bytes[16];
};

struct ip ip_from_v4(uint32_t host_order);
uint32_t ip_to_v4(const struct ip *ip); /* in host order */
bool ip_parse(const char *text, struct ip *out);
char *ip_format(const struct ip *ip, char out[IP_TEXT_SIZE]);
bool ip_from_socket(const struct sockaddr *address, struct ip *out, uint16_t *port);
socklen_t ip_to_socket(const struct ip *ip, uint16_t port, struct sockaddr_storage *out);
bool ip_is_v4(const struct ip *ip);
bool ip_is_loopback(const struct ip *ip);
/* Not on the public internet: loopback, private, link-local, multicast, or a wrapping of one. */
bool ip_is_private(const struct ip *ip);
bool ip_within(const struct ip *ip, const struct ip *network, unsigned prefix_bits);

/* Checks a name or an address, and writes its one spelling: lower case, no final dot or brackets.
 */
bool host_normalise(struct span text, char out[HOST_SIZE]);
bool host_is_loopback(const char *host); /* `localhost`, or such an address */
/* Splits HOST, HOST:PORT or [ADDRESS]:PORT and normalises the host. `port` is 0 when absent. */
bool host_parse_authority(struct span text, char host[HOST_SIZE], uint16_t *port);
void host_format_authority(const char *host, uint16_t port, struct buf *out); /* 0: no port */

enum pattern_kind {
    PATTERN_NAME,
    PATTERN_SUFFIX, /* *.name, at any depth but not `name` itself; with an empty name, all names */
    PATTERN_RANGE,  /* an address or a CIDR range */
};

struct host_pattern {
    enum pattern_kind kind;
    char name[HOST_SIZE];
    struct ip network;
    unsigned prefix_bits; /* of all 128 */
    uint16_t first_port;  /* both are 0 for every port */
    uint16_t last_port;
};

int host_pattern_parse(const char *text, struct host_pattern *out, struct error *err);
void host_pattern_format(const struct host_pattern *p, struct buf *out);
bool host_pattern_equal(const struct host_pattern *a, const struct host_pattern *b);
/* `host` is normalised. A `port` of 0 asks whether the pattern matches on some port. */
bool host_pattern_matches(const struct host_pattern *p, const char *host, uint16_t port);

/* The %XX escapes of URLs. Decoding appends, and leaves a stray percent sign as it is. */
bool percent_escape_at(struct span text, size_t i, char *out);
void percent_decode(struct span text, struct buf *out);
