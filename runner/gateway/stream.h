/*
 * One TCP socket, plain or under TLS, with a bounded buffer each way. Each direction ends on its
 * own, which protocols that half-close rely on.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/buf.h"
#include "runner/loop.h"

enum {
    STREAM_BUFFER_BYTES = 128 * 1024
};

struct byte_queue {
    struct buf bytes;
    size_t taken;
};

/* A zeroed stream is closed. */
struct stream {
    int fd;
    SSL *tls;
    struct watch *readable, *writable, *next_turn;
    watch_fn *notify; /* after any input, output or error; it may close the stream */
    void *context;
    struct byte_queue in, out;

    bool handshaking;
    bool ended;      /* nothing more will arrive */
    int read_error;  /* why, unless the peer closed in order */
    int write_error; /* from then on, output is dropped */
    const char *tls_problem;

    bool tls_needs_room; /* TLS must write before it can go on reading */
    bool tls_unread;     /* input waits inside TLS, where the loop cannot see it */
    bool end_wanted, end_sent;
};

void stream_open(struct stream *s, struct loop *loop, int fd, watch_fn *notify, void *context);
/* With `reset` the peer sees an error, not an end. */
void stream_close(struct stream *s, bool reset);
/* Takes `tls`, and starts its handshake on the input so far. */
void stream_start_tls(struct stream *s, SSL *tls);

struct span stream_input(const struct stream *s); /* valid until the loop runs again */
void stream_consume(struct stream *s, size_t len);
bool stream_exhausted(const struct stream *s); /* ended, and all input consumed */

/* Output always queues: the writer holds back while there is no room. */
bool stream_has_room(const struct stream *s);
void stream_write(struct stream *s, struct span bytes);
void stream_end(struct stream *s);   /* once the queue is sent */
bool stream_flush(struct stream *s); /* says whether the queue shrank */
bool stream_flushed(const struct stream *s);

/* Call before returning to the loop: waits for what the stream now needs. */
void stream_wait(struct stream *s);
