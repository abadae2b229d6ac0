/* Signed notes that stand on a tape for content that was erased from it. */
#pragma once

#include "store/db.h"
#include "store/key.h"

struct tombstone {
    const char *run_id;
    struct hash content;
    int64_t time_ns;
    const char *by;
    const char *reason;
};

/*
 * Signs the note and adds it to the `tombstones` of a tape that is open for writing. The caller
 * removes the content's row in `contents` and those of its `chunks` that nothing else needs.
 */
int tombstone_add(sqlite3 *tape, const struct key *key, const struct tombstone *t,
                  struct error *err);
/* Whether a row is well formed, is for this run and content, and bears its signer's signature. */
bool tombstone_check(const char *run_id, struct span sha256, struct span note,
                     struct span signature, struct public_key *signer);
