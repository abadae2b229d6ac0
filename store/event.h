/* The event model: a kind, who and when, and a few typed fields. Events borrow their text. */
#pragma once

#include <stdint.h>

#include "base/hash.h"
#include "base/span.h"
#include "store/event_table.h"

#define AS_KIND(number, tag, name) EV_##tag = (number),
enum event_kind {
    EVENT_KINDS(AS_KIND) EVENT_KIND_LIMIT
};
#undef AS_KIND

#define AS_FIELD(number, tag, name, type) FIELD_##tag = (number),
enum event_field {
    EVENT_FIELDS(AS_FIELD) EVENT_FIELD_LIMIT
};
#undef AS_FIELD

enum field_type {
    TYPE_NONE,  /* no such field */
    TYPE_INT,   /* in `number` */
    TYPE_BOOL,  /* in `number`, 0 or 1 */
    TYPE_TEXT,  /* any bytes */
    TYPE_TEXTS, /* items, each ended by a NUL */
    TYPE_INTS,  /* little-endian int64_t values, not aligned */
    TYPE_HASH,  /* HASH_BYTES bytes */
};

enum {
    EVENT_MAX_FIELDS = 16
};

struct event_value {
    enum event_field field;
    int64_t number;
    struct span bytes;
};

struct event {
    uint64_t seq; /* from 1; the sink assigns it */
    /*
     * Into a sink: a CLOCK_MONOTONIC reading, or 0 for now. Out of a tape: nanoseconds since the
     * Unix epoch, counted from the run's start on the monotonic clock, so it never goes back.
     */
    int64_t time_ns;
    enum event_kind kind;
    int result;       /* 0 or a positive errno */
    uint32_t process; /* from 1, unique within the run; 0 when no process caused it */
    uint32_t pid;     /* as the job saw it */
    unsigned count;
    struct event_value values[EVENT_MAX_FIELDS];
};

/* Where the bytes behind a hash are. Stored numbers. */
enum content_keep {
    KEEP_HASH = 0,   /* nowhere */
    KEEP_TAPE = 1,   /* on the tape */
    KEEP_SHARED = 2, /* once per store, for system files */
};

struct content_ref {
    struct hash sha256;
    uint64_t size;
    enum content_keep kept;
    bool redacted; /* a declared secret was replaced before hashing */
};

const char *event_kind_name(unsigned kind);   /* NULL for an unknown number */
const char *event_field_name(unsigned field); /* NULL for an unknown number */
enum field_type event_field_type(unsigned field);

/* Setters replace an earlier value. Bytes are borrowed until the event is last used. */
void event_set_int(struct event *e, enum event_field field, int64_t number);
void event_set_bytes(struct event *e, enum event_field field, struct span bytes);
void event_set_text(struct event *e, enum event_field field, const char *text); /* NULL: unset */
void event_set_flag(struct event *e, enum event_field field, bool on);          /* false: unset */
void event_set_content(struct event *e, const struct content_ref *ref);

const struct event_value *event_find(const struct event *e, enum event_field field);
bool event_has(const struct event *e, enum event_field field);
int64_t event_int(const struct event *e, enum event_field field);       /* 0 when absent */
struct span event_bytes(const struct event *e, enum event_field field); /* NULL data when absent */
bool event_content(const struct event *e, struct content_ref *out);     /* false when it has none */
