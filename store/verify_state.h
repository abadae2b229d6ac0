/* What the parts of verify.h share. */
#pragma once

#include "store/hash_set.h"
#include "store/tables.h"
#include "store/tape_private.h"
#include "store/verify.h"

struct check {
    struct tape *tape;
    const struct verify_options *options;
    struct verify_report *report;
    struct error *err;
    sqlite3 *expected; /* a temporary database of the plain tables as the events give them */
    struct tables *tables;
    bool events_unreliable;   /* so those tables say nothing */
    struct hash_set contents; /* already checked */
    struct hash_set chunks;
    struct hasher output;
    uint64_t output_bytes;
    bool output_lost;
    uint64_t done, total; /* for progress, in bytes */
};

PRINTF_LIKE(2, 3) void verify_problem(struct check *c, const char *fmt, ...);
/* Turns damage that stopped a step into a problem; any other failure stays one. */
int verify_absorb(struct check *c, int rc);
void verify_advance(struct check *c, uint64_t bytes);

/* The content of one event. Then, at the end, the chunks that no event led to. */
int verify_content(struct check *c, const struct event *e);
int verify_other_chunks(struct check *c);
void verify_find_file(struct check *c);

int verify_table(struct check *c, enum schema_id table);
