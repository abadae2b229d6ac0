/* The caller's own HTTP proxy, from the policy or from HTTPS_PROXY, HTTP_PROXY and NO_PROXY. */
#pragma once

#include "runner/policy/network.h"

struct proxy {
    char host[HOST_SIZE]; /* "" for none */
    uint16_t port;
    struct buf headers; /* whole lines: the credentials, if any */
};

struct proxies {
    struct proxy tunnel; /* by CONNECT, for every port but 80 */
    struct proxy plain;  /* for port 80 */
    struct host_pattern *exempt;
    size_t exempt_count;
};

/* Start from a zeroed one, and free it even on failure. */
int proxies_load(struct proxies *p, const struct network_rules *rules, struct error *err);
void proxies_free(struct proxies *p);
const struct proxy *proxies_choose(const struct proxies *p, const char *host, uint16_t port);
