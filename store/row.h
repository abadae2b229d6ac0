/* Writes rows of the plain tables, a value at a time, in the order of the columns. */
#pragma once

#include "store/event.h"
#include "store/schema.h"

/* Start from the first three members. The first failure sticks, in `rc` and `err`. */
struct rows {
    sqlite3 *db;
    const char *schema;
    const char *run_id;
    sqlite3_stmt *inserts[PLAIN_TABLES];
    sqlite3_stmt *current;
    int column;
    int rc;
    struct error err;
};

/* Sets `run_id`. A row of `files` adds to the one there is; any other replaces it. */
void row_begin(struct rows *r, enum schema_id table);
void row_int(struct rows *r, int64_t number);
void row_int_if(struct rows *r, bool present, int64_t number); /* otherwise NULL */
void row_bytes(struct rows *r, struct span text);              /* copies; NULL data is NULL */
void row_text(struct rows *r, const char *text);
void row_hash(struct rows *r, const void *bytes); /* in hex; may be NULL */
void row_field(struct rows *r, const struct event *e, enum event_field field);
void row_end(struct rows *r);

/* 0, or the first failure. */
int rows_status(const struct rows *r, struct error *err);
void rows_free(struct rows *r); /* also serves AUTO */
