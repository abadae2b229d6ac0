/* What a tape refers to, and the removal of content from a tape or from the shared store. */
#pragma once

#include "base/map.h"
#include "store/db.h"
#include "store/ledger/tombstone.h"
#include "store/tape.h"

/* Returns 0 to go on; anything else ends the walk and is its result. */
typedef int refs_visit_fn(void *context, const struct event *e, const struct content_ref *ref);

/* Visits each event whose content was stored, on the tape or shared. */
int refs_visit(struct tape *t, refs_visit_fn *visit, void *context, struct error *err);
int refs_tombstones(struct tape *t, struct tombstones **out, struct error *err);

bool refs_tape_exists(const struct store *store, const char *id);
/* Removes a tape's file and its journals. */
int refs_unlink_tape(const char *path, struct error *err);
/* Opens a RUN that must be one of the store's own files, as all that changes a run needs. */
int refs_open_own(struct store *store, const char *name, struct tape **out, struct error *err);

struct refs_removal {
    const struct map *doomed; /* keyed by hash; NULL for all that is not needed */
    const struct map *needed;
    bool dry_run;
    /* Results. Chunks that other content is made of stay. */
    uint64_t freed_bytes, staying_bytes;
};

/* Within the caller's transaction, and overwriting what it deletes. Once for a connection. */
int refs_remove(sqlite3 *db, struct refs_removal *r, struct error *err);
/* After the commit: gives the space back, and empties the journal, which holds old pages. */
int refs_compact(sqlite3 *db, struct error *err);

/* Keeps runs from starting, once none is running. -EBUSY if one still is after a few seconds. */
int refs_lock_shared(struct store *store, struct error *err);
/* Removes from shared.db, under that lock unless it is a dry run. */
int refs_remove_shared(struct store *store, struct refs_removal *r, struct error *err);
