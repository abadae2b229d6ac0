/* Takes events and content from any thread, and queues them for the tape. */
#include "store/spool.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/mem.h"
#include "store/chunker.h"
#include "store/hash_set.h"
#include "store/shared.h"

enum {
    WAKE_BYTES = 512 << 10,
    FULL_BYTES = 2 << 20,
};

#define BUDGET_REASON "content budget used up: only hashes were kept"

struct spool {
    struct sink sink;
    struct store *store;
    int64_t origin_ns;

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_room;
    struct buf pending;
    struct block *block;
    uint64_t events;
    int64_t last_ns;
    struct hash_set stored[2]; /* rows queued for the tape, and for shared.db */
    uint64_t budget_left;
    uint64_t unkept; /* contents for which there was no room */
    bool has_block, closed;
    int rc;

    pthread_mutex_t recall_lock;
    struct shared *recall;
    bool recall_tried;
};

struct spool_content {
    struct sink_content base;
    struct chunker chunker;
    enum content_keep keep;
};

static void queue(struct spool *s, struct spool_item item)
{
    bool was_short = s->pending.len < WAKE_BYTES;

    buf_add(&s->pending, &item, sizeof(item));
    buf_add_span(&s->pending, item.bytes);
    if (was_short && s->pending.len >= WAKE_BYTES)
        pthread_cond_signal(&s->has_work);
}

bool spool_next(struct span *batch, struct spool_item *out)
{
    return span_read(batch, out, sizeof(*out)) && span_take(batch, out->bytes.len, &out->bytes);
}

static void queue_block(struct spool *s)
{
    struct spool_item item = { .type = ITEM_BLOCK };
    size_t at = s->pending.len;

    if (block_count(s->block) == 0)
        return;
    buf_add(&s->pending, &item, sizeof(item));
    block_encode(s->block, &s->pending, &item.block);
    item.block.first_seq = s->events - item.block.count + 1;
    item.bytes.len = item.block.size;
    memcpy(s->pending.data + at, &item, sizeof(item));
    s->has_block = true;
    pthread_cond_signal(&s->has_work);
}

/* Takes the lock once there is room. Returns the spool's failure, if it has one. */
static int enter(struct spool *s)
{
    pthread_mutex_lock(&s->lock);
    while (s->pending.len >= FULL_BYTES && s->rc == 0 && !s->closed)
        pthread_cond_wait(&s->has_room, &s->lock);
    return s->rc ?: s->closed ? -EPIPE : 0;
}

static void add_event(struct spool *s, struct event *e)
{
    int64_t given_ns = e->time_ns, since_ns = (given_ns ?: clock_monotonic_ns()) - s->origin_ns;

    s->last_ns = MAX(s->last_ns, since_ns);
    e->seq = ++s->events;
    e->time_ns = s->last_ns;
    if (block_add(s->block, e))
        queue_block(s);
    e->time_ns = given_ns;
}

static void add_gap(struct spool *s, const char *reason, uint64_t count)
{
    struct event gap = { .kind = EV_RECORD_GAP };

    event_set_text(&gap, FIELD_REASON, reason);
    event_set_int(&gap, FIELD_COUNT, (int64_t)count);
    add_event(s, &gap);
}

static void add_cut_event(struct spool *s, struct event *e)
{
    struct event cut = *e;

    for (unsigned i = 0; i < cut.count; i++)
        cut.values[i].bytes.len = MIN(cut.values[i].bytes.len, EVENT_MAX_BYTES / EVENT_MAX_FIELDS);
    add_event(s, &cut);
    e->seq = cut.seq;
    add_gap(s, "the event before this was over 16 MiB, and was cut", 1);
}

static int emit(struct sink *sink, struct event *e)
{
    struct spool *s = (struct spool *)sink;
    size_t bytes = 0;

    for (unsigned i = 0; i < e->count; i++)
        bytes += e->values[i].bytes.len;
    int rc = enter(s);

    if (rc == 0 && bytes <= EVENT_MAX_BYTES)
        add_event(s, e);
    else if (rc == 0)
        add_cut_event(s, e);
    pthread_mutex_unlock(&s->lock);
    return rc;
}

/* A row counts as stored only once it is queued, so that no event gets ahead of its content. */
static bool put_row(void *context, enum content_row row, const struct hash *sha256, uint64_t size,
                    struct span bytes)
{
    struct spool_content *c = context;
    struct spool *s = (struct spool *)c->base.sink;
    bool shared = c->keep == KEEP_SHARED, stored = enter(s) == 0;
    uint64_t cost = shared ? 0 : bytes.len;

    if (stored && !hash_set_has(&s->stored[shared], sha256) && (stored = cost <= s->budget_left)) {
        s->budget_left -= cost;
        hash_set_add(&s->stored[shared], sha256);
        queue(s, (struct spool_item){ .type = row == ROW_CHUNK ? ITEM_CHUNK : ITEM_LIST,
                                      .shared = shared,
                                      .sha256 = *sha256,
                                      .size = size,
                                      .bytes = bytes });
    }
    pthread_mutex_unlock(&s->lock);
    return stored;
}

static struct sink_content *content_begin(struct sink *sink, enum content_keep keep)
{
    struct spool_content *c = mem_alloc(sizeof(*c));

