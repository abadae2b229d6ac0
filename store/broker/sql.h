/* Cached statements with their values. For store/broker/ alone. */
#pragma once

#include "base/map.h"
#include "store/broker/state.h"
#include "store/db.h"

struct broker_db {
    struct store *store;
    sqlite3 *sqlite;
    struct map statements; /* by the address of their text */
};

struct sql_value {
    bool is_text;
    const char *text; /* NULL binds NULL */
    int64_t number;
};

struct sql {
    const char *text; /* a literal */
    const struct sql_value *values;
};

/* SQL("... ?1 ... ?2", TEXT(a), INT(b)): as many values as the statement has parameters. */
#define SQL(literal, ...) \
    ((struct sql){ literal, (const struct sql_value[]){ {}, __VA_ARGS__ } + 1 })
#define TEXT(value) \
    { \
        .is_text = true, .text = (value) \
    }
#define INT(value) \
    { \
        .number = (value) \
    }

/* The columns of one row, taken in order. */
struct sql_row {
    sqlite3_stmt *stmt;
    int next;
};

int64_t sql_take_int(struct sql_row *row);
char *sql_take_dup(struct sql_row *row);    /* NULL for NULL */
json_t *sql_take_json(struct sql_row *row); /* NULL for NULL */
void sql_take_into(struct sql_row *row, char *out, size_t size);
#define SQL_TAKE_TEXT(row, array) sql_take_into(row, array, sizeof(array))

typedef void sql_row_fn(struct sql_row *row, void *context);

/* Returns how many rows there were. `read` must not use the database. */
int sql_rows(struct broker_db *db, struct sql sql, sql_row_fn *read, void *context,
             struct error *err);
/* Returns how many rows it changed. */
int sql_change(struct broker_db *db, struct sql sql, struct error *err);
/* The first column of the only row; `out` stays as it is without one. */
int sql_int(struct broker_db *db, struct sql sql, int64_t *out, struct error *err);

enum sql_durability {
    SQL_SYNCED,
    SQL_UNSYNCED, /* survives a killed process, but perhaps not a power cut */
};

int sql_begin(struct broker_db *db, enum sql_durability durability, struct error *err);
/* Commits, or rolls back if `rc` is an error. Returns `rc` unless the commit fails. */
int sql_end(struct broker_db *db, int rc, struct error *err);

/* Adds to, or takes from, what a tenant is said to store. */
int sql_charge_storage(struct broker_db *db, const char *tenant, int64_t bytes, struct error *err);
int sql_charge_cpu(struct broker_db *db, const char *tenant, int64_t cpu_ms, struct error *err);
