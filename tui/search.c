/* See search.h. */
#include "tui/search.h"

#include "base/clock.h"
#include "base/units.h"
#include "tui/text.h"

enum {
    EVENTS_PER_CLOCK_READING = 256
};

struct stream_search {
    struct span query;
    struct buf *tail;
    bool found;
};

void search_free(struct search *s)
{
    buf_free(&s->query);
    seqs_free(&s->matches);
    if (s->cursor)
        tape_cursor_free(s->cursor);
    for (size_t i = 0; i < COUNT_OF(s->tails); i++)
        buf_free(&s->tails[i]);
    *s = (struct search){ 0 };
}

void search_start(struct search *s, struct index *x, struct span query)
{
    for (size_t i = 0; i < s->matches.count; i++)
        x->moments[s->matches.items[i] - 1].flags &= ~IS_MATCH;
    search_free(s);
    buf_add_span(&s->query, query);
}

bool search_is_busy(const struct search *s, const struct index *x)
{
    return s->query.len && s->done < x->count;
}

static int search_piece(void *context, const void *data, size_t len)
{
    struct stream_search *s = context;

    buf_add(s->tail, data ? data : "\n", data ? len : 1);
    s->found = s->found || text_find(buf_span(s->tail), s->query);
    size_t keep = MIN(s->tail->len, s->query.len - 1);

    memmove(s->tail->data, s->tail->data + s->tail->len - keep, keep);
    buf_resize(s->tail, keep);
    return 0;
}

static bool is_stream(const struct event *e)
{
    return e->kind >= EV_IO_STDIN && e->kind <= EV_IO_STDERR;
}

static bool matches(struct search *s, struct tape *t, const struct event *e)
{
    struct span query = buf_span(&s->query);
    struct content_ref ref;
    struct error err;

    if (is_stream(e) && event_content(e, &ref) && ref.size) {
        struct stream_search stream = { query, &s->tails[e->kind - EV_IO_STDIN], false };

        /* Output that cannot be read matches nothing; the views say so where it would show. */
        tape_content(t, &ref, search_piece, &stream, &err);
        return stream.found;
    }
    for (const struct event_value *v = e->values; v < e->values + e->count; v++) {
        enum field_type type = event_field_type(v->field);

        if ((type == TYPE_TEXT || type == TYPE_TEXTS) && text_find(v->bytes, query))
            return true;
        if (v->field == FIELD_SIGNAL &&
            strcasecmp(format_signal((int)v->number).text, query.data) == 0)
            return true;
    }
    return e->result && strcasecmp(format_errno(e->result).text, query.data) == 0;
}

void search_step(struct search *s, struct index *x, struct tape *t, int64_t deadline_ns)
{
    struct error err;
    struct event e;

    if (!s->cursor && tape_events(t, 1, &s->cursor, &err) < 0)
        s->done = (uint32_t)x->count;
    while (search_is_busy(s, x)) {
        struct moment *moment = &x->moments[s->done++];

        if (!moment->kind)
            continue;
        if (s->done > 1 && !moment[-1].kind)
            tape_cursor_seek(s->cursor, s->done);
        if (tape_next(s->cursor, &e, &err) <= 0 || e.seq != s->done) {
            tape_cursor_seek(s->cursor, s->done + 1);
            continue;
        }
        if (matches(s, t, &e)) {
            moment->flags |= IS_MATCH;
            seqs_add(&s->matches, s->done);
        }
        if ((is_stream(&e) || s->done % EVENTS_PER_CLOCK_READING == 0) &&
            clock_monotonic_ns() >= deadline_ns)
            return;
    }
}
