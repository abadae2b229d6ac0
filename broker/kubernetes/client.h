/* Requests to the API server, on the broker's loop. Each has a connection of its own. */
#pragma once

#include <event2/event.h>
#include <jansson.h>
#include <stdbool.h>

#include "broker/kubernetes/settings.h"

struct cluster_client;
struct cluster_call;

enum {
    CLUSTER_UNREACHABLE = 0, /* in place of an HTTP status */
    CLUSTER_UNTRUSTED = -1,  /* its certificate did not verify */
};

struct cluster_reply {
    int status;
    json_t *body;        /* NULL unless it is JSON */
    const char *problem; /* in words, unless the status is 2xx */
};

struct cluster_request {
    const char *method, *path;
    const json_t *body; /* or NULL */
    /* For a watch: gets each line of a reply of 200. False ends the request. */
    bool (*on_line)(void *context, json_t *line);
    /* Called once, and never within cluster_send; the call is gone by then. May be NULL. */
    void (*on_reply)(void *context, const struct cluster_reply *reply);
    void *context;
};

/* `access` must outlive it. */
int cluster_client_open(struct event_base *base, const struct cluster_access *access,
                        struct cluster_client **out, struct error *err);
void cluster_client_free(struct cluster_client *c); /* accepts NULL; abandons what is under way */

/* Sends it after `delay_ms`, and not before a time that the server has named with Retry-After. */
struct cluster_call *cluster_send(struct cluster_client *c, const struct cluster_request *request,
                                  int64_t delay_ms);
void cluster_abandon(struct cluster_call *call); /* accepts NULL; not from its own callbacks */

/* How long to wait after so many failures in a row. */
int64_t cluster_backoff_ms(unsigned failures);

/* The member at a path such as "metadata.name", or NULL; and likewise its text, or "". */
json_t *object_at(const json_t *object, const char *path);
const char *text_at(const json_t *object, const char *path);

enum {
    CLUSTER_WATCH_S = 120 /* the longest that a watch may ask to last */
};
