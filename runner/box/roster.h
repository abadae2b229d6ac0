/*
 * The processes of a box, from one tape to the next. The recorder numbers them over the box's whole
 * life, but each tape numbers its own from 1, and must say what those that it inherits are.
 */
#pragma once

#include "base/map.h"
#include "store/sink.h"

/* A zeroed one is empty. */
struct roster {
    struct map members; /* by the recorder's number */
    uint32_t count;     /* on this tape */
    bool announced;
    int64_t peak_memory_bytes; /* of the largest process that ended on this tape */
};

/* Emits `e` with the tape's numbers, and around the tape's first event the inherited processes. */
int roster_emit(struct roster *r, struct sink *tape, struct event *e);
void roster_next_tape(struct roster *r);
void roster_free(struct roster *r);
