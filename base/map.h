/* A hash map from bytes to pointers, in insertion order. Safe against chosen keys. */
#pragma once

#include "base/span.h"

/* A zeroed map is empty. */
struct map {
    struct map_entry *head;
};

/* The key for a plain value such as an integer or a struct without padding. */
#define MAP_KEY(lvalue) span_from(&(lvalue), sizeof(lvalue))

void *map_get(const struct map *m, struct span key); /* NULL when absent */
void *map_put(struct map *m, struct span key,
              void *value);                       /* copies the key; gives the old value */
void *map_remove(struct map *m, struct span key); /* gives the old value */
size_t map_count(const struct map *m);
void map_clear(struct map *m, void (*release)(void *value)); /* `release` may be NULL */

/* The keyed hash, for a table that cannot afford a map's 90 bytes or so for each entry. */
size_t map_hash(struct span key);

/* Start from a zeroed iterator. The entry just returned may be removed. */
struct map_iter {
    struct span key; /* followed by a NUL */
    void *value;
    struct map_entry *next;
    bool started;
};

bool map_next(const struct map *m, struct map_iter *it);
