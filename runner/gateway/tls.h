/* TLS towards the job and towards real servers. */
#pragma once

#include "base/strlist.h"
#include "runner/gateway/authority.h"
#include "runner/policy/host.h"

struct tls;

/* Trusts the system's authorities and those in `ca_files`, which it appends to `pem`. */
int tls_new(const struct strlist *ca_files, struct buf *pem, struct tls **out, struct error *err);
void tls_free(struct tls *t); /* accepts NULL */

struct hello {
    char name[HOST_SIZE]; /* the normalised SNI, or "" */
    /* Those offered by ALPN that the gateway can carry, each after its length. */
    unsigned char protocols[255];
    size_t protocols_len;
    bool needs_http2;
};

/* Reads a ClientHello from the start of a connection: 0, -EAGAIN for more, or -EBADMSG. */
int tls_read_hello(struct tls *t, struct span input, struct hello *out);

/* Each gives NULL on failure. The handshake of the first fails unless the server proves `host`. */
SSL *tls_to_server(struct tls *t, const char *host, const struct hello *hello);
/* `hello` must outlive the handshake. Its first protocol, if any, is the one agreed. */
SSL *tls_to_job(struct tls *t, struct authority *a, const char *host, struct hello *hello);
/* Leaves in `hello` only the protocol that the server chose. */
void tls_adopt_protocol(const SSL *server, struct hello *hello);
