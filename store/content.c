/* Rows of `chunks` and `contents`. */
#include "store/content.h"

#include "store/packed.h"

const char zero_chunk[CHUNK_BYTES] = { 0 };

int content_row_put(struct content_tables *t, enum content_row row, const struct hash *sha256,
                    uint64_t size, struct span bytes, struct error *err)
{
    static const char *const sql[] = {
        [ROW_CHUNK] = "INSERT OR IGNORE INTO main.chunks VALUES (?, ?, ?)",
        [ROW_LIST] = "INSERT OR IGNORE INTO main.contents VALUES (?, ?, ?)",
    };
    int rc = t->insert[row] ? 0 : db_prepare(t->db, sql[row], &t->insert[row], err);

    if (rc < 0)
        return rc;
    db_bind_blob(t->insert[row], 1, span_from(sha256->bytes, HASH_BYTES));
    sqlite3_bind_int64(t->insert[row], 2, (int64_t)size);
    db_bind_blob(t->insert[row], 3, row == ROW_CHUNK ? packed_from(bytes, &t->scratch) : bytes);
    return db_step(t->insert[row], err);
}

int content_row_get(struct content_tables *t, enum content_row row, const struct hash *sha256,
                    uint64_t *size, struct buf *out, struct error *err)
{
    static const char *const sql[] = {
        [ROW_CHUNK] = "SELECT size, data FROM main.chunks WHERE sha256 = ?",
        [ROW_LIST] = "SELECT size, list FROM main.contents WHERE sha256 = ?",
    };
    int rc = t->select[row] ? 0 : db_prepare(t->db, sql[row], &t->select[row], err);

    if (rc < 0)
        return rc;
    db_bind_blob(t->select[row], 1, span_from(sha256->bytes, HASH_BYTES));
    if ((rc = db_step(t->select[row], err)) <= 0)
        return rc;
    *size = (uint64_t)sqlite3_column_int64(t->select[row], 0);
    buf_clear(out);
    buf_add_span(out, db_column(t->select[row], 1));
    sqlite3_reset(t->select[row]);
    return 1;
}

void content_tables_free(struct content_tables *t)
{
    for (size_t row = ROW_CHUNK; row <= ROW_LIST; row++) {
        sqlite3_finalize(t->insert[row]);
        sqlite3_finalize(t->select[row]);
    }
    buf_free(&t->scratch);
    *t = (struct content_tables){ .db = t->db };
}
