/* Reads events a block at a time. No lock is held between calls, so a slow reader harms nobody. */
#include "store/tape_private.h"

#include <inttypes.h>

#include "base/mem.h"
#include "store/packed.h"

struct tape_cursor {
    struct tape *tape;
    sqlite3_stmt *select;
    struct block *block;
    struct buf scratch;
    uint64_t first_seq; /* of the block */
    uint64_t next_seq;
    uint64_t kinds;
};

struct block_info tape_block_info(sqlite3_stmt *row)
{
    return (struct block_info){
        .first_seq = (uint64_t)sqlite3_column_int64(row, 0),
        .count = (uint64_t)sqlite3_column_int64(row, 1),
        .last_ns = sqlite3_column_int64(row, 2),
        .kinds = (uint64_t)sqlite3_column_int64(row, 3),
        .size = (uint64_t)sqlite3_column_int64(row, 4),
    };
}

bool tape_block_decode(sqlite3_stmt *row, struct block *block, struct buf *scratch)
{
    struct block_info info = tape_block_info(row);
    struct span coded;

    return info.size <= BLOCK_MAX_BYTES &&
           packed_expand(db_column(row, 6), info.size, scratch, &coded) &&
           block_decode(block, coded, &info);
}

int tape_events(struct tape *t, uint64_t from_seq, struct tape_cursor **out, struct error *err)
{
    static const char sql[] =
        "SELECT first_seq, count, last_ns, kinds, size, NULL, iif(kinds & ?2, data, NULL)"
        " FROM main.blocks WHERE first_seq <= ?1 ORDER BY first_seq DESC LIMIT 1";
    AUTO(tape_cursor_drop) struct tape_cursor *c = mem_alloc(sizeof(*c));
    int rc = db_prepare(t->db, sql, &c->select, err);

    if (rc < 0)
        return rc;
    c->tape = t;
    c->block = block_new();
    c->kinds = UINT64_MAX;
    tape_cursor_seek(c, from_seq);
    *out = TAKE(c);
    return 0;
}

void tape_cursor_free(struct tape_cursor *c)
{
    if (!c)
        return;
    sqlite3_finalize(c->select);
    block_free(c->block);
    buf_free(&c->scratch);
    free(c);
}

void tape_cursor_only(struct tape_cursor *c, uint64_t kinds)
{
    c->kinds = kinds;
}

void tape_cursor_seek(struct tape_cursor *c, uint64_t seq)
{
    c->next_seq = MAX(seq, 1);
}

/* Loads the block that holds the next event, or steps over it if it has no kind that is wanted. */
static int load_block(struct tape_cursor *c, struct error *err)
{
    sqlite3_bind_int64(c->select, 1, (int64_t)MIN(c->next_seq, INT64_MAX));
    sqlite3_bind_int64(c->select, 2, (int64_t)c->kinds);
    int rc = db_step(c->select, err);

    if (rc < 0)
        return rc;
    struct block_info info = rc ? tape_block_info(c->select) : (struct block_info){ 0 };
    bool holds = info.count <= BLOCK_MAX_EVENTS && c->next_seq - info.first_seq < info.count;

    c->first_seq = 0;
    if (holds && info.kinds && !(info.kinds & c->kinds))
        c->next_seq = info.first_seq + info.count;
    else if (holds && tape_block_decode(c->select, c->block, &c->scratch))
        c->first_seq = info.first_seq;
    else
        rc = error_fail(err, EBADMSG, "%s is altered: the block with event %" PRIu64 " is %s",
                        c->tape->path, c->next_seq, holds ? "malformed" : "missing");
    sqlite3_reset(c->select);
    return MIN(rc, 0);
}

int tape_next(struct tape_cursor *c, struct event *out, struct error *err)
{
    int rc = tape_check_interrupt(c->tape, err);

    while (rc == 0 && c->next_seq <= c->tape->events) {
        uint64_t index = c->next_seq - c->first_seq;

        if (!c->first_seq || index >= block_count(c->block)) {
            rc = load_block(c, err);
            continue;
        }
        c->next_seq++;
        if (EVENT_BIT(block_kind(c->block, index)) & c->kinds) {
            block_get(c->block, index, c->tape->start.started_ns, out);
            return 1;
        }
    }
    return rc;
}

int tape_seq_at(struct tape *t, int64_t time_ns, uint64_t *seq, struct error *err)
{
    AUTO(mem_drop)
    char *sql = mem_printf("SELECT first_seq FROM main.blocks WHERE last_ns > %" PRId64
                           " ORDER BY first_seq LIMIT 1",
                           MAX(time_ns, 0) - t->start.started_ns);
    AUTO(tape_cursor_drop) struct tape_cursor *c = NULL;
    int64_t first_seq = 0;
    struct event e = { 0 };
    int rc = db_query_int(t->db, sql, &first_seq, err);

    if (rc < 0 || (first_seq > 0 && (rc = tape_events(t, (uint64_t)first_seq, &c, err)) < 0))
        return rc;
    while (c && (rc = tape_next(c, &e, err)) > 0 && e.time_ns <= time_ns)
        ;
    if (rc >= 0)
        *seq = rc > 0 ? e.seq - 1 : t->events;
    return MIN(rc, 0);
}
