/* Merkle tree hashing, as in RFC 9162, section 2.1. */
#include "store/ledger/merkle.h"

#include "base/mem.h"

static struct hash hash_parts(uint8_t prefix, struct span first, struct span second)
{
    struct hasher h;

    hasher_start(&h);
    hasher_add(&h, &prefix, 1);
    hasher_add(&h, first.data, first.len);
    hasher_add(&h, second.data, second.len);
    return hasher_finish(&h);
}

static struct hash node(const struct hash *left, const struct hash *right)
{
    return hash_parts(1, span_from(left, HASH_BYTES), span_from(right, HASH_BYTES));
}

struct hash merkle_leaf(struct span data)
{
    return hash_parts(0, data, span_of(""));
}

void merkle_add(struct merkle *tree, const struct hash *leaf)
{
    struct hash carry = *leaf;
    unsigned level = 0;

    for (; tree->size >> level & 1; level++)
        carry = node(&tree->peaks[level], &carry);
    tree->peaks[level] = carry;
    tree->size++;
}

struct hash merkle_root(const struct merkle *tree)
{
    if (tree->size == 0)
        return hash_of("", 0);
    unsigned level = (unsigned)__builtin_ctzll(tree->size);
    struct hash root = tree->peaks[level];

    while (++level < COUNT_OF(tree->peaks))
        if (tree->size >> level & 1)
            root = node(&tree->peaks[level], &root);
    return root;
}
