/* The events of one block in memory, and the prediction of their values. */
#include "store/block_model.h"

#include "base/mem.h"

enum {
    MAX_VALUES = BLOCK_MAX_EVENTS * EVENT_MAX_FIELDS
};

/* The arrays have room for a full block, but only the pages that are used cost anything. */
struct block *block_new(void)
{
    struct block *b = mem_alloc(sizeof(*b));

    b->events = mem_resize(NULL, BLOCK_MAX_EVENTS, sizeof(*b->events));
    b->shapes = mem_resize(NULL, BLOCK_MAX_EVENTS, sizeof(*b->shapes));
    b->strings = mem_resize(NULL, MAX_VALUES, sizeof(*b->strings));
    b->values = mem_resize(NULL, MAX_VALUES, sizeof(*b->values));
    return b;
}

void block_free(struct block *b)
{
    if (!b)
        return;
    free(b->events);
    free(b->shapes);
    free(b->strings);
    free(b->values);
    buf_free(&b->text);
    for (size_t i = 0; i < STREAM_LIMIT; i++)
        buf_free(&b->streams[i]);
    free(b->shape_index.slots);
    free(b->string_index.slots);
    free(b);
}

void block_reset(struct block *b)
{
    b->event_count = b->shape_count = b->string_count = b->value_count = 0;
    b->value_bytes = b->kinds = 0;
    buf_clear(&b->text);
    memset(b->latest, 0, sizeof(b->latest));
    memset(b->seen, 0, sizeof(b->seen));
}

uint64_t block_push_string(struct block *b, unsigned field, size_t prefix_len, struct span rest)
{
    size_t len = prefix_len + rest.len;
    char *at = buf_reserve(&b->text, len + 1);

    memcpy(at, block_last_string(b, field).data, prefix_len);
    if (rest.len)
        memcpy(at + prefix_len, rest.data, rest.len);
    at[len] = '\0';
    b->strings[b->string_count] = (struct block_string){ b->text.len, len, 0 };
    buf_resize(&b->text, b->text.len + len + 1);
    return b->string_count++;
}

uint64_t block_predict(const struct block *b, unsigned field, uint32_t model)
{
    if (model) {
        const struct block_event *e = &b->events[model - 1];
        const struct shape *shape = &b->shapes[e->shape];

        for (unsigned i = 0; i < shape->count; i++)
            if (shape->fields[i] == field)
                return b->values[e->first_value + i];
    }
    return b->latest[field];
}

void block_push_value(struct block *b, unsigned field, uint64_t value, uint32_t *model)
{
    b->values[b->value_count++] = b->latest[field] = value;
    b->seen[field] = true;
    if (field == FIELD_PATH) {
        *model = b->strings[value].last_event;
        b->strings[value].last_event = b->event_count + 1;
    }
}

size_t block_count(const struct block *b)
{
    return b->event_count;
}

enum event_kind block_kind(const struct block *b, size_t index)
{
    return b->shapes[b->events[index].shape].kind;
}

void block_get(const struct block *b, size_t index, int64_t started_ns, struct event *out)
{
    const struct block_event *e = &b->events[index];
    const struct shape *shape = &b->shapes[e->shape];

    out->seq = b->first_seq + index;
    out->time_ns = started_ns + e->time_ns;
    out->kind = shape->kind;
    out->result = (int)shape->result;
    out->process = e->process;
    out->pid = e->pid;
    out->count = shape->count;
    for (unsigned i = 0; i < shape->count; i++) {
        uint64_t value = b->values[e->first_value + i];

        out->values[i] = (struct event_value){ .field = shape->fields[i] };
        if (type_is_number(shape->types[i]))
            out->values[i].number = (int64_t)value;
        else
            out->values[i].bytes = block_string(b, value);
    }
}
