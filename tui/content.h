/* Stored content as lines of a document. Safe on any thread that has its own tape. */
#pragma once

#include "base/buf.h"
#include "store/tape.h"

enum {
    CONTENT_PREVIEW_BYTES = 8 << 10,
    CONTENT_PAGE_BYTES = 1 << 20,
};

enum content_form {
    CONTENT_NUMBERED, /* a file; hex if it is binary */
    CONTENT_BARE,     /* the same without line numbers */
    CONTENT_HEX,
    CONTENT_EMULATED, /* output, as a terminal would leave it */
};

/* Content that is missing or altered, and what lies past `max_bytes`, gets a line that says so. */
void content_add(struct buf *out, struct tape *t, const struct content_ref *ref,
                 enum content_form form, size_t max_bytes);
/* What differs: lines of text, or rows of hex when either side is binary or `hex` is set. */
void content_add_diff(struct buf *out, struct tape *t, const struct content_ref *before,
                      const struct content_ref *after, bool hex);
/* One line of a piece of output, without a newline: the first, or the one with `query`. */
void content_add_line(struct buf *out, struct tape *t, const struct content_ref *ref,
                      struct span query);
