/* Opens the broker's database, and makes its tables. */
#include "store/broker/state.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "store/broker/sql.h"

/* Times are nanoseconds since the Unix epoch, and 0 for what has not happened. */
static const char first_schema[] =
    "CREATE TABLE tenants (name TEXT PRIMARY KEY, disabled INT NOT NULL,"
    " concurrency INT NOT NULL, queue INT NOT NULL, cpu_budget_ms INT NOT NULL,"
    " cpu_period_ns INT NOT NULL, storage_quota INT NOT NULL,"
    " period_start_ns INT NOT NULL DEFAULT 0, period_cpu_ms INT NOT NULL DEFAULT 0,"
    " storage_bytes INT NOT NULL DEFAULT 0, served INT NOT NULL DEFAULT 0) WITHOUT ROWID;"
    "CREATE TABLE tokens (id TEXT PRIMARY KEY, sha256 TEXT NOT NULL UNIQUE,"
    " tenant TEXT REFERENCES tenants, principal TEXT NOT NULL, role INT NOT NULL,"
    " created_ns INT NOT NULL, expires_ns INT NOT NULL, revoked_ns INT NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE definitions (sha256 TEXT PRIMARY KEY, json TEXT NOT NULL);"
    "CREATE TABLE runtimes (name TEXT PRIMARY KEY,"
    " definition TEXT NOT NULL REFERENCES definitions) WITHOUT ROWID;"
    "CREATE TABLE grants (tenant TEXT REFERENCES tenants,"
    " runtime TEXT REFERENCES runtimes ON DELETE CASCADE,"
    " PRIMARY KEY (tenant, runtime)) WITHOUT ROWID;"
    "CREATE TABLE inputs (seq INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,"
    " tenant TEXT NOT NULL REFERENCES tenants, principal TEXT NOT NULL, name TEXT NOT NULL,"
    " size INT NOT NULL, sha256 TEXT NOT NULL, created_ns INT NOT NULL, used_ns INT NOT NULL);"
    "CREATE INDEX inputs_by_tenant ON inputs (tenant, seq);"
    "CREATE INDEX inputs_by_use ON inputs (used_ns);"
    "CREATE TABLE jobs (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE,"
    " tenant TEXT NOT NULL REFERENCES tenants, principal TEXT NOT NULL, token TEXT NOT NULL,"
    " runtime TEXT NOT NULL, definition TEXT NOT NULL REFERENCES definitions,"
    " idempotency_key TEXT, fingerprint TEXT NOT NULL, check_id TEXT NOT NULL,"
    " status TEXT NOT NULL, phase INT NOT NULL, created_ns INT NOT NULL,"
    " expires_ns INT NOT NULL, started_ns INT NOT NULL DEFAULT 0,"
    " finished_ns INT NOT NULL DEFAULT 0, approver TEXT, approved_ns INT NOT NULL DEFAULT 0,"
    " stored_bytes INT NOT NULL, boot TEXT, reason TEXT, request TEXT NOT NULL, report TEXT);"
    "CREATE UNIQUE INDEX jobs_by_key ON jobs (tenant, principal, idempotency_key)"
    " WHERE idempotency_key IS NOT NULL;"
    "CREATE INDEX jobs_by_tenant ON jobs (tenant, seq);"
    "CREATE INDEX jobs_by_status ON jobs (tenant, status, seq);"
    "CREATE INDEX jobs_open ON jobs (phase, tenant, seq) WHERE phase < 3;"
    /* These two hold rows only for jobs that have not ended. */
    "CREATE TABLE codes (job TEXT PRIMARY KEY, code TEXT NOT NULL);"
    "CREATE TABLE needs (input TEXT, job TEXT, PRIMARY KEY (input, job)) WITHOUT ROWID;"
    "CREATE INDEX needs_by_job ON needs (job);"
    "PRAGMA user_version = 1;";

/* Each leads from the version that is its index to the next. */
static const char *const migrations[] = {
    first_schema,
    "CREATE TABLE box_charges (seq INTEGER PRIMARY KEY, tenant TEXT NOT NULL REFERENCES tenants,"
    " tape TEXT NOT NULL, cpu_ms INT NOT NULL, bytes INT NOT NULL, UNIQUE (tenant, tape));"
    "PRAGMA user_version = 2;",
};

#define SCHEMA_VERSION ((int64_t)COUNT_OF(migrations))

