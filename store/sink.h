/*
 * Where everything that is recorded goes. The tape writer is a sink; redaction is a sink in front
 * of another. Any thread may call at any time, and several contents may be open at once.
 * Failures are negative errnos and stick: once a call has failed, the run must end.
 */
#pragma once

#include "store/event.h"

struct sink;

/* Content being written. An implementation embeds this first in its own state. */
struct sink_content {
    struct sink *sink;
};

struct sink_ops {
    /* Copies the event, and sets its `seq`. */
    int (*emit)(struct sink *s, struct event *e);
    /* Never fails: a failure shows at content_end. */
    struct sink_content *(*content_begin)(struct sink *s, enum content_keep keep);
    /* NULL `data` stands for `len` zero bytes, a hole. */
    void (*content_write)(struct sink_content *c, const void *data, size_t len);
    /*
     * Frees `c`; a NULL `out` abandons it. Past the run's content budget `out->kept` is KEEP_HASH,
     * and the sink records the gap.
     */
    int (*content_end)(struct sink_content *c, struct content_ref *out);
    /*
     * A cache across runs, so that an unchanged system file is not read again. `key` stands for
     * one state of one file. Recall succeeds only if the content is kept as well as `keep` asks.
     * Both may be NULL.
     */
    bool (*recall)(struct sink *s, struct span key, enum content_keep keep,
                   struct content_ref *out);
    void (*remember)(struct sink *s, struct span key, const struct content_ref *ref);
};

struct sink {
    const struct sink_ops *ops;
};

static inline int sink_emit(struct sink *s, struct event *e)
{
    return s->ops->emit(s, e);
}

static inline struct sink_content *sink_content_begin(struct sink *s, enum content_keep keep)
{
    return s->ops->content_begin(s, keep);
}

static inline void sink_content_write(struct sink_content *c, const void *data, size_t len)
{
    c->sink->ops->content_write(c, data, len);
}

static inline int sink_content_end(struct sink_content *c, struct content_ref *out)
{
    return c->sink->ops->content_end(c, out);
}

static inline int sink_put(struct sink *s, struct span bytes, enum content_keep keep,
                           struct content_ref *out)
{
    struct sink_content *c = sink_content_begin(s, keep);

    sink_content_write(c, bytes.data, bytes.len);
    return sink_content_end(c, out);
}
