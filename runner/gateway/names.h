/* What each address inside the sandbox stands for. Every allowed name gets one of its own. */
#pragma once

#include "runner/policy/network.h"

struct names;

struct names *names_new(const struct network_rules *rules);
void names_free(struct names *n); /* accepts NULL */

/* Sets up the job's routes. Takes `route_fd`, and borrows `filter_fd`: see routes.h. */
int names_install(struct names *n, int route_fd, int filter_fd, bool with_v6, struct error *err);

/* The address of an allowed name, routed from now on; -ENOSPC when there are no more. */
int names_assign(struct names *n, const char *name, struct ip *out);

struct destination {
    bool local;           /* the job's own loopback; nothing else is set */
    bool named;           /* `host` is a name */
    char host[HOST_SIZE]; /* what the rules were asked about */
    struct network_decision decision;
};

/* Where a TCP connection to this address leads. Any thread may ask. */
struct destination names_destination(struct names *n, const struct ip *ip, uint16_t port);
/* The same where a guest has done the assigning, and says which name it gave that address. */
struct destination names_claimed(struct names *n, const struct ip *ip, struct span name,
                                 uint16_t port);
