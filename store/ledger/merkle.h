/* The root of an RFC 9162 Merkle tree, computed leaf by leaf in constant memory. */
#pragma once

#include "base/hash.h"

/* A zeroed tree is empty. It owns nothing and may be copied. */
struct merkle {
    uint64_t size;
    struct hash peaks[64]; /* where bit N of `size` is set, the root of a full subtree of 2^N */
};

struct hash merkle_leaf(struct span data);
void merkle_add(struct merkle *tree, const struct hash *leaf);
struct hash merkle_root(const struct merkle *tree);
