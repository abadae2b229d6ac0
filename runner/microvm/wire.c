/* Frames and events, to bytes and back. Reading trusts nothing. */
#include "runner/microvm/wire.h"

enum {
    MAX_ERRNO = 4095
};

void wire_add(struct buf *out, enum frame_type type, uint32_t id, struct span body)
{
    const uint32_t head[] = { type, id, (uint32_t)body.len };

    buf_add(out, head, sizeof(head));
    buf_add_span(out, body);
}

int wire_take(struct span *rest, struct frame *out)
{
    struct span after = *rest;
    uint32_t head[WIRE_HEAD_BYTES / sizeof(uint32_t)];

    if (!span_read(&after, head, sizeof(head)))
        return 0;
    if (head[0] == 0 || head[0] >= FRAME_TYPES || head[2] > WIRE_MAX_BODY_BYTES)
        return -EBADMSG;
    if (!span_take(&after, head[2], &out->body))
        return 0;
    out->type = head[0];
    out->id = head[1];
    *rest = after;
    return 1;
}

bool wire_read(const struct frame *f, void *out, size_t size)
{
    struct span body = f->body;

    return body.len == size && span_read(&body, out, size);
}

static bool is_number(enum field_type type)
{
    return type == TYPE_INT || type == TYPE_BOOL;
}

void wire_add_event(struct buf *out, const struct event *e)
{
    const uint32_t head[] = { e->kind, (uint32_t)e->result, e->process, e->pid, e->count };

    buf_add(out, &e->time_ns, sizeof(e->time_ns));
    buf_add(out, head, sizeof(head));
    for (const struct event_value *v = e->values; v < e->values + e->count; v++) {
        uint32_t field = v->field, len = (uint32_t)v->bytes.len;

        buf_add(out, &field, sizeof(field));
        if (is_number(event_field_type(field))) {
            buf_add(out, &v->number, sizeof(v->number));
        } else {
            buf_add(out, &len, sizeof(len));
            buf_add_span(out, v->bytes);
        }
    }
}

static bool read_value(struct span *rest, struct event *e)
{
    uint32_t field, len;
    int64_t number;
    struct span bytes;

    if (!span_read(rest, &field, sizeof(field)))
        return false;
    enum field_type type = event_field_type(field);

    if (type == TYPE_NONE || event_has(e, field))
        return false;
    if (is_number(type)) {
        if (!span_read(rest, &number, sizeof(number)) || (type == TYPE_BOOL && (number & ~1)))
            return false;
        event_set_int(e, field, number);
        return true;
    }
    if (!span_read(rest, &len, sizeof(len)) || !span_take(rest, len, &bytes) ||
        (type == TYPE_HASH && len != HASH_BYTES) || (type == TYPE_INTS && len % sizeof(int64_t)) ||
        (type == TYPE_TEXTS && len && bytes.data[len - 1]))
        return false;
    event_set_bytes(e, field, bytes);
    return true;
}

bool wire_read_event(struct span body, struct event *out)
{
    struct {
        uint32_t kind, result, process, pid, count;
    } head;
    int64_t time_ns;

    /* One place stays free for the mark of a redaction. */
    if (!span_read(&body, &time_ns, sizeof(time_ns)) || !span_read(&body, &head, sizeof(head)) ||
        !event_kind_name(head.kind) || head.result > MAX_ERRNO || head.count >= EVENT_MAX_FIELDS ||
        head.process > INT32_MAX || head.pid > INT32_MAX)
        return false;
    *out = (struct event){ .time_ns = time_ns,
                           .kind = head.kind,
                           .result = (int)head.result,
                           .process = head.process,
                           .pid = head.pid };
    for (uint32_t i = 0; i < head.count; i++)
        if (!read_value(&body, out))
            return false;
    return body.len == 0;
}

void wire_consume(struct buf *b, size_t len)
{
    if (len == 0)
        return;
    memmove(b->data, b->data + len, b->len - len);
    buf_resize(b, b->len - len);
}
