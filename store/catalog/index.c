/* Takes one tape, which is untrusted, into the catalog. */
#include <sys/stat.h>

#include "base/clock.h"
#include "base/mem.h"
#include "store/catalog/private.h"
#include "store/json.h"
#include "store/schema.h"
#include "store/summary.h"
#include "store/verify.h"

struct indexing {
    struct catalog *catalog;
    const struct catalog_job *job;
    struct stat file; /* zeroed when it is missing */
    struct tape *tape;
    bool had_rows;
    bool current; /* the tables and terms are there, and of this very tape */
};

int catalog_forget(struct catalog *c, int64_t slot, struct error *err)
{
    AUTO(mem_drop)
    char *postings = mem_printf("UPDATE catalog_postings SET runs = runs - (1 << (?1 %% %d))"
                                " WHERE batch = ?1 / %d AND runs >> (?1 %% %d) & 1",
                                RUNS_PER_BATCH, RUNS_PER_BATCH, RUNS_PER_BATCH);
    int64_t rc = catalog_run_sql(c, postings, slot, err);

    for (int i = 0; rc >= 0 && i < PLAIN_TABLES; i++) {
        AUTO(mem_drop)
        char *sql = mem_printf("DELETE FROM all_%s WHERE slot = ?", schema_tables[i].name);

        rc = catalog_run_sql(c, sql, slot, err);
    }
    return (int)rc;
}

static int copy_table(struct indexing *x, sqlite3 *from, const char *name, struct error *err)
{
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    AUTO(buf_free) struct buf sql = { 0 };
    sqlite3_stmt *insert = NULL;

    buf_printf(&sql, "SELECT * FROM %s", name);
    int rc = db_prepare(from, sql.data, &rows, err);
    int columns = sqlite3_column_count(rows);

    buf_clear(&sql);
    buf_printf(&sql, "INSERT OR IGNORE INTO all_%s VALUES (?", name);
    for (int i = 1; i < columns; i++)
        buf_add_text(&sql, ",?");
    buf_add_char(&sql, ')');
    while (rc >= 0 && (rc = db_step(rows, err)) > 0) {
        if (!insert && !(insert = catalog_statement(x->catalog, sql.data, err)))
            return -EBADMSG;
        sqlite3_bind_int64(insert, 1, x->job->slot);
        for (int i = 1; i < columns; i++)
            sqlite3_bind_value(insert, i + 1, sqlite3_column_value(rows, i));
        rc = catalog_step(x->catalog, insert, err);
    }
    return rc;
}

static int add_details(struct indexing *x, struct error *err)
{
    sqlite3 *from = NULL;
    int rc = x->had_rows ? catalog_forget(x->catalog, x->job->slot, err) : 0;

    if (rc == 0)
        rc = tape_tables(x->tape, &from, err);
    if (rc < 0 || (rc = db_exec(from, "BEGIN", err)) < 0)
        return rc;
    for (int i = 0; rc == 0 && i < PLAIN_TABLES; i++)
        rc = copy_table(x, from, schema_tables[i].name, err);
    db_exec(from, "COMMIT", NULL);
    if (rc == 0)
        rc = catalog_add_terms(x->catalog, x->tape, x->job->slot, err);
    x->current = rc == 0;
    return rc;
}

static void add_listing(struct buf *out, struct tape *t, const struct summary_counts *counts)
{
    AUTO(json_drop) json_t *listing = summary_listing(t, counts);

    json_object_del(listing, "tape"); /* the store may move */
    json_write(out, listing, false);
}

/* The summary's quick counts leave out the changes of an unsealed tape. */
static int count(struct indexing *x, struct summary_counts *out, struct error *err)
{
    AUTO(summary_free) struct summary summary = { 0 };

    if (tape_digest(x->tape) || (tape_end(x->tape)->status == RUN_RUNNING && !x->current))
        return summary_counts(x->tape, out, err);
    int rc = summary_load(x->tape, &summary, err);

    *out = summary.counts;
    return rc;
}

static int write_row(struct indexing *x, struct error *err)
{
    static const char sql[] =
        "UPDATE catalog_runs SET problem = NULL, (todo, detailed, bytes, mtime_ns, started_ns,"
        " duration_ns, status, exit_code, signal, events, gaps, changes, denied, citation,"
        " principal, workspace, labels, argv, json) = (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)"
        " WHERE slot = ?";
    const struct run_start *start = tape_start(x->tape);
    const struct run_end *end = tape_end(x->tape);
    AUTO(buf_free) struct buf labels = { 0 };
    AUTO(buf_free) struct buf listing = { 0 };
    struct summary_counts n;
    int rc = count(x, &n, err);
    sqlite3_stmt *stmt = rc < 0 ? NULL : catalog_statement(x->catalog, sql, err);

    if (!stmt)
        return rc < 0 ? rc : catalog_step(x->catalog, stmt, err);
    if (start->labels)
        json_write(&labels, start->labels, false);
    add_listing(&listing, x->tape, &n);
    const int64_t numbers[] = {
        end->status == RUN_RUNNING ? TODO_LOOK : TODO_NOTHING,
        x->current,
        x->file.st_size,
        timespec_ns(x->file.st_mtim),
        start->started_ns,
        end->duration_ns,
        end->status,
        end->exit_code,
        end->signal,
        (int64_t)tape_event_count(x->tape),
        (int64_t)n.gaps,
        (int64_t)(n.created + n.modified + n.deleted),
        (int64_t)n.denials,
    };
    const struct span texts[] = {
        span_of(tape_citation(x->tape)), span_of(start->principal),
        span_of(start->workspace),       labels.len ? buf_span(&labels) : span_of("{}"),
        buf_span(&start->argv),          buf_span(&listing),
    };
    int index = 1;

    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sqlite3_bind_int64(stmt, index++, numbers[i]);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        db_bind_text(stmt, index++, texts[i]);
    sqlite3_bind_int64(stmt, index, x->job->slot);
    return catalog_step(x->catalog, stmt, err);
}

