/* One rule serves both the `replayable` of a seal and the verdict of a replay. */
#include "runner/obstacles.h"

#include <pthread.h>

#include "base/cleanup.h"
#include "base/mem.h"

bool event_is_input(const struct event *e)
{
    if (e->kind == EV_NET_CONTENT)
        return span_starts(event_bytes(e, FIELD_PART), "response");
    return e->kind == EV_FILE_ORIGINAL || e->kind == EV_IO_STDIN || e->kind == EV_REPLAY_INPUTS ||
           event_int(e, FIELD_ORIGINAL);
}

static enum obstacle_kind obstacle_in_traffic(struct obstacle_finder *f, const struct event *e)
{
    int64_t connection = event_int(e, FIELD_CONNECTION);

    if (e->kind == EV_NET_HTTP) {
        map_put(&f->inspected, MAP_KEY(connection), f);
        return OBSTACLE_NONE;
    }
    return !map_remove(&f->inspected, MAP_KEY(connection)) && event_int(e, FIELD_BYTES_RECEIVED)
               ? OBSTACLE_RELAYED
               : OBSTACLE_NONE;
}

enum obstacle_kind obstacle_in(struct obstacle_finder *f, const struct event *e)
{
    struct content_ref content;

    if (e->kind == EV_RECORD_GAP)
        return OBSTACLE_GAP;
    if (e->kind == EV_NET_HTTP || e->kind == EV_NET_CLOSE)
        return obstacle_in_traffic(f, e);
    if (event_is_input(e) && event_content(e, &content) && content.kept == KEEP_HASH &&
        content.size)
        return OBSTACLE_NOT_KEPT;
    return event_int(e, FIELD_REDACTED) ? OBSTACLE_REDACTED : OBSTACLE_NONE;
}

void obstacle_finder_free(struct obstacle_finder *f)
{
    map_clear(&f->inspected, NULL);
}

const char *obstacle_text(enum obstacle_kind kind)
{
    static const char *const texts[] = {
        [OBSTACLE_GAP] = "the recording has a gap",
        [OBSTACLE_REDACTED] = "a secret was redacted",
        [OBSTACLE_NOT_KEPT] = "an input was never kept, only its hash",
        [OBSTACLE_RELAYED] = "a server's replies were relayed and never kept",
    };

    return texts[kind];
}

struct obstacle_sink {
    struct sink sink;
    struct sink *next;
    pthread_mutex_t lock;
    struct obstacle_finder finder;
    enum obstacle_kind first;
};

static struct sink *next_of(struct sink *s)
{
    return ((struct obstacle_sink *)s)->next;
}

static int emit(struct sink *sink, struct event *e)
{
    struct obstacle_sink *s = (struct obstacle_sink *)sink;

    pthread_mutex_lock(&s->lock);
    if (!s->first)
        s->first = obstacle_in(&s->finder, e);
    pthread_mutex_unlock(&s->lock);
    return sink_emit(s->next, e);
}

struct passing {
    struct sink_content base;
    struct sink_content *next;
    enum content_keep keep;
};

static struct sink_content *content_begin(struct sink *s, enum content_keep keep)
{
    struct passing *c = mem_alloc(sizeof(*c));

    *c = (struct passing){ { s }, sink_content_begin(next_of(s), keep), keep };
    return &c->base;
}

static void content_write(struct sink_content *c, const void *data, size_t len)
{
    sink_content_write(((struct passing *)c)->next, data, len);
}

/* The next sink records a gap of its own for content that it has no room for. */
static int content_end(struct sink_content *content, struct content_ref *out)
{
    AUTO(mem_drop) struct passing *c = (struct passing *)content;
    struct obstacle_sink *s = (struct obstacle_sink *)content->sink;
    int rc = sink_content_end(c->next, out);

    if (rc == 0 && out && out->kept == KEEP_HASH && c->keep != KEEP_HASH) {
        pthread_mutex_lock(&s->lock);
        s->first = s->first ?: OBSTACLE_GAP;
        pthread_mutex_unlock(&s->lock);
    }
    return rc;
}

static bool recall(struct sink *s, struct span key, enum content_keep keep, struct content_ref *out)
{
    return next_of(s)->ops->recall && next_of(s)->ops->recall(next_of(s), key, keep, out);
}

static void remember(struct sink *s, struct span key, const struct content_ref *ref)
{
    if (next_of(s)->ops->remember)
        next_of(s)->ops->remember(next_of(s), key, ref);
}

struct obstacle_sink *obstacle_sink_new(struct sink *next)
{
    static const struct sink_ops ops = { emit,        content_begin, content_write,
                                         content_end, recall,        remember };
    struct obstacle_sink *s = mem_alloc(sizeof(*s));

    s->sink.ops = &ops;
    s->next = next;
    pthread_mutex_init(&s->lock, NULL);
    return s;
}

struct sink *obstacle_sink(struct obstacle_sink *s)
{
    return &s->sink;
}

enum obstacle_kind obstacle_sink_first(struct obstacle_sink *s)
{
    pthread_mutex_lock(&s->lock);
    enum obstacle_kind first = s->first;

    pthread_mutex_unlock(&s->lock);
    return first;
}

void obstacle_sink_free(struct obstacle_sink *s)
{
    if (!s)
        return;
    obstacle_finder_free(&s->finder);
    pthread_mutex_destroy(&s->lock);
    free(s);
}
