/* Memory for very many small objects, without malloc's header and rounding. For one thread. */
#pragma once

#include <stddef.h>

enum {
    ARENA_GRAIN = 8, /* and so the alignment */
    ARENA_SIZES = 17,
};

/* A zeroed arena is empty. */
struct arena {
    void *spare[ARENA_SIZES]; /* lists, by size in grains */
    void *slabs;              /* a list, newest first */
    size_t room;              /* at the end of the newest */
};

void *arena_take(struct arena *a, size_t size); /* zeroed; `size` is not 0 */
void arena_give(struct arena *a, void *object, size_t size);
void arena_free(struct arena *a); /* once all is given back */
