/* Takes runs into a store, keeps them, and removes them or their content. Each is in the ledger. */
#pragma once

#include "store/catalog/catalog.h"
#include "store/key.h"

enum {
    RETENTION_MAX_REASON = 1000 /* bytes */
};

struct import_result {
    char id[RUN_ID_LEN + 1];
    bool already_here;
    uint64_t shared_missing; /* system files that it refers to, and did not bring */
};

/* Copies a sealed tape in, once the copy has verified. -ENOKEY if its signer is not trusted. */
int retention_import(struct store *store, const char *path, struct import_result *out,
                     struct error *err);

/* Protects a run from pruning and erasure, or ends that. Returns 1, or 0 if it was so already. */
int retention_hold(struct store *store, const char *run, bool hold, const char *reason,
                   char id[RUN_ID_LEN + 1], struct error *err);

/* A run goes if any rule names it, unless it is held or running. */
struct prune_options {
    int64_t before_ns; /* runs that started before this; 0 for no such rule */
    bool by_size;      /* the oldest runs, until the tapes take at most `max_bytes` */
    uint64_t max_bytes;
    char *const *runs; /* ends in NULL, or is NULL; a whole ID may name a lost or damaged tape */
    const char *reason;
    bool dry_run;
    const struct store_observer *observer;
};

struct pruned_run {
    char id[RUN_ID_LEN + 1];
    int64_t started_ns; /* 0 when the tape cannot be read */
    uint64_t bytes;
    struct buf argv;
    const char *kept; /* why it stays after all, "held" or "running"; NULL if it goes */
};

struct prune_report {
    struct pruned_run *runs; /* oldest first, after those that were named */
    size_t count;
    uint64_t removed, freed_bytes, remaining_bytes;
    uint64_t shared_freed_bytes;
    char *not_collected; /* why the shared content was left as it is, or NULL */
};

/* Afterwards it collects the shared content that no tape needs. */
int retention_prune(struct store *store, const struct prune_options *options,
                    struct prune_report *out, struct error *err);
void prune_report_free(struct prune_report *r); /* accepts a zeroed one; also serves AUTO */

/* Content goes if anything here chooses it, and then under every name that it has. */
struct erase_options {
    const char *run;      /* NULL for every run */
    struct strlist paths; /* globs, absolute or from the workspace: each version of these files */
    struct hash *hashes;
    size_t hash_count;
    struct strlist texts; /* whatever contains one of these */
    uint64_t kinds;       /* the content of these events, a sum of EVENT_BIT */
    const char *reason;
    bool dry_run;
    const struct store_observer *observer;
};

struct erased_run {
    char id[RUN_ID_LEN + 1];
    uint64_t contents, bytes;
    uint64_t staying_bytes; /* pieces that content which was not chosen is made of too */
    struct strlist names;   /* untrusted: the first few paths or streams */
    char *refusal;          /* why nothing was erased from it, or NULL */
};

struct erase_report {
    struct erased_run *runs;
    size_t count;
    uint64_t shared_contents; /* of those erased */
    uint64_t shared_kept;     /* chosen, but needed by a run that was refused */
};

int retention_erase(struct store *store, const struct erase_options *options,
                    struct erase_report *out, struct error *err);
void erase_report_free(struct erase_report *r); /* accepts a zeroed one; also serves AUTO */

/* -EINVAL unless it is text of a sensible length. */
int retention_check_reason(const char *reason, struct error *err);
