/* Reads a run's summary from its plain tables. */
#include "store/summary.h"

#include "base/mem.h"
#include "store/describe.h"
#include "store/tape_private.h"

#define LIMITED " LIMIT 1000"
_Static_assert(SUMMARY_MAX_ITEMS == 1000, "LIMITED agrees");
_Static_assert(SUMMARY_HIGHLIGHTS == 6, "their query agrees");

typedef void row_fn(struct summary *s, sqlite3_stmt *row);

/* Text that the schema promises is never NULL for a caller, whatever the tape holds. */
static char *text_at(sqlite3_stmt *row, int column)
{
    return db_column_dup(row, column) ?: mem_strdup("");
}

static uint64_t count_at(sqlite3_stmt *row, int column)
{
    int64_t value = sqlite3_column_int64(row, column);

    return (uint64_t)MAX(value, 0);
}

static void take_counts(struct summary *s, sqlite3_stmt *row)
{
    struct summary_counts *c = &s->counts;
    uint64_t *members[] = { &c->processes,    &c->created,     &c->modified, &c->deleted,
                            &c->connections,  &c->denials,     &c->gaps,     &c->packages,
                            &c->stdout_bytes, &c->stderr_bytes };

    for (int i = 0; i < (int)COUNT_OF(members); i++)
        *members[i] = count_at(row, i);
    c->events = tape_event_count(s->tape);
}

static void take_peak(struct summary *s, sqlite3_stmt *row)
{
    s->peak = (struct summary_usage){ count_at(row, 0), count_at(row, 1), count_at(row, 2),
                                      count_at(row, 3), count_at(row, 4), count_at(row, 5) };
}

static struct summary_change change_from(sqlite3_stmt *row)
{
    return (struct summary_change){
        .path = text_at(row, 0),
        .change = text_at(row, 1),
        .type = text_at(row, 2),
        .size = sqlite3_column_int64(row, 3),
        .sha256 = db_column_dup(row, 4),
    };
}

static void take_change(struct summary *s, sqlite3_stmt *row)
{
    *ARRAY_PUSH(s->changes, s->change_count) = change_from(row);
}

static void take_highlight(struct summary *s, sqlite3_stmt *row)
{
    *ARRAY_PUSH(s->highlights, s->highlight_count) = change_from(row);
}

static void take_outside(struct summary *s, sqlite3_stmt *row)
{
    s->changes_outside = count_at(row, 0);
}

static void take_denial(struct summary *s, sqlite3_stmt *row)
{
    *ARRAY_PUSH(s->denials, s->denial_count) = (struct summary_denial){
        .seq = count_at(row, 0),
        .count = count_at(row, 1),
        .process = count_at(row, 2),
        .kind = text_at(row, 3),
        .target = text_at(row, 4),
        .detail = db_column_dup(row, 5),
        .result = text_at(row, 6),
    };
}

static void take_connection(struct summary *s, sqlite3_stmt *row)
{
    *ARRAY_PUSH(s->connections, s->connection_count) = (struct summary_connection){
        .seq = count_at(row, 0),
        .count = count_at(row, 1),
        .kind = text_at(row, 2),
        .host = db_column_dup(row, 3),
        .address = db_column_dup(row, 4),
        .port = sqlite3_column_int64(row, 5),
        .protocol = db_column_dup(row, 6),
        .verdict = db_column_dup(row, 7),
        .bytes_sent = count_at(row, 8),
        .bytes_received = count_at(row, 9),
        .result = text_at(row, 10),
        .reason = db_column_dup(row, 11),
    };
}

static struct summary_notice notice_from(sqlite3_stmt *row)
{
    return (struct summary_notice){
        .seq = count_at(row, 0),
        .process = count_at(row, 1),
        .pid = count_at(row, 2),
        .name = text_at(row, 3),
        .value = sqlite3_column_int64(row, 4),
        .detail = db_column_dup(row, 5),
        .command = db_column_dup(row, 6),
    };
}

static void take_gap(struct summary *s, sqlite3_stmt *row)
{
    *ARRAY_PUSH(s->gaps, s->gap_count) = notice_from(row);
}

static void take_limit(struct summary *s, sqlite3_stmt *row)
{
    *ARRAY_PUSH(s->limits, s->limit_count) = notice_from(row);
}

static void take_crash(struct summary *s, sqlite3_stmt *row)
{
    *ARRAY_PUSH(s->crashes, s->crash_count) = notice_from(row);
}

static void take_package(struct summary *s, sqlite3_stmt *row)
{
    *ARRAY_PUSH(s->packages, s->package_count) =
        (struct summary_package){ text_at(row, 0), text_at(row, 1), text_at(row, 2),
                                  count_at(row, 3) != 0 };
}

static void take_read(struct summary *s, sqlite3_stmt *row)
{
    struct span path = db_column(row, 0);

    if (path_is_routine(path, tape_start(s->tape)->workspace)) {
        s->routine_reads++;
    } else if (path.data && count_at(row, 1) && s->input_count++ < SUMMARY_MAX_ITEMS) {
        AUTO(mem_drop) char *text = text_at(row, 0);

        strlist_add(&s->inputs, text);
    }
}

struct query {
    const char *sql; /* ?1 is the workspace */
    row_fn *take;
};

#define COUNTS \
    "SELECT processes, created, modified, deleted, connections, denials, gaps, packages, " \
    "stdout_bytes, stderr_bytes FROM run LIMIT 1"
