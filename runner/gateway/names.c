/*
 * Synthetic addresses. Names with the same allowed ports share blocks of 256 addresses, so that
 * the routes grow with the blocks and not with the names.
 */
#include "runner/gateway/names.h"

#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/map.h"
#include "base/mem.h"
#include "runner/gateway/routes.h"

enum {
    BLOCK_SIZE = 256,
    BLOCK_PREFIX_BITS = 120,
    MAX_BLOCKS = 1 << (BLOCK_PREFIX_BITS - NAMES_PREFIX_BITS),
};

struct block {
    uint32_t first; /* its network address, which no name gets */
    uint32_t used;
};

struct names {
    const struct network_rules *rules;
    int route_fd;
    struct host_pattern *forwards; /* loopback ranges that lead to the host's loopback */
    size_t forward_count;
    struct map open_blocks; /* a list of ports -> the block that is being filled */
    uint32_t block_count;
    struct map addresses; /* name -> struct ip */

    pthread_mutex_t lock;
    struct map by_address; /* struct ip -> name; under `lock` */
};

static void add_forward(struct names *n, const struct host_pattern *grant, const char *address)
{
    struct host_pattern *forward = ARRAY_PUSH(n->forwards, n->forward_count);

    *forward = *grant;
    if (address) {
        forward->kind = PATTERN_RANGE;
        forward->prefix_bits = 128;
        ip_parse(address, &forward->network);
    }
}

struct names *names_new(const struct network_rules *rules)
{
    struct names *n = mem_alloc(sizeof(*n));
    const struct host_pattern *grant;

    n->rules = rules;
    n->route_fd = -1;
    pthread_mutex_init(&n->lock, NULL);
    /* The job's loopback is its own, but for ports that a rule names together with loopback. */
    for (size_t cursor = 0; (grant = network_rules_next_grant(rules, &cursor));) {
        if (!grant->first_port)
            continue;
        if (grant->kind == PATTERN_RANGE && ip_is_loopback(&grant->network))
            add_forward(n, grant, NULL);
        if (grant->kind == PATTERN_NAME && strcmp(grant->name, "localhost") == 0) {
            add_forward(n, grant, "127.0.0.1");
            add_forward(n, grant, "::1");
        }
    }
    return n;
}

void names_free(struct names *n)
{
    if (!n)
        return;
    fd_drop(&n->route_fd);
    free(n->forwards);
    map_clear(&n->open_blocks, free);
    map_clear(&n->addresses, free);
    map_clear(&n->by_address, free);
    pthread_mutex_destroy(&n->lock);
    free(n);
}

static int route_range(struct names *n, enum route_rank rank, const struct host_pattern *p,
                       bool with_v6)
{
    if (p->kind != PATTERN_RANGE || !(with_v6 || ip_is_v4(&p->network)))
        return 0;
    return routes_add(n->route_fd, rank, p);
}

static int route_ranges(struct names *n, bool with_v6)
{
    struct host_pattern all_names = { .network = ip_from_v4(NAMES_NETWORK),
                                      .prefix_bits = NAMES_PREFIX_BITS };
    const struct host_pattern *grant;
    int rc = routes_prepare(n->route_fd, AF_INET);

    if (rc == 0 && with_v6) {
        rc = routes_prepare(n->route_fd, AF_INET6);
        /* With IPv6 switched off, the job cannot use it either. */
        if (rc == -EACCES)
            rc = 0;
    }
    if (rc == 0)
        rc = routes_add(n->route_fd, ROUTE_NAME_REST, &all_names);
    for (size_t i = 0; rc == 0 && i < n->rules->deny_count; i++)
        rc = route_range(n, ROUTE_RANGE_DENIED, &n->rules->deny[i], with_v6);
    for (size_t cursor = 0; rc == 0 && (grant = network_rules_next_grant(n->rules, &cursor));)
        rc = route_range(n, ROUTE_RANGE_ALLOWED, grant, with_v6);
    return rc;
}

int names_install(struct names *n, int route_fd, int filter_fd, bool with_v6, struct error *err)
{
    n->route_fd = route_fd;
    int rc = route_ranges(n, with_v6);

    if (rc < 0)
        return error_set(err, rc, "add routes in the job's network namespace");
    rc = routes_divert(filter_fd, with_v6, n->forwards, n->forward_count);
    if (rc < 0) {
        error_format(err, -rc, "add nftables rules in the job's network namespace");
        error_remedy(err, "network access needs the kernel modules nf_tables and nft_tproxy: "
                          "sudo modprobe nft_tproxy");
    }
    return rc;
}

struct port_rule {
    uint16_t rank, first_port, last_port;
};

