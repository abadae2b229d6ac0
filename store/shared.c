/* The store's shared content. Any number of runs use it at once. */
#include "store/shared.h"

#include <sys/stat.h>

#include "base/mem.h"
#include "store/schema.h"
#include "store/tape_file.h"

enum {
    WRITE_WAIT_MS = 500 /* after which a run keeps the content on its own tape */
};

struct shared {
    struct content_tables tables;
    sqlite3_stmt *recall, *remember;
    bool writes;
};

static int create(struct store *store, struct error *err)
{
    AUTO(db_drop) sqlite3 *db = NULL;
    AUTO(buf_free) struct buf image = { 0 };
    int rc = db_open(":memory:", DB_CREATE, &db, err);

    if (rc < 0 ||
        (rc = db_exec(db,
                      "PRAGMA page_size = 8192; PRAGMA user_version = 1;"
                      "CREATE TABLE recall (key BLOB PRIMARY KEY, sha256 BLOB NOT NULL,"
                      " size INTEGER NOT NULL) WITHOUT ROWID",
                      err)) < 0 ||
        (rc = schema_create(db, "main", TABLE_CHUNKS, err)) < 0 ||
        (rc = schema_create(db, "main", TABLE_CONTENTS, err)) < 0)
        return rc;
    db_image(db, &image);
    rc = store_put_file(store, SHARED_NAME, buf_span(&image), false, err);
    return rc == -EEXIST ? 0 : rc;
}

static int connect_to(struct shared *s, const char *path, enum db_mode mode, struct error *err)
{
    int64_t version;

    sqlite3_close_v2(TAKE(s->tables.db));
    int rc = db_open(path, mode, &s->tables.db, err);

    return rc < 0 ? rc : db_query_int(s->tables.db, "PRAGMA user_version", &version, err);
}

int shared_open(struct store *store, bool write, struct shared **out, struct error *err)
{
    AUTO(mem_drop) char *path = store_file(store, SHARED_NAME);
    AUTO(shared_drop) struct shared *s = mem_alloc(sizeof(*s));
    int rc = connect_to(s, path, write ? DB_WRITE : DB_READ, err);

    if (rc == -ENOENT && write && (rc = create(store, err)) == 0)
        rc = connect_to(s, path, DB_WRITE, err);
    /* On read-only media there is no -shm file to be had, and no writer. */
    if (rc < 0 && !write && s->tables.db && rc != -EBUSY)
        rc = connect_to(s, path, DB_IMMUTABLE, err);
    if (rc == 0 && write) {
        rc = db_exec(s->tables.db, "PRAGMA synchronous = NORMAL", err);
        sqlite3_busy_timeout(s->tables.db, WRITE_WAIT_MS);
    }
    if (rc < 0)
        return rc;
    s->writes = write;
    *out = TAKE(s);
    return 0;
}

void shared_free(struct shared *s)
{
    if (!s)
        return;
    sqlite3_finalize(s->recall);
    sqlite3_finalize(s->remember);
    content_tables_free(&s->tables);
    /* This syncs what was added, and spares the next run reading a long journal. */
    if (s->writes) {
        sqlite3_busy_timeout(s->tables.db, 0);
        sqlite3_wal_checkpoint_v2(s->tables.db, "main", SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    }
    sqlite3_close_v2(s->tables.db);
    free(s);
}

struct content_tables *shared_tables(struct shared *s)
{
    return &s->tables;
}

bool shared_recall(struct shared *s, struct span key, struct content_ref *out)
{
    static const char sql[] =
        "SELECT sha256, size, size = 0 OR EXISTS (SELECT 1 FROM chunks WHERE sha256 = r.sha256)"
        " OR EXISTS (SELECT 1 FROM contents WHERE sha256 = r.sha256) FROM recall r WHERE key = ?";

    if (!s->recall && db_prepare(s->tables.db, sql, &s->recall, NULL) < 0)
        return false;
    db_bind_blob(s->recall, 1, key);
    if (db_step(s->recall, NULL) <= 0)
        return false;
    struct span hash = db_column(s->recall, 0);
    struct content_ref ref = {
        .size = (uint64_t)sqlite3_column_int64(s->recall, 1),
        .kept = sqlite3_column_int(s->recall, 2) ? KEEP_SHARED : KEEP_HASH,
    };
    bool found = span_read(&hash, ref.sha256.bytes, HASH_BYTES);

    sqlite3_reset(s->recall);
    if (found)
        *out = ref;
    return found;
}

int shared_remember(struct shared *s, struct span key, const struct hash *sha256, uint64_t size,
                    struct error *err)
{
    static const char sql[] = "INSERT OR REPLACE INTO recall VALUES (?, ?, ?)";
    int rc = s->remember ? 0 : db_prepare(s->tables.db, sql, &s->remember, err);

    if (rc < 0)
        return rc;
    db_bind_blob(s->remember, 1, key);
    db_bind_blob(s->remember, 2, span_from(sha256->bytes, HASH_BYTES));
    sqlite3_bind_int64(s->remember, 3, (int64_t)size);
    return db_step(s->remember, err);
}
