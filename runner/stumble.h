/* Guesses which hidden paths a failed job wanted. */
#pragma once

#include "runner/namespace/sandbox.h"

struct stumble_clues {
    const struct strlist *missing; /* paths that it could not open, the latest first */
    struct span output;            /* its last words */
    char *const *argv;
};

/* A new list, of a few {"path", "flag"} at most. */
json_t *stumble_find(const struct sandbox *sandbox, const struct stumble_clues *clues);
