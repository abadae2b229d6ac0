/* What the parts of the server share. For broker/http/ alone. */
#pragma once

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <openssl/ssl.h>
#include <sys/queue.h>

#include "broker/http/feed.h"

enum connection_stage {
    READING_HEAD,
    READING_BODY,
    ANSWERING, /* the handler has the whole request, or a feed is writing */
    SENDING,   /* the whole reply is in the buffer */
    LINGERING, /* our side is closed; what still comes is dropped, so that the reply is not lost */
    ABORTED,
};

/* How a reply is to be framed. */
struct reply_frame {
    struct buf headers;
    bool head_only, close;
};

struct connection {
    struct request request; /* first, so that one converts to the other */
    struct http_server *server;
    struct bufferevent *stream;
    struct event *deadline;
    struct http_reader reader;
    enum connection_stage stage;
    size_t head_bytes;
    int64_t body_due_ns;
    bool announced; /* to the handler */
    struct reply_frame frame;
    struct feed *feed;
    TAILQ_ENTRY(connection) link;
};

struct listener {
    struct http_server *server;
    struct evconnlistener *socket;
    struct event *rest; /* after a failure to accept */
    char *path;         /* of a Unix socket */
    LIST_ENTRY(listener) link;
};

struct http_server {
    struct event_base *base;
    struct http_handler handler;
    struct http_limits limits;
    struct http_counts counts;
    SSL_CTX *tls;
    TAILQ_HEAD(, connection) connections; /* the one that has waited longest comes first */
    LIST_HEAD(, listener) listeners;
    LIST_HEAD(, feed) feeds;
};

/* Takes the socket. */
void connection_open(struct http_server *s, int fd, bool tls);
void connection_free(struct connection *c);
/* The whole reply has been written to the stream. */
void connection_replied(struct connection *c, int status);
/* Whether the connection has to close after the reply that begins now. */
void connection_frame_reply(struct connection *c);

void reply_format_head(struct buf *out, const struct reply_frame *frame, int status,
                       const char *type, uint64_t length);
void reply_format_json(struct buf *out, json_t *value); /* takes `value` */
#define REPLY_FAILURE_DETAIL "the broker's log has the cause"

void feed_resume(struct feed *f);  /* the client has taken what was sent */
void feed_abandon(struct feed *f); /* its connection is gone */
void feeds_finish(struct http_server *s);
