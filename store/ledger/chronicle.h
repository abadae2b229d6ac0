/* The whole ledger, read through: what it says of each run, and whether it can be believed. */
#pragma once

#include "base/map.h"
#include "store/ledger/ledger.h"
#include "store/ledger/merkle.h"
#include "store/ledger/note.h"

struct chronicle_run {
    char id[RUN_ID_LEN + 1];
    bool started;  /* here, with `start` */
    bool imported; /* with `start` too */
    bool sealed;   /* with `digest` */
    bool pinned;   /* found interrupted, with `chain` */
    bool erased;   /* some of its content was */
    struct hash start, digest, chain;
    json_t *hold;    /* the entry in force, or NULL */
    json_t *removal; /* its tombstone, or NULL */
};

struct chronicle_options {
    bool check;                          /* signatures, order and the head; otherwise only read */
    const struct checkpoint *checkpoint; /* one that the ledger must extend, or NULL */
    const char *only_run;                /* if set, and without `check`: read only of this run */
};

struct chronicle {
    struct map runs; /* from ID to struct chronicle_run, oldest first */
    struct merkle tree;
    struct strlist problems; /* the first few; untrusted text */
};

int chronicle_load(struct store *store, const struct chronicle_options *options,
                   struct chronicle *out, struct error *err);
void chronicle_free(struct chronicle *h); /* accepts a zeroed one; also serves AUTO */
struct chronicle_run *chronicle_find(const struct chronicle *h, const char *id);

/* If the ledger knows this run, whose tape is not there, says in `err` what became of it. */
bool chronicle_explain_absence(struct store *store, const char *id, struct error *err);

/* Sets what identifies a tape in an entry: "start", and "digest" or, if it is unsealed, "chain". */
struct tape;
int chronicle_identify(struct tape *t, json_t *entry, struct error *err);

/*
 * Pins the tapes of crashed runs as they now are, checks the ledger, and appends a signed note of
 * it. It refuses to sign a ledger that has a problem, unless `force` is set.
 */
int chronicle_checkpoint(struct store *store, bool force, struct checkpoint *out, struct buf *note,
                         struct error *err);
