/*
 * Derives the plain tables from the events. The writer runs it, and verify runs it again. The rows
 * depend on the events alone, never on when they are flushed.
 */
#pragma once

#include "store/row.h"
#include "store/run_info.h"
#include "store/tree.h"

struct tables;

/* The tables must exist, empty, in `schema`. Both it and `start` are borrowed. */
struct tables *tables_new(sqlite3 *db, const char *schema, const struct run_start *start);
void tables_free(struct tables *t);
DEFINE_DROP(tables_drop, struct tables *, tables_free)

/* A failure to write sticks, and shows in the status and at the next flush. */
void tables_add(struct tables *t, const struct event *e);
int tables_status(const struct tables *t, struct error *err);
/* Brings every table up to date. `end` is NULL until the run has ended, and `changes` empty. */
int tables_flush(struct tables *t, const struct run_end *end, struct error *err);
const struct tree *tables_tree(const struct tables *t);

struct change_counts {
    uint64_t created, modified, deleted;
};

/* Adds a row to `changes` for each change in the tree. */
struct change_counts tables_put_changes(struct rows *r, const struct tree *tree);

/* The hash of a table's rows, as the seal lists it. */
int tables_digest(sqlite3 *db, enum schema_id table, struct hash *out, struct error *err);
