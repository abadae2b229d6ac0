/* Runs the statements of the broker's state. */
#include "store/broker/sql.h"

#include "base/clock.h"
#include <stdio.h>

int64_t sql_take_int(struct sql_row *row)
{
    return sqlite3_column_int64(row->stmt, row->next++);
}

char *sql_take_dup(struct sql_row *row)
{
    return db_column_dup(row->stmt, row->next++);
}

json_t *sql_take_json(struct sql_row *row)
{
    struct span text = db_column(row->stmt, row->next++);

    return text.data ? json_loadb(text.data, text.len, 0, NULL) : NULL;
}

void sql_take_into(struct sql_row *row, char *out, size_t size)
{
    struct span text = db_column(row->stmt, row->next++);

    snprintf(out, size, "%.*s", SPAN_ARG(text));
}

int sql_rows(struct broker_db *db, struct sql sql, sql_row_fn *read, void *context,
             struct error *err)
{
    sqlite3_stmt *stmt = map_get(&db->statements, MAP_KEY(sql.text));
    int count = 0, rc;

    if (!stmt) {
        if ((rc = db_prepare(db->sqlite, sql.text, &stmt, err)) < 0)
            return rc;
        map_put(&db->statements, MAP_KEY(sql.text), stmt);
    }
    for (int i = 0; i < sqlite3_bind_parameter_count(stmt); i++) {
        if (sql.values[i].is_text)
            db_bind_text(stmt, i + 1, span_of(sql.values[i].text));
        else
            sqlite3_bind_int64(stmt, i + 1, sql.values[i].number);
    }
    for (; (rc = db_step(stmt, err)) > 0; count++)
        if (read)
            read(&(struct sql_row){ .stmt = stmt }, context);
    sqlite3_clear_bindings(stmt);
    return rc < 0 ? rc : count;
}

int sql_change(struct broker_db *db, struct sql sql, struct error *err)
{
    int rc = sql_rows(db, sql, NULL, NULL, err);

    return rc < 0 ? rc : sqlite3_changes(db->sqlite);
}

static void read_int(struct sql_row *row, void *out)
{
    *(int64_t *)out = sql_take_int(row);
}

int sql_int(struct broker_db *db, struct sql sql, int64_t *out, struct error *err)
{
    return sql_rows(db, sql, read_int, out, err);
}

int sql_begin(struct broker_db *db, enum sql_durability durability, struct error *err)
{
    return db_exec(db->sqlite,
                   durability == SQL_SYNCED ? "BEGIN IMMEDIATE"
                                            : "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
                   err);
}

int sql_end(struct broker_db *db, int rc, struct error *err)
{
    int committed = rc < 0 ? rc : db_exec(db->sqlite, "COMMIT", err);

    if (committed < 0)
        db_exec(db->sqlite, "ROLLBACK", NULL);
    db_exec(db->sqlite, "PRAGMA synchronous = FULL", NULL);
    return committed < 0 ? committed : rc;
}

int sql_charge_storage(struct broker_db *db, const char *tenant, int64_t bytes, struct error *err)
{
    return sql_change(db,
                      SQL("UPDATE tenants SET storage_bytes = storage_bytes + ? WHERE name = ?",
                          INT(bytes), TEXT(tenant)),
                      err);
}

/* A period begins with the first charge after the last period. */
int sql_charge_cpu(struct broker_db *db, const char *tenant, int64_t cpu_ms, struct error *err)
{
    return sql_change(db,
                      SQL("UPDATE tenants SET period_cpu_ms = ?1 +"
                          " iif(period_start_ns + cpu_period_ns > ?2, period_cpu_ms, 0),"
                          " period_start_ns ="
                          " iif(period_start_ns + cpu_period_ns > ?2, period_start_ns, ?2)"
                          " WHERE name = ?3",
                          INT(cpu_ms), INT(clock_wall_ns()), TEXT(tenant)),
                      err);
}
