/*
 * The connection between a pod and its broker: TLS 1.3 whose pre-shared key is the token of one run
 * and whose identity is that run's ID. Each end thus proves itself to the other, and the token
 * never crosses the network. The broker answers with one byte, and frames follow.
 */
#pragma once

#include <event2/bufferevent.h>
#include <openssl/ssl.h>

#include "base/hash.h"
#include "store/run_info.h"

enum line_answer {
    LINE_ADMITTED = 'A',
    LINE_NOT_NOW = 'W', /* no such run waits, but a broker that has just started may come to it */
    LINE_SPENT = 'S',   /* the run has been claimed */
};

/* Gives the token of a run. */
typedef struct hash line_token_fn(void *context, const char *run);

/* What a session needs to know; it must last through the handshake. */
struct line_keys {
    line_token_fn *token;
    void *context;
    char run[RUN_ID_LEN + 1]; /* a client sets it, and a server learns it */
};

SSL_CTX *line_tls_new(void);                             /* for either end; NULL on failure */
SSL *line_session(SSL_CTX *tls, struct line_keys *keys); /* likewise */

struct splice;

/*
 * Copies each way, at the reader's pace. When one end closes, the other gets what was read before
 * that, and then `on_end` is called, which must free the splice. Takes both ends.
 */
struct splice *splice_new(struct bufferevent *a, struct bufferevent *b,
                          void (*on_end)(void *context), void *context);
void splice_free(struct splice *s); /* accepts NULL */
