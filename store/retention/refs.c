/* Finds references to content, and removes content as store/content.h lays it out. */
#include "store/retention/refs.h"

#include <fcntl.h>

#include "base/mem.h"
#include "store/ledger/lock.h"
#include "store/shared.h"

enum {
    LOCK_TRIES = 150,
    LOCK_PAUSE_US = 20000,
};

int refs_visit(struct tape *t, refs_visit_fn *visit, void *context, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct content_ref ref;
    struct event e;
    int rc = tape_events(t, 1, &cursor, err);

    while (rc == 0 && (rc = tape_next(cursor, &e, err)) > 0)
        rc = event_content(&e, &ref) && ref.kept != KEEP_HASH && ref.size ? visit(context, &e, &ref)
                                                                          : 0;
    return rc;
}

int refs_tombstones(struct tape *t, struct tombstones **out, struct error *err)
{
    sqlite3 *db;
    int rc = tape_tables(t, &db, err);

    return rc < 0 ? rc : tombstones_load(db, tape_start(t)->id, out, err);
}

bool refs_tape_exists(const struct store *store, const char *id)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_tape_path(store, id);

    return faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) == 0 || errno != ENOENT;
}

int refs_unlink_tape(const char *path, struct error *err)
{
    static const char *const suffixes[] = { "", "-wal", "-shm", "-journal" };
    AUTO(store_leave) int rights = store_enter();

    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        AUTO(mem_drop) char *name = mem_printf("%s%s", path, suffixes[i]);

        if (unlink(name) < 0 && errno != ENOENT)
            return error_set(err, errno, "remove %s", name);
    }
    return 0;
}

int refs_open_own(struct store *store, const char *name, struct tape **out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(tape_drop) struct tape *t = NULL;
    int rc = tape_open(store, name, &t, err);

    if (rc < 0)
        return rc;
    AUTO(mem_drop) char *path = store_tape_path(store, tape_start(t)->id);
    AUTO(mem_drop) char *real = realpath(path, NULL);

    if (!real || strcmp(real, tape_path(t)) != 0) {
        rc = error_fail(err, EXDEV, "%s is not a tape of this store", tape_path(t));
        error_remedy(err, "`sandtape import` takes it in.");
        return rc;
    }
    *out = TAKE(t);
    return 0;
}

static int add_hash(sqlite3_stmt *insert, struct span hash, struct error *err)
{
    db_bind_blob(insert, 1, hash);
    return db_step(insert, err);
}

/* Fills a temporary table with `hashes`, and with the chunks of the lists that `lists` selects. */
static int fill(sqlite3 *db, const char *table, const struct map *hashes, const char *lists,
                struct error *err)
{
    AUTO(mem_drop) char *sql = mem_printf("INSERT OR IGNORE INTO temp.%s VALUES (?)", table);
    AUTO(stmt_drop) sqlite3_stmt *insert = NULL;
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    int rc = db_prepare(db, sql, &insert, err);

    for (struct map_iter it = { 0 }; rc == 0 && hashes && map_next(hashes, &it);)
        rc = add_hash(insert, it.key, err);
    if (rc < 0 || !lists || (rc = db_prepare(db, lists, &rows, err)) < 0)
        return rc;
    while (rc >= 0 && (rc = db_step(rows, err)) > 0) {
        struct span list = db_column(rows, 0), run;

        while (rc >= 0 && span_take(&list, sizeof(struct chunk_run), &run))
            rc = add_hash(insert, span_from(run.data, HASH_BYTES), err);
    }
    return rc;
}

static int sum_chunks(sqlite3 *db, const char *condition, uint64_t *out, struct error *err)
{
    AUTO(mem_drop)
    char *sql = mem_printf(
        "SELECT sum(length(data)) FROM main.chunks WHERE sha256 IN loose AND sha256 %s", condition);
    int64_t bytes = 0;
    int rc = db_query_int(db, sql, &bytes, err);

    *out = (uint64_t)bytes;
    return rc;
}

int refs_remove(sqlite3 *db, struct refs_removal *r, struct error *err)
{
    int rc = db_exec(db,
                     "PRAGMA secure_delete = ON;"
                     "CREATE TEMP TABLE doomed(sha256 PRIMARY KEY) WITHOUT ROWID;"
                     "CREATE TEMP TABLE loose(sha256 PRIMARY KEY) WITHOUT ROWID;"
                     "CREATE TEMP TABLE needed(sha256 PRIMARY KEY) WITHOUT ROWID",
                     err);

    if (rc == 0)
        rc = fill(db, "needed", r->needed, NULL, err);
    if (rc == 0 && r->doomed)
        rc = fill(db, "doomed", r->doomed, NULL, err);
    else if (rc == 0)
        rc = db_exec(db,
                     "INSERT INTO doomed SELECT sha256 FROM main.contents"
                     " UNION SELECT sha256 FROM main.chunks EXCEPT SELECT sha256 FROM needed",
                     err);
    if (rc == 0)
        rc = db_exec(db, "INSERT INTO loose SELECT sha256 FROM doomed", err);
    if (rc == 0)
        rc = fill(db, "loose", NULL, "SELECT list FROM main.contents WHERE sha256 IN doomed", err);
    if (rc == 0)
        rc = fill(db, "needed", NULL, "SELECT list FROM main.contents WHERE sha256 NOT IN doomed",
                  err);
    if (rc == 0)
        rc = sum_chunks(db, "NOT IN needed", &r->freed_bytes, err);
    if (rc == 0)
        rc = sum_chunks(db, "IN needed", &r->staying_bytes, err);
    if (rc < 0 || r->dry_run)
        return rc;
    return db_exec(db,
                   "DELETE FROM main.contents WHERE sha256 IN doomed;"
                   "DELETE FROM main.chunks WHERE sha256 IN loose AND sha256 NOT IN needed",
                   err);
}

int refs_compact(sqlite3 *db, struct error *err)
{
    int rc = db_exec(db, "VACUUM", err);

    if (rc == 0 && sqlite3_wal_checkpoint_v2(db, "main", SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL))
        rc = db_error(db, err);
    return rc;
}

/* It polls, since a lock that waited could wait for as long as a box lives. */
int refs_lock_shared(struct store *store, struct error *err)
{
    for (int i = 0; i < LOCK_TRIES; i++) {
        int fd = lock_take(store, SHARED_LOCK, LOCK_EX | LOCK_NB, err);

        if (fd != -EWOULDBLOCK)
            return fd;
        usleep(LOCK_PAUSE_US);
    }
    return error_fail(err, EBUSY, "a run that may need the shared content is under way");
}

int refs_remove_shared(struct store *store, struct refs_removal *r, struct error *err)
{
    AUTO(mem_drop) char *path = store_file(store, SHARED_NAME);
    AUTO(db_drop) sqlite3 *db = NULL;
    int rc = db_open(path, DB_WRITE, &db, err);

    if (rc == -ENOENT)
        return 0;
    if (rc == 0)
        rc = db_exec(db, r->dry_run ? "BEGIN" : "BEGIN IMMEDIATE", err);
    if (rc == 0)
        rc = refs_remove(db, r, err);
    if (rc == 0)
        rc = db_exec(
            db, r->dry_run ? "ROLLBACK" : "DELETE FROM recall WHERE sha256 IN doomed; COMMIT", err);
    return rc < 0 || r->dry_run || !r->freed_bytes ? rc : refs_compact(db, err);
}
