/* Cuts slabs into objects. The first word of a slab, or of a spare object, links it to the next. */
#include "base/pool.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

enum {
    SLAB_BYTES = 64 << 10
};

/* The address sanitizer watches only what comes from malloc. */
#ifdef __SANITIZE_ADDRESS__
#define MAX_GRAINS 0
#else
#define MAX_GRAINS (POOL_SIZES - 1)
#endif

static void push(void **list, void *item)
{
    memcpy(item, list, sizeof(*list));
    *list = item;
}

static void *pop(void **list)
{
    void *item = *list;

    memcpy(list, item, sizeof(*list));
    return item;
}

void *pool_take(struct pool *p, size_t size)
{
    size_t grains = howmany(size, POOL_GRAIN);

    if (size > MAX_GRAINS * POOL_GRAIN)
        return mem_alloc(size);
    if (p->spare[grains])
        return memset(pop(&p->spare[grains]), 0, size);
    if (p->room < grains * POOL_GRAIN) {
        push(&p->slabs, mem_resize(NULL, SLAB_BYTES, 1));
        p->room = SLAB_BYTES - POOL_GRAIN;
    }
    char *object = (char *)p->slabs + SLAB_BYTES - p->room;

    p->room -= grains * POOL_GRAIN;
    return memset(object, 0, size);
}

void pool_give(struct pool *p, void *object, size_t size)
{
    size_t grains = howmany(size, POOL_GRAIN);

    if (size > MAX_GRAINS * POOL_GRAIN)
        free(object);
    else
        push(&p->spare[grains], object);
}

void pool_free(struct pool *p)
{
    while (p->slabs)
        free(pop(&p->slabs));
    *p = (struct pool){ 0 };
}
