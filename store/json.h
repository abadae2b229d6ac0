/* JSON for bytes that may not be UTF-8, and for events. */
#pragma once

#include <jansson.h>

#include "base/buf.h"
#include "base/cleanup.h"
#include "store/event.h"

DEFINE_DROP(json_drop, json_t *, json_decref)

/* A string in which each byte that is not UTF-8 became U+FFFD. */
json_t *json_from_bytes(struct span bytes);

/* Sets `key`, and KEY_b64 too when the bytes are not UTF-8. NULL data gives null. */
void json_set_bytes(json_t *object, const char *key, struct span bytes);
/* The same for items that each end in a NUL: a list, and if need be a parallel list. */
void json_set_list(json_t *object, const char *key, struct span items);
/* Both again, with token shapes masked: for what is shown or exported. */
void json_set_masked(json_t *object, const char *key, struct span bytes);
void json_set_masked_list(json_t *object, const char *key, struct span items);
void json_set_int(json_t *object, const char *key, int64_t number);
void json_set_hash(json_t *object, const char *key, const struct hash *hash); /* NULL gives null */

/* Append the exact bytes that the setters were given; false when absent or malformed. */
bool json_get_bytes(const json_t *object, const char *key, struct buf *out);
bool json_get_list(const json_t *object, const char *key, struct buf *out);

/* Appends `value`, compact or indented, with nothing in it that a terminal would act on. */
void json_write(struct buf *out, const json_t *value, bool indent);

/* Appends one quoted string, likewise, and unmasked. */
void json_write_string(struct buf *out, struct span text);

/* The event as `events --json` gives it, masked: appended as one line without its newline. */
void event_write_json(struct buf *out, const struct event *e);
json_t *event_json(const struct event *e); /* the same as an object; slower */
