/*
 * The sink in front of a tape. On the callers' threads it numbers and codes events, and hashes and
 * cuts content; one other thread takes the results in batches. Callers wait when it falls behind.
 */
#pragma once

#include "store/block.h"
#include "store/sink.h"
#include "store/store.h"

struct spool;

/* `origin_ns` is the run's start on the monotonic clock. */
struct spool *spool_new(struct store *store, int64_t origin_ns, uint64_t content_budget_bytes);
void spool_free(struct spool *s);
struct sink *spool_sink(struct spool *s);

enum spool_item_type {
    ITEM_BLOCK,
    ITEM_CHUNK,
    ITEM_LIST,
    ITEM_REMEMBER, /* the bytes are the key */
};

struct spool_item {
    enum spool_item_type type;
    bool shared; /* bound for shared.db */
    struct block_info block;
    struct hash sha256;
    uint64_t size;
    struct span bytes;
};

/*
 * Waits until there is enough to do, and swaps it into `batch`. At `deadline_ns` (monotonic) or
 * once closed, that includes every event so far. Returns false with the last batch.
 */
bool spool_take(struct spool *s, int64_t deadline_ns, struct buf *batch);
/* Takes the next item off a batch. Content comes before any event that names it. */
bool spool_next(struct span *batch, struct spool_item *out);

/* Opens the recall cache ahead of its first use. */
void spool_warm(struct spool *s);
void spool_close(struct spool *s);
/* From now on the sink fails with `rc`, and nobody waits. */
void spool_fail(struct spool *s, int rc);
