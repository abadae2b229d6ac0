/* Checks a whole store. Runs may start and end meanwhile; removals wait. */
#include "store/ledger/audit.h"

#include "base/mem.h"
#include "store/json.h"
#include "store/ledger/chronicle.h"
#include "store/ledger/lock.h"
#include "store/ledger/tombstone.h"
#include "store/ledger/trust.h"
#include "store/retention/refs.h"

struct audit {
    struct store *store;
    struct audit_report *report;
    struct map sound_shared; /* hashes that were checked for an earlier tape */
    struct buf detail;       /* of the run in hand */
};

struct inspection {
    struct audit *audit;
    const struct chronicle_run *run;
    struct tape *tape;
    struct tombstones *tombstones;
    struct error *err;
};

const char *audit_state_name(enum audit_state state)
{
    return (const char *[AUDIT_STATES]){ "intact",      "erased",   "pruned",    "running",
                                         "interrupted", "gaps",     "untrusted", "unlisted",
                                         "removed",     "replaced", "altered" }[state];
}

static enum audit_state because(struct audit *a, enum audit_state state, const char *detail)
{
    buf_add_text(&a->detail, detail);
    return state;
}

static enum audit_state by_tombstone(struct audit *a, enum audit_state state, const char *who,
                                     const char *when, const char *why)
{
    buf_printf(&a->detail, "%sby %s on %.10s: %s", a->detail.len ? "; " : "", who, when, why);
    return state;
}

static int ignore_piece(void *context, const void *data, size_t len)
{
    (void)context, (void)data, (void)len;
    return 0;
}

/* Each system file is read once, however many tapes need it. An imported tape came without them. */
static int check_shared(void *context, const struct event *e, const struct content_ref *ref)
{
    struct inspection *x = context;

    if (ref->kept != KEEP_SHARED || map_get(&x->audit->sound_shared, MAP_KEY(ref->sha256)) ||
        tombstone_find(x->tombstones, &ref->sha256))
        return 0;
    int rc = tape_content(x->tape, ref, ignore_piece, NULL, x->err);

    if (rc == 0)
        map_put(&x->audit->sound_shared, MAP_KEY(ref->sha256), x->audit);
    if (rc == 0 || (rc == -ENODATA && (x->run->imported || !tape_digest(x->tape))))
        return 0;
    return error_wrap(x->err, rc, "the shared copy of %.*s", SPAN_ARG(event_bytes(e, FIELD_PATH)));
}

static bool member_is(const json_t *identity, const char *member, const struct hash *expected)
{
    char hex[HASH_HEX_SIZE];

    return strcmp(ledger_text(identity, member), hex_encode(expected, HASH_BYTES, hex)) == 0;
}

/* Whether a tape that is sound in itself is also the one that the ledger means. */
static enum audit_state compare(struct inspection *x)
{
    const struct chronicle_run *run = x->run;
    AUTO(json_drop) json_t *identity = json_object();
    struct audit *a = x->audit;

    if (chronicle_identify(x->tape, identity, x->err) < 0)
        return because(a, AUDIT_ALTERED, x->err->text);
    if (!member_is(identity, "start", &run->start))
        return because(a, AUDIT_REPLACED, "it does not begin as the run in the ledger did");
    if (run->sealed && !tape_digest(x->tape))
        return because(a, AUDIT_ALTERED, "the ledger has its seal, but the tape has none");
    if (run->sealed && !member_is(identity, "digest", &run->digest))
        return because(a, AUDIT_REPLACED, "its seal is not the one in the ledger");
    if (run->pinned && !member_is(identity, "chain", &run->chain))
        return because(a, AUDIT_ALTERED, "it has changed since a checkpoint found it interrupted");
    if (run->erased && !tombstone_at(x->tombstones, 0))
        return because(a, AUDIT_REPLACED, "it is a copy from before content was erased from it");
    return AUDIT_INTACT;
}

