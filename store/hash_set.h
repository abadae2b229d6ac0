/* A compact set of SHA-256 hashes, of bounded size: once full, it takes no more. */
#pragma once

#include "base/hash.h"

/* A zeroed set is empty. */
struct hash_set {
    struct hash_mark *slots;
    size_t size, count;
};

bool hash_set_has(const struct hash_set *s, const struct hash *hash);
void hash_set_add(struct hash_set *s, const struct hash *hash);
void hash_set_free(struct hash_set *s); /* also serves AUTO */
