/*
 * Steers the job's traffic within its own network namespace, which has only loopback. Allowed TCP
 * gets a route, and nftables hands it to the gateway's listener. All else has no route, and fails
 * in the call itself. None of this is the wall: the gateway checks each connection again.
 */
#pragma once

#include "runner/policy/host.h"

#define RESOLVER_ADDRESS 0x7f003501U /* 127.0.53.1 */
#define NAMES_NETWORK 0xc6120000U    /* 198.18.0.0, from which allowed names get addresses */

enum {
    NAMES_PREFIX_BITS = 96 + 15,
    LISTENER_PORT = 1023,
};

/* The first rule to match decides, in this order. */
enum route_rank {
    ROUTE_NAME_DENIED = 100,
    ROUTE_NAME_ALLOWED,
    ROUTE_NAME_REST,
    ROUTE_RANGE_DENIED,
    ROUTE_RANGE_ALLOWED,
};

struct ip routes_listener_address(int family);

/* On a NETLINK_ROUTE socket. Each gives 0 or a negative errno. */
int routes_prepare(int fd, int family);
int routes_add(int fd, enum route_rank rank, const struct host_pattern *range);

/*
 * On a NETLINK_NETFILTER socket: hands the listeners all TCP that is not for loopback, and that for
 * the given loopback ranges.
 */
int routes_divert(int fd, bool with_v6, const struct host_pattern *loopback, size_t count);
