/* Joins net.http and net.content by their exchange's number. The tape is untrusted. */
#include "replay/exchanges.h"

#include "base/map.h"
#include "base/mem.h"

const char *const exchange_part_names[EXCHANGE_PARTS] = { "request_head", "request_body",
                                                          "response_head", "response_body" };

static void copy_text(struct buf *to, const struct event *e, enum event_field field)
{
    buf_clear(to);
    if (event_has(e, field))
        buf_add_span(to, event_bytes(e, field));
}

static void absorb(struct recorded_exchange *x, const struct event *e)
{
    x->connection = event_int(e, FIELD_CONNECTION);
    x->process = e->process;
    x->pid = e->pid;
    if (e->kind == EV_NET_HTTP) {
        x->seq = e->seq;
        x->result = e->result;
        x->status = event_int(e, FIELD_STATUS);
        copy_text(&x->method, e, FIELD_METHOD);
        copy_text(&x->url, e, FIELD_URL);
        copy_text(&x->verdict, e, FIELD_VERDICT);
        copy_text(&x->rule, e, FIELD_RULE);
        copy_text(&x->reason, e, FIELD_REASON);
        return;
    }
    for (size_t i = 0; i < EXCHANGE_PARTS; i++) {
        if (span_is(event_bytes(e, FIELD_PART), exchange_part_names[i])) {
            x->parts[i].present = event_content(e, &x->parts[i].content);
            x->parts[i].result = e->result;
        }
    }
}

int exchanges_load(struct tape *t, int64_t only, struct exchanges *out, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct map by_id = { 0 };
    struct event e;
    int rc = tape_events(t, 1, &cursor, err);

    if (rc < 0)
        return rc;
    tape_cursor_only(cursor, EVENT_BIT(EV_NET_HTTP) | EVENT_BIT(EV_NET_CONTENT));
    while ((rc = tape_next(cursor, &e, err)) > 0) {
        int64_t id = event_int(&e, FIELD_EXCHANGE);
        struct recorded_exchange *x = map_get(&by_id, MAP_KEY(id));

        if (only && id != only)
            continue;
        if (!x) {
            x = mem_alloc(sizeof(*x));
            x->id = id;
            map_put(&by_id, MAP_KEY(id), x);
            *ARRAY_PUSH(out->items, out->count) = x;
        }
        absorb(x, &e);
    }
    map_clear(&by_id, NULL);
    return rc;
}

void exchanges_free(struct exchanges *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct recorded_exchange *x = list->items[i];

        buf_free(&x->method);
        buf_free(&x->url);
        buf_free(&x->verdict);
        buf_free(&x->rule);
        buf_free(&x->reason);
        free(x);
    }
    free(list->items);
    *list = (struct exchanges){ 0 };
}
