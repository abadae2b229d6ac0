/* What the encoder and the decoder of a block both keep, so that they predict alike. */
#pragma once

#include "store/block.h"

enum {
    STREAM_SHAPES,
    STREAM_TIMES,
    STREAM_PROCESSES,
    STREAM_PIDS,
    STREAM_TEXT,
    STREAM_HASHES,
    STREAM_FIELDS = 8, /* plus the field's number */
    MAX_FIELD = 255,
    STREAM_LIMIT = STREAM_FIELDS + MAX_FIELD + 1,
};

/* What events of one form have in common. It has no padding, and unused members are zero. */
struct shape {
    uint32_t kind, result, count;
    uint8_t fields[EVENT_MAX_FIELDS]; /* ascending */
    uint8_t types[EVENT_MAX_FIELDS];
};

struct block_string {
    uint32_t offset, len; /* in `text` */
    uint32_t last_event;  /* the latest with this as its path, plus one */
};

struct block_event {
    int64_t time_ns;
    uint32_t process, pid;
    uint32_t shape, first_value;
};

/* Finds a shape or a string by its bytes: open addressing over indexes plus one. */
struct block_index {
    uint32_t *slots;
    size_t size;
};

struct block {
    struct block_event *events;
    struct shape *shapes;
    struct block_string *strings;
    uint64_t *values; /* a number, or the index of a string */
    size_t event_count, shape_count, string_count, value_count;
    struct buf text;
    size_t value_bytes;
    uint64_t kinds;
    uint64_t first_seq;
    uint64_t latest[MAX_FIELD + 1]; /* each field's last value */
    bool seen[MAX_FIELD + 1];

    /* For encoding. */
    struct buf streams[STREAM_LIMIT];
    struct block_index shape_index, string_index;
};

void block_reset(struct block *b);
/* Adds `prefix_len` bytes of the field's last string, then `rest`, as a new string. */
uint64_t block_push_string(struct block *b, unsigned field, size_t prefix_len, struct span rest);
/* The value that is expected for a field of the event being added. */
uint64_t block_predict(const struct block *b, unsigned field, uint32_t model);
/* Notes a value of the event being added; a path also sets `model`, the event to predict from. */
void block_push_value(struct block *b, unsigned field, uint64_t value, uint32_t *model);

static inline struct span block_string(const struct block *b, uint64_t index)
{
    return span_from(b->text.data + b->strings[index].offset, b->strings[index].len);
}

/* Empty when the field has had no value. Only for a field that holds bytes. */
static inline struct span block_last_string(const struct block *b, unsigned field)
{
    return b->seen[field] ? block_string(b, b->latest[field]) : span_from("", 0);
}

static inline struct block_event block_last_event(const struct block *b)
{
    return b->event_count ? b->events[b->event_count - 1] : (struct block_event){ 0 };
}

static inline bool type_is_number(unsigned type)
{
    return type == TYPE_INT || type == TYPE_BOOL;
}
