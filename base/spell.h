/* Finds the word that was probably meant. */
#pragma once

#include <stddef.h>

/* Start from { .typed = WORD }, offer each valid word, then read `best`: NULL if none is near. */
struct spelling {
    const char *typed;
    const char *best;
    size_t distance;
};

void spelling_offer(struct spelling *s, const char *word);
