/* Content passes straight through; only events are looked at. */
#include "runner/observer.h"

#include <pthread.h>

#include "base/buf.h"
#include "base/cleanup.h"
#include "base/mem.h"

enum {
    MISSING_PATHS = 256
};

struct observer {
    struct sink sink;
    struct sink *next;
    pthread_mutex_t lock;
    struct observed totals;
    int64_t processes;
    struct buf missing[MISSING_PATHS]; /* a ring */
    size_t missing_count;
};

static struct sink *next_of(struct sink *s)
{
    return ((struct observer *)s)->next;
}

static void note(struct observer *o, const struct event *e)
{
    if (e->kind == EV_PROCESS_EXIT) {
        int64_t peak = event_int(e, FIELD_PEAK_MEMORY_BYTES);

        o->totals.cpu_us += event_int(e, FIELD_CPU_US);
        o->totals.read_bytes += event_int(e, FIELD_READ_BYTES);
        o->totals.write_bytes += event_int(e, FIELD_WRITE_BYTES);
        o->totals.peak_memory_bytes = MAX(o->totals.peak_memory_bytes, peak);
        o->processes--;
    } else if (e->kind == EV_PROCESS_START) {
        o->processes++;
        o->totals.most_processes = MAX(o->totals.most_processes, o->processes);
    } else if ((e->result == ENOENT || e->result == EACCES) && event_has(e, FIELD_PATH)) {
        struct buf *slot = &o->missing[o->missing_count++ % MISSING_PATHS];

        buf_clear(slot);
        buf_add_span(slot, event_bytes(e, FIELD_PATH));
    }
}

static int emit(struct sink *s, struct event *e)
{
    struct observer *o = (struct observer *)s;

    if (e->kind == EV_PROCESS_START || e->kind == EV_PROCESS_EXIT || e->result) {
        pthread_mutex_lock(&o->lock);
        note(o, e);
        pthread_mutex_unlock(&o->lock);
    }
    return sink_emit(o->next, e);
}

static struct sink_content *content_begin(struct sink *s, enum content_keep keep)
{
    return sink_content_begin(next_of(s), keep);
}

static bool recall(struct sink *s, struct span key, enum content_keep keep, struct content_ref *out)
{
    struct sink *next = next_of(s);

    return next->ops->recall && next->ops->recall(next, key, keep, out);
}

static void remember(struct sink *s, struct span key, const struct content_ref *ref)
{
    struct sink *next = next_of(s);

    if (next->ops->remember)
        next->ops->remember(next, key, ref);
}

static const struct sink_ops observer_ops = {
    .emit = emit,
    .content_begin = content_begin,
    .content_write = sink_content_write,
    .content_end = sink_content_end,
    .recall = recall,
    .remember = remember,
};

struct observer *observer_new(struct sink *next)
{
    struct observer *o = mem_alloc(sizeof(*o));

    o->sink.ops = &observer_ops;
    o->next = next;
    pthread_mutex_init(&o->lock, NULL);
    return o;
}

void observer_free(struct observer *o)
{
    if (!o)
        return;
    for (size_t i = 0; i < MISSING_PATHS; i++)
        buf_free(&o->missing[i]);
    pthread_mutex_destroy(&o->lock);
    free(o);
}

struct sink *observer_sink(struct observer *o)
{
    return &o->sink;
}

struct observed observer_totals(struct observer *o)
{
    pthread_mutex_lock(&o->lock);
    struct observed totals = o->totals;

    pthread_mutex_unlock(&o->lock);
    return totals;
}

struct strlist observer_missing_paths(struct observer *o)
{
    struct strlist paths = { 0 };

    pthread_mutex_lock(&o->lock);
    for (size_t age = 1; age <= MIN(o->missing_count, MISSING_PATHS); age++)
        strlist_add(&paths, buf_text(&o->missing[(o->missing_count - age) % MISSING_PATHS]));
    pthread_mutex_unlock(&o->lock);
    return paths;
}