    c->base.sink = sink;
    c->keep = keep;
    chunker_start(&c->chunker, keep == KEEP_HASH ? NULL : put_row, c);
    return &c->base;
}

static void content_write(struct sink_content *content, const void *data, size_t len)
{
    chunker_write(&((struct spool_content *)content)->chunker, data, len);
}

/* The first content that is lost is a gap at once, and the rest are one more at the end. */
static int content_end(struct sink_content *content, struct content_ref *out)
{
    AUTO(mem_drop) struct spool_content *c = (struct spool_content *)content;
    struct spool *s = (struct spool *)content->sink;
    struct content_ref ref = { .size = c->chunker.size };
    bool stored = out && chunker_finish(&c->chunker, &ref.sha256);

    chunker_free(&c->chunker);
    ref.kept = stored ? c->keep : KEEP_HASH;
    int rc = enter(s);

    if (rc == 0 && out && ref.kept != c->keep && s->unkept++ == 0)
        add_gap(s, BUDGET_REASON, 1);
    pthread_mutex_unlock(&s->lock);
    if (out)
        *out = ref;
    return rc;
}

/* Without the cache, files are read again: slower, and no less exact. */
static struct shared *lock_recall(struct spool *s)
{
    pthread_mutex_lock(&s->recall_lock);
    if (!s->recall_tried)
        shared_open(s->store, false, &s->recall, NULL);
    s->recall_tried = true;
    return s->recall;
}

void spool_warm(struct spool *s)
{
    struct shared *cache = lock_recall(s);
    struct content_ref unused;

    if (cache)
        shared_recall(cache, span_of(""), &unused);
    pthread_mutex_unlock(&s->recall_lock);
}

static bool recall(struct sink *sink, struct span key, enum content_keep keep,
                   struct content_ref *out)
{
    struct spool *s = (struct spool *)sink;
    struct shared *cache = lock_recall(s);
    struct content_ref ref;
    bool found = cache && shared_recall(cache, key, &ref);

    pthread_mutex_unlock(&s->recall_lock);
    if (found && keep == KEEP_TAPE) {
        pthread_mutex_lock(&s->lock);
        found = hash_set_has(&s->stored[false], &ref.sha256);
        pthread_mutex_unlock(&s->lock);
    }
    if (!found || (keep == KEEP_SHARED && ref.kept != KEEP_SHARED))
        return false;
    ref.kept = keep;
    *out = ref;
    return true;
}

static void remember(struct sink *sink, struct span key, const struct content_ref *ref)
{
    struct spool *s = (struct spool *)sink;

    if (enter(s) == 0 && !ref->redacted)
        queue(s, (struct spool_item){ .type = ITEM_REMEMBER,
                                      .shared = true,
                                      .sha256 = ref->sha256,
                                      .size = ref->size,
                                      .bytes = key });
    pthread_mutex_unlock(&s->lock);
}

struct spool *spool_new(struct store *store, int64_t origin_ns, uint64_t content_budget_bytes)
{
    static const struct sink_ops ops = { emit,        content_begin, content_write,
                                         content_end, recall,        remember };
    struct spool *s = mem_alloc(sizeof(*s));

    *s = (struct spool){
        .sink.ops = &ops,
        .store = store,
        .origin_ns = origin_ns,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .has_work = PTHREAD_COND_INITIALIZER,
        .has_room = PTHREAD_COND_INITIALIZER,
        .block = block_new(),
        .budget_left = content_budget_bytes ?: UINT64_MAX,
        .recall_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    return s;
}

void spool_free(struct spool *s)
{
    if (!s)
        return;
    buf_free(&s->pending);
    block_free(s->block);
    hash_set_free(&s->stored[false]);
    hash_set_free(&s->stored[true]);
    shared_free(s->recall);
    free(s);
}

struct sink *spool_sink(struct spool *s)
{
    return &s->sink;
}

bool spool_take(struct spool *s, int64_t deadline_ns, struct buf *batch)
{
    struct timespec until = { deadline_ns / NS_PER_S, deadline_ns % NS_PER_S };
    struct buf spare = *batch;

    buf_clear(&spare);
    pthread_mutex_lock(&s->lock);
    while (!s->closed && !s->has_block && s->pending.len < WAKE_BYTES &&
           pthread_cond_clockwait(&s->has_work, &s->lock, CLOCK_MONOTONIC, &until) == 0)
        ;
    bool more = !s->closed;

    if (!more || clock_monotonic_ns() >= deadline_ns)
        queue_block(s);
    *batch = s->pending;
    s->pending = spare;
    s->has_block = false;
    pthread_cond_broadcast(&s->has_room);
    pthread_mutex_unlock(&s->lock);
    return more;
}

void spool_close(struct spool *s)
{
    pthread_mutex_lock(&s->lock);
    if (s->unkept > 1 && !s->closed)
        add_gap(s, BUDGET_REASON, s->unkept - 1);
    s->closed = true;
    pthread_cond_signal(&s->has_work);
    pthread_mutex_unlock(&s->lock);
}

void spool_fail(struct spool *s, int rc)
{
    pthread_mutex_lock(&s->lock);
    s->rc = rc;
    pthread_cond_broadcast(&s->has_room);
    pthread_mutex_unlock(&s->lock);
}
