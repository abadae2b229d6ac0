/* Searches a tape's arguments, paths, hosts and output in slices, and flags matches in the index.
 */
#pragma once

#include "store/tape.h"
#include "tui/index.h"

/* A zeroed search looks for nothing. */
struct search {
    struct buf query;
    struct seqs matches;
    uint32_t done; /* events searched */
    struct tape_cursor *cursor;
    struct buf tails[3]; /* the end of each stream, since a match may span two pieces */
};

void search_start(struct search *s, struct index *x, struct span query);
bool search_is_busy(const struct search *s, const struct index *x);
/* Goes on until a CLOCK_MONOTONIC time, or to the end of the index. */
void search_step(struct search *s, struct index *x, struct tape *t, int64_t deadline_ns);
void search_free(struct search *s);
