/*
 * Erases content. It first chooses hashes, then sees which runs have them and which of those must
 * be left alone, and only then changes anything. A tape loses its content and gains its tombstone
 * in one transaction, and shared content goes last, so a crash leaves nothing unexplained.
 */
#include "base/mem.h"
#include "store/json.h"
#include "store/ledger/chronicle.h"
#include "store/ledger/lock.h"
#include "store/retention/choose.h"
#include "store/verify.h"

enum {
    MAX_NAMES = 8
};

struct erasure {
    struct store *store;
    const struct erase_options *options;
    struct erase_report *report;
    struct chronicle chronicle;
    struct choice choice;
    char only[RUN_ID_LEN + 1]; /* the one run that was named, or empty */
    struct map shared;         /* chosen content that is shared, and so concerns every run */
    struct map unreadable;     /* IDs that are in the report already */
};

/* What one tape has of the chosen content. */
struct share {
    struct erasure *erasure;
    bool in_scope;
    struct tombstones *tombstones;
    struct map doomed, needed;
    struct hash *hashes; /* those of `doomed` that have no tombstone yet */
    struct erased_run result;
};

static const char *name_of(const struct event *e)
{
    return e->kind == EV_NET_CONTENT ? "(network)"
           : e->kind == EV_IO_STDIN  ? "(input)"
           : e->kind == EV_IO_STDOUT || e->kind == EV_IO_STDERR ? "(output)"
                                                                : event_kind_name(e->kind) ?: "?";
}

static int sort_reference(void *context, const struct event *e, const struct content_ref *ref)
{
    struct share *s = context;
    struct span hash = MAP_KEY(ref->sha256), path = event_bytes(e, FIELD_PATH);
    bool chosen = map_get(s->in_scope ? &s->erasure->choice.chosen : &s->erasure->shared, hash);
    bool buried = tombstone_find(s->tombstones, &ref->sha256);

    if (!chosen && !buried)
        map_put(&s->needed, hash, s);
    if (chosen && ref->kept == KEEP_SHARED)
        map_put(&s->erasure->shared, hash, s->erasure);
    /* What was erased before is tried again: its pieces may have been needed then. */
    bool first = (chosen || buried) && !map_put(&s->doomed, hash, s);

    if (!chosen || buried)
        return 0;
    if (first) {
        *ARRAY_PUSH(s->hashes, s->result.contents) = ref->sha256;
        s->result.bytes += ref->size;
    }
    AUTO(mem_drop) char *name = path.data ? mem_dup(path.data, path.len) : mem_strdup(name_of(e));

    if (s->result.names.count < MAX_NAMES && !strlist_has(&s->result.names, name))
        strlist_add(&s->result.names, name);
    return 0;
}

static void share_free(struct share *s)
{
    tombstones_free(s->tombstones);
    map_clear(&s->doomed, NULL);
    map_clear(&s->needed, NULL);
    strlist_free(&s->result.names);
    free(s->hashes);
}

static int share_load(struct erasure *x, struct tape *t, struct share *s, struct error *err)
{
    s->erasure = x;
    s->in_scope = !*x->only || strcmp(x->only, tape_start(t)->id) == 0;
    memcpy(s->result.id, tape_start(t)->id, RUN_ID_LEN);
    int rc = refs_tombstones(t, &s->tombstones, err);

    return rc < 0 ? rc : refs_visit(t, sort_reference, s, err);
}

static void report_share(struct erasure *x, struct share *s)
{
    *ARRAY_PUSH(x->report->runs, x->report->count) = s->result;
    s->result.names = (struct strlist){ 0 };
}

typedef int step_fn(struct erasure *x, struct tape *t, struct error *err);

/* A tape that cannot be read is reported, and takes no further part. */
static void for_each_tape(struct erasure *x, const struct strlist *ids, step_fn *step)
{
    const struct store_observer *observer = x->options->observer;

    for (size_t i = 0; i < ids->count; i++) {
        AUTO(tape_drop) struct tape *t = NULL;
        struct error err = { 0 };

        if (observer && observer->progress)
            observer->progress(observer->context, i, ids->count);
        if (map_get(&x->unreadable, span_of(ids->items[i])) ||
            (tape_open(x->store, ids->items[i], &t, &err) == 0 && step(x, t, &err) == 0))
            continue;
        struct erased_run *result = ARRAY_PUSH(x->report->runs, x->report->count);

        memcpy(result->id, ids->items[i], RUN_ID_LEN);
        result->refusal = mem_strdup(err.text);
        map_put(&x->unreadable, span_of(result->id), x);
    }
}

static int step_choose(struct erasure *x, struct tape *t, struct error *err)
{
    return choice_add(&x->choice, t, x->options, err);
}

static int step_find_shared(struct erasure *x, struct tape *t, struct error *err)
{
    AUTO(share_free) struct share s = { 0 };

    return share_load(x, t, &s, err);
}

/* A tombstone on an altered tape could cover up what was done to it. */
static int check_erasable(struct erasure *x, struct tape *t, struct error *err)
{
    const struct chronicle_run *known = chronicle_find(&x->chronicle, tape_start(t)->id);
    AUTO(verify_report_free) struct verify_report report = { 0 };

    if (known && known->hold)
        return error_fail(err, EPERM, "it is held by %s: %s", ledger_text(known->hold, "by"),
                          ledger_text(known->hold, "reason"));
    if (tape_end(t)->status == RUN_RUNNING)
        return error_fail(err, EBUSY, "it is still running");
    int rc = verify_tape(t, &(struct verify_options){ .skip_shared = true }, &report, err);

    if (rc == 0 && report.verdict == VERIFY_ALTERED)
        return error_fail(err, EBADMSG,
                          "its tape was altered; `sandtape prune` can remove it whole");
    return rc;
}