/* Sets `had_rows` and `current` from what the row says. */
static int recall_row(struct indexing *x, struct error *err)
{
    sqlite3_stmt *stmt = catalog_statement(
        x->catalog, "SELECT events, status, detailed, citation FROM catalog_runs WHERE slot = ?",
        err);

    if (stmt)
        sqlite3_bind_int64(stmt, 1, x->job->slot);
    int rc = catalog_step(x->catalog, stmt, err);

    if (rc <= 0)
        return rc;
    x->had_rows = sqlite3_column_type(stmt, 0) != SQLITE_NULL;
    x->current = sqlite3_column_int(stmt, 2) && x->had_rows &&
                 (uint64_t)sqlite3_column_int64(stmt, 0) == tape_event_count(x->tape) &&
                 sqlite3_column_int(stmt, 1) == (int)tape_end(x->tape)->status &&
                 span_equal(db_column(stmt, 3), span_of(tape_citation(x->tape)));
    sqlite3_reset(stmt);
    return 0;
}

static int check_tape(struct tape *t, struct error *err)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };
    int rc = verify_tape(t, &(struct verify_options){ .skip_shared = true }, &report, err);

    if (rc == 0 && report.verdict == VERIFY_ALTERED)
        return error_fail(err, EBADMSG, "it was altered: %s",
                          report.problems.count ? report.problems.items[0] : "");
    return rc;
}

static int read_tape(struct indexing *x, uint64_t max_events, struct error *err)
{
    AUTO(mem_drop) char *path = store_tape_path(x->catalog->store, x->job->id);
    AUTO(tape_drop) struct tape *tape = NULL;
    int rc;

    {
        AUTO(store_leave) int rights = store_enter();

        if (stat(path, &x->file) < 0)
            return errno == ENOENT ? error_fail(err, ENOENT, "its tape is missing")
                                   : error_set(err, errno, "open its tape");
    }
    rc = tape_open(x->catalog->store, path, &tape, err);
    if (rc < 0)
        return rc;
    x->tape = tape;
    if (strcmp(tape_start(tape)->id, x->job->id) != 0)
        return error_fail(err, EBADMSG, "its file holds the run %s", tape_start(tape)->id);
    if (x->job->todo != TODO_NOTHING && !x->catalog->hurried &&
        tape_end(tape)->status != RUN_RUNNING)
        rc = check_tape(tape, err);
    if (rc == 0)
        rc = recall_row(x, err);
    if (rc == 0 && x->current && tape_end(tape)->status == RUN_RUNNING)
        return 0;
    if (rc == 0 && !x->current && tape_event_count(tape) <= max_events)
        rc = add_details(x, err);
    return rc < 0 ? rc : write_row(x, err);
}

/* The row stays, with no start, so that every search can say what it leaves out. */
static int note_damage(struct indexing *x, const char *problem, bool passing, struct error *err)
{
    static const char sql[] =
        "UPDATE catalog_runs SET detailed = 1, started_ns = NULL, events = NULL,"
        " (problem, bytes, mtime_ns, todo) = (?,?,?,?) WHERE slot = ?";
    int rc = catalog_forget(x->catalog, x->job->slot, err);
    sqlite3_stmt *stmt = rc < 0 ? NULL : catalog_statement(x->catalog, sql, err);

    if (stmt) {
        db_bind_text(stmt, 1, span_of(problem));
        sqlite3_bind_int64(stmt, 2, x->file.st_size);
        sqlite3_bind_int64(stmt, 3, timespec_ns(x->file.st_mtim));
        sqlite3_bind_int(stmt, 4, passing ? TODO_LOOK : TODO_NOTHING);
        sqlite3_bind_int64(stmt, 5, x->job->slot);
    }
    return rc < 0 ? rc : catalog_step(x->catalog, stmt, err);
}

int catalog_index(struct catalog *c, const struct catalog_job *job, uint64_t max_events,
                  struct error *err)
{
    struct indexing x = { .catalog = c, .job = job };
    struct error problem = { 0 };

    c->failed = false;
    int rc = read_tape(&x, max_events, &problem);

    if (rc < 0 && !c->failed)
        return note_damage(&x, problem.text, rc != -EBADMSG && rc != -ENOENT, err);
    if (rc < 0 && err)
        *err = problem;
    return rc;
}
