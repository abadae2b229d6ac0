/* The empty tables of one new tape, which can be made before anything is known of its run. */
#pragma once

#include "base/cleanup.h"
#include "store/run_info.h"

struct blank_tape;

int blank_tape_new(struct blank_tape **out, struct error *err);
void blank_tape_free(struct blank_tape *b); /* accepts NULL */
DEFINE_DROP(blank_tape_drop, struct blank_tape *, blank_tape_free)

/* Appends the file of a tape with no events yet. Only free may follow. */
int blank_tape_fill(struct blank_tape *b, const struct run_start *start, struct span start_json,
                    struct buf *image, struct error *err);
