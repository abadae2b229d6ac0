/* A sink in memory, for one thread. */
#include "tests/support/text_sink.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/escape.h"
#include "base/mem.h"

struct text_content {
    struct sink_content content;
    enum content_keep keep;
    struct buf bytes;
};

static int emit(struct sink *s, struct event *e)
{
    struct text_sink *m = (struct text_sink *)s;

    e->seq = ++m->count;
    buf_add_text(&m->events, event_kind_name(e->kind));
    for (const struct event_value *v = e->values; v < e->values + e->count; v++) {
        enum field_type type = event_field_type(v->field);

        if (type == TYPE_HASH)
            continue;
        buf_printf(&m->events, " %s=", event_field_name(v->field));
        if (type == TYPE_INT || type == TYPE_BOOL)
            buf_printf(&m->events, "%" PRId64, v->number);
        else
            escape_line(&m->events, v->bytes);
    }
    buf_add_char(&m->events, '\n');
    return 0;
}

static struct sink_content *content_begin(struct sink *s, enum content_keep keep)
{
    struct text_content *c = mem_alloc(sizeof(*c));

    *c = (struct text_content){ .content.sink = s, .keep = keep };
    return &c->content;
}

static void content_write(struct sink_content *content, const void *data, size_t len)
{
    struct text_content *c = (struct text_content *)content;

    for (size_t i = 0; i < len; i++)
        buf_add_char(&c->bytes, data ? ((const char *)data)[i] : 0);
}

static int content_end(struct sink_content *content, struct content_ref *out)
{
    struct text_content *c = (struct text_content *)content;

    if (out) {
        *out = (struct content_ref){ .sha256 = hash_of(buf_text(&c->bytes), c->bytes.len),
                                     .size = c->bytes.len,
                                     .kept = c->keep };
        buf_add_span(&((struct text_sink *)content->sink)->content, buf_span(&c->bytes));
    }
    buf_free(&c->bytes);
    free(c);
    return 0;
}

static bool recall(struct sink *s, struct span key, enum content_keep keep, struct content_ref *out)
{
    (void)s;
    *out = (struct content_ref){ .sha256 = hash_of(key.data, key.len), .kept = keep };
    return true;
}

struct text_sink text_sink_make(void)
{
    static const struct sink_ops ops = { emit,        content_begin, content_write,
                                         content_end, recall,        NULL };

    return (struct text_sink){ .sink.ops = &ops };
}

void text_sink_free(struct text_sink *m)
{
    buf_free(&m->events);
    buf_free(&m->content);
}
