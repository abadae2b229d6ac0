/* One request and its response. The tape gets both as the job sent and saw them. */
#pragma once

#include "runner/gateway/connection.h"
#include "runner/gateway/http_reader.h"
#include "runner/gateway/scrub.h"

enum message_state {
    MESSAGE_HEAD,
    MESSAGE_BODY,
    MESSAGE_DONE,
};

struct message {
    enum message_state state;
    struct http_reader reader;
    enum content_keep keep;
    struct sink_content *body; /* from its first byte */
    struct scrubber *frames;   /* in front of `body`, for a WebSocket */
    bool redacted;
    struct exchange *exchange;
};

struct exchange {
    struct connection *connection;
    int64_t id; /* 0 until a request's head is in */
    struct message request, response;
    const char *method;
    char host[HOST_SIZE];
    struct buf url;
    struct network_decision decision;
    bool reported; /* net.http is on the tape */

    bool wants_upgrade, tunnel;
    bool scrubs;               /* secrets go to this host, so they may come back from it */
    struct scrubber *scrubber; /* in front of the job */
    bool inflates, sends_chunks;
    bool keep_alive;
};

/* exchange.c: the record. */

void exchange_start(struct exchange *x, struct connection *c);
/* Records what is still open, with `result` if it was cut short, and leaves `x` zeroed. */
void exchange_end(struct exchange *x, const struct outcome *outcome);
void exchange_number(struct exchange *x);
void exchange_report(struct exchange *x, unsigned status, const struct outcome *outcome);
void exchange_record_head(struct message *m, struct span head);
void exchange_record_body(struct message *m, struct span bytes);
void exchange_record_frames(struct message *m); /* from now on, the body is a WebSocket's */
void exchange_end_body(struct message *m, int result);
void exchange_send(struct stream *to, struct span body, bool as_chunk);
/* Ends the connection, with an answer of the gateway's own if no response has begun. */
void exchange_refuse(struct exchange *x, unsigned status, struct outcome outcome);

/* request.c and response.c: each takes the next step, and says whether there was one. */

bool request_step(struct exchange *x);
bool response_step(struct exchange *x);
void response_deliver(struct exchange *x, struct span bytes); /* body bytes from the server */
