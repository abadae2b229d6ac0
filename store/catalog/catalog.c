/*
 * Opens the catalog and keeps it current. All writing happens under one lock. Nothing is synced
 * until the journal is folded in: a power cut loses the latest runs together with the position in
 * the ledger, so they are simply taken in again.
 */
#include <sys/stat.h>

#include "base/mem.h"
#include "store/catalog/private.h"
#include "store/ledger/lock.h"

#define CATALOG_FILE "catalog.db"
#define CATALOG_LOCK "catalog.lock"
#define UNFINISHED \
    "SELECT slot, run_id, todo FROM catalog_runs INDEXED BY catalog_unfinished" \
    " WHERE (todo OR NOT detailed) AND "

enum {
    MAX_WAL_PAGES = 400, /* whoever opens the catalog first reads the whole journal */
    RUNS_PER_COMMIT = 256,
    RUNS_PER_UPDATE = 8, /* opening the catalog costs as much as adding several runs */
    /* What the end of a run takes on; the rest is left to the first search that needs it. */
    QUICK_RUNS = 2 * RUNS_PER_UPDATE,
    QUICK_EVENTS = 5000,
};

sqlite3_stmt *catalog_statement(struct catalog *c, const char *sql, struct error *err)
{
    sqlite3_stmt *stmt = map_get(&c->statements, span_of(sql));

    if (stmt) {
        sqlite3_reset(stmt);
        sqlite3_clear_bindings(stmt);
    } else if (db_prepare(c->db, sql, &stmt, err) == 0) {
        map_put(&c->statements, span_of(sql), stmt);
    }
    return stmt;
}

int catalog_step(struct catalog *c, sqlite3_stmt *stmt, struct error *err)
{
    int rc = stmt ? db_step(stmt, err) : -EBADMSG;

    c->failed |= rc < 0;
    return rc;
}

int64_t catalog_run_sql(struct catalog *c, const char *sql, int64_t number, struct error *err)
{
    sqlite3_stmt *stmt = catalog_statement(c, sql, err);

    if (stmt && sqlite3_bind_parameter_count(stmt))
        sqlite3_bind_int64(stmt, 1, number);
    int64_t rc = catalog_step(c, stmt, err);

    if (rc > 0)
        rc = sqlite3_column_int64(stmt, 0);
    sqlite3_reset(stmt);
    return rc;
}

static void finalize(void *stmt)
{
    sqlite3_finalize(stmt);
}

static void disconnect(struct catalog *c)
{
    map_clear(&c->statements, finalize);
    sqlite3_close_v2(TAKE(c->db));
}

static int note_wal_size(void *context, sqlite3 *db, const char *name, int pages)
{
    (void)db;
    (void)name;
    ((struct catalog *)context)->wal_pages = pages;
    return SQLITE_OK;
}