#define CHANGES "SELECT path, change, type, coalesce(size, -1), sha256 FROM changes WHERE "
#define OUTSIDE "(path < ?1 || '/' OR path >= ?1 || '0')"
#define NOTICES(kind) \
    "SELECT seq, process, n.pid, name, value, detail, command FROM notices n LEFT JOIN processes " \
    "USING (process) WHERE kind = '" kind "' ORDER BY seq" LIMITED

static const struct query queries[] = {
    { COUNTS, take_counts },
    { "SELECT max(anon_bytes), max(cache_bytes), max(read_bytes), max(write_bytes), "
      "max(disk_bytes), max(processes) FROM usage",
      take_peak },
    /* '0' is the character after '/'. */
    { "SELECT * FROM (" CHANGES "path >= ?1 || '/' AND path < ?1 || '0' ORDER BY path" LIMITED ")"
      " UNION ALL SELECT * FROM (" CHANGES "path < ?1 || '/' ORDER BY path" LIMITED ")"
      " UNION ALL SELECT * FROM (" CHANGES "path >= ?1 || '0' ORDER BY path" LIMITED ")" LIMITED,
      take_change },
    { CHANGES "1 ORDER BY instr(path, '/.git/') > 0, " OUTSIDE ","
              " length(path) - length(replace(path, '/', '')), path LIMIT 6",
      take_highlight },
    { "SELECT count(*) FROM changes WHERE " OUTSIDE, take_outside },
    { "SELECT min(seq), count(*), process, kind, target, detail, result FROM denials GROUP BY "
      "kind, target ORDER BY 1" LIMITED,
      take_denial },
    { "SELECT min(seq), count(*), kind, host, address, port, protocol, verdict, total(bytes_sent), "
      "total(bytes_received), result, reason FROM connections"
      " GROUP BY kind, coalesce(host, address), port, protocol, verdict, result ORDER BY 1" LIMITED,
      take_connection },
    { NOTICES("record.gap"), take_gap },
    { NOTICES("limit.hit"), take_limit },
    { NOTICES("process.crash"), take_crash },
    { "SELECT manager, name, version, inferred FROM packages ORDER BY seq" LIMITED, take_package },
};

static int run_query(sqlite3 *db, struct query query, struct summary *s, struct error *err)
{
    const char *workspace = tape_start(s->tape)->workspace;
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    int rc = db_prepare(db, query.sql, &rows, err);

    if (rc == 0 && sqlite3_bind_parameter_count(rows))
        db_bind_text(rows, 1, span_of(workspace && strcmp(workspace, "/") != 0 ? workspace : ""));
    while (rc >= 0 && (rc = db_step(rows, err)) > 0)
        query.take(s, rows);
    return rc;
}

int summary_load(struct tape *t, struct summary *out, struct error *err)
{
    struct summary s = { .tape = t, .sealed = t->sealed };
    sqlite3 *db = NULL;
    int rc = tape_tables(t, &db, err);

    for (size_t i = 0; i < COUNT_OF(queries) && rc == 0; i++)
        rc = run_query(db, queries[i], &s, err);
    if (rc < 0) {
        summary_free(&s);
        return rc;
    }
    s.complete = s.sealed && s.counts.gaps == 0;
    *out = s;
    return 0;
}

int summary_load_inputs(struct summary *s, struct error *err)
{
    static const char sql[] =
        "SELECT path, input FROM main.files WHERE reads OR execs ORDER BY path";

    strlist_free(&s->inputs);
    s->input_count = s->routine_reads = 0;
    return run_query(s->tape->db, (struct query){ sql, take_read }, s, err);
}

int summary_counts(struct tape *t, struct summary_counts *out, struct error *err)
{
    struct summary s = { .tape = t };
    int rc = tape_unshadow(t, err) ?: run_query(t->db, queries[0], &s, err);

    if (rc == 0)
        *out = s.counts;
    return rc;
}

static void free_notices(struct summary_notice *notices, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(notices[i].name);
        free(notices[i].detail);
        free(notices[i].command);
    }
    free(notices);
}

static void free_changes(struct summary_change *changes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(changes[i].path);
        free(changes[i].change);
        free(changes[i].type);
        free(changes[i].sha256);
    }
    free(changes);
}

void summary_free(struct summary *s)
{
    for (size_t i = 0; i < s->denial_count; i++) {
        free(s->denials[i].kind);
        free(s->denials[i].target);
        free(s->denials[i].detail);
        free(s->denials[i].result);
    }
    for (size_t i = 0; i < s->connection_count; i++) {
        free(s->connections[i].kind);
        free(s->connections[i].host);
        free(s->connections[i].address);
        free(s->connections[i].protocol);
        free(s->connections[i].verdict);
        free(s->connections[i].result);
        free(s->connections[i].reason);
    }
    for (size_t i = 0; i < s->package_count; i++) {
        free(s->packages[i].manager);
        free(s->packages[i].name);
        free(s->packages[i].version);
    }
    free_changes(s->changes, s->change_count);
    free_changes(s->highlights, s->highlight_count);
    free(s->denials);
    free(s->connections);
    free(s->packages);
    free_notices(s->gaps, s->gap_count);
    free_notices(s->limits, s->limit_count);
    free_notices(s->crashes, s->crash_count);
    strlist_free(&s->inputs);
    strlist_free(&s->deleted_scripts);
    *s = (struct summary){ 0 };
}
