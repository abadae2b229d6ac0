/* A hash map on uthash, keyed by XXH3 under a seed that a job cannot know. */
#include "base/map.h"

#include <stdint.h>
#include <sys/auxv.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/mem.h"

static uint64_t seed(void)
{
    uint64_t words[2];

    memcpy(words, (const void *)getauxval(AT_RANDOM), sizeof(words));
    return words[0] ^ words[1];
}

static uint64_t process_seed;

__attribute__((constructor)) static void choose_seed(void)
{
    process_seed = seed();
}

size_t map_hash(struct span key)
{
    return XXH3_64bits_withSeed(key.data, key.len, process_seed);
}

#define HASH_FUNCTION(key, len, out) ((out) = (unsigned)map_hash(span_from(key, len)))
#include <uthash.h>

struct map_entry {
    UT_hash_handle hh;
    void *value;
    char key[];
};

static struct map_entry *find(const struct map *m, struct span key)
{
    struct map_entry *entry = NULL;

    HASH_FIND(hh, m->head, key.data ? key.data : "", key.len, entry);
    return entry;
}

void *map_get(const struct map *m, struct span key)
{
    struct map_entry *entry = find(m, key);

    return entry ? entry->value : NULL;
}

void *map_put(struct map *m, struct span key, void *value)
{
    struct map_entry *entry = find(m, key);

    if (!entry) {
        entry = mem_alloc(sizeof(*entry) + key.len + 1);
        if (key.len)
            memcpy(entry->key, key.data, key.len);
        HASH_ADD_KEYPTR(hh, m->head, entry->key, key.len, entry);
    }
    void *old = entry->value;

    entry->value = value;
    return old;
}

void *map_remove(struct map *m, struct span key)
{
    struct map_entry *entry = find(m, key);

    if (!entry || !m->head)
        return NULL;
    void *old = entry->value;

    HASH_DELETE(hh, m->head, entry);
    free(entry);
    return old;
}

size_t map_count(const struct map *m)
{
    return HASH_COUNT(m->head);
}

void map_clear(struct map *m, void (*release)(void *value))
{
    struct map_entry *entry = m->head;

    HASH_CLEAR(hh, m->head);
    while (entry) {
        struct map_entry *next = entry->hh.next;

        if (release)
            release(entry->value);
        free(entry);
        entry = next;
    }
}

bool map_next(const struct map *m, struct map_iter *it)
{
    struct map_entry *entry = it->started ? it->next : m->head;

    it->started = true;
    if (!entry)
        return false;
    it->key = span_from(entry->key, entry->hh.keylen);
    it->value = entry->value;
    it->next = entry->hh.next;
    return true;
}