static int make_folders(struct store *store, struct error *err)
{
    static const char *const folders[] = { "broker", "broker/inputs" };
    AUTO(store_leave) int rights = store_enter();

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        AUTO(mem_drop) char *path = store_file(store, folders[i]);

        if (mkdir(path, 0700) < 0 && errno != EEXIST)
            return store_error(store, errno, err);
    }
    return 0;
}

static int make_tables(struct broker_db *db, struct error *err)
{
    int64_t version = 0;
    int rc = db_exec(db->sqlite, "PRAGMA journal_mode = WAL", err);

    if (rc < 0 || (rc = sql_begin(db, SQL_SYNCED, err)) < 0)
        return rc;
    rc = db_query_int(db->sqlite, "PRAGMA user_version", &version, err);
    for (; rc == 0 && version >= 0 && version < SCHEMA_VERSION; version++)
        rc = db_exec(db->sqlite, migrations[version], err);
    return sql_end(db, rc, err);
}

int broker_db_open(struct store *store, struct broker_db **out, struct error *err)
{
    AUTO(broker_db_drop) struct broker_db *db = mem_alloc(sizeof(*db));
    AUTO(mem_drop) char *path = store_file(store, "broker/state.db");
    int64_t version = 0;
    int rc = make_folders(store, err);

    db->store = store;
    if (rc == 0)
        rc = db_open(path, DB_CREATE, &db->sqlite, err);
    if (rc == 0)
        rc = db_exec(db->sqlite,
                     "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
                     "PRAGMA secure_delete = ON; PRAGMA cache_size = -1024",
                     err);
    if (rc == 0)
        rc = db_query_int(db->sqlite, "PRAGMA user_version", &version, err);
    if (rc == 0 && version < SCHEMA_VERSION)
        rc = make_tables(db, err);
    if (rc == 0 && version > SCHEMA_VERSION)
        rc = error_fail(err, EPROTO, "%s was written by a newer sandtape", path);
    if (rc < 0)
        return error_wrap(err, rc, "open the broker's state");
    *out = TAKE(db);
    return 0;
}

static void finalize(void *stmt)
{
    sqlite3_finalize(stmt);
}

void broker_db_free(struct broker_db *db)
{
    if (!db)
        return;
    map_clear(&db->statements, finalize);
    sqlite3_close_v2(db->sqlite);
    free(db);
}

static int fold_journal(const char *path, const char *copy_path, struct error *err)
{
    AUTO(db_drop) sqlite3 *tape = NULL;
    AUTO(db_drop) sqlite3 *copy = NULL;
    int rc = db_open(path, DB_READ, &tape, err);

    if (rc < 0 || (rc = db_open(copy_path, DB_WRITE, &copy, err)) < 0)
        return rc;
    sqlite3_backup *backup = sqlite3_backup_init(copy, "main", tape, "main");

    if (!backup)
        return db_error(copy, err);
    bool done = sqlite3_backup_step(backup, -1) == SQLITE_DONE;

    if (sqlite3_backup_finish(backup) != SQLITE_OK || !done)
        return db_error(copy, err);
    return db_exec(copy, "PRAGMA journal_mode = DELETE", err);
}

int broker_tape_file(struct store *store, const char *id, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_tape_path(store, id);
    AUTO(mem_drop) char *journal = mem_printf("%s-wal", path);
    /* Among the inputs, where the next broker removes what a killed one left. */
    AUTO(mem_drop) char *copy = store_file(store, "broker/inputs/tape.XXXXXX");
    bool whole = access(journal, F_OK) < 0;
    AUTO(fd_drop) int fd = whole ? open(path, O_RDONLY | O_CLOEXEC) : mkostemp(copy, O_CLOEXEC);

    if (fd < 0)
        return error_set(err, errno, "open the tape of run %s", id);
    if (whole)
        return fd_take(&fd);
    int rc = fold_journal(path, copy, err);

    unlink(copy);
    return rc < 0 ? rc : fd_take(&fd);
}

int64_t broker_tape_bytes(struct store *store, const char *id)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_tape_path(store, id);
    AUTO(mem_drop) char *journal = mem_printf("%s-wal", path);
    struct stat tape, rest;

    if (stat(path, &tape) < 0)
        return 0;
    return tape.st_size + (stat(journal, &rest) == 0 ? rest.st_size : 0);
}
