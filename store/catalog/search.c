/* Lists the runs that pass a filter. */
#include <ctype.h>
#include <fnmatch.h>

#include "base/mem.h"
#include "base/path.h"
#include "store/catalog/private.h"

#define TERMS "SELECT text, term, first_batch, last_batch FROM catalog_terms WHERE "
#define KIND(kind) (1U << (kind))

enum {
    MAX_PROBES = 100 /* for each batch, on average; beyond that, reading all postings is quicker */
};

struct term {
    int64_t number, first_batch, last_batch;
};

struct search {
    struct catalog *catalog;
    struct error *err;
    int64_t batch_count;
    int64_t
        *passed; /* for each batch, the runs that passed every test so far; NULL without tests */
    struct term *terms; /* of the present test, which a run passes with any one */
    size_t term_count;
    int64_t probes; /* the batches that they span, summed */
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

/* Adds to the present test. Without `matches`, the term is `text` itself. */
static int find_terms(struct search *s, enum term_kind kind, struct span text, match_fn *matches)
{
    sqlite3_stmt *rows = catalog_statement(
        s->catalog, matches ? TERMS "kind = ? AND instr(text, ?)" : TERMS "kind = ? AND text = ?",
        s->err);
    int rc;

    if (!rows)
        return -EBADMSG;
    sqlite3_bind_int(rows, 1, kind);
    db_bind_blob(rows, 2, matches ? literal_part(text.data) : text);
    while ((rc = db_step(rows, s->err)) > 0) {
        struct term term = { sqlite3_column_int64(rows, 1), MAX(sqlite3_column_int64(rows, 2), 0),
                             MIN(sqlite3_column_int64(rows, 3), s->batch_count - 1) };

        if (term.first_batch > term.last_batch ||
            (matches && !matches(text.data, db_column(rows, 0))))
            continue;
        *ARRAY_PUSH(s->terms, s->term_count) = term;
        s->probes += term.last_batch - term.first_batch + 1;
    }
    return rc;
}

static int probe_postings(struct search *s, int64_t *found)
{
    sqlite3_stmt *row = catalog_statement(
        s->catalog, "SELECT runs FROM catalog_postings WHERE batch = ? AND term = ?", s->err);
    int rc = row ? 0 : -EBADMSG;

    for (size_t i = 0; i < s->term_count; i++)
        for (int64_t batch = s->terms[i].first_batch; rc >= 0 && batch <= s->terms[i].last_batch;
             batch++) {
            sqlite3_bind_int64(row, 1, batch);
            sqlite3_bind_int64(row, 2, s->terms[i].number);
            if ((rc = db_step(row, s->err)) > 0)
                found[batch] |= sqlite3_column_int64(row, 0);
            sqlite3_reset(row);
        }
    return MIN(rc, 0);
}

static int by_number(const void *a, const void *b)
{
    int64_t x = ((const struct term *)a)->number, y = ((const struct term *)b)->number;

    return (x > y) - (x < y);
}

static int scan_postings(struct search *s, int64_t *found)
{
    sqlite3_stmt *rows = catalog_statement(
        s->catalog, "SELECT term, batch, runs FROM catalog_postings WHERE batch BETWEEN 0 AND ?",
        s->err);
    int rc;

    if (!rows)
        return -EBADMSG;
    if (!s->terms)
        return 0;
    qsort(s->terms, s->term_count, sizeof(*s->terms), by_number);
    sqlite3_bind_int64(rows, 1, s->batch_count - 1);
    while ((rc = db_step(rows, s->err)) > 0) {
        struct term key = { .number = sqlite3_column_int64(rows, 0) };

        if (bsearch(&key, s->terms, s->term_count, sizeof(key), by_number))
            found[(uint64_t)sqlite3_column_int64(rows, 1) % (uint64_t)s->batch_count] |=
                sqlite3_column_int64(rows, 2);
    }
    return rc;
}

static int end_test(struct search *s)
{
    AUTO(mem_drop) int64_t *found = mem_alloc((size_t)s->batch_count * sizeof(*found));
    int rc = (s->probes > MAX_PROBES * s->batch_count ? scan_postings : probe_postings)(s, found);

    for (int64_t batch = 0; batch < s->batch_count; batch++)
        s->passed[batch] &= found[batch];
    s->term_count = 0;
    s->probes = 0;
    return rc;
}

/* `kinds` is a sum of KIND. Each pattern must match a term of one of them. */
static int test_each(struct search *s, const struct strlist *patterns, unsigned kinds,
                     match_fn *matches)
{
    int rc = 0;

    for (size_t i = 0; rc == 0 && i < patterns->count; i++) {
        AUTO(mem_drop) char *pattern = mem_strdup(patterns->items[i]);
        size_t skip = matches == path_matches && span_starts(span_of(pattern), "./") ? 2 : 0;

        for (char *at = pattern; kinds == KIND(TERM_HOST) && *at; at++)
            *at = (char)tolower((unsigned char)*at);
        for (unsigned kind = 0; rc == 0 && KIND(kind) <= kinds; kind++)
            if (kinds & KIND(kind))
                rc = find_terms(s, kind, span_of(pattern + skip), matches);
        if (rc == 0)
            rc = end_test(s);
    }
    return rc;
}

static int test_terms(struct search *s, const struct catalog_filter *f)
{
    int64_t last_slot =
        catalog_run_sql(s->catalog, "SELECT max(slot) FROM catalog_runs", 0, s->err);

    if (last_slot < 0 || last_slot > INT32_MAX)
        return last_slot < 0 ? (int)last_slot
                             : error_fail(s->err, EBADMSG, "the catalog is damaged");
    s->batch_count = last_slot / RUNS_PER_BATCH + 1;
    s->passed = mem_alloc((size_t)s->batch_count * sizeof(*s->passed));
    memset(s->passed, 0xff, (size_t)s->batch_count * sizeof(*s->passed));
    int rc = test_each(s, &f->read, KIND(TERM_READ), path_matches)
        ?: test_each(s, &f->wrote, KIND(TERM_WROTE), path_matches)
        ?: test_each(s, &f->executed, KIND(TERM_EXECUTED), path_matches)
        ?: test_each(s, &f->touched, KIND(TERM_READ) | KIND(TERM_WROTE) | KIND(TERM_EXECUTED), path_matches)
        ?: test_each(s, &f->hosts, KIND(TERM_HOST), host_matches)
        ?: test_each(s, &f->labels, KIND(TERM_LABEL), label_matches);

    if (rc < 0 || !f->hash)
        return rc;
    rc = find_terms(s, TERM_HASH_WROTE, MAP_KEY(*f->hash), NULL);
    if (rc == 0 && !f->hash_written)
        rc = find_terms(s, TERM_HASH_USED, MAP_KEY(*f->hash), NULL);
    return rc < 0 ? rc : end_test(s);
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
        .status = MIN(status, RUN_OVER_LIMIT),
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
        if (s->passed &&
            (slot < 0 || !(s->passed[slot / RUNS_PER_BATCH % s->batch_count] & slot_bit(slot))))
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
                    f->touched.count || f->labels.count || f->hash;
    int rc = by_terms ? catalog_complete(c, err) : 0;

    if (rc == 0)
        rc = db_exec(c->db, "BEGIN", err);
    if (rc < 0)
        return rc;
    if (by_terms)
        rc = test_terms(&s, f);
    if (rc == 0)
        rc = visit_runs(&s, f, visit, context);
    db_exec(c->db, "COMMIT", NULL);
    free(s.passed);
    free(s.terms);
    if (rc == -EBADMSG)
        error_remedy(err, "`sandtape reindex` builds the catalog again.");
    return rc;
}

void catalog_filter_free(struct catalog_filter *f)
{
    strlist_free(&f->read);
    strlist_free(&f->wrote);
    strlist_free(&f->executed);
    strlist_free(&f->touched);
    strlist_free(&f->hosts);
    strlist_free(&f->labels);
}
