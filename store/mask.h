/*
 * Hides text that only looks like a secret, for display and export: well-known token shapes,
 * credential headers, passwords in URLs and private keys. Hidden bytes become '*', so lengths
 * stay. Mask before escaping. What is stored, and what is given back as a file, stays exact.
 */
#pragma once

#include "store/event.h"
#include "store/run_info.h"

/* Masks in place, and says whether it did. NUL-separated arguments may be given as one text. */
bool mask_bytes(char *data, size_t len);
/* Appends a masked copy. */
void mask_append(struct buf *out, struct span text);
/* Points the event's text fields at masked copies in `scratch`, which is cleared first. */
bool mask_event(struct event *e, struct buf *scratch);
/* Masks every string of a value in place, the bytes behind each FIELD_b64 included. */
bool mask_json(json_t *value);

/* For text that comes in pieces. A zeroed one is at the start of a text. */
struct mask_stream {
    struct buf held;
    bool in_key;
};

/* Appends the masked text, except an unfinished line, which waits for the next piece. */
void mask_stream_write(struct mask_stream *m, struct span piece, struct buf *out);
/* Appends what waits, and releases the stream, which may then be used afresh. */
void mask_stream_end(struct mask_stream *m, struct buf *out);

/* The same walks with another way of hiding, which keeps the length and says if it changed any. */
typedef bool mask_fn(const void *context, char *data, size_t len);

bool mask_event_with(struct event *e, struct buf *scratch, mask_fn *hide, const void *context);
bool mask_json_with(json_t *value, mask_fn *hide, const void *context); /* keys too */
bool mask_start_with(struct run_start *start, mask_fn *hide, const void *context);
