/* Indexes what a run can be found by: paths, programs, hosts, labels and content. */
#include <ctype.h>

#include "base/mem.h"
#include "store/catalog/private.h"
#include "store/tape.h"

enum {
    MAX_REMEMBERED = 32768 /* terms of one run; forgetting them costs time alone */
};

struct indexer {
    struct catalog *catalog;
    struct error *err;
    int rc;
    int64_t slot, batch, next_term;
    sqlite3_stmt *find, *put, *post;
    struct map seen;
    struct buf key, text;
};

/* Gives the term's number, having noted that it occurs in this batch. */
static int64_t number_term(struct indexer *x, enum term_kind kind, struct span text)
{
    int64_t term = x->next_term, first = x->batch, last = x->batch;

    sqlite3_bind_int(x->find, 1, kind);
    db_bind_blob(x->find, 2, text);
    int rc = catalog_step(x->catalog, x->find, x->err);

    if (rc > 0) {
        term = sqlite3_column_int64(x->find, 0);
        first = sqlite3_column_int64(x->find, 1);
        last = sqlite3_column_int64(x->find, 2);
        sqlite3_reset(x->find);
    }
    if (rc < 0 || (rc > 0 && first <= x->batch && x->batch <= last))
        return rc < 0 ? rc : term;
    x->next_term += rc == 0;
    sqlite3_bind_int(x->put, 1, kind);
    db_bind_blob(x->put, 2, text);
    sqlite3_bind_int64(x->put, 3, term);
    sqlite3_bind_int64(x->put, 4, MIN(first, x->batch));
    sqlite3_bind_int64(x->put, 5, MAX(last, x->batch));
    rc = catalog_step(x->catalog, x->put, x->err);
    return rc < 0 ? rc : term;
}

static void add_term(struct indexer *x, enum term_kind kind, struct span text)
{
    if (x->rc < 0 || text.len == 0)
        return;
    if (map_count(&x->seen) >= MAX_REMEMBERED)
        map_clear(&x->seen, NULL);
    buf_clear(&x->key);
    buf_add_char(&x->key, (char)kind);
    buf_add_span(&x->key, text);
    if (map_put(&x->seen, buf_span(&x->key), x))
        return;
    int64_t term = number_term(x, kind, text);

    sqlite3_bind_int64(x->post, 1, x->batch);
    sqlite3_bind_int64(x->post, 2, term);
    sqlite3_bind_int64(x->post, 3, slot_bit(x->slot));
    x->rc = term < 0 ? (int)term : catalog_step(x->catalog, x->post, x->err);
}

static void add_host(struct indexer *x, struct span host)
{
    buf_clear(&x->text);
    for (size_t i = 0; i < host.len; i++)
        buf_add_char(&x->text, (char)tolower((unsigned char)host.data[i]));
    add_term(x, TERM_HOST, buf_span(&x->text));
}

/* People look for "python3", which is a link, and for "sh", which may be dash. */
static void add_program(struct indexer *x, const struct event *e)
{
    struct span argv = event_bytes(e, FIELD_ARGV);
    struct span name;

    add_term(x, TERM_EXECUTED, event_bytes(e, FIELD_PATH));
    add_term(x, TERM_EXECUTED, event_bytes(e, FIELD_INTERPRETER));
    if (!span_split(&argv, '\0', &name))
        return;
    buf_clear(&x->text);
    buf_add_text(&x->text, span_starts(name, "/") ? "" : "./");
    buf_add_span(&x->text, name);
    add_term(x, TERM_EXECUTED, buf_span(&x->text));
}

