/* Borrowed bytes: neither NUL-terminated nor UTF-8, and a checked cursor over them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct span {
    const char *data; /* NULL when absent */
    size_t len;
};

/* For printf: "%.*s", SPAN_ARG(s). */
#define SPAN_ARG(s) (int)(s).len, (s).data ? (s).data : ""

static inline struct span span_from(const void *data, size_t len)
{
    return (struct span){ data, len };
}

static inline struct span span_of(const char *text)
{
    return (struct span){ text, text ? strlen(text) : 0 };
}

static inline bool span_equal(struct span a, struct span b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

static inline bool span_is(struct span s, const char *text)
{
    return span_equal(s, span_of(text));
}

static inline bool span_starts(struct span s, const char *prefix)
{
    size_t len = strlen(prefix);

    return s.len >= len && span_equal(span_from(s.data, len), span_from(prefix, len));
}

static inline bool span_ends(struct span s, const char *suffix)
{
    size_t len = strlen(suffix);

    return s.data && s.len >= len && memcmp(s.data + s.len - len, suffix, len) == 0;
}

/* Takes `len` bytes off the front of `rest`; false, and nothing taken, if there are fewer. */
static inline bool span_take(struct span *rest, size_t len, struct span *out)
{
    if (len > rest->len)
        return false;
    *out = span_from(rest->data, len);
    if (len) {
        rest->data += len;
        rest->len -= len;
    }
    return true;
}

static inline bool span_read(struct span *rest, void *dst, size_t len)
{
    struct span part;

    if (!span_take(rest, len, &part))
        return false;
    if (len)
        memcpy(dst, part.data, len);
    return true;
}

/* Takes the next item up to `separator` (or the end) off `rest`; false once `rest` is empty. */
static inline bool span_split(struct span *rest, char separator, struct span *item)
{
    if (rest->len == 0)
        return false;
    const char *end = memchr(rest->data, separator, rest->len);
    size_t used = end ? (size_t)(end - rest->data) + 1 : rest->len;

    *item = span_from(rest->data, end ? used - 1 : used);
    rest->data += used;
    rest->len -= used;
    return true;
}
