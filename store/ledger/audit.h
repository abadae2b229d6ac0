/* Holds every tape of a store against the ledger, and the ledger against a checkpoint. */
#pragma once

#include "store/catalog/catalog.h"
#include "store/verify.h"

/* From best to worst. */
enum audit_state {
    AUDIT_INTACT,
    AUDIT_ERASED, /* intact, but for content that was erased against a tombstone */
    AUDIT_PRUNED, /* gone, against a tombstone */
    AUDIT_RUNNING,
    AUDIT_INTERRUPTED,
    AUDIT_GAPS,
    AUDIT_UNTRUSTED,
    AUDIT_UNLISTED, /* a tape that the ledger does not know */
    AUDIT_REMOVED,
    AUDIT_REPLACED,
    AUDIT_ALTERED,
    AUDIT_STATES,
};

struct audit_finding {
    char id[RUN_ID_LEN + 1];
    enum audit_state state;
    char *detail; /* untrusted */
};

struct audit_options {
    struct span checkpoint;        /* a signed note; NULL data for none */
    const struct public_key *keys; /* if there are any, one of these must have signed the note */
    size_t key_count;
    const struct store_observer *observer;
};

struct audit_report {
    enum verify_verdict verdict;
    uint64_t runs, counts[AUDIT_STATES];
    struct audit_finding *findings; /* every run but the intact ones, oldest first */
    size_t finding_count;
    uint64_t ledger_entries;
    struct strlist ledger_problems; /* untrusted */
    int64_t checkpoint_entries;     /* -1 without a checkpoint that could be used */
};

/* Whatever is wrong with the store goes in the report. It fails only if the check cannot be made.
 */
int audit_store(struct store *store, const struct audit_options *options, struct audit_report *out,
                struct error *err);
void audit_report_free(struct audit_report *r); /* accepts a zeroed one; also serves AUTO */

const char *audit_state_name(enum audit_state state);
json_t *audit_report_json(const struct audit_report *r);
