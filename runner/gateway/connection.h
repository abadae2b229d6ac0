/* One TCP connection of the job, and its twin to the server. */
#pragma once

#include "runner/gateway/origin.h"
#include "runner/gateway/state.h"
#include "runner/gateway/stream.h"
#include "runner/gateway/tls.h"

enum phase {
    PHASE_DIALING,
    PHASE_SNIFFING, /* first the bytes on the wire, then again those inside TLS */
    PHASE_HELLO,
    PHASE_SERVER_TLS,
    PHASE_JOB_TLS,
    PHASE_HTTP,
    PHASE_RELAY,
    PHASE_CLOSING, /* the job is taking the last bytes */
    PHASE_DONE,
};

/* How a connection or an exchange went wrong. A zeroed one went well. */
struct outcome {
    int result;
    char refused_by[256]; /* the rule, or "" */
    char reason[512];
};

struct connection {
    LIST_ENTRY(connection) link;
    struct gateway *gateway;
    int64_t id;
    uint32_t process, pid;

    struct destination to;
    uint16_t port;
    char address[IP_TEXT_SIZE]; /* the server's real one, or "" */
    char name[HOST_SIZE];       /* `to.host`, or the name that TLS asked of that address */
    struct host_treatment treatment;

    struct stream job, server;
    void *dialing;
    bool without_tls;          /* as in origin_link */
    const char *proxy_headers; /* likewise */
    int tls_result;            /* likewise */
    struct hello hello;
    bool secure; /* the job speaks TLS to the gateway */

    enum phase phase;
    struct watch *timer;
    int waits;      /* how often the timer has fired in this phase */
    bool undecided; /* relaying, though `opening` may yet turn out to be HTTP or TLS */
    struct buf opening;
    struct http_session *http;

    bool announced; /* net.connect is on the tape */
    struct outcome outcome;
    uint64_t bytes_sent, bytes_received;
};

void connection_accept(struct gateway *g, int fd, const struct sockaddr *from); /* takes `fd` */
void connection_adopt(struct gateway *g, int fd, const struct gateway_call *call);
void connections_hurry(struct gateway *g);   /* closes those with nothing left to deliver */
void connections_abandon(struct gateway *g); /* closes all */

/* For the protocols that run on a connection. */

/* A NULL `rule` makes it a failure rather than a refusal. */
PRINTF_LIKE(3, 4) struct outcome outcome_of(int result, const char *rule, const char *fmt, ...);
struct event connection_event(const struct connection *c, enum event_kind kind);
/* Sets the result, and the fields that say who the peer is and what was decided. */
void connection_describe(const struct connection *c, const struct outcome *o, struct event *e);
void connection_announce(struct connection *c);
void connection_record_close(struct connection *c);

/* Whether the job may ask this connection for `host`, by SNI or by Host. */
bool connection_serves(const struct connection *c, const char *host);
struct host_treatment connection_treatment(const struct connection *c, const char *host);
/* Counts bytes that are about to leave; false, with a refusal, past the upload budget. */
bool connection_spend(struct connection *c, size_t len, struct outcome *refusal);

void connection_enter(struct connection *c, enum phase phase);
void connection_close(struct connection *c); /* once the job has what is queued for it */
void connection_reset(struct connection *c, struct outcome outcome); /* at once */

/* The phases before HTTP or relaying. Each does what it can, and says whether it did anything. */
bool opening_sniff(struct connection *c);
bool opening_hello(struct connection *c);
bool opening_server_tls(struct connection *c);
bool opening_job_tls(struct connection *c);
/* Whether `more` may be relayed after what came before it. If not, resets the connection. */
bool opening_permits(struct connection *c, struct span more);
