/*
 * An HTTP/1.1 server on one event loop. A request can be refused from its head alone, its body
 * comes in pieces, and each stage has a deadline; libevent's own server offers none of these.
 */
#pragma once

#include <event2/event.h>

#include "broker/http/problem.h"
#include "runner/gateway/http_reader.h"

struct http_server;

/* It lasts until its reply is sent or its client is gone, and never ends within a call on it. */
struct request {
    const char *method; /* "GET" for HEAD too */
    const char *target;
    const struct http_fields *headers;
    uint64_t length; /* of the body; UINT64_MAX when it is not known beforehand */
    bool vouched;    /* set by the handler: its connection is not closed to make room for another */
    void *state;     /* the handler's */
};

struct http_handler {
    /* After a reply, only `on_close` is still called. */
    void (*on_head)(void *context, struct request *r);
    void (*on_body)(struct request *r, struct span piece);
    void (*on_end)(struct request *r); /* the reply may come later */
    void (*on_close)(struct request *r);
    void *context;
};

struct http_limits {
    int64_t max_connections;
    int64_t timeout_ns; /* for a head to arrive, and for a body beyond a least rate */
};

struct http_counts {
    uint64_t connections;  /* open now */
    uint64_t replies[600]; /* by status */
};

struct http_server *http_server_new(struct event_base *base, const struct http_handler *handler,
                                    const struct http_limits *limits);
void http_server_free(struct http_server *s); /* accepts NULL */
const struct http_counts *http_server_counts(const struct http_server *s);

/* From PEM files, for TCP. A further call replaces them for new connections. */
int http_server_use_tls(struct http_server *s, const char *certificate, const char *key,
                        struct error *err);
/* HOST:PORT or unix:PATH. Without TLS only loopback is taken. Appends the URL to `url`. */
int http_server_listen(struct http_server *s, const char *address, struct buf *url,
                       struct error *err);

/* For the reply to come. The value must not be a client's. */
PRINTF_LIKE(3, 4) void reply_header(struct request *r, const char *name, const char *fmt, ...);
void reply_bytes(struct request *r, int status, const char *type, struct span body);
void reply_json(struct request *r, int status, json_t *value); /* takes `value` */
PRINTF_LIKE(3, 4) void reply_problem(struct request *r, enum problem problem, const char *fmt, ...);
/* Logs the error, which may name files of the host, and tells the client only that it failed. */
void reply_failure(struct request *r, const struct error *err);
bool reply_begun(const struct request *r);
/* Closes the connection soon, whatever has been sent. */
void request_abort(struct request *r);