static void note_ports(struct buf *ports, enum route_rank rank, const struct host_pattern *p,
                       const char *name)
{
    struct port_rule rule = { rank, p->first_port, p->last_port };

    if (host_pattern_matches(p, name, 0))
        buf_add(ports, &rule, sizeof(rule));
}

static int open_block(struct names *n, struct span ports, struct block **out)
{
    struct block block = { .first = NAMES_NETWORK + n->block_count * BLOCK_SIZE };
    struct host_pattern range = { .network = ip_from_v4(block.first),
                                  .prefix_bits = BLOCK_PREFIX_BITS };
    struct port_rule rule;

    if (n->block_count == MAX_BLOCKS)
        return -ENOSPC;
    n->block_count++;
    for (struct span rest = ports; span_read(&rest, &rule, sizeof(rule));) {
        range.first_port = rule.first_port;
        range.last_port = rule.last_port;
        int rc = routes_add(n->route_fd, rule.rank, &range);

        if (rc < 0)
            return rc;
    }
    *out = mem_alloc(sizeof(block));
    **out = block;
    free(map_put(&n->open_blocks, ports, *out));
    return 0;
}

static int find_block(struct names *n, const char *name, struct block **out)
{
    AUTO(buf_free) struct buf ports = { 0 };
    const struct host_pattern *grant;

    for (size_t i = 0; i < n->rules->deny_count; i++)
        note_ports(&ports, ROUTE_NAME_DENIED, &n->rules->deny[i], name);
    for (size_t cursor = 0; (grant = network_rules_next_grant(n->rules, &cursor));)
        note_ports(&ports, ROUTE_NAME_ALLOWED, grant, name);
    *out = map_get(&n->open_blocks, buf_span(&ports));
    if (*out && (*out)->used < BLOCK_SIZE - 2)
        return 0;
    return open_block(n, buf_span(&ports), out);
}

int names_assign(struct names *n, const char *name, struct ip *out)
{
    struct ip *ip = map_get(&n->addresses, span_of(name));
    struct block *block;

    if (!ip) {
        int rc = find_block(n, name, &block);

        if (rc < 0)
            return rc;
        ip = mem_alloc(sizeof(*ip));
        *ip = ip_from_v4(block->first + ++block->used);
        map_put(&n->addresses, span_of(name), ip);
        pthread_mutex_lock(&n->lock);
        map_put(&n->by_address, MAP_KEY(*ip), mem_strdup(name));
        pthread_mutex_unlock(&n->lock);
    }
    *out = *ip;
    return 0;
}

static struct destination loopback_destination(const struct names *n, const char *address,
                                               uint16_t port)
{
    for (size_t i = 0; port && i < n->forward_count; i++) {
        const struct host_pattern *forward = &n->forwards[i];
        struct destination to = { .named = forward->name[0] != '\0' };

        if (!host_pattern_matches(forward, address, port))
            continue;
        snprintf(to.host, sizeof(to.host), "%s", to.named ? forward->name : address);
        to.decision = network_decide_host(n->rules, to.host, port);
        return to;
    }
    return (struct destination){ .local = true };
}

struct destination names_destination(struct names *n, const struct ip *ip, uint16_t port)
{
    struct destination to = { .decision.rule = NETWORK_RULE_DEFAULT };
    struct ip network = ip_from_v4(NAMES_NETWORK);

    ip_format(ip, to.host);
    if (strcmp(to.host, "0.0.0.0") == 0)
        return loopback_destination(n, "127.0.0.1", port);
    if (strcmp(to.host, "::") == 0)
        return loopback_destination(n, "::1", port);
    if (ip_is_loopback(ip))
        return loopback_destination(n, to.host, port);
    if (ip_within(ip, &network, NAMES_PREFIX_BITS)) {
        pthread_mutex_lock(&n->lock);
        const char *name = map_get(&n->by_address, MAP_KEY(*ip));

        pthread_mutex_unlock(&n->lock);
        if (!name)
            return (struct destination){ .decision.rule = "address of no name" };
        snprintf(to.host, sizeof(to.host), "%s", name);
        to.named = true;
    }
    if (port)
        to.decision = network_decide_host(n->rules, to.host, port);
    return to;
}

struct destination names_claimed(struct names *n, const struct ip *ip, struct span name,
                                 uint16_t port)
{
    struct destination to = { .named = true };
    struct ip network = ip_from_v4(NAMES_NETWORK), literal;

    /* The resolver gives none of its addresses to an address, or to a name of loopback. */
    if (!port || !ip_within(ip, &network, NAMES_PREFIX_BITS) || !host_normalise(name, to.host) ||
        ip_parse(to.host, &literal) || strcmp(to.host, "localhost") == 0 ||
        span_ends(span_of(to.host), ".localhost"))
        return names_destination(n, ip, port);
    to.decision = network_decide_host(n->rules, to.host, port);
    return to;
}
