/* A reply that a thread writes at its client's pace, so that reading a tape holds up nobody. */
#pragma once

#include "broker/http/server.h"

struct feed;

#define FEED_ENDLESS UINT64_MAX /* for a length: the reply ends with its connection */

struct feed_source {
    /*
     * On the thread. An error before feed_begin becomes the reply; one after it cuts the reply
     * short.
     */
    int (*write)(struct feed *f, void *context, struct error *err);
    void (*release)(void *context); /* on the loop, perhaps after the request has ended */
    void *context;
};

void reply_feed(struct request *r, const struct feed_source *source);

/* For the thread, before feed_begin. The value must not be a client's. */
void feed_header(struct feed *f, const char *name, const char *value);

/* For the thread. Each gives -EPIPE once nobody wants more. */
int feed_begin(struct feed *f, int status, const char *type, uint64_t length);
int feed_write(void *feed, const void *data, size_t len);
int feed_json(struct feed *f, int status, json_t *value); /* a whole reply; takes `value` */
int feed_problem(struct feed *f, enum problem problem, const char *detail); /* likewise */
int feed_pause(struct feed *f, int ms);
