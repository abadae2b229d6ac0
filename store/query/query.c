/* Runs a query that is untrusted: it may only read, and only for so long. */
#include "store/query/query.h"

#include <strings.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "store/catalog/private.h"
#include "store/mask.h"
#include "store/query/events.h"
#include "store/schema.h"

enum {
    STEPS_PER_CHECK = 2000
};

struct query {
    struct catalog *catalog;
    sqlite3 *db; /* the catalog's or the tape's */
    sqlite3_stmt *stmt;
    struct strlist names;
    int64_t cpu_limit_ns, deadline_ns;
    bool refused;
    struct buf text;
};

static bool is_one_of(const char *name, const char *first, const char *second)
{
    return name && (strcasecmp(name, first) == 0 || strcasecmp(name, second) == 0);
}

static int authorize(void *context, int action, const char *first, const char *second,
                     const char *database, const char *trigger)
{
    struct query *q = context;
    bool allowed = action == SQLITE_SELECT || action == SQLITE_READ || action == SQLITE_RECURSIVE;

    (void)database, (void)trigger;
    if (action == SQLITE_FUNCTION)
        allowed = !is_one_of(second, "load_extension", "fts3_tokenizer");
    if (action == SQLITE_PRAGMA)
        allowed = is_one_of(first, "table_info", "table_list");
    /* SQLite asks this when it first uses a virtual table, and writes nothing. */
    if (action == SQLITE_UPDATE)
        allowed = is_one_of(first, "sqlite_master", "sqlite_schema");
    q->refused |= !allowed;
    return allowed ? SQLITE_OK : SQLITE_DENY;
}

/* Processor time, so that a reader who takes their time over the output is not cut off. */
static int is_overdue(void *context)
{
    return clock_read_ns(CLOCK_THREAD_CPUTIME_ID) > ((struct query *)context)->deadline_ns;
}

static int refuse(struct error *err)
{
    return error_fail(err, EPERM, "a query is read-only: it may not write, attach or set anything");
}

static int prepare(struct query *q, const char *sql, int *error_offset, struct error *err)
{
    AUTO(stmt_drop) sqlite3_stmt *second = NULL;
    const char *rest = NULL;

    if (sqlite3_prepare_v2(q->db, sql, -1, &q->stmt, &rest) != SQLITE_OK) {
        const char *message = sqlite3_errmsg(q->db);

        if (q->refused || strstr(message, "cannot modify") || strstr(message, "not be modified"))
            return refuse(err);
        *error_offset = sqlite3_error_offset(q->db);
        if (strcmp(message, "incomplete input") == 0)
            *error_offset = (int)strlen(sql);
        if (*error_offset < 0 && span_starts(span_of(message), "no such ") &&
            strchr(message, ':')) {
            const char *name = strcasestr(sql, strchr(message, ':') + 2);

            *error_offset = name ? (int)(name - sql) : -1;
        }
        int rc = error_fail(err, EINVAL, "%s", message);

        if (span_starts(span_of(message), "no such "))
            error_remedy(err, "`sandtape query --tables` lists the tables and their columns.");
        return rc;
    }
    if (!q->stmt)
        return error_fail(err, EINVAL, "the query is empty");
    if (!sqlite3_stmt_readonly(q->stmt))
        return refuse(err);
    if (sqlite3_prepare_v2(q->db, rest, -1, &second, NULL) != SQLITE_OK || second) {
        *error_offset = (int)(rest - sql + (ptrdiff_t)strspn(rest, " \t\r\n"));
        return error_fail(err, EINVAL, "a query is one statement, but a second one starts");
    }
    return 0;
}

static void name_columns(struct query *q)
{
    for (int i = 0; i < sqlite3_column_count(q->stmt); i++) {
        const char *name = sqlite3_column_name(q->stmt, i) ?: "";
        AUTO(mem_drop) char *unique = mem_strdup(name);

        for (int n = 2; strlist_has(&q->names, unique); n = MAX(n + 1, i + 1)) {
            free(unique);
            unique = mem_printf("%s_%d", name, n);
        }
        strlist_add(&q->names, unique);
    }
}

static int open_tables(struct query *q, struct store *store, const struct query_options *options,
                       struct error *err)
{
    if (options->tape)
        return tape_tables(options->tape, &q->db, err);
    int rc = catalog_open(store, options->observer, &q->catalog, err);

