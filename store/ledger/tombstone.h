/* Signed lines that stand on a tape for content that was erased from it. */
#pragma once

#include "store/db.h"
#include "store/key.h"

/* Text is untrusted. */
struct tombstone {
    char *who;
    char *why;
    char *when; /* RFC 3339 */
    struct public_key key;
    size_t count; /* of the contents that it stands for */
};

struct tombstones;

/* Reads a tape's `tombstones`. -EBADMSG if a row is forged or for another run. */
int tombstones_load(sqlite3 *tape, const char *run_id, struct tombstones **out, struct error *err);
void tombstones_free(struct tombstones *all);
DEFINE_DROP(tombstones_drop, struct tombstones *, tombstones_free)

/* NULL when that content was not erased. Whether to trust its key is up to the caller. */
const struct tombstone *tombstone_find(const struct tombstones *all, const struct hash *sha256);
/* Each in the order of writing; NULL past the last. */
const struct tombstone *tombstone_at(const struct tombstones *all, size_t index);

/* Signs tombstones for these contents, and adds them to a tape that is open for writing. */
int tombstone_add(sqlite3 *tape, const struct key *key, const char *run_id, const char *who,
                  const char *why, const struct hash *contents, size_t count, struct error *err);
