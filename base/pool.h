/* Memory for very many small objects, without malloc's header and rounding. For one thread. */
#pragma once

#include <stddef.h>

enum {
    POOL_GRAIN = 8, /* and so the alignment */
    POOL_SIZES = 17,
};

/* A zeroed pool is empty. */
struct pool {
    void *spare[POOL_SIZES]; /* lists, by size in grains */
    void *slabs;             /* a list, newest first */
    size_t room;             /* at the end of the newest */
};

void *pool_take(struct pool *p, size_t size); /* zeroed; `size` is not 0 */
void pool_give(struct pool *p, void *object, size_t size);
void pool_free(struct pool *p); /* once all is given back */