    if (rc < 0)
        return rc;
    q->db = q->catalog->db;
    sqlite3_db_config(q->db, SQLITE_DBCONFIG_ENABLE_VIEW, 1, NULL);
    return catalog_complete(q->catalog, err);
}

int query_start(struct store *store, const char *sql, const struct query_options *options,
                struct query **out, int *error_offset, struct error *err)
{
    AUTO(query_drop) struct query *q = mem_alloc(sizeof(*q));
    int rc = open_tables(q, store, options, err);

    *error_offset = -1;
    if (rc < 0)
        return rc;
    if (events_table_register(q->db, store, options->tape) != SQLITE_OK)
        return db_error(q->db, err);
    q->cpu_limit_ns = options->cpu_limit_ns;
    q->deadline_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + MIN(q->cpu_limit_ns, INT64_MAX / 2);
    sqlite3_progress_handler(q->db, STEPS_PER_CHECK, is_overdue, q);
    sqlite3_set_authorizer(q->db, authorize, q);
    sqlite3_limit(q->db, SQLITE_LIMIT_ATTACHED, 0);
    rc = prepare(q, sql, error_offset, err);
    if (rc < 0)
        return rc;
    name_columns(q);
    *out = TAKE(q);
    return 0;
}

void query_free(struct query *q)
{
    if (!q)
        return;
    sqlite3_finalize(q->stmt);
    if (q->db) {
        sqlite3_set_authorizer(q->db, NULL, NULL);
        sqlite3_progress_handler(q->db, 0, NULL, NULL);
    }
    catalog_free(q->catalog);
    strlist_free(&q->names);
    buf_free(&q->text);
    free(q);
}

size_t query_column_count(const struct query *q)
{
    return q->names.count;
}

const char *query_column_name(const struct query *q, size_t column)
{
    return q->names.items[column];
}

int query_next(struct query *q, struct error *err)
{
    int code = sqlite3_step(q->stmt);

    if (code == SQLITE_ROW || code == SQLITE_DONE)
        return code == SQLITE_ROW;
    if (q->refused)
        return refuse(err);
    if (code == SQLITE_TOOBIG)
        return error_fail(err, E2BIG, "the query met a value of more than 64 MiB");
    if (!is_overdue(q))
        return error_fail(err, EINVAL, "%s", sqlite3_errmsg(q->db));
    int rc = error_fail(err, ETIMEDOUT, "the query was stopped at its time limit of %s",
                        format_duration(q->cpu_limit_ns).text);

    error_remedy(err, "Narrow it, or raise the limit with --timeout.");
    return rc;
}

struct query_value query_value(struct query *q, size_t column)
{
    int type = sqlite3_column_type(q->stmt, (int)column);
    struct query_value value = { .type = VALUE_TEXT };

    if (type == SQLITE_NULL)
        return (struct query_value){ .type = VALUE_NULL };
    if (type == SQLITE_INTEGER || type == SQLITE_FLOAT)
        value = (struct query_value){ .type = type == SQLITE_FLOAT ? VALUE_REAL : VALUE_INTEGER,
                                      .integer = sqlite3_column_int64(q->stmt, (int)column),
                                      .real = sqlite3_column_double(q->stmt, (int)column) };
    struct span raw = db_column(q->stmt, (int)column);

    buf_clear(&q->text);
    if (type == SQLITE_BLOB) {
        hex_encode(raw.data, raw.len, buf_reserve(&q->text, 2 * raw.len));
        buf_resize(&q->text, 2 * raw.len);
    } else {
        mask_append(&q->text, raw);
    }
    value.text = buf_span(&q->text);
    return value;
}

void query_describe_tables(struct buf *out)
{
    for (int i = 0; i < PLAIN_TABLES; i++) {
        struct span rest = span_of(schema_tables[i].columns + 1), column;

        buf_add_text(out, schema_tables[i].name);
        while (span_split(&rest, ',', &column)) {
            const char *name = column.data + strspn(column.data, " \n");

            buf_printf(out, " %.*s", (int)strcspn(name, " "), name);
        }
        buf_add_char(out, '\n');
    }
    buf_add_text(out, "events run_id seq time kind result pid process");
    for (unsigned field = 0; field < EVENT_FIELD_LIMIT; field++)
        if (event_field_name(field))
            buf_printf(out, " %s", event_field_name(field));
    buf_add_char(out, '\n');
}
