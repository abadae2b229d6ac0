/* Writes blocks, content, plain tables and the seal. Blocks and tables commit together. */
#include "store/scribe.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "store/packed.h"
#include "store/seal.h"
#include "store/shared.h"
#include "store/spool.h"
#include "store/tables.h"
#include "store/tape_file.h"

enum {
    COMMIT_BYTES = 16 << 20, /* keeps the journal short */
    CACHED_BYTES = 48 << 20, /* of a tape that grows fast */
};

struct scribe {
    struct store *store;
    const struct run_start *start;
    sqlite3 *db;
    sqlite3_stmt *insert_block;
    struct content_tables content;
    struct tables *tables;
    struct block *block;
    struct buf scratch;
    struct seal seal; /* as far as it has got */
    size_t uncommitted_bytes;
    int file_fd; /* closed only after `db`, whose locks would go with it */
    off_t uncached_bytes;
    struct shared *shared;
    bool shared_failed;
};

int scribe_open(struct store *store, const char *path, const struct run_start *start,
                struct span start_json, struct scribe **out, struct error *err)
{
    /* The tape is synced once, at its end: a killed recorder loses nothing that the kernel has. */
    static const char set_up[] =
        "PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 0;"
        "PRAGMA cache_size = -4096; PRAGMA secure_delete = OFF; BEGIN IMMEDIATE";
    struct scribe *s = mem_alloc(sizeof(*s));
    AUTO(store_leave) int rights = store_enter();

    s->file_fd = open(path, O_RDONLY | O_CLOEXEC);
    int rc = db_open(path, DB_BULK, &s->db, err);

    if (rc < 0 || (rc = db_exec(s->db, set_up, err)) < 0 ||
        (rc = db_prepare(s->db, "INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?)", &s->insert_block,
                         err)) < 0) {
        scribe_free(s);
        return rc;
    }
    s->store = store;
    s->start = start;
    s->content.db = s->db;
    s->tables = tables_new(s->db, "main", start);
    s->block = block_new();
    memcpy(s->seal.id, start->id, RUN_ID_LEN);
    s->seal.chain = s->seal.start = hash_of(start_json.data, start_json.len);
    *out = s;
    return 0;
}

static void release_statements(struct scribe *s)
{
    sqlite3_finalize(TAKE(s->insert_block));
    content_tables_free(&s->content);
    tables_free(TAKE(s->tables));
}

void scribe_free(struct scribe *s)
{
    if (!s)
        return;
    release_statements(s);
    sqlite3_close_v2(s->db);
    fd_drop(&s->file_fd);
    block_free(s->block);
    buf_free(&s->scratch);
    shared_free(s->shared);
    free(s);
}

/* The tables are fed by the decoder, exactly as they will be when the tape is verified. */
static int put_block(struct scribe *s, const struct spool_item *item, struct error *err)
{
    const struct block_info *info = &item->block;
    const int64_t numbers[] = { info->first_seq, info->count, info->last_ns, info->kinds,
                                info->size };
    struct span packed = packed_from(item->bytes, &s->scratch);
    struct event e;

    if (!block_decode(s->block, item->bytes, info))
        return error_fail(err, EINVAL, "a block of events does not decode");
    for (size_t i = 0; i < info->count; i++) {
        block_get(s->block, i, s->start->started_ns, &e);
        tables_add(s->tables, &e);
    }
    /* After a failed write SQLite may have rolled back, and would commit the block alone. */
    int rc = tables_status(s->tables, err);

    if (rc < 0)
        return rc;
    s->seal.events += info->count;
    s->seal.chain = chain_link(&s->seal.chain, info, packed);
    for (int i = 0; i < (int)COUNT_OF(numbers); i++)
        sqlite3_bind_int64(s->insert_block, i + 1, numbers[i]);
    db_bind_blob(s->insert_block, 6, span_from(s->seal.chain.bytes, HASH_BYTES));
    db_bind_blob(s->insert_block, 7, packed);
    return db_step(s->insert_block, err);
}

static int put_content(struct content_tables *tables, const struct spool_item *item,
                       struct error *err)
{
    return content_row_put(tables, item->type == ITEM_CHUNK ? ROW_CHUNK : ROW_LIST, &item->sha256,
                           item->size, item->bytes, err);
}

