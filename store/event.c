/* Names and accessors of events. */
#include "store/event.h"

#include <assert.h>

#define AS_NAME(number, tag, name) [number] = (name),
static const char *const kind_names[EVENT_KIND_LIMIT] = { EVENT_KINDS(AS_NAME) };

#define AS_INFO(number, tag, name, type) [number] = { name, TYPE_##type },
static const struct {
    const char *name;
    enum field_type type;
} fields[EVENT_FIELD_LIMIT] = { EVENT_FIELDS(AS_INFO) };

const char *event_kind_name(unsigned kind)
{
    return kind < EVENT_KIND_LIMIT ? kind_names[kind] : NULL;
}

const char *event_field_name(unsigned field)
{
    return field < EVENT_FIELD_LIMIT ? fields[field].name : NULL;
}

enum field_type event_field_type(unsigned field)
{
    return field < EVENT_FIELD_LIMIT ? fields[field].type : TYPE_NONE;
}

static void set(struct event *e, struct event_value value)
{
    unsigned i = 0;

    while (i < e->count && e->values[i].field != value.field)
        i++;
    assert(i < EVENT_MAX_FIELDS);
    e->values[i] = value;
    if (i == e->count)
        e->count++;
}

void event_set_int(struct event *e, enum event_field field, int64_t number)
{
    set(e, (struct event_value){ .field = field, .number = number });
}

void event_set_bytes(struct event *e, enum event_field field, struct span bytes)
{
    set(e, (struct event_value){ .field = field, .bytes = bytes.data ? bytes : span_of("") });
}

void event_set_text(struct event *e, enum event_field field, const char *text)
{
    if (text)
        event_set_bytes(e, field, span_of(text));
}

void event_set_flag(struct event *e, enum event_field field, bool on)
{
    if (on)
        event_set_int(e, field, 1);
}

void event_set_content(struct event *e, const struct content_ref *ref)
{
    event_set_int(e, FIELD_SIZE, (int64_t)ref->size);
    event_set_bytes(e, FIELD_SHA256, span_from(ref->sha256.bytes, HASH_BYTES));
    event_set_int(e, FIELD_KEPT, ref->kept);
    event_set_flag(e, FIELD_REDACTED, ref->redacted);
}

const struct event_value *event_find(const struct event *e, enum event_field field)
{
    for (unsigned i = 0; i < e->count; i++)
        if (e->values[i].field == field)
            return &e->values[i];
    return NULL;
}

bool event_has(const struct event *e, enum event_field field)
{
    return event_find(e, field) != NULL;
}

int64_t event_int(const struct event *e, enum event_field field)
{
    const struct event_value *value = event_find(e, field);

    return value ? value->number : 0;
}

struct span event_bytes(const struct event *e, enum event_field field)
{
    const struct event_value *value = event_find(e, field);

    return value ? value->bytes : (struct span){ 0 };
}

bool event_content(const struct event *e, struct content_ref *out)
{
    struct span hash = event_bytes(e, FIELD_SHA256);
    int64_t kept = event_int(e, FIELD_KEPT);

    if (hash.len != HASH_BYTES || !event_has(e, FIELD_KEPT))
        return false;
    memcpy(out->sha256.bytes, hash.data, HASH_BYTES);
    out->size = (uint64_t)event_int(e, FIELD_SIZE);
    out->kept = kept == KEEP_TAPE || kept == KEEP_SHARED ? (enum content_keep)kept : KEEP_HASH;
    out->redacted = event_int(e, FIELD_REDACTED) != 0;
    return true;
}
