/* Lists the runs that pass a filter. */
#include <ctype.h>
#include <fnmatch.h>

#include "base/mem.h"
#include "base/path.h"
#include "store/catalog/private.h"

#define TERMS "SELECT text, term, first_batch, last_batch FROM catalog_terms WHERE "

struct search {
    struct catalog *catalog;
    struct error *err;
    uint32_t *passed; /* for each slot, how many of the tests so far */
    int64_t slot_count;
    uint32_t tests;
};

typedef bool match_fn(const char *pattern, struct span term);

static bool host_matches(const char *pattern, struct span host)
{
    AUTO(mem_drop) char *text = mem_dup(host.data, host.len);

    return fnmatch(pattern, text, 0) == 0;
}

static bool label_matches(const char *pattern, struct span label)
{
    size_t len = strlen(pattern);

    if (strchr(pattern, '='))
        return span_is(label, pattern);
    return span_starts(label, pattern) && label.len > len && label.data[len] == '=';
}

/* The longest piece of a glob that every match must contain. */
static struct span literal_part(const char *glob)
{
    struct span best = span_from(glob, 0);

    for (const char *at = glob;; at++) {
        size_t len = strcspn(at, "*?[\\");

        if (len > best.len)
            best = span_from(at, len);
        at += len;
        if (*at != '*' && *at != '?')
            break;
    }
    while (span_ends(best, "/"))
        best.len--;
    return best;
}

/* Counts the present test as passed by every run that has the term in `row`. */
static int pass_runs(struct search *s, sqlite3_stmt *postings, sqlite3_stmt *row)
{
    int64_t last = MIN(sqlite3_column_int64(row, 3), s->slot_count / RUNS_PER_BATCH);
    int rc = 0;

    sqlite3_bind_int64(postings, 2, sqlite3_column_int64(row, 1));
    for (int64_t batch = MAX(sqlite3_column_int64(row, 2), 0); rc == 0 && batch <= last; batch++) {
        sqlite3_bind_int64(postings, 1, batch);
        while ((rc = db_step(postings, s->err)) > 0) {
            int64_t slot = sqlite3_column_int64(postings, 0);

            if (slot >= 0 && slot < s->slot_count && s->passed[slot] == s->tests)
                s->passed[slot]++;
        }
    }
    return rc;
}

/* Without `matches`, the term is `text` itself. */
static int find_terms(struct search *s, enum term_kind kind, struct span text, match_fn *matches)
{
    sqlite3_stmt *postings = catalog_statement(
        s->catalog, "SELECT slot FROM catalog_postings WHERE batch = ? AND term = ?", s->err);
    sqlite3_stmt *terms = catalog_statement(
        s->catalog, matches ? TERMS "kind = ? AND instr(text, ?)" : TERMS "kind = ? AND text = ?",
        s->err);
    int rc = 0;

    if (!postings || !terms)
        return -EBADMSG;
    sqlite3_bind_int(terms, 1, kind);
    db_bind_blob(terms, 2, matches ? literal_part(text.data) : text);
    while (rc >= 0 && (rc = db_step(terms, s->err)) > 0)
        if (!matches || matches(text.data, db_column(terms, 0)))
            rc = pass_runs(s, postings, terms);
    sqlite3_reset(terms);
    return rc;
}

static int test_each(struct search *s, const struct strlist *patterns, enum term_kind kind,
                     match_fn *matches)
{
    int rc = 0;

    for (size_t i = 0; rc == 0 && i < patterns->count; i++, s->tests++) {
        AUTO(mem_drop) char *pattern = mem_strdup(patterns->items[i]);
        size_t skip = matches == path_matches && span_starts(span_of(pattern), "./") ? 2 : 0;

        for (char *at = pattern; kind == TERM_HOST && *at; at++)
            *at = (char)tolower((unsigned char)*at);
        rc = find_terms(s, kind, span_of(pattern + skip), matches);
    }
    return rc;
}

static int test_terms(struct search *s, const struct catalog_filter *f)
{
    int rc = test_each(s, &f->read, TERM_READ, path_matches);

    if (rc == 0)
        rc = test_each(s, &f->wrote, TERM_WROTE, path_matches);
    if (rc == 0)
        rc = test_each(s, &f->executed, TERM_EXECUTED, path_matches);
    if (rc == 0)
        rc = test_each(s, &f->hosts, TERM_HOST, host_matches);
    if (rc == 0)
        rc = test_each(s, &f->labels, TERM_LABEL, label_matches);
    if (rc < 0 || !f->hash)
        return rc;
    rc = find_terms(s, TERM_HASH_WROTE, MAP_KEY(*f->hash), NULL);
    if (rc == 0 && !f->hash_written)
        rc = find_terms(s, TERM_HASH_USED, MAP_KEY(*f->hash), NULL);
    s->tests++;
    return rc;
}

