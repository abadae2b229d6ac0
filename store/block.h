/* Blocks of events, coded column by column; each decodes alone. docs/format.md has the layout. */
#pragma once

#include "base/buf.h"
#include "base/cleanup.h"
#include "store/event.h"

enum {
    BLOCK_MAX_EVENTS = 4096,
    EVENT_MAX_BYTES = 16 << 20, /* the byte values of one event, together */
    BLOCK_MAX_BYTES = 20 << 20, /* a coded block; also the byte values of all its events */
};

/* Times count from the run's start. */
struct block_info {
    uint64_t first_seq;
    uint64_t count;
    int64_t last_ns;
    uint64_t kinds; /* of EVENT_BIT */
    uint64_t size;  /* before compression */
};

/* Holds the events of one block, either to code them or as decoded. */
struct block;

struct block *block_new(void);
void block_free(struct block *b);
DEFINE_DROP(block_drop, struct block *, block_free)

/* Copies an event, whose time must not be before that of the last. True once the block is full. */
bool block_add(struct block *b, const struct event *e);
size_t block_count(const struct block *b);
/* Appends the coded events, fills in `info` but for `first_seq`, and empties the block. */
void block_encode(struct block *b, struct buf *out, struct block_info *info);

/* False unless the untrusted bytes are well formed and agree with `info`. */
bool block_decode(struct block *b, struct span coded, const struct block_info *info);
/* An event of a decoded block, valid until the next decode; its text is followed by a NUL. */
void block_get(const struct block *b, size_t index, int64_t started_ns, struct event *out);
enum event_kind block_kind(const struct block *b, size_t index);
