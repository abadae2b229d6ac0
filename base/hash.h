/* SHA-256 and hexadecimal. */
#pragma once

#include <stdint.h>

#include "base/span.h"

enum {
    HASH_BYTES = 32,
    HASH_HEX_SIZE = 2 * HASH_BYTES + 1
};

struct hash {
    uint8_t bytes[HASH_BYTES];
};

/* A running digest. It owns nothing and may be copied. */
struct hasher {
    uint64_t state[14];
};

void hasher_start(struct hasher *h);
void hasher_add(struct hasher *h, const void *data, size_t len);
struct hash hasher_finish(struct hasher *h);
struct hash hash_of(const void *data, size_t len);

static inline bool hash_equal(const struct hash *a, const struct hash *b)
{
    return memcmp(a->bytes, b->bytes, HASH_BYTES) == 0;
}

/* Writes 2 * len lowercase digits and a NUL, and returns `out`. */
char *hex_encode(const void *data, size_t len, char *out);
/* False unless `text` is exactly 2 * len digits, of either case. */
bool hex_decode(struct span text, void *out, size_t len);
