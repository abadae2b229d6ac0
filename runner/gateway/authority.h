/* The certificate authority of one run. Its key lives in this process's memory and nowhere else. */
#pragma once

#include <openssl/ssl.h>

#include "base/buf.h"

struct authority;

int authority_new(struct authority **out, struct error *err);
void authority_free(struct authority *a); /* accepts NULL */

/* Gives `tls` a certificate and key for this name or address. */
bool authority_certify(struct authority *a, const char *host, SSL *tls);
void authority_add_pem(const struct authority *a, struct buf *out);

void certificate_add_pem(const X509 *certificate, struct buf *out);
