/* The broker's routes. Each call is authenticated and authorised here, before its route sees it. */
#pragma once

#include <event2/keyvalq_struct.h>
#include <sys/queue.h>

#include "broker/http/server.h"
#include "broker/scheduler.h"
#include "store/broker/accounts.h"
#include "store/broker/inputs.h"

/* All but `calls` is borrowed. */
struct api {
    struct event_base *base;
    struct store *store;
    struct broker_db *db;
    const struct broker_config *config;
    struct scheduler *scheduler;
    struct http_server *server;
    bool stopping;
    LIST_HEAD(, call) calls; /* those with a token */
};

struct http_handler api_handler(struct api *api);
void api_job_ended(void *api, const char *id);
/* Cuts off the calls whose token has been revoked since they began. */
void api_tick(struct api *api);

/* One request. */
struct call {
    struct api *api;
    struct request *request;
    const struct route *route;
    struct token token;
    char *id;   /* what stands for the route's first {part} */
    char *rest; /* for its {path} */
    struct evkeyvalq query;
    struct buf body;

    /* Found for the token's tenant, on the routes below /jobs/{id} and /inputs/{id}. */
    struct job job;
    struct input input;

    struct upload *upload;
    int64_t wait_s;     /* as the query asks */
    struct event *wait; /* for the job's end */
    int status;         /* of the reply that follows the wait */
    LIST_ENTRY(call) link;
};

enum access {
    ACCESS_ANYONE,
    ACCESS_METRICS, /* any token */
    ACCESS_READ,
    ACCESS_RUN,
    ACCESS_APPROVE,
};

struct route {
    const char *method, *pattern;
    enum access access;
    const char *parameters; /* of the query, with commas */
    void (*handle)(struct call *c);
    void (*begin)(struct call *c); /* for a body that is not to be gathered; may be NULL */
};

extern const struct route api_routes[];
extern const size_t api_route_count;
extern const char api_document[] __attribute__((visibility("hidden"))); /* OpenAPI, as JSON */
