/* Ed25519 keys. The store's own is key.pem (PKCS #8, mode 0600), with its public half in key.pub.
 */
#pragma once

#include "base/buf.h"
#include "base/hash.h"
#include "store/store.h"

enum {
    KEY_BYTES = 32,
    SIGNATURE_BYTES = 64,
};

struct public_key {
    uint8_t bytes[KEY_BYTES];
};

struct key;

/* The store's signing key, made on first use. Of several processes that race, all get the same. */
int key_open(struct store *store, struct key **out, struct error *err);
void key_free(struct key *k);
DEFINE_DROP(key_drop, struct key *, key_free)

const struct public_key *key_public(const struct key *k);
int key_sign(const struct key *k, struct span message, uint8_t signature[SIGNATURE_BYTES],
             struct error *err);
bool key_verify(const struct public_key *key, struct span message, struct span signature);

/* The public half of the store's key, without making one: -ENOENT if there is none yet. */
int key_of_store(struct store *store, struct public_key *out, struct error *err);
/* Replaces the store's key with a new one. What the old one signed needs it to be trusted. */
int key_replace(struct store *store, struct key **out, struct error *err);

/* `name` is 64 hex digits, or a file that holds them or a PEM public key. */
int public_key_read(const char *name, struct public_key *out, struct error *err);
void public_key_pem(const struct public_key *key, struct buf *out); /* appends */

static inline bool public_key_equal(const struct public_key *a, const struct public_key *b)
{
    return memcmp(a->bytes, b->bytes, KEY_BYTES) == 0;
}