static int connect_db(struct catalog *c, struct error *err)
{
    AUTO(mem_drop) char *path = store_file(c->store, CATALOG_FILE);
    int rc;

    if (c->temporary)
        rc = sqlite3_open("", &c->db) == SQLITE_OK ? 0 : db_error(c->db, err);
    else
        rc = db_open(path, DB_CREATE, &c->db, err);
    if (rc < 0)
        return rc;
    sqlite3_db_config(c->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_wal_hook(c->db, note_wal_size, c);
    rc = db_exec(c->db,
                 "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
                 "PRAGMA cache_size = -32768",
                 err);
    return rc < 0 ? rc : catalog_schema(c->db, err);
}

static int start_afresh(struct catalog *c, struct error *err)
{
    static const char *const files[] = { CATALOG_FILE "-wal", CATALOG_FILE "-shm", CATALOG_FILE };

    disconnect(c);
    for (size_t i = 0; i < COUNT_OF(files) && !c->temporary; i++) {
        AUTO(store_leave) int rights = store_enter();
        AUTO(mem_drop) char *path = store_file(c->store, files[i]);

        if (unlink(path) < 0 && errno != ENOENT)
            return error_set(err, errno, "remove %s", path);
    }
    return connect_db(c, err);
}

static int fold_journal(struct catalog *c, int wait_ms)
{
    sqlite3_busy_timeout(c->db, wait_ms);
    int code = sqlite3_wal_checkpoint_v2(c->db, "main", SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);

    sqlite3_busy_timeout(c->db, 10000);
    c->wal_pages = 0;
    return code;
}

/* Commits, or if `rc` is an error, rolls back. */
static int finish(struct catalog *c, int rc, struct error *err)
{
    for (struct map_iter it = { 0 }; map_next(&c->statements, &it);)
        sqlite3_reset(it.value);
    if (rc >= 0)
        rc = db_exec(c->db, "COMMIT", err);
    if (rc < 0)
        db_exec(c->db, "ROLLBACK", NULL);
    if (c->wal_pages > MAX_WAL_PAGES)
        fold_journal(c, 0);
    return rc;
}

/* Indexes the runs that `sql` selects, within the caller's transaction. */
static int work_off(struct catalog *c, const char *sql, size_t max_runs, uint64_t max_events,
                    struct error *err)
{
    AUTO(mem_drop) struct catalog_job *jobs = NULL;
    sqlite3_stmt *stmt = catalog_statement(c, sql, err);
    size_t count = 0;
    int rc = 0;

    while (count < max_runs && (rc = catalog_step(c, stmt, err)) > 0) {
        struct catalog_job *job = ARRAY_PUSH(jobs, count);
        struct span id = db_column(stmt, 1);

        job->slot = sqlite3_column_int64(stmt, 0);
        job->todo = sqlite3_column_int(stmt, 2);
        span_read(&id, job->id, RUN_ID_LEN);
    }
    sqlite3_reset(stmt);
    for (size_t i = 0; rc >= 0 && i < count; i++) {
        if (c->observer.progress)
            c->observer.progress(c->observer.context, i, count);
        rc = catalog_index(c, &jobs[i], max_events, err);
        if (rc >= 0 && (i + 1) % RUNS_PER_COMMIT == 0 && (rc = finish(c, rc, err)) >= 0)
            rc = db_exec(c->db, "BEGIN", err);
    }
    return MIN(rc, 0);
}

static int catch_up(struct catalog *c, bool scan_folder, struct error *err)
{
    int rc = db_exec(c->db, "BEGIN", err);

    if (rc == 0)
        rc = catalog_follow_ledger(c, err);
    if (rc == 0 && scan_folder)
        rc = catalog_follow_folder(c, err);
    if (rc == 0)
        rc = work_off(c, UNFINISHED "todo", SIZE_MAX, QUICK_EVENTS, err);
    return finish(c, rc, err);
}

/* Tells the observer of each damaged tape once. */
static int report_damage(struct catalog *c, struct error *err)
{
    sqlite3_stmt *stmt = catalog_statement(
        c, "SELECT run_id, problem FROM catalog_runs WHERE started_ns IS NULL AND problem NOT NULL",
        err);
    int rc;

    while ((rc = catalog_step(c, stmt, err)) > 0)
        if (c->observer.damaged && !map_put(&c->reported, db_column(stmt, 0), c))
            c->observer.damaged(c->observer.context, db_column(stmt, 0).data,
                                db_column(stmt, 1).data);
    return rc;
}

/* The lock's descriptor; -1 for a temporary catalog, which needs none. */
static int take_lock(struct catalog *c, int *fd, struct error *err)
{
    int rc = c->temporary ? -1 : lock_take(c->store, CATALOG_LOCK, LOCK_EX, err);

    *fd = MAX(rc, -1);
    c->temporary |= !c->db && (rc == -ENOENT || rc == -EROFS || rc == -EACCES);
    return c->temporary ? 0 : MIN(rc, 0);
}

static int bring_up_to_date(struct catalog *c, bool rebuild, struct error *err)
{
    AUTO(lock_drop) int lock = -1;
    bool opening = !c->db;
    int rc = take_lock(c, &lock, err);

    if (rc == 0 && opening && !rebuild)
        rc = connect_db(c, err);
    if (rc == 0)
        rc = rebuild ? -ESTALE : catch_up(c, opening, err);
    /* A full disk is just when people need to look through their runs, and to prune them. */
    bool unwritable = rc == -ENOSPC || rc == -EDQUOT || rc == -EACCES || rc == -EROFS;

    if (rc == -ESTALE || rc == -EBADMSG || (unwritable && !c->temporary)) {
        c->temporary |= unwritable;
        if (err)
            *err = (struct error){ 0 };
        rc = start_afresh(c, err);
        if (rc == 0)
            rc = catch_up(c, true, err);
    }
    if (rc == 0)
        rc = report_damage(c, err);
    return rc < 0 ? error_wrap(err, rc, "update the catalog") : 0;
}

static struct catalog *catalog_new(struct store *store, const struct store_observer *observer)
{
    struct catalog *c = mem_alloc(sizeof(*c));

    c->store = store;
    if (observer)
        c->observer = *observer;
    return c;
}

int catalog_open(struct store *store, const struct store_observer *observer, struct catalog **out,
                 struct error *err)
{
    AUTO(catalog_drop) struct catalog *c = catalog_new(store, observer);
    int rc = bring_up_to_date(c, false, err);

    if (rc == 0)
        *out = TAKE(c);
    return rc;
}

int catalog_refresh(struct catalog *c, struct error *err)
{
    return bring_up_to_date(c, false, err);
}

int catalog_complete(struct catalog *c, struct error *err)
{
    AUTO(lock_drop) int lock = -1;
    int rc = take_lock(c, &lock, err);

    if (rc == 0)
        rc = db_exec(c->db, "BEGIN", err);
    if (rc == 0)
        rc = finish(c, work_off(c, UNFINISHED "NOT detailed", SIZE_MAX, UINT64_MAX, err), err);
    if (rc == 0)
        rc = report_damage(c, err);
    return rc < 0 ? error_wrap(err, rc, "update the catalog") : 0;
}

int64_t catalog_rebuild(struct store *store, const struct store_observer *observer,
                        struct error *err)
{
    AUTO(catalog_drop) struct catalog *c = catalog_new(store, observer);
    int rc = bring_up_to_date(c, true, err);

    if (rc == 0)
        rc = catalog_complete(c, err);
    return rc < 0 ? rc : catalog_run_sql(c, "SELECT count(started_ns) FROM catalog_runs", 0, err);
}

int catalog_scrub(struct catalog *c, struct error *err)
{
    AUTO(lock_drop) int lock = -1;
    int rc = take_lock(c, &lock, err);

    if (rc == 0)
        rc = db_exec(c->db,
                     "DELETE FROM catalog_postings WHERE runs = 0;"
                     "DELETE FROM catalog_terms"
                     " WHERE term NOT IN (SELECT term FROM catalog_postings)",
                     err);
    if (rc == 0 && fold_journal(c, 10000) != SQLITE_OK)
        rc = db_error(c->db, err);
    return rc < 0 ? error_wrap(err, rc, "clean the catalog") : 0;
}

/* The size of the lock file counts the runs that have ended since the last update. */
static bool is_due(int lock_fd)
{
    struct stat st;

    if (fstat(lock_fd, &st) < 0)
        return true;
    off_t count = (st.st_size + 1) % RUNS_PER_UPDATE;

    return ftruncate(lock_fd, count) < 0 || count == 0;
}

void catalog_update(struct store *store)
{
    AUTO(lock_drop) int lock = lock_take(store, CATALOG_LOCK, LOCK_EX | LOCK_NB, NULL);
    AUTO(catalog_drop) struct catalog *c = catalog_new(store, NULL);
    struct error err = { 0 };

    if (lock < 0 || !is_due(lock) || connect_db(c, &err) < 0)
        return;
    c->hurried = true;
    sqlite3_busy_timeout(c->db, 0);
    int rc = db_exec(c->db, "BEGIN", &err);

    if (rc == 0)
        rc = catalog_follow_ledger(c, &err);
    if (rc == 0)
        rc = work_off(c, UNFINISHED "todo = 1 ORDER BY slot DESC", QUICK_RUNS, QUICK_EVENTS, &err);
    finish(c, rc, &err);
}

void catalog_free(struct catalog *c)
{
    if (!c)
        return;
    disconnect(c);
    map_clear(&c->reported, NULL);
    free(c);
}