static void add_event(struct indexer *x, const struct event *e)
{
    struct span path = event_bytes(e, FIELD_PATH);
    struct span hash = event_bytes(e, FIELD_SHA256);

    /* An attempt to reach a host counts, whatever came of it; one to reach a file does not. */
    if (e->kind >= EV_NET_DNS && e->kind <= EV_NET_HTTP && e->kind != EV_NET_LISTEN) {
        add_host(x, event_bytes(e, FIELD_HOST));
        add_host(x, event_bytes(e, FIELD_ADDRESS));
    }
    if (e->result != 0)
        return;
    switch (e->kind) {
    case EV_PROCESS_EXEC:
        add_program(x, e);
        add_term(x, TERM_HASH_USED, hash);
        break;
    case EV_FILE_READ:
        add_term(x, TERM_READ, path);
        add_term(x, TERM_READ, event_bytes(e, FIELD_NAME));
        add_term(x, TERM_HASH_USED, hash);
        break;
    case EV_NET_CONTENT:
        add_term(x, TERM_HASH_USED, hash);
        break;
    case EV_FILE_WRITE:
        add_term(x, TERM_WROTE, path);
        add_term(x, TERM_HASH_WROTE, hash);
        break;
    case EV_FILE_RENAME:
        add_term(x, TERM_WROTE, path);
        add_term(x, TERM_WROTE, event_bytes(e, FIELD_TO));
        break;
    case EV_FILE_LINK:
        add_term(x, TERM_WROTE, event_bytes(e, FIELD_TO));
        break;
    case EV_FILE_CREATE:
    case EV_FILE_DELETE:
    case EV_FILE_SYMLINK:
    case EV_FILE_ATTR:
    case EV_DIR_CREATE:
    case EV_DIR_DELETE:
        add_term(x, TERM_WROTE, path);
        break;
    default:
        break;
    }
}

/* A file that came along with a renamed folder is named by no event. */
static int add_changes(struct indexer *x, struct tape *t)
{
    AUTO(stmt_drop) sqlite3_stmt *stmt = NULL;
    sqlite3 *db;
    struct hash hash;
    int rc = tape_tables(t, &db, x->err);

    if (rc == 0)
        rc = db_prepare(db, "SELECT path, sha256 FROM changes", &stmt, x->err);
    while (rc >= 0 && x->rc >= 0 && (rc = db_step(stmt, x->err)) > 0) {
        add_term(x, TERM_WROTE, db_column(stmt, 0));
        if (hex_decode(db_column(stmt, 1), &hash, HASH_BYTES))
            add_term(x, TERM_HASH_WROTE, MAP_KEY(hash));
    }
    return rc;
}

static int add_all(struct indexer *x, struct tape *t)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    const char *name;
    json_t *value;
    struct event e;
    int rc = tape_events(t, 1, &cursor, x->err);

    json_object_foreach(tape_start(t)->labels, name, value)
    {
        AUTO(mem_drop) char *label = mem_printf("%s=%s", name, json_string_value(value) ?: "");

        add_term(x, TERM_LABEL, span_of(label));
    }
    while (rc >= 0 && x->rc >= 0 && (rc = tape_next(cursor, &e, x->err)) > 0)
        add_event(x, &e);
    if (rc >= 0)
        rc = add_changes(x, t);
    return x->rc < 0 ? x->rc : MIN(rc, 0);
}

int catalog_add_terms(struct catalog *c, struct tape *t, int64_t slot, struct error *err)
{
    int64_t first_new = catalog_run_sql(c, "SELECT next_term FROM catalog_state", 0, err);
    struct indexer x = {
        .catalog = c,
        .err = err,
        .slot = slot,
        .batch = slot / RUNS_PER_BATCH,
        .next_term = first_new,
        .find = catalog_statement(c,
                                  "SELECT term, first_batch, last_batch FROM catalog_terms"
                                  " WHERE kind = ? AND text = ?",
                                  err),
        .put = catalog_statement(c, "REPLACE INTO catalog_terms VALUES (?,?,?,?,?)", err),
        .post = catalog_statement(c,
                                  "INSERT INTO catalog_postings VALUES (?,?,?)"
                                  " ON CONFLICT DO UPDATE SET runs = runs | excluded.runs",
                                  err),
    };

    if (first_new < 0 || !x.find || !x.put || !x.post)
        return catalog_step(c, NULL, err);
    int rc = add_all(&x, t);

    map_clear(&x.seen, NULL);
    buf_free(&x.key);
    buf_free(&x.text);
    /* Also after a damaged tape, whose terms stay. */
    if (!c->failed && x.next_term != first_new &&
        catalog_run_sql(c, "UPDATE catalog_state SET next_term = ?", x.next_term, err) < 0)
        return -EIO;
    return rc;
}
