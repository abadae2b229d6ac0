/* Makes a checkpoint of the ledger. */
#include <stdio.h>

#include "store/json.h"
#include "store/ledger/chronicle.h"
#include "store/ledger/lock.h"
#include "store/ledger/trust.h"
#include "store/tape.h"

/*
 * A recorder that crashed left its tape unsigned, or had no time to enter the seal. Either way the
 * ledger takes note of the tape as it is. Returns 1 if it added an entry.
 */
static int pin_run(struct store *store, const struct chronicle_run *run, struct error *err)
{
    AUTO(tape_drop) struct tape *tape = NULL;
    AUTO(json_drop) json_t *entry = json_object();

    if (tape_open(store, run->id, &tape, NULL) < 0 || tape_end(tape)->status == RUN_RUNNING ||
        chronicle_identify(tape, entry, NULL) < 0)
        return 0;
    if (tape_digest(tape) && !trust_is_own(store, tape_signer(tape)))
        return 0;
    int rc =
        ledger_add(store, tape_digest(tape) ? "seal" : "interrupted", run->id, TAKE(entry), err);

    return rc < 0 ? rc : 1;
}

static int pin_crashed_runs(struct store *store, struct error *err)
{
    AUTO(chronicle_free) struct chronicle chronicle = { 0 };
    int rc = chronicle_load(store, &(struct chronicle_options){ 0 }, &chronicle, err);

    for (struct map_iter it = { 0 }; rc >= 0 && map_next(&chronicle.runs, &it);) {
        const struct chronicle_run *run = it.value;

        if (run->started && !run->sealed && !run->pinned && !run->removal)
            rc = pin_run(store, run, err);
    }
    return rc;
}

/* A store is named after its first key, so that rotation does not rename it. */
static int name_origin(struct store *store, struct checkpoint *c, struct error *err)
{
    AUTO(trust_list_free) struct trust_list keys = { 0 };
    char hex[17];
    size_t first = 0;
    int rc = trust_load(store, &keys, err);

    if (rc < 0 || keys.count == 0)
        return rc < 0 ? rc : error_fail(err, ENOENT, "the store has no key");
    while (first < keys.count && keys.items[first].role != TRUST_RETIRED)
        first++;
    snprintf(c->origin, sizeof(c->origin), "sandtape/%s",
             hex_encode(&keys.items[first % keys.count].key, 8, hex));
    return 0;
}

int chronicle_checkpoint(struct store *store, bool force, struct checkpoint *out, struct buf *note,
                         struct error *err)
{
    AUTO(lock_drop) int lock = lock_take(store, LOCK_ADMIN, LOCK_EX, err);
    AUTO(chronicle_free) struct chronicle chronicle = { 0 };
    AUTO(key_drop) struct key *key = NULL;
    int rc = lock < 0 ? lock : key_open(store, &key, err);

    if (rc >= 0)
        rc = pin_crashed_runs(store, err);
    if (rc >= 0)
        rc = chronicle_load(store, &(struct chronicle_options){ .check = true }, &chronicle, err);
    if (rc >= 0)
        rc = name_origin(store, out, err);
    if (rc < 0)
        return rc;
    if (chronicle.problems.count && !force) {
        rc = error_fail(err, EBADMSG, "will not sign: %s", chronicle.problems.items[0]);
        error_remedy(err, "`sandtape verify --all` says more; --force signs the ledger as it is.");
        return rc;
    }
    /* A power cut must not take away an entry that a note covers. */
    ledger_settle(store, key);
    out->size = chronicle.tree.size;
    out->root = merkle_root(&chronicle.tree);
    return note_sign(note, out, key, err);
}
