/* A growing list of event numbers, or of other indexes. A zeroed one is empty. */
#pragma once

#include <stdint.h>

#include "base/cleanup.h"
#include "base/mem.h"

struct seqs {
    uint32_t *items;
    size_t count;
};

static inline void seqs_add(struct seqs *s, uint32_t seq)
{
    *ARRAY_PUSH(s->items, s->count) = seq;
}

static inline void seqs_free(struct seqs *s)
{
    free(TAKE(s->items));
    s->count = 0;
}

/* How many items of an ascending list are at most `seq`. */
static inline size_t seqs_through(const struct seqs *s, uint32_t seq)
{
    size_t low = 0, high = s->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (s->items[middle] <= seq)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The nearest item after `seq` (`step` 1) or before it (-1); 0 when there is none. */
static inline uint32_t seqs_next(const struct seqs *s, uint32_t seq, int step)
{
    size_t at = seqs_through(s, step > 0 || seq == 0 ? seq : seq - 1);

    if (step > 0)
        return at < s->count ? s->items[at] : 0;
    return at > 0 ? s->items[at - 1] : 0;
}
