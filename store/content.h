/*
 * Content, laid out alike on a tape and in shared.db. It is cut into chunks of CHUNK_BYTES, each a
 * row of `chunks` under its own hash. Content of one chunk that is not all zeros is that row alone.
 * Any other, but the empty one, has a row in `contents` whose list is of struct chunk_run.
 */
#pragma once

#include "base/buf.h"
#include "base/hash.h"
#include "store/db.h"

enum {
    CHUNK_BYTES = 64 << 10,
    CONTENT_MAX_LIST_BYTES = 16 << 20,
};

#define CONTENT_MAX_BYTES (UINT64_C(1) << 40)

struct chunk_run {
    struct hash sha256; /* all zero for a hole */
    uint32_t repeat;    /* little-endian; at least 1 */
};

_Static_assert(sizeof(struct chunk_run) == 36, "the stored size");

extern const char zero_chunk[CHUNK_BYTES];

static inline bool is_zeros(const void *data, size_t len)
{
    return memcmp(data, zero_chunk, len) == 0;
}

/* The two tables of one database. Start from { .db = DB }; statements are made on first use. */
struct content_tables {
    sqlite3 *db;
    sqlite3_stmt *insert[2], *select[2];
    struct buf scratch;
};

enum content_row {
    ROW_CHUNK,
    ROW_LIST,
};

/* Adds a row unless its hash is there. A chunk's bytes are compressed here. */
int content_row_put(struct content_tables *t, enum content_row row, const struct hash *sha256,
                    uint64_t size, struct span bytes, struct error *err);
/* Copies a row's bytes, as stored, into `out`. Returns 1 if there is such a row, or 0. */
int content_row_get(struct content_tables *t, enum content_row row, const struct hash *sha256,
                    uint64_t *size, struct buf *out, struct error *err);
void content_tables_free(struct content_tables *t); /* leaves `db` open; also serves AUTO */
