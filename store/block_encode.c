/* Codes events into the streams of a block. */
#include "store/block_model.h"

#include <assert.h>
#include <sys/auxv.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/mem.h"
#include "store/tape.h"

enum {
    FULL_BYTES = 1 << 20
};

static void put_varint(struct buf *out, uint64_t value)
{
    if (out->cap - out->len < 12)
        buf_reserve(out, 12);
    for (; value >= 0x80; value >>= 7)
        out->data[out->len++] = (char)(value | 0x80);
    out->data[out->len++] = (char)value;
}

static uint64_t zigzag(uint64_t difference)
{
    return difference << 1 ^ -(difference >> 63);
}

typedef struct span item_fn(const struct block *b, uint64_t index);

static struct span shape_bytes(const struct block *b, uint64_t index)
{
    return span_from(&b->shapes[index], sizeof(struct shape));
}

/* A job chooses its paths, so the seed is one that it cannot know. */
static uint32_t *probe(const struct block *b, const struct block_index *index, item_fn *item,
                       struct span key)
{
    static __thread uint64_t seed;

    if (!seed)
        seed = XXH3_64bits((const void *)getauxval(AT_RANDOM), 16);
    for (size_t at = XXH3_64bits_withSeed(key.data, key.len, seed);; at++) {
        uint32_t *slot = &index->slots[at & (index->size - 1)];

        if (!*slot || span_equal(item(b, *slot - 1), key))
            return slot;
    }
}

/* The slot that holds `key`, or the empty one where it belongs. */
static uint32_t *find_slot(const struct block *b, struct block_index *index, item_fn *item,
                           size_t count, struct span key)
{
    if (2 * count >= index->size) {
        free(index->slots);
        index->size = MAX(4 * index->size, 256);
        index->slots = mem_alloc(index->size * sizeof(*index->slots));
        for (size_t i = 0; i < count; i++)
            *probe(b, index, item, item(b, i)) = i + 1;
    }
    return probe(b, index, item, key);
}

static void clear_index(struct block_index *index)
{
    if (index->slots)
        memset(index->slots, 0, index->size * sizeof(*index->slots));
}

/* Fills `sorted` with the values by ascending field, and gives their shape. */
static struct shape shape_of(const struct event *e, const struct event_value **sorted)
{
    struct shape shape = { .kind = e->kind, .result = (uint32_t)abs(e->result), .count = e->count };

    for (unsigned i = 0, at; i < e->count; i++) {
        for (at = i; at && sorted[at - 1]->field > e->values[i].field; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = &e->values[i];
    }
    for (unsigned i = 0; i < e->count; i++) {
        enum field_type type = event_field_type(sorted[i]->field);

        assert(sorted[i]->field > 0 && (unsigned)sorted[i]->field <= MAX_FIELD);
        assert(type != TYPE_HASH || sorted[i]->bytes.len == HASH_BYTES);
        shape.fields[i] = sorted[i]->field;
        shape.types[i] = type ?: sorted[i]->bytes.data ? TYPE_TEXT : TYPE_INT;
    }
    return shape;
}

static uint32_t put_shape(struct block *b, const struct shape *shape)
{
    struct buf *out = &b->streams[STREAM_SHAPES];
    uint32_t *slot = find_slot(b, &b->shape_index, shape_bytes, b->shape_count,
                               span_from(shape, sizeof(*shape)));

    put_varint(out, *slot ? *slot - 1 : b->shape_count);
    if (*slot)
        return *slot - 1;
    put_varint(out, shape->kind);
    put_varint(out, shape->result);
    put_varint(out, shape->count);
    for (unsigned i = 0; i < shape->count; i++) {
        put_varint(out, shape->fields[i]);
        put_varint(out, shape->types[i]);
    }
    b->shapes[b->shape_count] = *shape;
    *slot = ++b->shape_count;
    return *slot - 1;
}

static uint64_t put_bytes(struct block *b, unsigned field, unsigned type, struct span bytes,
                          uint64_t predicted)
{
    struct buf *out = &b->streams[STREAM_FIELDS + field];
    uint32_t *slot = find_slot(b, &b->string_index, block_string, b->string_count, bytes);
    struct span last = block_last_string(b, field), prefix;
    size_t common = 0;

    b->value_bytes += bytes.len;
    put_varint(out, *slot ? 1 + zigzag(*slot - 1 - predicted) : 0);
    if (*slot)
        return *slot - 1;
    if (type != TYPE_HASH) {
        while (common < MIN(last.len, bytes.len) && last.data[common] == bytes.data[common])
            common++;
        span_take(&bytes, common, &prefix);
        put_varint(out, common);
        put_varint(out, bytes.len);
    }
    buf_add_span(&b->streams[type == TYPE_HASH ? STREAM_HASHES : STREAM_TEXT], bytes);
    *slot = block_push_string(b, field, common, bytes) + 1;
    return *slot - 1;
}

bool block_add(struct block *b, const struct event *e)
{
    const struct event_value *sorted[EVENT_MAX_FIELDS];
    struct shape shape = shape_of(e, sorted);
    struct block_event last = block_last_event(b);
    struct block_event next = { e->time_ns, e->process, e->pid, put_shape(b, &shape),
                                b->value_count };
    uint64_t step = (uint64_t)e->process - last.process;
    uint32_t model = 0;

    put_varint(&b->streams[STREAM_TIMES], (uint64_t)(e->time_ns - last.time_ns));
    put_varint(&b->streams[STREAM_PROCESSES], zigzag(step));
    put_varint(&b->streams[STREAM_PIDS], zigzag((uint64_t)e->pid - last.pid - step));
    for (unsigned i = 0; i < shape.count; i++) {
        unsigned field = shape.fields[i];
        uint64_t predicted = block_predict(b, field, model), value = (uint64_t)sorted[i]->number;

        if (type_is_number(shape.types[i]))
            put_varint(&b->streams[STREAM_FIELDS + field], zigzag(value - predicted));
        else
            value = put_bytes(b, field, shape.types[i], sorted[i]->bytes, predicted);
        block_push_value(b, field, value, &model);
    }
    b->events[b->event_count++] = next;
    b->kinds |= EVENT_BIT(e->kind);
    return b->event_count == BLOCK_MAX_EVENTS || b->value_bytes >= FULL_BYTES;
}

void block_encode(struct block *b, struct buf *out, struct block_info *info)
{
    size_t start = out->len, used = 0;

    for (size_t id = 0; id < STREAM_LIMIT; id++)
        used += b->streams[id].len > 0;
    put_varint(out, used);
    for (size_t id = 0; id < STREAM_LIMIT; id++) {
        if (b->streams[id].len) {
            put_varint(out, id);
            put_varint(out, b->streams[id].len);
        }
    }
    for (size_t id = 0; id < STREAM_LIMIT; id++) {
        if (b->streams[id].len)
            buf_add(out, b->streams[id].data, b->streams[id].len);
        b->streams[id].len = 0;
    }
    info->count = b->event_count;
    info->last_ns = block_last_event(b).time_ns;
    info->kinds = b->kinds;
    info->size = out->len - start;
    block_reset(b);
    clear_index(&b->shape_index);
    clear_index(&b->string_index);
}
