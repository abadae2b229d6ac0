/* SQLite as the store uses it. For store/ alone: codes become errnos, and errors name the file. */
#pragma once

#include <sqlite3.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/span.h"

DEFINE_DROP(db_drop, sqlite3 *, sqlite3_close_v2)
DEFINE_DROP(stmt_drop, sqlite3_stmt *, sqlite3_finalize)

enum db_mode {
    DB_READ,
    DB_IMMUTABLE, /* reads without locks or journals */
    DB_WRITE,
    DB_CREATE, /* with mode 0600 */
    DB_BULK,   /* DB_WRITE for the only writer of a file in WAL mode, with fewer system calls */
};

/*
 * Opens with the rights of the store's owner, for one thread at a time, and defensively: the file's
 * own triggers and views never run. It waits up to 10 seconds for a lock.
 */
int db_open(const char *path, enum db_mode mode, sqlite3 **out, struct error *err);
/* The error of the call that just failed: -ENOSPC, -EBADMSG, -EBUSY, -EACCES and so on. */
int db_error(sqlite3 *db, struct error *err);
int db_exec(sqlite3 *db, const char *sql, struct error *err);
int db_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **out, struct error *err);
/* 1 with a row. At the end (0) and on an error it resets the statement. */
int db_step(sqlite3_stmt *stmt, struct error *err);
/* The first column of the first row; 0 if there is no row. */
int db_query_int(sqlite3 *db, const char *sql, int64_t *out, struct error *err);

/* The bytes are borrowed until the statement has run. NULL data binds NULL. */
void db_bind_text(sqlite3_stmt *stmt, int index, struct span text);
void db_bind_blob(sqlite3_stmt *stmt, int index, struct span bytes);
/* Text or a blob, valid until the next step. NULL data for NULL. */
struct span db_column(sqlite3_stmt *stmt, int index);
char *db_column_dup(sqlite3_stmt *stmt, int index); /* NULL for NULL */

/*
 * A tape's read-only connection, on which every plain table is current: for an unsealed tape,
 * `changes` is a temporary table that hides the empty one. Name the tables without a schema.
 */
struct tape;
int tape_tables(struct tape *t, sqlite3 **out, struct error *err);
