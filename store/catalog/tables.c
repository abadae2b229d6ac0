/* The catalog's tables. Each plain table of a tape has a view here of the same name and columns. */
#include "base/mem.h"
#include "store/catalog/private.h"
#include "store/schema.h"

static const char own_tables[] =
    "CREATE TABLE catalog_state(ledger_offset, ledger_leaf, next_term);"
    "INSERT INTO catalog_state VALUES (0, NULL, 1);"
    "CREATE TABLE catalog_runs(slot INTEGER PRIMARY KEY AUTOINCREMENT, run_id TEXT UNIQUE,"
    " todo INTEGER, detailed INTEGER DEFAULT 0, held INTEGER DEFAULT 0, problem, bytes, mtime_ns,"
    " started_ns, duration_ns, status, exit_code, signal, events, gaps, changes, denied, citation,"
    " principal, workspace, labels, argv, json);"
    "CREATE INDEX catalog_by_time ON catalog_runs(started_ns);"
    "CREATE INDEX catalog_unfinished ON catalog_runs(slot) WHERE todo OR NOT detailed;"
    "CREATE TABLE catalog_terms(kind, text, term, first_batch, last_batch,"
    " PRIMARY KEY (kind, text)) WITHOUT ROWID;"
    "CREATE TABLE catalog_postings(batch, term, runs, PRIMARY KEY (batch, term))"
    " WITHOUT ROWID;";

/* Changes with any table, so that a catalog of another version is rebuilt rather than misread. */
static int32_t schema_version(void)
{
    struct hasher h;
    uint32_t version;

    hasher_start(&h);
    hasher_add(&h, own_tables, sizeof(own_tables));
    for (int i = 0; i < PLAIN_TABLES; i++)
        hasher_add(&h, schema_tables[i].columns, strlen(schema_tables[i].columns));
    struct hash digest = hasher_finish(&h);

    memcpy(&version, &digest, sizeof(version));
    return (int32_t)(version >> 1 | 1);
}

/* The copy has `slot` in place of `run_id`, and the same key after it, so joins use an index. */
static int add_copy(sqlite3 *db, enum schema_id id, struct buf *sql, struct error *err)
{
    static const char describe[] =
        "SELECT group_concat(format('\"%w\" %s', name, type)),"
        " group_concat(format('t.\"%w\"', name)),"
        " coalesce(group_concat(iif(pk, format(', \"%w\"', name), NULL), ''), '')"
        " FROM pragma_table_info(?, 'temp') WHERE cid > 0";
    AUTO(stmt_drop) sqlite3_stmt *stmt = NULL;
    const char *name = schema_tables[id].name;
    int rc = schema_create(db, "temp", id, err);

    if (rc == 0)
        rc = db_prepare(db, describe, &stmt, err);
    if (rc < 0)
        return rc;
    db_bind_text(stmt, 1, span_of(name));
    rc = db_step(stmt, err);
    if (rc <= 0)
        return rc;
    buf_printf(sql,
               "DROP TABLE temp.%s;"
               "CREATE TABLE all_%s(slot INTEGER, %.*s, PRIMARY KEY (slot%.*s)) WITHOUT ROWID;",
               name, name, SPAN_ARG(db_column(stmt, 0)), SPAN_ARG(db_column(stmt, 2)));
    buf_printf(sql,
               "CREATE VIEW %s AS SELECT r.run_id, %.*s"
               " FROM catalog_runs r JOIN all_%s t USING (slot);",
               name, SPAN_ARG(db_column(stmt, 1)), name);
    return 0;
}

int catalog_schema(sqlite3 *db, struct error *err)
{
    AUTO(buf_free) struct buf sql = { 0 };
    int64_t version = 0;
    int rc = db_query_int(db, "PRAGMA user_version", &version, err);

    if (rc < 0 || version == schema_version())
        return rc;
    if (version != 0)
        return error_fail(err, EBADMSG, "the catalog is of another version");
    rc = db_exec(db, "PRAGMA journal_mode = WAL", err);
    buf_printf(&sql, "BEGIN; %s", own_tables);
    for (int i = 0; rc == 0 && i < PLAIN_TABLES; i++)
        rc = add_copy(db, i, &sql, err);
    buf_printf(&sql, "PRAGMA user_version = %d; COMMIT", schema_version());
    return rc < 0 ? rc : db_exec(db, sql.data, err);
}
