/* Decodes a block. Every byte is untrusted. */
#include "store/block_model.h"

#include "store/tape.h"

/* A read that fails yields 0 and sets `bad`, which is checked before the value is relied on. */
struct decoder {
    struct block *b;
    struct span streams[STREAM_LIMIT];
    uint8_t types[MAX_FIELD + 1];
    bool bad;
};

static uint64_t get_varint(struct decoder *d, struct span *in)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64 && in->len; shift += 7) {
        uint8_t byte = (uint8_t)*in->data++;

        in->len--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    d->bad = true;
    return 0;
}

static uint64_t at_most(struct decoder *d, uint64_t value, uint64_t limit)
{
    d->bad = d->bad || value > limit;
    return value > limit ? 0 : value;
}

static uint64_t get_at_most(struct decoder *d, struct span *in, uint64_t limit)
{
    return at_most(d, get_varint(d, in), limit);
}

static uint64_t unzigzag(uint64_t value)
{
    return value >> 1 ^ -(value & 1);
}

static bool split_streams(struct decoder *d, struct span coded)
{
    uint64_t count = get_at_most(d, &coded, STREAM_LIMIT), lengths[STREAM_LIMIT] = { 0 };

    for (uint64_t i = 0, lowest = 0; i < count && !d->bad; i++) {
        uint64_t id = get_at_most(d, &coded, STREAM_LIMIT - 1);

        d->bad = d->bad || id < lowest;
        lengths[id] = get_varint(d, &coded);
        lowest = id + 1;
    }
    for (size_t id = 0; id < STREAM_LIMIT && !d->bad; id++)
        d->bad = !span_take(&coded, lengths[id], &d->streams[id]);
    return !d->bad && coded.len == 0;
}

/* A field has one type throughout a block, and a known field has its known type. */
static void get_new_shape(struct decoder *d, struct span *in, struct shape *shape)
{
    *shape = (struct shape){ .kind = get_at_most(d, in, INT32_MAX) };
    shape->result = get_at_most(d, in, INT32_MAX);
    shape->count = get_at_most(d, in, EVENT_MAX_FIELDS);
    for (unsigned i = 0, last = 0; i < shape->count; i++) {
        unsigned field = get_at_most(d, in, MAX_FIELD), type = get_at_most(d, in, TYPE_HASH);
        unsigned expected = d->types[field] ?: event_field_type(field);

        d->bad = d->bad || field <= last || type == TYPE_NONE || (expected && expected != type);
        shape->fields[i] = last = field;
        shape->types[i] = d->types[field] = type;
    }
}

static uint32_t get_shape(struct decoder *d)
{
    struct span *in = &d->streams[STREAM_SHAPES];
    uint32_t index = get_at_most(d, in, d->b->shape_count);

    if (index == d->b->shape_count)
        get_new_shape(d, in, &d->b->shapes[d->b->shape_count++]);
    return index;
}

static uint64_t get_new_string(struct decoder *d, unsigned field, unsigned type)
{
    struct span *in = &d->streams[STREAM_FIELDS + field], rest = { 0 };
    uint64_t prefix_len = 0, rest_len = HASH_BYTES;

    if (type != TYPE_HASH) {
        prefix_len = get_at_most(d, in, block_last_string(d->b, field).len);
        rest_len = get_varint(d, in);
    }
    if (!span_take(&d->streams[type == TYPE_HASH ? STREAM_HASHES : STREAM_TEXT], rest_len, &rest))
        d->bad = true;
    at_most(d, d->b->value_bytes + prefix_len + rest.len, BLOCK_MAX_BYTES);
    return d->bad ? 0 : block_push_string(d->b, field, prefix_len, rest);
}

static uint64_t get_value(struct decoder *d, unsigned field, unsigned type, uint64_t predicted)
{
    uint64_t code = get_varint(d, &d->streams[STREAM_FIELDS + field]);

    if (type_is_number(type))
        return predicted + unzigzag(code);
    uint64_t index = code ? predicted + unzigzag(code - 1) : get_new_string(d, field, type);

    if (d->bad || index >= d->b->string_count) {
        d->bad = true;
        return 0;
    }
    size_t len = d->b->strings[index].len;

    d->b->value_bytes = at_most(d, d->b->value_bytes + len, BLOCK_MAX_BYTES);
    d->bad = d->bad || (type == TYPE_HASH && len != HASH_BYTES);
    return index;
}

static bool get_event(struct decoder *d)
{
    struct block *b = d->b;
    struct block_event last = block_last_event(b);
    struct block_event next = { .shape = get_shape(d), .first_value = b->value_count };
    const struct shape *shape = &b->shapes[next.shape];
    uint64_t step = unzigzag(get_varint(d, &d->streams[STREAM_PROCESSES]));
    uint64_t pid_step = step + unzigzag(get_varint(d, &d->streams[STREAM_PIDS]));
    uint32_t model = 0;

    next.time_ns = last.time_ns + (int64_t)get_at_most(d, &d->streams[STREAM_TIMES],
                                                       (uint64_t)(RUN_MAX_NS - last.time_ns));
    next.process = at_most(d, last.process + step, UINT32_MAX);
    next.pid = at_most(d, last.pid + pid_step, UINT32_MAX);
    for (unsigned i = 0; i < shape->count && !d->bad; i++) {
        unsigned field = shape->fields[i];
        uint64_t value = get_value(d, field, shape->types[i], block_predict(b, field, model));

        if (!d->bad)
            block_push_value(b, field, value, &model);
    }
    b->events[b->event_count++] = next;
    b->kinds |= EVENT_BIT(shape->kind);
    return !d->bad;
}

bool block_decode(struct block *b, struct span coded, const struct block_info *info)
{
    struct decoder d = { .b = b };
    bool good = info->count > 0 && info->count <= BLOCK_MAX_EVENTS && split_streams(&d, coded);

    block_reset(b);
    b->first_seq = info->first_seq;
    while (good && b->event_count < info->count)
        good = get_event(&d);
    for (size_t id = 0; id < STREAM_LIMIT; id++)
        good = good && d.streams[id].len == 0;
    good = good && b->kinds == info->kinds && block_last_event(b).time_ns == info->last_ns;
    if (!good)
        block_reset(b);
    return good;
}
