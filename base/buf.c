/* A growing byte buffer. */
#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/mem.h"

char *buf_reserve(struct buf *b, size_t extra)
{
    size_t need;

    if (__builtin_add_overflow(b->len + 1, extra, &need))
        abort();
    if (need > b->cap || !b->data) {
        b->cap = MAX(need, MAX(b->cap * 2, 64));
        b->data = mem_resize(b->data, b->cap, 1);
        b->data[b->len] = '\0';
    }
    return b->data + b->len;
}

void buf_resize(struct buf *b, size_t len)
{
    b->len = len;
    if (b->data)
        b->data[len] = '\0';
}

void buf_add(struct buf *b, const void *data, size_t len)
{
    char *at = buf_reserve(b, len);

    if (len)
        memcpy(at, data, len);
    buf_resize(b, b->len + len);
}

void buf_add_char(struct buf *b, char c)
{
    buf_add(b, &c, 1);
}

void buf_add_text(struct buf *b, const char *text)
{
    buf_add(b, text, strlen(text));
}

void buf_add_span(struct buf *b, struct span s)
{
    buf_add(b, s.data, s.len);
}

void buf_printf(struct buf *b, const char *fmt, ...)
{
    va_list args;

    for (size_t want = 64;;) {
        char *at = buf_reserve(b, want);
        size_t room = b->cap - b->len;

        va_start(args, fmt);
        int len = vsnprintf(at, room, fmt, args);
        va_end(args);
        want = len < 0 ? 0 : (size_t)len;
        if (want < room) {
            buf_resize(b, b->len + want);
            return;
        }
    }
}

void buf_clear(struct buf *b)
{
    buf_resize(b, 0);
}

char *buf_take(struct buf *b)
{
    buf_reserve(b, 0);
    char *text = b->data;

    *b = (struct buf){ 0 };
    return text;
}

void buf_free(struct buf *b)
{
    int saved = errno;

    free(b->data);
    *b = (struct buf){ 0 };
    errno = saved;
}
