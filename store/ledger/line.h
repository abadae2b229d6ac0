/* The ledger's files and signed lines. For store/ledger/ alone. */
#pragma once

#include "store/ledger/ledger.h"

#define LEDGER_FILE "ledger.jsonl"
#define LEDGER_HEAD_FILE "ledger.head"

/* Adds "key" to the object, and appends it with its "sig" and a newline. */
int line_sign(struct buf *out, json_t *object, const struct key *key, struct error *err);
/* Whether the line, which `object` was parsed from, bears the signature of the key it names. */
bool line_check(struct span line, const json_t *object, struct public_key *signer);

/* Gives each whole line between two offsets, without parsing it. Overlong lines come cut. */
typedef int line_fn(void *context, struct span line, uint64_t offset, uint64_t next_offset);
int line_scan(int fd, uint64_t from, uint64_t to, line_fn *visit, void *context, struct error *err);
int line_scan_ledger(struct store *store, uint64_t from, line_fn *visit, void *context,
                     struct error *err);

/* Fills in an entry. The caller releases `json`. */
struct ledger_entry line_parse(struct span line, uint64_t offset);

/* How far the ledger had come when it was last synced. It shows up a ledger that was cut short. */
struct ledger_head {
    uint64_t size;        /* in entries */
    uint64_t last_offset; /* of the last one */
    struct hash last;     /* its leaf hash; zeros when there is none */
};

/* -ENOENT when there is none, -EBADMSG unless a key of this store signed it. `key` may be NULL. */
int head_read(struct store *store, const struct key *key, struct ledger_head *out);
int head_write(struct store *store, const struct key *key, const struct ledger_head *head,
               struct error *err);
