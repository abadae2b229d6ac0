/* A growing byte buffer. A zeroed one is empty; once used, `data` has a NUL after `len` bytes. */
#pragma once

#include "base/error.h"
#include "base/span.h"

struct buf {
    char *data;
    size_t len;
    size_t cap;
};

/* Makes room for `extra` more bytes and returns where they go; follow with buf_resize. */
char *buf_reserve(struct buf *b, size_t extra);
void buf_resize(struct buf *b, size_t len); /* within what is reserved */
void buf_add(struct buf *b, const void *data, size_t len);
void buf_add_char(struct buf *b, char c);
void buf_add_text(struct buf *b, const char *text);
void buf_add_span(struct buf *b, struct span s);
PRINTF_LIKE(2, 3) void buf_printf(struct buf *b, const char *fmt, ...);
void buf_clear(struct buf *b);
char *buf_take(struct buf *b); /* the caller frees the text; the buffer is left empty */
void buf_free(struct buf *b);  /* also serves AUTO */

static inline const char *buf_text(const struct buf *b)
{
    return b->data ? b->data : "";
}

static inline struct span buf_span(const struct buf *b)
{
    return span_from(buf_text(b), b->len);
}
