/*
 * A tape as a file. While it is written it is in WAL mode, so that readers never hold the writer
 * up, and the writer holds an flock on the -wal file, which tells running from interrupted. (That
 * file, because closing any descriptor of the others would drop SQLite's own locks.)
 */
#pragma once

#include "base/buf.h"
#include "store/db.h"
#include "store/run_info.h"
#include "store/store.h"

/* Appends the file that a database in memory would be in WAL mode. */
void db_image(sqlite3 *memory, struct buf *out);

/* Makes the tape appear whole, and points `last` at it. Returns the descriptor with the lock. */
int tape_file_create(struct store *store, const struct run_start *start, struct span image,
                     struct error *err);
/*
 * Closes `*db` and folds the journal in, so that the tape is one file, and syncs it. If a reader
 * will not let go, the journal stays, and is synced too.
 */
int tape_file_finish(struct store *store, sqlite3 **db, struct error *err);

bool tape_file_is_running(const char *path);
/* Opens for reading, also on read-only media, and checks that it is a tape of a known format. */
int tape_file_open(const char *path, sqlite3 **out, struct error *err);
