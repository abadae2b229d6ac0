/*
 * What clients and the keeper of a box send each other: a JSON object of any size, in a memfd, with
 * up to three streams. A request has "op". Its replies are {"started"} if it is a run, and then one
 * with "errno", "error" and "remedy", or with the outcome. A client may send {"signal"} meanwhile.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/span.h"

struct letter {
    json_t *body;
    int stdio[3]; /* each may be -1 */
};

#define LETTER_INIT \
    { \
        .stdio = { -1, -1, -1 } \
    }

/* Takes `body`. `stdio` may be NULL. */
int letter_send(int fd, json_t *body, const int stdio[3]);
/* -EPIPE when the other end is gone. */
int letter_receive(int fd, int flags, struct letter *out);
void letter_free(struct letter *l); /* also serves AUTO */

/* Adds a failure to `body`, and returns that; and takes one out again. */
json_t *letter_add_error(json_t *body, int rc, const struct error *err);
int letter_error(const json_t *body, struct error *err);

/* A sealed memfd, or a negative errno. */
int letter_memfd(const char *name, struct span bytes, unsigned flags);
