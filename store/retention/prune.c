/* Holds runs, removes runs, and collects the shared content that they leave behind. */
#include <sys/stat.h>

#include "base/escape.h"
#include "base/mem.h"
#include "store/json.h"
#include "store/ledger/chronicle.h"
#include "store/ledger/lock.h"
#include "store/retention/refs.h"
#include "store/retention/retention.h"
#include "store/verify.h"

struct pruning {
    struct store *store;
    const struct prune_options *options;
    struct prune_report *report;
    struct chronicle chronicle;
    struct pruned_run *all; /* newest first */
    size_t count;
    struct map chosen; /* by ID, those that go */
};

int retention_check_reason(const char *reason, struct error *err)
{
    if (!reason || !reason[strspn(reason, " \t\r\n")])
        return error_fail(err, EINVAL, "say why, with --reason TEXT; it is signed and kept");
    if (strlen(reason) > RETENTION_MAX_REASON || !utf8_valid(span_of(reason)))
        return error_fail(err, EINVAL, "a reason is at most %d bytes of UTF-8",
                          RETENTION_MAX_REASON);
    return 0;
}

int retention_hold(struct store *store, const char *run, bool hold, const char *reason,
                   char id[RUN_ID_LEN + 1], struct error *err)
{
    AUTO(lock_drop) int lock = lock_take(store, LOCK_ADMIN, LOCK_EX, err);
    AUTO(chronicle_free) struct chronicle chronicle = { 0 };
    AUTO(tape_drop) struct tape *t = NULL;
    int rc = lock < 0 ? lock : retention_check_reason(reason, err);

    if (rc < 0)
        return rc;
    /* A damaged tape may be just what an inquiry needs kept. */
    if (run_id_valid(span_of(run)) && refs_tape_exists(store, run))
        memcpy(id, run, RUN_ID_LEN + 1);
    else if ((rc = refs_open_own(store, run, &t, err)) == 0)
        memcpy(id, tape_start(t)->id, RUN_ID_LEN + 1);
    if (rc < 0 || (rc = chronicle_load(store, &(struct chronicle_options){ .only_run = id },
                                       &chronicle, err)) < 0)
        return rc;
    const struct chronicle_run *known = chronicle_find(&chronicle, id);

    if (hold == (known && known->hold))
        return 0;
    rc = ledger_add(store, hold ? "hold" : "release", id, json_pack("{ss}", "reason", reason), err);
    return rc < 0 ? rc : 1;
}

static int add_candidate(void *context, const struct catalog_run *run)
{
    struct pruning *p = context;
    struct pruned_run *candidate = ARRAY_PUSH(p->all, p->count);

    snprintf(candidate->id, sizeof(candidate->id), "%s", run->id);
    candidate->started_ns = run->started_ns;
    candidate->bytes = run->tape_bytes;
    candidate->kept = run->status == RUN_RUNNING ? "running" : NULL;
    buf_add(&candidate->argv, run->argv.data, MIN(run->argv.len, 1024));
    p->report->remaining_bytes += run->tape_bytes;
    return 0;
}

/* Takes over the candidate's text. */
static void choose(struct pruning *p, struct pruned_run *candidate)
{
    const struct chronicle_run *known = chronicle_find(&p->chronicle, candidate->id);
    struct prune_report *r = p->report;

    if (map_put(&p->chosen, span_of(candidate->id), p))
        return;
    if (known && known->hold)
        candidate->kept = "held";
    *ARRAY_PUSH(r->runs, r->count) = *candidate;
    candidate->argv = (struct buf){ 0 };
    if (candidate->kept)
        return;
    r->removed++;
    r->freed_bytes += candidate->bytes;
    r->remaining_bytes -= candidate->bytes;
}

static int choose_named(struct pruning *p, const char *name, struct error *err)
{
    AUTO(tape_drop) struct tape *t = NULL;
    const struct chronicle_run *known = chronicle_find(&p->chronicle, name);
    struct pruned_run unreadable = { 0 }, *candidate = &unreadable;
    bool by_id = run_id_valid(span_of(name)) &&
                 ((known && !known->removal) || refs_tape_exists(p->store, name));
    int rc = by_id ? 0 : refs_open_own(p->store, name, &t, err);

    if (rc < 0)
        return rc;
    memcpy(unreadable.id, t ? tape_start(t)->id : name, RUN_ID_LEN);
    for (size_t i = 0; i < p->count; i++)
        if (strcmp(p->all[i].id, unreadable.id) == 0)
            candidate = &p->all[i];
    choose(p, candidate);
    const char *kept = p->report->runs[p->report->count - 1].kept;

    if (!kept)
        return 0;
    rc = error_fail(err, EPERM, "the run %s is %s, so nothing was removed", unreadable.id, kept);
    if (strcmp(kept, "held") == 0)
        error_remedy(err, "`sandtape hold --release` ends a hold.");
    return rc;
}

/* Pruning must not pass off a tape that was altered or lost as one that merely grew old. */
static void note_damage(struct pruning *p, const struct pruned_run *run, json_t *entry)
{
    const struct chronicle_run *known = chronicle_find(&p->chronicle, run->id);
    AUTO(tape_drop) struct tape *t = NULL;
    AUTO(verify_report_free) struct verify_report report = { 0 };
    const char *damage = NULL;

    if (!refs_tape_exists(p->store, run->id))
        damage = "its tape was missing by then";
    else if (tape_open(p->store, run->id, &t, NULL) < 0 ||
             verify_tape(t, &(struct verify_options){ .skip_shared = true }, &report, NULL) < 0 ||
             report.verdict == VERIFY_ALTERED ||
             (known && known->sealed &&
              !(tape_digest(t) && hash_equal(tape_digest(t), &known->digest))))
        damage = "its tape had been altered";
    if (damage)
        json_set_bytes(entry, "damage", span_of(damage));
}

