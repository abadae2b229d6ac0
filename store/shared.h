/*
 * shared.db: the system files that jobs read, kept once for the store in the tables of content.h,
 * and a table `recall` (key, sha256, size) that spares reading an unchanged one again.
 */
#pragma once

#include "store/content.h"
#include "store/event.h"
#include "store/store.h"

#define SHARED_NAME "shared.db"
/* Each writer of a tape holds this shared; whoever removes shared content takes it exclusively. */
#define SHARED_LOCK "shared.lock"

/* One connection, for one thread at a time. */
struct shared;

/* With `write` the file is made if it is missing; otherwise that is -ENOENT. */
int shared_open(struct store *store, bool write, struct shared **out, struct error *err);
void shared_free(struct shared *s);
DEFINE_DROP(shared_drop, struct shared *, shared_free)

struct content_tables *shared_tables(struct shared *s);

/* Gives `kept` as KEEP_SHARED if the content is still here, and otherwise as KEEP_HASH. */
bool shared_recall(struct shared *s, struct span key, struct content_ref *out);
int shared_remember(struct shared *s, struct span key, const struct hash *sha256, uint64_t size,
                    struct error *err);
