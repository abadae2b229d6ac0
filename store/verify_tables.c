/* Holds a plain table against the seal, and row by row against what the events give. */
#include "store/verify_state.h"

#include "base/mem.h"

enum {
    SHOWN_BYTES = 200
};

struct side {
    sqlite3_stmt *rows;
    int rc; /* 1 while there is a row */
};

static void side_drop(struct side *s)
{
    sqlite3_finalize(s->rows);
}

static int open_side(struct check *c, sqlite3 *db, enum schema_id table, struct side *s)
{
    AUTO(mem_drop)
    char *sql = mem_printf("SELECT * FROM main.%s ORDER BY 2", schema_tables[table].name);
    int rc = db_prepare(db, sql, &s->rows, c->err);

    return s->rc = rc < 0 ? rc : db_step(s->rows, c->err);
}

/* Orders two values as SQLite does those of one type; any two types differ. */
static int compare(sqlite3_stmt *a, sqlite3_stmt *b, int column)
{
    int type = sqlite3_column_type(a, column), other = sqlite3_column_type(b, column);

    if (type != other)
        return type - other;
    if (type == SQLITE_INTEGER) {
        int64_t x = sqlite3_column_int64(a, column), y = sqlite3_column_int64(b, column);

        return (x > y) - (x < y);
    }
    struct span x = db_column(a, column), y = db_column(b, column);
    int order = x.len && y.len ? memcmp(x.data, y.data, MIN(x.len, y.len)) : 0;

    return order ?: (x.len > y.len) - (x.len < y.len);
}

static void add_value(struct buf *out, sqlite3_stmt *row, int column)
{
    int type = sqlite3_column_type(row, column);
    const char *quote = type == SQLITE_TEXT || type == SQLITE_BLOB ? "'" : "";
    struct span text = type == SQLITE_NULL ? span_of("NULL") : db_column(row, column);

    buf_printf(out, "%s%s%.*s%s%s", type == SQLITE_BLOB ? "the blob " : "", quote,
               (int)MIN(text.len, SHOWN_BYTES), text.data, text.len > SHOWN_BYTES ? "..." : "",
               quote);
}

static void name_row(struct buf *out, enum schema_id table, sqlite3_stmt *row)
{
    buf_printf(out, "table %s", schema_tables[table].name);
    if (table == TABLE_RUN)
        return;
    buf_printf(out, ", row with %s ", sqlite3_column_name(row, 1));
    add_value(out, row, 1);
}

/* Words the first difference between two current rows, if there is one. */
static void describe_difference(struct buf *out, enum schema_id table, const struct side *stored,
                                const struct side *expected)
{
    int order = !stored->rc          ? 1
                : !expected->rc      ? -1
                : table == TABLE_RUN ? 0
                                     : compare(stored->rows, expected->rows, 1);

    if (order) {
        name_row(out, table, order < 0 ? stored->rows : expected->rows);
        buf_add_text(out, order < 0 ? ": this row was added" : ": this row was removed");
        return;
    }
    for (int column = 0, count = sqlite3_column_count(stored->rows); column < count; column++) {
        if (compare(stored->rows, expected->rows, column) == 0)
            continue;
        name_row(out, table, expected->rows);
        buf_printf(out, ": %s is ", sqlite3_column_name(stored->rows, column));
        add_value(out, stored->rows, column);
        buf_add_text(out, ", but the record gives ");
        add_value(out, expected->rows, column);
        return;
    }
}

static int find_difference(struct check *c, enum schema_id table, struct buf *out)
{
    AUTO(side_drop) struct side stored = { 0 };
    AUTO(side_drop) struct side expected = { 0 };

    if (open_side(c, c->tape->db, table, &stored) >= 0)
        open_side(c, c->expected, table, &expected);
    while (stored.rc >= 0 && expected.rc >= 0 && (stored.rc || expected.rc)) {
        describe_difference(out, table, &stored, &expected);
        if (out->len)
            return 0;
        if ((stored.rc = db_step(stored.rows, c->err)) >= 0)
            expected.rc = db_step(expected.rows, c->err);
    }
    return MIN(stored.rc, expected.rc);
}

int verify_table(struct check *c, enum schema_id table)
{
    AUTO(buf_free) struct buf difference = { 0 };
    struct hash digest;
    int rc = c->events_unreliable ? 0 : find_difference(c, table, &difference);

    if (difference.len)
        verify_problem(c, "%s", difference.data);
    if (rc < 0 || difference.len || !c->tape->sealed)
        return rc;
    rc = tables_digest(c->tape->db, table, &digest, c->err);
    if (rc == 0 && !hash_equal(&digest, &c->tape->seal.tables[table]))
        verify_problem(c, "table %s is not as it was sealed", schema_tables[table].name);
    return rc;
}