static const char *text_at(sqlite3_stmt *row, int column)
{
    return db_column(row, column).data ?: "";
}

static struct catalog_run read_run(sqlite3_stmt *row)
{
    unsigned status = (unsigned)sqlite3_column_int(row, 9);

    return (struct catalog_run){
        .id = text_at(row, 0),
        .citation = db_column(row, 1).data,
        .principal = text_at(row, 2),
        .workspace = text_at(row, 3),
        .labels = text_at(row, 4),
        .json = text_at(row, 5),
        .argv = db_column(row, 6),
        .started_ns = sqlite3_column_int64(row, 7),
        .duration_ns = sqlite3_column_int64(row, 8),
        .status = MIN(status, RUN_INTERRUPTED),
        .exit_code = sqlite3_column_int(row, 10),
        .signal = sqlite3_column_int(row, 11),
        .events = (uint64_t)sqlite3_column_int64(row, 12),
        .gaps = (uint64_t)sqlite3_column_int64(row, 13),
        .changes = (uint64_t)sqlite3_column_int64(row, 14),
        .denied = (uint64_t)sqlite3_column_int64(row, 15),
        .tape_bytes = (uint64_t)sqlite3_column_int64(row, 16),
        .held = sqlite3_column_int(row, 17),
    };
}

static bool row_passes(const struct catalog_run *run, const struct catalog_filter *f)
{
    bool succeeded = run->status == RUN_EXITED && run->exit_code == 0;

    return (!f->denied || run->denied) && (!f->held || run->held) &&
           (!f->failed || (run->status != RUN_RUNNING && !succeeded)) &&
           (!f->principal || fnmatch(f->principal, run->principal, 0) == 0);
}

static int visit_runs(struct search *s, const struct catalog_filter *f, catalog_visit_fn *visit,
                      void *context)
{
    sqlite3_stmt *order = catalog_statement(
        s->catalog,
        "SELECT slot FROM catalog_runs WHERE started_ns BETWEEN ? AND ? ORDER BY started_ns DESC",
        s->err);
    sqlite3_stmt *row = catalog_statement(
        s->catalog,
        "SELECT run_id, citation, principal, workspace, labels, json, argv, started_ns,"
        " duration_ns, status, exit_code, signal, events, gaps, changes, denied, bytes, held"
        " FROM catalog_runs WHERE slot = ?",
        s->err);
    size_t left = f->limit ? f->limit : SIZE_MAX;
    int rc = 0;

    if (!order || !row)
        return -EBADMSG;
    sqlite3_bind_int64(order, 1, f->since_ns ? f->since_ns : INT64_MIN);
    sqlite3_bind_int64(order, 2, f->until_ns ? f->until_ns : INT64_MAX);
    while (rc == 0 && left && (rc = db_step(order, s->err)) > 0) {
        int64_t slot = sqlite3_column_int64(order, 0);

        rc = 0;
        if (s->tests && (slot < 0 || slot >= s->slot_count || s->passed[slot] != s->tests))
            continue;
        sqlite3_bind_int64(row, 1, slot);
        if ((rc = db_step(row, s->err)) <= 0)
            continue;
        struct catalog_run run = read_run(row);
        bool passes = row_passes(&run, f);

        left -= passes;
        rc = passes ? visit(context, &run) : 0;
        sqlite3_reset(row);
    }
    sqlite3_reset(order);
    return rc;
}

int catalog_list(struct catalog *c, const struct catalog_filter *f, catalog_visit_fn *visit,
                 void *context, struct error *err)
{
    struct search s = { .catalog = c, .err = err };
    bool by_terms = f->read.count || f->wrote.count || f->executed.count || f->hosts.count ||
                    f->labels.count || f->hash;
    int rc = by_terms ? catalog_complete(c, err) : 0;

    if (rc == 0)
        rc = db_exec(c->db, "BEGIN", err);
    if (rc < 0)
        return rc;
    if (by_terms) {
        s.slot_count = catalog_run_sql(c, "SELECT max(slot) + 1 FROM catalog_runs", 0, err);
        s.passed = mem_alloc(sizeof(*s.passed) * (size_t)MAX(s.slot_count, 1));
        rc = s.slot_count < 0 ? (int)s.slot_count : test_terms(&s, f);
    }
    if (rc == 0)
        rc = visit_runs(&s, f, visit, context);
    db_exec(c->db, "COMMIT", NULL);
    free(s.passed);
    if (rc == -EBADMSG)
        error_remedy(err, "`sandtape reindex` builds the catalog again.");
    return rc;
}

void catalog_filter_free(struct catalog_filter *f)
{
    strlist_free(&f->read);
    strlist_free(&f->wrote);
    strlist_free(&f->executed);
    strlist_free(&f->hosts);
    strlist_free(&f->labels);
}
