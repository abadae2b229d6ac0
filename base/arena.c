/* Cuts slabs into objects. The first word of a slab, or of a spare object, links it to the next. */
#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

enum {
    SLAB_BYTES = 64 << 10
};

/* The address sanitizer watches only what comes from malloc. */
#ifdef __SANITIZE_ADDRESS__
#define FITS(grains) 0
#else
#define FITS(grains) ((grains) < ARENA_SIZES)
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

void *arena_take(struct arena *a, size_t size)
{
    size_t grains = howmany(size, ARENA_GRAIN);

    if (!FITS(grains))
        return mem_alloc(size);
    if (a->spare[grains])
        return memset(pop(&a->spare[grains]), 0, size);
    if (a->room < grains * ARENA_GRAIN) {
        push(&a->slabs, mem_resize(NULL, SLAB_BYTES, 1));
        a->room = SLAB_BYTES - ARENA_GRAIN;
    }
    char *object = (char *)a->slabs + SLAB_BYTES - a->room;

    a->room -= grains * ARENA_GRAIN;
    return memset(object, 0, size);
}

void arena_give(struct arena *a, void *object, size_t size)
{
    size_t grains = howmany(size, ARENA_GRAIN);

    if (!FITS(grains))
        free(object);
    else
        push(&a->spare[grains], object);
}

void arena_free(struct arena *a)
{
    while (a->slabs)
        free(pop(&a->slabs));
    *a = (struct arena){ 0 };
}
