/* Which recorded reply belongs to a request, and that reply as bytes on a wire. */
#pragma once

#include "base/map.h"
#include "replay/exchanges.h"

struct reply {
    const struct recorded_exchange *exchange;
    bool taken; /* by a request */
    bool sent;  /* or no longer waited for */
};

/* How an attempt to connect ended. */
struct attempt {
    int result;
    bool in_tls;
    char *reason, *address;
};

/* A zeroed one is empty. */
struct replies {
    struct tape *tape;
    struct exchanges exchanges;
    struct reply *items; /* in the order that they came */
    size_t count, turn;
    struct map by_request, attempts;
};

int replies_load(struct tape *t, struct replies *out, struct error *err); /* free `out` anyway */
void replies_free(struct replies *r);

/* The next attempt on this server, or the last again; NULL if there was none. */
const struct attempt *replies_next_attempt(struct replies *r, const char *host, uint16_t port);

struct asking {
    const char *host;
    uint16_t port;
    const char *method;
    struct span target;
    struct hash body;
};

/* The first unused reply, of a request with the same body if there is one; or the last again. */
struct reply *replies_take(struct replies *r, const struct asking *asking);
/* Whether all replies that came before this one have been sent. */
bool replies_is_turn(struct replies *r, const struct reply *reply);
/* Stops waiting for those. */
void replies_skip_to(struct replies *r, const struct reply *reply);

enum reply_ending {
    REPLY_KEEP_ALIVE,
    REPLY_CLOSE,
    REPLY_SILENCE, /* the server said no more, and left the connection open */
};

/* Returns an enum reply_ending, or a negative errno. */
int reply_write(const struct replies *r, const struct reply *reply, int fd);
