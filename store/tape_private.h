/* What the files that read a tape share. */
#pragma once

#include <stdatomic.h>

#include "store/hash_set.h"
#include "store/ledger/tombstone.h"
#include "store/seal.h"
#include "store/shared.h"
#include "store/tape.h"
#include "store/tree.h"

struct tape {
    struct store *store;
    char *path;
    sqlite3 *db;
    atomic_bool interrupted;

    struct run_start start;
    struct hash start_digest;
    struct run_end end;
    uint64_t events;
    int64_t last_event_ns; /* from the start */

    bool sealed;
    struct seal seal;
    struct hash digest, end_digest;
    char citation[CITATION_SIZE];
    bool seal_malformed; /* there is something where a seal would be, but it is none */

    struct content_tables content;
    struct shared *shared;
    int shared_rc; /* 1 once it is open; negative if it will not */
    struct tombstones *tombstones;
    struct hash_set *checked_chunks; /* if set, gets each chunk that is checked */

    /* Of an unsealed tape: its files, and the state that the temporary tables show. */
    struct tree *tree;
    uint64_t tree_events;
    bool shadowed;
    enum run_status shadowed_status;
};

/* Appends the path that a RUN names. For a citation, `cited` gets its 32 digits; otherwise "". */
int tape_find(struct store *store, const char *name, struct buf *path, char cited[33],
              char id[RUN_ID_LEN + 1], struct error *err);

/* -ECANCELED once the tape is interrupted; otherwise 0. */
int tape_check_interrupt(const struct tape *t, struct error *err);

#define BLOCK_COLUMNS "first_seq, count, last_ns, kinds, size, chain, data"

/* The numbers in a row of BLOCK_COLUMNS. */
struct block_info tape_block_info(sqlite3_stmt *row);
/* Decodes such a row. */
bool tape_block_decode(sqlite3_stmt *row, struct block *block, struct buf *scratch);

/* Whether a chunk's row holds what its hash says; if so, `out` gets the bytes. */
bool tape_chunk_intact(const struct hash *sha256, uint64_t size, struct span packed,
                       struct buf *scratch, struct span *out);

/* Drops the temporary tables that stand in for an unsealed tape's own. */
int tape_unshadow(struct tape *t, struct error *err);
