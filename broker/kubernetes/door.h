/* Where workers connect. Only one that holds its run's token gets as far as `admit`. */
#pragma once

#include "base/buf.h"
#include "runner/pod/line.h"

struct door;

enum {
    DOOR_SPARE_FDS = 256 /* for connections that have yet to prove a token */
};

struct door_spec {
    struct event_base *base;
    const char *address;
    line_token_fn *token;
    /* To admit a worker it keeps a copy of `port_fd`, the other end of what the worker sends. */
    enum line_answer (*admit)(void *context, const char *run, int port_fd);
    void *context;
};

/* Appends the address that it got to `bound`. */
int door_open(const struct door_spec *spec, struct buf *bound, struct door **out,
              struct error *err);
void door_free(struct door *d); /* accepts NULL; closes every connection */
