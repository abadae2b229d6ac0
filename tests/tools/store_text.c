/*
 * usage: store_text FOLDER
 * Prints every chunk and every event's text in every database of a store, decompressed, whether
 * or not anything refers to it.
 */
#include <ftw.h>
#include <sqlite3.h>
#include <stdio.h>

#include "store/block.h"
#include "store/packed.h"

/* The row starts with size and data. */
static bool expand(sqlite3_stmt *row, struct buf *scratch, struct span *out)
{
    const void *data = sqlite3_column_blob(row, 1);

    return packed_expand(span_from(data, sqlite3_column_bytes(row, 1)),
                         sqlite3_column_int64(row, 0), scratch, out);
}

static bool print_block(sqlite3_stmt *row, struct span coded)
{
    AUTO(block_drop) struct block *block = block_new();
    struct block_info info = { .size = coded.len,
                               .first_seq = sqlite3_column_int64(row, 2),
                               .count = sqlite3_column_int64(row, 3),
                               .last_ns = sqlite3_column_int64(row, 4),
                               .kinds = sqlite3_column_int64(row, 5) };
    struct event e;

    if (!block_decode(block, coded, &info))
        return false;
    for (size_t i = 0; i < block_count(block); i++) {
        block_get(block, i, 0, &e);
        for (const struct event_value *v = e.values; v < e.values + e.count; v++)
            if (v->bytes.len)
                fwrite(v->bytes.data, 1, v->bytes.len, stdout);
    }
    return true;
}

/* A file that is no database, or lacks the table, has no rows. */
static bool print_rows(sqlite3 *db, const char *sql)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    sqlite3_stmt *row = NULL;
    struct span bytes;
    bool ok = true;

    sqlite3_prepare_v2(db, sql, -1, &row, NULL);
    while (ok && row && sqlite3_step(row) == SQLITE_ROW) {
        ok = expand(row, &scratch, &bytes);
        if (ok && sqlite3_column_count(row) > 2)
            ok = print_block(row, bytes);
        else if (ok)
            fwrite(bytes.data, 1, bytes.len, stdout);
    }
    sqlite3_finalize(row);
    return ok;
}

static int print_file(const char *path, const struct stat *st, int type)
{
    sqlite3 *db = NULL;
    bool ok = type != FTW_F || st->st_size == 0 ||
              (sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK &&
               print_rows(db, "SELECT size, data FROM chunks ORDER BY rowid") &&
               print_rows(db, "SELECT size, data, first_seq, count, last_ns, kinds FROM blocks"));

    sqlite3_close(db);
    if (!ok)
        fprintf(stderr, "store_text: cannot decode %s\n", path);
    return !ok;
}

int main(int argc, char **argv)
{
    return argc != 2 || ftw(argv[1], print_file, 16) != 0;
}