static enum audit_state inspect(struct inspection *x)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };
    AUTO(tombstones_drop) struct tombstones *tombstones = NULL;
    struct audit *a = x->audit;
    const struct tombstone *t;

    if (verify_tape(x->tape, &(struct verify_options){ .skip_shared = true }, &report, x->err) < 0)
        return because(a, AUDIT_ALTERED, x->err->text);
    if (report.verdict == VERIFY_ALTERED)
        return because(a, AUDIT_ALTERED, report.problems.count ? report.problems.items[0] : "");
    if (refs_tombstones(x->tape, &tombstones, x->err) < 0)
        return because(a, AUDIT_ALTERED, x->err->text);
    x->tombstones = tombstones;
    enum audit_state state = compare(x);

    if (state != AUDIT_INTACT)
        return state;
    if (refs_visit(x->tape, check_shared, x, x->err) < 0)
        return because(a, AUDIT_ALTERED, x->err->text);
    if (report.verdict == VERIFY_UNTRUSTED)
        return because(a, AUDIT_UNTRUSTED, "its seal or a tombstone has a key that is not trusted");
    if (tape_end(x->tape)->status == RUN_RUNNING)
        return because(a, AUDIT_RUNNING, "it is not sealed yet");
    if (!report.sealed)
        state = because(a, AUDIT_INTERRUPTED, "its recorder ended before it could seal the tape");
    else if (report.gaps)
        state = because(a, AUDIT_GAPS, "it says that some events or content were not recorded");
    for (size_t i = 0; (t = tombstone_at(tombstones, i)); i++) {
        buf_add_text(&a->detail, i == 0 && a->detail.len ? "; content was erased" : "");
        state = by_tombstone(a, MAX(state, AUDIT_ERASED), t->who, t->when, t->why);
    }
    return state;
}

/* A tape is made before its entry in the ledger, and gets no event until it has one. */
static bool is_blank(struct tape *tape)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };

    return !tape_digest(tape) && tape_event_count(tape) == 0 &&
           verify_tape(tape, NULL, &report, NULL) == 0 && report.verdict == VERIFY_INCOMPLETE;
}

static enum audit_state examine(struct audit *a, const char *id, const struct chronicle_run *run)
{
    AUTO(mem_drop) char *path = store_tape_path(a->store, id);
    AUTO(tape_drop) struct tape *tape = NULL;
    struct error err = { 0 };

    if (!refs_tape_exists(a->store, id)) {
        if (!run || !run->removal)
            return because(a, AUDIT_REMOVED, "its tape is gone, and the ledger has no tombstone");
        by_tombstone(a, AUDIT_PRUNED, ledger_text(run->removal, "by"),
                     ledger_text(run->removal, "time"), ledger_text(run->removal, "reason"));
        if (*ledger_text(run->removal, "damage"))
            buf_printf(&a->detail, " (%s)", ledger_text(run->removal, "damage"));
        return AUDIT_PRUNED;
    }
    if (tape_open(a->store, path, &tape, &err) < 0)
        return because(a, AUDIT_ALTERED, err.text);
    if (strcmp(tape_start(tape)->id, id) != 0) {
        buf_printf(&a->detail, "its file holds the run %s", tape_start(tape)->id);
        return AUDIT_REPLACED;
    }
    if (run && (run->started || run->imported))
        return inspect(&(struct inspection){ .audit = a, .run = run, .tape = tape, .err = &err });
    if (tape_end(tape)->status == RUN_RUNNING)
        return because(a, AUDIT_RUNNING, "it is just starting");
    if (is_blank(tape))
        return because(a, AUDIT_INTERRUPTED, "its recorder ended before the job could start");
    return because(a, AUDIT_UNLISTED, "the ledger has no entry for its start or import");
}

static void add_result(struct audit *a, const char *id, enum audit_state state)
{
    struct audit_report *r = a->report;

    r->runs++;
    r->counts[state]++;
    if (state != AUDIT_INTACT) {
        struct audit_finding *f = ARRAY_PUSH(r->findings, r->finding_count);

        memcpy(f->id, id, RUN_ID_LEN);
        f->state = state;
        f->detail = mem_strdup(buf_text(&a->detail));
    }
    buf_clear(&a->detail);
}

/* 1 if the note can be used. One that is forged or a stranger's is a finding, not an error. */
static int open_checkpoint(struct audit *a, const struct audit_options *options,
                           struct checkpoint *out, struct error *err)
{
    AUTO(trust_list_free) struct trust_list trusted = { 0 };
    AUTO(mem_drop) struct public_key *own = NULL;
    size_t count = 0;
    int rc = trust_load(a->store, &trusted, err);

    for (size_t i = 0; i < trusted.count; i++)
        if (trusted.items[i].role != TRUST_SIGNER)
            *ARRAY_PUSH(own, count) = trusted.items[i].key;
    if (rc == 0)
        rc = note_open(options->checkpoint, options->key_count ? options->keys : own,
                       options->key_count ?: count, out, err);
    if (rc != -ENOKEY && rc != -EBADMSG)
        return rc < 0 ? error_wrap(err, rc, "read the checkpoint") : 1;
    strlist_add(&a->report->ledger_problems,
                rc == -EBADMSG       ? "the checkpoint was altered: its signature does not match"
                : options->key_count ? "the checkpoint is not signed by the key that was given"
                                     : "the checkpoint is not signed by a key of this store: it is "
                                       "another store's, or this store and its key were replaced");
    return 0;
}

