/* Turns what a person asked to erase into hashes. */
#pragma once

#include "store/retention/refs.h"
#include "store/retention/retention.h"

/* A zeroed one is empty. Both maps are sets of hashes. */
struct choice {
    struct map chosen;
    struct map searched; /* for the texts, so that nothing is read twice */
};

/* Adds what the options choose on one tape. */
int choice_add(struct choice *c, struct tape *t, const struct erase_options *options,
               struct error *err);
void choice_free(struct choice *c);
