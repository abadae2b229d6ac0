/* Open addressing, in which a slot of zeros is empty. */
#include "store/hash_set.h"

#include <stdlib.h>
#include <sys/auxv.h>

#include "base/mem.h"

enum {
    MAX_SLOTS = 1 << 18 /* 8 MiB */
};

static const struct hash empty;

/* A job can search for contents whose hashes share some bits, so the slot depends on a secret. */
static struct hash *slot_for(const struct hash_set *s, const struct hash *hash)
{
    uint64_t word, secret;

    memcpy(&word, hash->bytes, sizeof(word));
    memcpy(&secret, (const char *)getauxval(AT_RANDOM) + 8, sizeof(secret));
    for (size_t at = word * (secret | 1) >> 40;; at++) {
        struct hash *slot = &s->slots[at & (s->size - 1)];

        if (hash_equal(slot, hash) || hash_equal(slot, &empty))
            return slot;
    }
}

bool hash_set_has(const struct hash_set *s, const struct hash *hash)
{
    return s->size && !hash_equal(slot_for(s, hash), &empty);
}

static void grow(struct hash_set *s)
{
    struct hash_set old = *s;

    s->size = MAX(4 * old.size, 64);
    s->slots = mem_alloc(s->size * sizeof(*s->slots));
    for (size_t i = 0; i < old.size; i++)
        if (!hash_equal(&old.slots[i], &empty))
            *slot_for(s, &old.slots[i]) = old.slots[i];
    free(old.slots);
}

void hash_set_add(struct hash_set *s, const struct hash *hash)
{
    if (s->count >= s->size / 4 * 3) {
        if (s->size == MAX_SLOTS)
            return;
        grow(s);
    }
    struct hash *slot = slot_for(s, hash);

    s->count += hash_equal(slot, &empty);
    *slot = *hash;
}

void hash_set_free(struct hash_set *s)
{
    free(s->slots);
    *s = (struct hash_set){ 0 };
}
