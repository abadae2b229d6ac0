/*
 * Where replies come from. An origin turns an allowed host and port into a stream socket: to the
 * real server, or to anything else that answers as one, such as a tape being replayed. It is called
 * on the gateway's thread.
 */
#pragma once

#include "runner/loop.h"
#include "runner/policy/network.h"

struct origin_link {
    int fd;     /* non-blocking, and now the gateway's; -1 on failure */
    int result; /* 0 or a positive errno */
    char reason[512];
    char refused_by[256];       /* the rule, when it was one that failed the link */
    char address[IP_TEXT_SIZE]; /* the server's, or "" */
    bool without_tls;           /* write plain text to it even when the job speaks TLS */
    int tls_result;             /* with that: the errno of a handshake that is to fail */
    /* Not NULL when `fd` is a plain HTTP proxy, which wants whole URLs and these header lines. */
    const char *proxy_headers;
};

struct origin_request {
    struct loop *loop;
    const char *host;
    uint16_t port;
    /* Called once unless cancelled, from the loop and never within `open`. */
    void (*done)(void *context, const struct origin_link *link);
    void *context;
};

/* An implementation embeds this first in its own state. */
struct origin {
    void *(*open)(struct origin *o, const struct origin_request *request);
    void (*cancel)(void *pending);
};

/* The network, through the caller's proxy if there is one. */
int origin_network_new(const struct network_rules *rules, struct origin **out, struct error *err);
void origin_network_free(struct origin *o); /* accepts NULL */
