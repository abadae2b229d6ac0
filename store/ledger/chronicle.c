/* Reads the whole ledger and checks it. */
#include "store/ledger/chronicle.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/mem.h"
#include "store/db.h"
#include "store/json.h"
#include "store/ledger/line.h"
#include "store/ledger/lock.h"
#include "store/ledger/trust.h"
#include "store/tape.h"

enum {
    MAX_PROBLEMS = 20
};

struct walk {
    struct chronicle *chronicle;
    const struct chronicle_options *options;
    struct trust_list keys;
    struct map retired; /* keys that an entry so far has retired */
    struct ledger_head head;
    struct hash previous;
    int64_t next_index;
};

PRINTF_LIKE(2, 3) static void problem(struct walk *w, const char *fmt, ...)
{
    char text[512];
    va_list args;

    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    if (w->chronicle->problems.count < MAX_PROBLEMS)
        strlist_add(&w->chronicle->problems, text);
}

static bool get_hash(const json_t *entry, const char *member, void *out)
{
    return hex_decode(span_of(ledger_text(entry, member)), out, HASH_BYTES);
}

static void check_order(struct walk *w, const struct ledger_entry *e, uint64_t line)
{
    int64_t index = json_integer_value(json_object_get(e->json, "index"));
    struct hash previous;

    if (index > w->next_index)
        problem(w, "%" PRId64 " %s missing before line %" PRIu64 " of the ledger",
                index - w->next_index, index - w->next_index == 1 ? "entry is" : "entries are",
                line);
    else if (index < w->next_index)
        problem(w, "line %" PRIu64 " of the ledger is out of order", line);
    else if (!get_hash(e->json, "prev", &previous) || !hash_equal(&previous, &w->previous))
        problem(w, "line %" PRIu64 " of the ledger does not follow from the one before", line);
    w->next_index = index;
}

/* Whether the entry may be believed. */
static bool check_entry(struct walk *w, const struct ledger_entry *e)
{
    uint64_t line = w->chronicle->tree.size + 1;
    struct public_key key;

    if (!line_check(e->line, e->json, &key)) {
        problem(w, "line %" PRIu64 " of the ledger was altered: it has no valid signature", line);
        return false;
    }
    const struct trusted_key *signer = trust_find(&w->keys, &key);

    if (!signer || signer->role == TRUST_SIGNER || map_get(&w->retired, MAP_KEY(key))) {
        problem(w, "line %" PRIu64 " of the ledger was not signed by this store's key", line);
        return false;
    }
    check_order(w, e, line);
    if (strcmp(e->kind, "rotate") == 0 && get_hash(e->json, "retired", &key))
        map_put(&w->retired, MAP_KEY(key), w);
    if (strcmp(e->kind, "break") == 0)
        problem(w,
                "on %.19s the ledger was found rolled back, or without its head (line %" PRIu64 ")",
                ledger_text(e->json, "time"), line);
    return true;
}

static void replace_entry(json_t **slot, json_t *entry)
{
    json_decref(*slot);
    *slot = json_incref(entry);
}

static void apply_entry(struct chronicle *h, const struct ledger_entry *e)
{
    struct chronicle_run *run = chronicle_find(h, e->run);
    struct span kind = span_of(e->kind);

    if (!run) {
        run = mem_alloc(sizeof(*run));
        memcpy(run->id, e->run, RUN_ID_LEN);
        map_put(&h->runs, span_of(run->id), run);
    }
    if (span_is(kind, "start"))
        run->started = get_hash(e->json, "start", &run->start);
    if (span_is(kind, "import")) {
        run->imported = get_hash(e->json, "start", &run->start);
        run->erased = false;
        replace_entry(&run->removal, NULL);
    }
    run->erased |= span_is(kind, "erase");
    if (span_is(kind, "seal") || span_is(kind, "import"))
        run->sealed = get_hash(e->json, "digest", &run->digest);
    if (span_is(kind, "interrupted") || span_is(kind, "import"))
        run->pinned = get_hash(e->json, "chain", &run->chain);
    if (span_is(kind, "hold") || span_is(kind, "release"))
        replace_entry(&run->hold, span_is(kind, "hold") ? e->json : NULL);
    if (span_is(kind, "prune"))
        replace_entry(&run->removal, e->json);
}

static void check_root(struct walk *w)
{
    const struct checkpoint *c = w->options->checkpoint;

    if (!c || c->size != w->chronicle->tree.size)
        return;
    struct hash root = merkle_root(&w->chronicle->tree);

    if (!hash_equal(&root, &c->root))
        problem(w,
                "the ledger was rewritten: its first %" PRIu64 " entries are not those of the "
                "checkpoint",
                c->size);
}