static enum verify_verdict verdict_of(const struct audit_report *r)
{
    enum audit_state worst = AUDIT_STATES - 1;

    while (worst > AUDIT_INTACT && !r->counts[worst])
        worst--;
    if (r->ledger_problems.count || worst > AUDIT_UNTRUSTED)
        return VERIFY_ALTERED;
    if (worst == AUDIT_UNTRUSTED)
        return VERIFY_UNTRUSTED;
    return worst > AUDIT_PRUNED ? VERIFY_INCOMPLETE : VERIFY_COMPLETE;
}

/* A run that began as the ledger was being read has a tape, and by now an entry. */
static int examine_strays(struct audit *a, const struct strlist *ids,
                          const struct chronicle *chronicle, struct error *err)
{
    AUTO(chronicle_free) struct chronicle later = { 0 };
    bool loaded = false;

    for (size_t i = 0; i < ids->count; i++) {
        const struct chronicle_run *run = chronicle_find(chronicle, ids->items[i]);

        if (run && (run->started || run->imported || run->sealed || run->removal))
            continue;
        int rc = loaded ? 0
                        : chronicle_load(a->store, &(struct chronicle_options){ .check = true },
                                         &later, err);

        if (rc < 0)
            return rc;
        loaded = true;
        add_result(a, ids->items[i],
                   examine(a, ids->items[i], chronicle_find(&later, ids->items[i])));
    }
    return 0;
}

int audit_store(struct store *store, const struct audit_options *options, struct audit_report *out,
                struct error *err)
{
    AUTO(lock_drop) int lock = lock_take(store, LOCK_ADMIN, LOCK_SH, NULL);
    AUTO(chronicle_free) struct chronicle chronicle = { 0 };
    AUTO(strlist_free) struct strlist ids = { 0 };
    const struct store_observer *observer = options->observer;
    struct audit a = { .store = store, .report = out };
    struct checkpoint checkpoint;
    int usable = options->checkpoint.data ? open_checkpoint(&a, options, &checkpoint, err) : 0;
    int rc = usable < 0 ? usable : store_list(store, &ids, err);

    if (rc == 0)
        rc = chronicle_load(
            store,
            &(struct chronicle_options){ .check = true, .checkpoint = usable ? &checkpoint : NULL },
            &chronicle, err);
    if (rc < 0)
        return rc;
    out->ledger_entries = chronicle.tree.size;
    out->checkpoint_entries = usable ? (int64_t)checkpoint.size : -1;
    for (size_t i = 0; i < chronicle.problems.count; i++)
        strlist_add(&out->ledger_problems, chronicle.problems.items[i]);
    for (struct map_iter it = { 0 }; map_next(&chronicle.runs, &it);) {
        const struct chronicle_run *run = it.value;

        if (observer && observer->progress)
            observer->progress(observer->context, out->runs, map_count(&chronicle.runs));
        /* Other entries, such as an apply, may name a run that was never in this store. */
        if (run->started || run->imported || run->sealed || run->removal)
            add_result(&a, run->id, examine(&a, run->id, run));
    }
    rc = examine_strays(&a, &ids, &chronicle, err);
    out->verdict = verdict_of(out);
    map_clear(&a.sound_shared, NULL);
    buf_free(&a.detail);
    return rc;
}

void audit_report_free(struct audit_report *r)
{
    for (size_t i = 0; i < r->finding_count; i++)
        free(r->findings[i].detail);
    free(r->findings);
    strlist_free(&r->ledger_problems);
    *r = (struct audit_report){ 0 };
}

json_t *audit_report_json(const struct audit_report *r)
{
    json_t *counts = json_object(), *findings = json_array(), *problems = json_array();

    for (enum audit_state state = 0; state < AUDIT_STATES; state++)
        json_set_int(counts, audit_state_name(state), (int64_t)r->counts[state]);
    for (size_t i = 0; i < r->finding_count; i++) {
        const struct audit_finding *f = &r->findings[i];
        json_t *finding = json_pack("{ss ss}", "id", f->id, "state", audit_state_name(f->state));

        json_set_masked(finding, "detail", span_of(f->detail));
        json_array_append_new(findings, finding);
    }
    for (size_t i = 0; i < r->ledger_problems.count; i++)
        json_array_append_new(problems, json_from_bytes(span_of(r->ledger_problems.items[i])));
    return json_pack("{ss sI so so s{sI so so}}", "verdict", verify_verdict_name(r->verdict),
                     "runs", (json_int_t)r->runs, "counts", counts, "findings", findings, "ledger",
                     "entries", (json_int_t)r->ledger_entries, "checkpoint_entries",
                     r->checkpoint_entries < 0 ? json_null() : json_integer(r->checkpoint_entries),
                     "problems", problems);
}