/* The tombstone comes first: after a crash the tape is still there, and nothing is unexplained. */
static int remove_run(struct pruning *p, const struct pruned_run *run, struct error *err)
{
    AUTO(mem_drop) char *path = store_tape_path(p->store, run->id);
    json_t *entry = json_pack("{ss}", "reason", p->options->reason);

    note_damage(p, run, entry);
    int rc = ledger_add(p->store, "prune", run->id, entry, err);

    return rc < 0 ? rc : refs_unlink_tape(path, err);
}

struct collection {
    struct map needed; /* hashes */
    struct map done;   /* IDs of tapes that can need nothing more */
    struct tombstones *tombstones;
};

static int note_need(void *context, const struct event *e, const struct content_ref *ref)
{
    struct collection *c = context;

    (void)e;
    if (ref->kept == KEEP_SHARED && !tombstone_find(c->tombstones, &ref->sha256))
        map_put(&c->needed, MAP_KEY(ref->sha256), c);
    return 0;
}

/* It asks the tapes and not the catalog, and gives up if one cannot answer. */
static int gather_needs(struct pruning *p, struct collection *c, struct error *err)
{
    const struct store_observer *observer = p->options->observer;
    AUTO(strlist_free) struct strlist ids = { 0 };
    int rc = store_list(p->store, &ids, err);

    for (size_t i = 0; rc == 0 && i < ids.count; i++) {
        AUTO(tape_drop) struct tape *t = NULL;

        if (map_get(&c->done, span_of(ids.items[i])))
            continue;
        if (observer && observer->progress)
            observer->progress(observer->context, i, ids.count);
        if ((rc = tape_open(p->store, ids.items[i], &t, err)) == 0 &&
            (rc = refs_tombstones(t, &c->tombstones, err)) == 0)
            rc = refs_visit(t, note_need, c, err);
        tombstones_free(TAKE(c->tombstones));
        if (rc == 0 && tape_end(t)->status != RUN_RUNNING)
            map_put(&c->done, span_of(ids.items[i]), c);
    }
    return rc;
}

/* Most tapes are read before the lock is taken, since no run can start while it is held. */
static void collect(struct pruning *p)
{
    AUTO(lock_drop) int lock = -1;
    struct collection c = { 0 };
    struct refs_removal removal = { .needed = &c.needed, .dry_run = p->options->dry_run };
    struct error err = { 0 };

    for (size_t i = 0; i < p->report->count; i++)
        if (!p->report->runs[i].kept)
            map_put(&c.done, span_of(p->report->runs[i].id), &c);
    int rc = gather_needs(p, &c, &err);

    if (rc == 0 && !removal.dry_run) {
        lock = refs_lock_shared(p->store, &err);
        rc = lock < 0 ? lock : gather_needs(p, &c, &err);
    }
    if (rc == 0)
        rc = refs_remove_shared(p->store, &removal, &err);
    if (rc < 0)
        p->report->not_collected = mem_strdup(err.text);
    p->report->shared_freed_bytes = rc < 0 ? 0 : removal.freed_bytes;
    map_clear(&c.needed, NULL);
    map_clear(&c.done, NULL);
}

static int prune(struct pruning *p, struct error *err)
{
    const struct prune_options *o = p->options;
    struct prune_report *r = p->report;
    AUTO(catalog_drop) struct catalog *catalog = NULL;
    int rc = chronicle_load(p->store, &(struct chronicle_options){ 0 }, &p->chronicle, err);

    if (rc < 0 || (rc = catalog_open(p->store, o->observer, &catalog, err)) < 0)
        return rc;
    rc = catalog_list(catalog, &(struct catalog_filter){ 0 }, add_candidate, p, err);
    for (size_t i = 0; rc == 0 && o->runs && o->runs[i]; i++)
        rc = choose_named(p, o->runs[i], err);
    for (size_t i = p->count; rc == 0 && i-- > 0;)
        if ((o->before_ns && p->all[i].started_ns < o->before_ns) ||
            (o->by_size && r->remaining_bytes > o->max_bytes))
            choose(p, &p->all[i]);
    for (size_t i = 0; rc == 0 && !o->dry_run && i < r->count; i++) {
        if (o->observer && o->observer->progress)
            o->observer->progress(o->observer->context, i, r->count);
        rc = r->runs[i].kept ? 0 : remove_run(p, &r->runs[i], err);
    }
    /* Afresh, since on a full disk the first was a temporary one. */
    catalog_free(TAKE(catalog));
    if (rc == 0 && !o->dry_run && r->removed &&
        (rc = catalog_open(p->store, NULL, &catalog, err)) == 0)
        rc = catalog_scrub(catalog, err);
    if (rc == 0)
        collect(p);
    return rc;
}

int retention_prune(struct store *store, const struct prune_options *options,
                    struct prune_report *out, struct error *err)
{
    AUTO(lock_drop) int lock = lock_take(store, LOCK_ADMIN, LOCK_EX, err);
    struct pruning p = { .store = store, .options = options, .report = out };
    int rc = lock < 0 ? lock : retention_check_reason(options->reason, err);

    if (rc == 0)
        rc = prune(&p, err);
    for (size_t i = 0; i < p.count; i++)
        buf_free(&p.all[i].argv);
    free(p.all);
    map_clear(&p.chosen, NULL);
    chronicle_free(&p.chronicle);
    return rc;
}

void prune_report_free(struct prune_report *r)
{
    for (size_t i = 0; i < r->count; i++)
        buf_free(&r->runs[i].argv);
    free(r->runs);
    free(r->not_collected);
    *r = (struct prune_report){ 0 };
}