static void visit_entry(struct walk *w, const struct ledger_entry *e)
{
    if ((!w->options->check || check_entry(w, e)) && e->run)
        apply_entry(w->chronicle, e);
    w->previous = merkle_leaf(e->line);
    w->next_index += w->next_index < INT64_MAX;
    merkle_add(&w->chronicle->tree, &w->previous);
    if (w->chronicle->tree.size == w->head.size && !hash_equal(&w->previous, &w->head.last))
        problem(w, "line %" PRIu64 " of the ledger is not the one that its head names",
                w->head.size);
    check_root(w);
}

/* The head is read before the entries, so that runs which end meanwhile cannot put it ahead. */
static int read_head(struct store *store, struct walk *w)
{
    AUTO(lock_drop) int lock = lock_take(store, LEDGER_FILE, LOCK_SH, NULL);

    return head_read(store, NULL, &w->head);
}

static void check_end(struct walk *w, int head_rc)
{
    const struct checkpoint *c = w->options->checkpoint;
    uint64_t size = w->chronicle->tree.size;

    if (c && size < c->size)
        problem(w,
                "the ledger was rolled back: it has %" PRIu64
                " entries, and the checkpoint %" PRIu64,
                size, c->size);
    if (head_rc == -ENOENT && size > 0)
        problem(w, "the ledger's signed head, " LEDGER_HEAD_FILE ", was removed");
    else if (head_rc == -EBADMSG)
        problem(w, "the ledger's signed head, " LEDGER_HEAD_FILE ", was altered");
    else if (size < w->head.size)
        problem(w,
                "the ledger was rolled back: it has %" PRIu64
                " entries, and its signed head %" PRIu64,
                size, w->head.size);
}

/* Finding an ID in a line costs far less than parsing it. */
static int visit_line(void *context, struct span line, uint64_t offset, uint64_t next_offset)
{
    struct walk *w = context;

    (void)next_offset;
    if (w->options->only_run && !memmem(line.data, line.len, w->options->only_run, RUN_ID_LEN))
        return 0;
    struct ledger_entry entry = line_parse(line, offset);

    visit_entry(w, &entry);
    json_decref(entry.json);
    return 0;
}

int chronicle_load(struct store *store, const struct chronicle_options *options,
                   struct chronicle *out, struct error *err)
{
    struct walk w = { .chronicle = out, .options = options };
    int head_rc = options->check ? read_head(store, &w) : 0;
    int rc = options->check ? trust_load(store, &w.keys, err) : 0;

    check_root(&w);
    if (rc == 0)
        rc = line_scan_ledger(store, 0, visit_line, &w, err);
    /* The store's very first run may have begun since. */
    if (rc == 0 && head_rc == -ENOENT && read_head(store, &(struct walk){ 0 }) == 0)
        head_rc = 0;
    if (rc == 0)
        check_end(&w, head_rc);
    trust_list_free(&w.keys);
    map_clear(&w.retired, NULL);
    return rc;
}

static void free_run(void *value)
{
    struct chronicle_run *run = value;

    json_decref(run->hold);
    json_decref(run->removal);
    free(run);
}

void chronicle_free(struct chronicle *h)
{
    map_clear(&h->runs, free_run);
    strlist_free(&h->problems);
}

struct chronicle_run *chronicle_find(const struct chronicle *h, const char *id)
{
    return map_get(&h->runs, span_of(id));
}

bool chronicle_explain_absence(struct store *store, const char *id, struct error *err)
{
    AUTO(chronicle_free) struct chronicle c = { 0 };

    if (!run_id_valid(span_of(id)))
        return false;
    chronicle_load(store, &(struct chronicle_options){ .only_run = id }, &c, NULL);
    const struct chronicle_run *run = chronicle_find(&c, id);

    if (!run || !(run->started || run->imported || run->removal))
        return false;
    if (run->removal)
        error_format(err, 0, "run %s was pruned by %s on %.10s: %s", id,
                     ledger_text(run->removal, "by"), ledger_text(run->removal, "time"),
                     ledger_text(run->removal, "reason"));
    else
        error_format(err, 0, "run %s is in the ledger, but its tape is gone without a tombstone",
                     id);
    error_remedy(err,
                 "`sandtape verify --all` checks the ledger; `sandtape import` restores a backup.");
    return true;
}

int chronicle_identify(struct tape *t, json_t *entry, struct error *err)
{
    AUTO(stmt_drop) sqlite3_stmt *stmt = NULL;
    struct hash chain = *tape_start_digest(t);
    sqlite3 *db;

    json_set_hash(entry, "start", tape_start_digest(t));
    if (tape_digest(t)) {
        json_set_hash(entry, "digest", tape_digest(t));
        return 0;
    }
    int rc = tape_tables(t, &db, err);

    if (rc == 0)
        rc = db_prepare(db, "SELECT chain FROM blocks ORDER BY first_seq DESC", &stmt, err);
    if (rc == 0 && (rc = db_step(stmt, err)) > 0) {
        struct span link = db_column(stmt, 0);

        span_read(&link, &chain, HASH_BYTES);
    }
    json_set_hash(entry, "chain", &chain);
    return MIN(rc, 0);
}