static int step_refuse(struct erasure *x, struct tape *t, struct error *err)
{
    AUTO(share_free) struct share s = { 0 };
    int rc = share_load(x, t, &s, err);

    if (rc < 0 || s.result.contents == 0 || (rc = check_erasable(x, t, err)) == 0)
        return rc;
    /* The shared content that it needs stays, so no other tape may call it erased. */
    for (size_t i = 0; i < s.result.contents; i++)
        if (map_remove(&x->shared, MAP_KEY(s.hashes[i]))) {
            map_remove(&x->choice.chosen, MAP_KEY(s.hashes[i]));
            x->report->shared_kept++;
        }
    return rc;
}

static int rewrite_tape(struct erasure *x, const char *path, struct share *s, struct error *err)
{
    const struct erase_options *o = x->options;
    struct refs_removal removal = { .doomed = &s->doomed,
                                    .needed = &s->needed,
                                    .dry_run = o->dry_run };
    AUTO(key_drop) struct key *key = NULL;
    AUTO(db_drop) sqlite3 *db = NULL;
    int rc = db_open(path, o->dry_run ? DB_READ : DB_WRITE, &db, err);

    if (rc < 0 || (rc = db_exec(db, o->dry_run ? "BEGIN" : "BEGIN IMMEDIATE", err)) < 0 ||
        (rc = refs_remove(db, &removal, err)) < 0)
        return rc;
    s->result.staying_bytes = removal.staying_bytes;
    if (o->dry_run || (rc = key_open(x->store, &key, err)) < 0)
        return rc;
    rc = tombstone_add(db, key, s->result.id, store_owner(x->store)->name, o->reason, s->hashes,
                       s->result.contents, err);
    if (rc == 0)
        rc = db_exec(db, "COMMIT", err);
    if (rc == 0)
        rc = ledger_add(
            x->store, "erase", s->result.id,
            json_pack("{ss sI}", "reason", o->reason, "contents", (json_int_t)s->result.contents),
            err);
    return rc < 0 ? rc : refs_compact(db, err);
}

static int step_erase(struct erasure *x, struct tape *t, struct error *err)
{
    AUTO(share_free) struct share s = { 0 };
    int rc = share_load(x, t, &s, err);

    if (rc == 0 && s.result.contents && (rc = rewrite_tape(x, tape_path(t), &s, err)) == 0)
        report_share(x, &s);
    /* Without its tombstone, the tape would look robbed. */
    for (size_t i = 0; rc < 0 && i < s.result.contents; i++)
        x->report->shared_kept += map_remove(&x->shared, MAP_KEY(s.hashes[i])) != NULL;
    return rc;
}

static int list_scope(struct erasure *x, struct strlist *ids, struct error *err)
{
    AUTO(tape_drop) struct tape *t = NULL;

    if (!x->options->run)
        return store_list(x->store, ids, err);
    int rc = refs_open_own(x->store, x->options->run, &t, err);

    if (rc < 0)
        return rc;
    memcpy(x->only, tape_start(t)->id, RUN_ID_LEN);
    strlist_add(ids, x->only);
    return 0;
}

static int erase(struct erasure *x, struct error *err)
{
    AUTO(lock_drop) int shared_lock = -1;
    AUTO(strlist_free) struct strlist ids = { 0 };
    int rc = list_scope(x, &ids, err);

    if (rc < 0 ||
        (rc = chronicle_load(x->store, &(struct chronicle_options){ 0 }, &x->chronicle, err)) < 0)
        return rc;
    for_each_tape(x, &ids, step_choose);
    for_each_tape(x, &ids, step_find_shared);
    if (map_count(&x->shared)) {
        if (!x->options->dry_run && (shared_lock = refs_lock_shared(x->store, err)) < 0)
            return error_wrap(err, shared_lock, "nothing was erased");
        strlist_free(&ids);
        if ((rc = store_list(x->store, &ids, err)) < 0)
            return rc;
    }
    for_each_tape(x, &ids, step_refuse);
    for_each_tape(x, &ids, step_erase);
    x->report->shared_contents = map_count(&x->shared);
    if (!x->report->shared_contents)
        return 0;
    return refs_remove_shared(
        x->store, &(struct refs_removal){ .doomed = &x->shared, .dry_run = x->options->dry_run },
        err);
}

int retention_erase(struct store *store, const struct erase_options *options,
                    struct erase_report *out, struct error *err)
{
    AUTO(lock_drop) int lock = lock_take(store, LOCK_ADMIN, LOCK_EX, err);
    struct erasure x = { .store = store, .options = options, .report = out };
    int rc = lock < 0 ? lock : options->dry_run ? 0 : retention_check_reason(options->reason, err);

    if (rc == 0)
        rc = erase(&x, err);
    chronicle_free(&x.chronicle);
    choice_free(&x.choice);
    map_clear(&x.shared, NULL);
    map_clear(&x.unreadable, NULL);
    return rc;
}

void erase_report_free(struct erase_report *r)
{
    for (size_t i = 0; i < r->count; i++) {
        strlist_free(&r->runs[i].names);
        free(r->runs[i].refusal);
    }
    free(r->runs);
    *r = (struct erase_report){ 0 };
}
