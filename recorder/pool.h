/*
 * Threads that take turns to receive requests from one descriptor, each serving what it received.
 * One is always free to receive, however long the others take.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum {
    POOL_REQUEST_BYTES = 128
};

struct pool;

struct pool_work {
    int fd;
    /* Called by one thread at a time when `fd` is readable, with a zeroed request. */
    bool (*receive)(void *context, void *request);
    void (*serve)(void *context, const void *request);
    void *context;
    bool preempts; /* the threads run before any of the job's, where the host allows that */
};

int pool_start(const struct pool_work *work, struct pool **out, struct error *err);
void pool_stop(struct pool *p); /* accepts NULL; waits for what is being served */
