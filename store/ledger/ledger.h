/*
 * The store's append-only log: one signed JSON line for each start, seal, import, removal and the
 * like. The lines are the leaves of a Merkle tree. docs/ledger.md has the format.
 *
 * Adding an entry costs the same whatever the ledger's size, and any number of processes may add
 * at once. An entry can never be erased, so keep content and commands out of it.
 */
#pragma once

#include "store/key.h"
#include "store/run_info.h"

enum {
    LEDGER_MAX_LINE = 1 << 20
};

/* Not synced, so that the job need not wait: ledger_settle or the next entry does that. */
int ledger_add_start(struct store *store, const struct key *key, const struct run_start *start,
                     struct span start_json, struct error *err);
void ledger_settle(struct store *store, const struct key *key);
int ledger_add_seal(struct store *store, const struct key *key, const char *id,
                    const struct hash *digest, struct error *err);

/*
 * Adds and syncs an entry of any other kind, such as "apply" or "approve". `run_id` and `details`
 * may be NULL. It takes over `details`, an object whose members join the entry; "by" is the store's
 * owner unless it is among them.
 */
int ledger_add(struct store *store, const char *kind, const char *run_id, json_t *details,
               struct error *err);

/* Borrowed for the length of a visit, and unchecked: see chronicle.h. */
struct ledger_entry {
    struct span line; /* without its newline */
    uint64_t offset;  /* of the line in the file */
    json_t *json;     /* NULL when the line is malformed */
    const char *kind; /* "" when it is malformed */
    const char *run;  /* a well-formed ID, or NULL */
};

typedef int ledger_visit_fn(void *context, const struct ledger_entry *entry);

/* Visits each whole line from `offset`, until one visit returns nonzero. No ledger has none. */
int ledger_read(struct store *store, uint64_t offset, ledger_visit_fn *visit, void *context,
                struct error *err);
/* A member that is a string; "" for any other. */
const char *ledger_text(const json_t *entry, const char *member);
