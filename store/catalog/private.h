/* The catalog's state and tables. For store/ alone. */
#pragma once

#include "base/map.h"
#include "store/catalog/catalog.h"
#include "store/db.h"

/* What a row of `runs` waits for. Stored numbers. */
enum catalog_todo {
    TODO_NOTHING,
    TODO_SEALED, /* its run has just ended */
    TODO_LOOK,   /* it is running, the ledger has news of it, or its file has changed */
};

/* What a term is to a run. Stored numbers. */
enum term_kind {
    TERM_READ = 1,
    TERM_WROTE,
    TERM_EXECUTED,
    TERM_HOST,
    TERM_LABEL,
    TERM_HASH_USED,
    TERM_HASH_WROTE,
};

/*
 * A posting is a batch of runs, a term, and a bit for each of those runs that has it. They are
 * ordered by batch first, so that adding a run touches the few pages of the last batch rather than
 * a page for each term; a search looks once in each batch that a term spans.
 */
enum {
    RUNS_PER_BATCH = 63
};

static inline int64_t slot_bit(int64_t slot)
{
    return INT64_C(1) << (uint64_t)slot % RUNS_PER_BATCH;
}

struct catalog {
    struct store *store;
    struct store_observer observer;
    sqlite3 *db;
    bool temporary;
    bool hurried;          /* at the end of a run: new tapes are taken in without verifying them */
    bool failed;           /* the last error was the catalog's own, and no tape's */
    struct map statements; /* by their SQL */
    struct map reported;   /* IDs that the observer has been told of */
    int wal_pages;
};

/* A statement that stays prepared, reset and with nothing bound. NULL on failure. */
sqlite3_stmt *catalog_statement(struct catalog *c, const char *sql, struct error *err);
/* As db_step, but it accepts NULL and sets `failed`. */
int catalog_step(struct catalog *c, sqlite3_stmt *stmt, struct error *err);
/* Runs a statement whose one parameter, if any, is `number`. Gives its first value, or 0. */
int64_t catalog_run_sql(struct catalog *c, const char *sql, int64_t number, struct error *err);

/* Makes the tables of an empty database; -EBADMSG if it has others. */
int catalog_schema(sqlite3 *db, struct error *err);

/* Also takes in the tables and terms of every run. Searches and queries need that; lists do not. */
int catalog_complete(struct catalog *c, struct error *err);

/* follow.c: each marks rows of `runs` with what they wait for. */
int catalog_follow_ledger(struct catalog *c, struct error *err); /* -ESTALE: not the same ledger */
int catalog_follow_folder(struct catalog *c, struct error *err);

/* index.c */
struct catalog_job {
    int64_t slot;
    char id[RUN_ID_LEN + 1];
    enum catalog_todo todo;
};

/* Reads a tape: its row, and the rest unless it has more events. Damage is noted, and no error. */
int catalog_index(struct catalog *c, const struct catalog_job *job, uint64_t max_events,
                  struct error *err);
/* Removes all but the row. */
int catalog_forget(struct catalog *c, int64_t slot, struct error *err);

/* terms.c */
struct tape;
int catalog_add_terms(struct catalog *c, struct tape *t, int64_t slot, struct error *err);