/* One short transaction, since other runs wait for it. */
static int put_shared(struct scribe *s, struct span batch)
{
    struct content_tables *tables = NULL;
    int rc = 0;

    for (struct spool_item item; rc == 0 && spool_next(&batch, &item);) {
        if (!item.shared)
            continue;
        if (!s->shared && (rc = shared_open(s->store, true, &s->shared, NULL)) < 0)
            return rc;
        if (!tables) {
            tables = shared_tables(s->shared);
            rc = db_exec(tables->db, "BEGIN IMMEDIATE", NULL);
        }
        if (rc == 0 && item.type == ITEM_REMEMBER)
            rc = shared_remember(s->shared, item.bytes, &item.sha256, item.size, NULL);
        else if (rc == 0)
            rc = put_content(tables, &item, NULL);
    }
    if (tables && (rc < 0 || (rc = db_exec(tables->db, "COMMIT", NULL)) < 0))
        db_exec(tables->db, "ROLLBACK", NULL);
    return rc;
}

int scribe_put(struct scribe *s, const struct spool_item *item, struct error *err)
{
    int rc =
        item->type == ITEM_BLOCK ? put_block(s, item, err) : put_content(&s->content, item, err);

    s->uncommitted_bytes += item->bytes.len;
    return rc == 0 && s->uncommitted_bytes >= COMMIT_BYTES ? scribe_commit(s, err) : rc;
}

/* If shared.db is stuck or broken, its content goes on the tape, where readers look first. */
int scribe_write(struct scribe *s, struct span batch, struct error *err)
{
    int rc = 0;

    s->shared_failed = s->shared_failed || put_shared(s, batch) < 0;
    for (struct spool_item item; rc == 0 && spool_next(&batch, &item);) {
        if (item.type == ITEM_REMEMBER || (item.shared && !s->shared_failed))
            continue;
        rc = scribe_put(s, &item, err);
    }
    return rc;
}

/*
 * Sends the tape on its way to the disk, without waiting, so that the seal has little left to sync.
 * Bulk content then leaves the page cache: reusing its memory costs less than taking more.
 */
static void write_behind(struct scribe *s, bool bulk)
{
    struct stat st;

    sync_file_range(s->file_fd, 0, 0, SYNC_FILE_RANGE_WRITE);
    if (!bulk || fstat(s->file_fd, &st) < 0 || st.st_size - CACHED_BYTES <= s->uncached_bytes)
        return;
    posix_fadvise(s->file_fd, s->uncached_bytes, st.st_size - CACHED_BYTES - s->uncached_bytes,
                  POSIX_FADV_DONTNEED);
    s->uncached_bytes = st.st_size - CACHED_BYTES;
}

int scribe_commit(struct scribe *s, struct error *err)
{
    if (s->uncommitted_bytes == 0)
        return 0;
    int rc = tables_flush(s->tables, NULL, err);

    if (rc < 0 || (rc = db_exec(s->db, "COMMIT", err)) < 0)
        return rc;
    int code = sqlite3_wal_checkpoint_v2(s->db, "main", SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);

    if (code != SQLITE_OK && code != SQLITE_BUSY)
        return db_error(s->db, err);
    write_behind(s, s->uncommitted_bytes >= COMMIT_BYTES);
    s->uncommitted_bytes = 0;
    return db_exec(s->db, "BEGIN IMMEDIATE", err);
}

int scribe_seal(struct scribe *s, const struct run_end *end, const struct key *key,
                struct hash *digest, struct error *err)
{
    json_t *end_object = run_end_to_json(end);
    AUTO(mem_drop) char *end_json = json_dumps(end_object, JSON_COMPACT);
    AUTO(stmt_drop) sqlite3_stmt *update = NULL;
    AUTO(buf_free) struct buf statement = { 0 };
    uint8_t signature[SIGNATURE_BYTES];
    int rc = tables_flush(s->tables, end, err);

    json_decref(end_object);
    for (int table = 0; table < PLAIN_TABLES && rc == 0; table++)
        rc = tables_digest(s->db, table, &s->seal.tables[table], err);
    s->seal.end = hash_of(end_json, span_of(end_json).len);
    s->seal.key = *key_public(key);
    seal_write(&s->seal, &statement);
    if (rc < 0 || (rc = key_sign(key, buf_span(&statement), signature, err)) < 0 ||
        (rc = db_prepare(s->db, "UPDATE manifest SET end_json = ?, seal = ?, signature = ?",
                         &update, err)) < 0)
        return rc;
    db_bind_text(update, 1, span_of(end_json));
    db_bind_text(update, 2, buf_span(&statement));
    db_bind_blob(update, 3, span_from(signature, sizeof(signature)));
    *digest = hash_of(statement.data, statement.len);
    return (rc = db_step(update, err)) < 0 ? rc : db_exec(s->db, "COMMIT", err);
}

int scribe_finish(struct scribe *s, struct error *err)
{
    release_statements(s);
    if (!sqlite3_get_autocommit(s->db))
        db_exec(s->db, "ROLLBACK", NULL);
    shared_free(TAKE(s->shared));
    return tape_file_finish(s->store, &s->db, err);
}
