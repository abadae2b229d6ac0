/* Puts the spool's batches into the tape's database and shared.db, for one thread at a time. */
#pragma once

#include "store/key.h"
#include "store/run_info.h"

struct scribe;
struct spool_item;

/* Opens a tape with no events yet. `start` is borrowed. */
int scribe_open(struct store *store, const char *path, const struct run_start *start,
                struct span start_json, struct scribe **out, struct error *err);
void scribe_free(struct scribe *s);

/* Each commits by itself once much has been written. A single item goes on the tape. */
int scribe_put(struct scribe *s, const struct spool_item *item, struct error *err);
int scribe_write(struct scribe *s, struct span batch, struct error *err);
int scribe_commit(struct scribe *s, struct error *err);
/* Commits the end and the seal. */
int scribe_seal(struct scribe *s, const struct run_end *end, const struct key *key,
                struct hash *digest, struct error *err);
/* Drops what is not committed, and leaves the tape as one synced file. Only free may follow. */
int scribe_finish(struct scribe *s, struct error *err);
