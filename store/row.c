/* Binds and inserts rows. */
#include "store/row.h"

#include "base/buf.h"

static const char merge_files[] =
    " ON CONFLICT DO UPDATE SET reads = reads + excluded.reads, execs = execs + excluded.execs,"
    " writes = writes + excluded.writes, deletes = deletes + excluded.deletes,"
    " failures = failures + excluded.failures, input = max(input, excluded.input),"
    " last_seq = excluded.last_seq, reader = coalesce(reader, excluded.reader),"
    " writer = coalesce(excluded.writer, writer),"
    " input_sha256 = coalesce(input_sha256, excluded.input_sha256),"
    " output_sha256 = coalesce(excluded.output_sha256, output_sha256)";

static int prepare_insert(struct rows *r, enum schema_id table)
{
    AUTO(buf_free) struct buf sql = { 0 };

    buf_printf(&sql, "INSERT %s INTO %s.%s VALUES (?", table == TABLE_FILES ? "" : "OR REPLACE",
               r->schema, schema_tables[table].name);
    for (const char *at = schema_tables[table].columns; (at = strchr(at + 1, ','));)
        buf_add_text(&sql, ",?");
    buf_printf(&sql, ")%s", table == TABLE_FILES ? merge_files : "");
    int rc = db_prepare(r->db, sql.data, &r->inserts[table], &r->err);

    if (rc == 0)
        db_bind_text(r->inserts[table], 1, span_of(r->run_id));
    return rc;
}

void row_begin(struct rows *r, enum schema_id table)
{
    if (r->rc == 0 && !r->inserts[table])
        r->rc = prepare_insert(r, table);
    r->current = r->rc == 0 ? r->inserts[table] : NULL;
    r->column = 1;
}

void row_int_if(struct rows *r, bool present, int64_t number)
{
    if (r->current && present)
        sqlite3_bind_int64(r->current, ++r->column, number);
    else if (r->current)
        sqlite3_bind_null(r->current, ++r->column);
}

void row_int(struct rows *r, int64_t number)
{
    row_int_if(r, true, number);
}

void row_bytes(struct rows *r, struct span text)
{
    if (r->current)
        sqlite3_bind_text64(r->current, ++r->column, text.data, text.len, SQLITE_TRANSIENT,
                            SQLITE_UTF8);
}

void row_text(struct rows *r, const char *text)
{
    row_bytes(r, span_of(text));
}

void row_hash(struct rows *r, const void *bytes)
{
    char hex[HASH_HEX_SIZE];

    row_text(r, bytes ? hex_encode(bytes, HASH_BYTES, hex) : NULL);
}

void row_field(struct rows *r, const struct event *e, enum event_field field)
{
    const struct event_value *value = event_find(e, field);

    if (value && value->bytes.data)
        row_bytes(r, value->bytes);
    else
        row_int_if(r, value != NULL, value ? value->number : 0);
}

void row_end(struct rows *r)
{
    if (r->current)
        r->rc = db_step(r->current, &r->err);
}

int rows_status(const struct rows *r, struct error *err)
{
    if (r->rc < 0 && err)
        *err = r->err;
    return r->rc;
}

void rows_free(struct rows *r)
{
    for (size_t i = 0; i < PLAIN_TABLES; i++)
        sqlite3_finalize(r->inserts[i]);
}
