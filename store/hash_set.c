/*
 * Open addressing over marks of 128 bits, in which a slot of zeros is empty. A job can search for
 * contents whose hashes share some bits, so the mark depends on a seed that it cannot know.
 */
#include "store/hash_set.h"

#include <stdlib.h>
#include <sys/auxv.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/mem.h"

enum {
    MAX_SLOTS = 1 << 18 /* 4 MiB */
};

struct hash_mark {
    uint64_t low, high; /* `high` is never 0 */
};

static struct hash_mark mark_of(const struct hash *hash)
{
    uint64_t seed = XXH3_64bits((const void *)getauxval(AT_RANDOM), 16);
    XXH128_hash_t mixed = XXH3_128bits_withSeed(hash->bytes, HASH_BYTES, seed);

    return (struct hash_mark){ mixed.low64, mixed.high64 | 1 };
}

static struct hash_mark *slot_for(const struct hash_set *s, struct hash_mark mark)
{
    for (size_t at = mark.low;; at++) {
        struct hash_mark *slot = &s->slots[at & (s->size - 1)];

        if (!slot->high || (slot->low == mark.low && slot->high == mark.high))
            return slot;
    }
}

bool hash_set_has(const struct hash_set *s, const struct hash *hash)
{
    return s->size && slot_for(s, mark_of(hash))->high;
}

static void grow(struct hash_set *s)
{
    struct hash_set old = *s;

    s->size = MAX(4 * old.size, 64);
    s->slots = mem_alloc(s->size * sizeof(*s->slots));
    for (size_t i = 0; i < old.size; i++)
        if (old.slots[i].high)
            *slot_for(s, old.slots[i]) = old.slots[i];
    free(old.slots);
}

void hash_set_add(struct hash_set *s, const struct hash *hash)
{
    if (s->count >= s->size / 4 * 3) {
        if (s->size == MAX_SLOTS)
            return;
        grow(s);
    }
    struct hash_mark mark = mark_of(hash), *slot = slot_for(s, mark);

    s->count += !slot->high;
    *slot = mark;
}

void hash_set_free(struct hash_set *s)
{
    free(s->slots);
    *s = (struct hash_set){ 0 };
}
