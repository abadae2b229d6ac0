/* Read-only SQL from a user, over the plain tables of one run or of all. */
#pragma once

#include "store/catalog/catalog.h"
#include "store/tape.h"

struct query;

enum value_type {
    VALUE_NULL,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_TEXT,
};

/* Valid until the next call. */
struct query_value {
    enum value_type type;
    struct span text; /* of every type but NULL; masked; a blob is text, in hex */
    int64_t integer;
    double real;
};

struct query_options {
    struct tape *tape; /* NULL for all runs */
    int64_t cpu_limit_ns;
    const struct store_observer *observer;
};

/* A bad query fails with -EINVAL and SQLite's message; `error_offset` gets its place, or -1. */
int query_start(struct store *store, const char *sql, const struct query_options *options,
                struct query **out, int *error_offset, struct error *err);
void query_free(struct query *q);
DEFINE_DROP(query_drop, struct query *, query_free)

size_t query_column_count(const struct query *q);
/* No two are the same: a second `path` is `path_2`. */
const char *query_column_name(const struct query *q, size_t column);
/* 1 with a row, 0 at the end, -ETIMEDOUT past the limit. */
int query_next(struct query *q, struct error *err);
struct query_value query_value(struct query *q, size_t column);

/* Appends a line for each table that a query can name: its name, then its columns. */
void query_describe_tables(struct buf *out);
