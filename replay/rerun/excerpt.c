/* Content is untrusted, and a line may be of any length. */
#include "replay/rerun/excerpt.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/diff.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/units.h"
#include "store/mask.h"

enum {
    BEFORE_BYTES = 24,
    SHOWN_BYTES = 160,
    MASKED_BYTES = 8192, /* on each side of the place, so that a token is seen whole */
    BINARY_BYTES = 12,
};

static void add_bytes(struct buf *out, struct span content, size_t at)
{
    for (size_t i = at; i < MIN(content.len, at + BINARY_BYTES); i++)
        buf_printf(out, "%s%02x", i > at ? " " : "", (unsigned char)content.data[i]);
}

static void add_line(struct buf *out, struct span content, size_t line_start, size_t at)
{
    size_t base = at - MIN(at, MASKED_BYTES);
    size_t from = at - line_start > 2 * BEFORE_BYTES ? at - BEFORE_BYTES : line_start;
    AUTO(buf_free) struct buf masked = { 0 };

    while (from > MAX(line_start, at - MIN(at, SHOWN_BYTES)) && (content.data[from] & 0xc0) == 0x80)
        from--;
    mask_append(&masked,
                span_from(content.data + base, MIN(content.len, at + MASKED_BYTES) - base));
    struct span rest = span_from(masked.data + from - base, masked.len - (from - base)), line;

    if (!span_split(&rest, '\n', &line))
        return;
    if (from > line_start)
        buf_add_text(out, "...");
    buf_add(out, line.data, MIN(line.len, SHOWN_BYTES));
    if (line.len > SHOWN_BYTES)
        buf_add_text(out, "...");
    else if (at == content.len)
        buf_add_text(out, " (ends here)");
    else if (line.len == 0)
        buf_add_text(out, "(an empty line)");
}

bool excerpt_find(struct span a, struct span b, struct excerpt *out)
{
    const struct span sides[2] = { a, b };
    bool binary = diff_is_binary(a) || diff_is_binary(b);
    size_t at = 0, line = 1, line_start = 0;

    for (; at < MIN(a.len, b.len) && a.data[at] == b.data[at]; at++) {
        if (a.data[at] == '\n') {
            line++;
            line_start = at + 1;
        }
    }
    if (at == a.len && at == b.len)
        return false;
    out->offset = at;
    snprintf(out->where, sizeof(out->where), binary ? "byte %s" : "line %s",
             format_count(binary ? at : line).text);
    for (size_t i = 0; i < 2; i++) {
        if (sides[i].len == (binary ? at : line_start))
            buf_add_text(&out->sides[i], sides[i].len ? "(no more)" : "(nothing)");
        else if (binary)
            add_bytes(&out->sides[i], sides[i], at);
        else
            add_line(&out->sides[i], sides[i], line_start, at);
    }
    return true;
}

void excerpt_free(struct excerpt *x)
{
    buf_free(&x->sides[0]);
    buf_free(&x->sides[1]);
}

bool excerpt_same_lines(struct span a, struct span b)
{
    struct map counts = { 0 };
    struct span line;
    bool same = a.len == b.len;

    while (same && span_split(&a, '\n', &line))
        map_put(&counts, line, (void *)((uintptr_t)map_get(&counts, line) + 1));
    while (same && span_split(&b, '\n', &line)) {
        uintptr_t left = (uintptr_t)map_get(&counts, line);

        same = left > 0;
        map_put(&counts, line, (void *)(left - 1));
    }
    map_clear(&counts, NULL);
    return same;
}

bool excerpt_same_bytes(struct span a, struct span b)
{
    size_t counts[2][256] = { 0 };

    for (size_t i = 0; i < a.len && a.len == b.len; i++) {
        counts[0][(unsigned char)a.data[i]]++;
        counts[1][(unsigned char)b.data[i]]++;
    }
    return a.len == b.len && memcmp(counts[0], counts[1], sizeof(counts[0])) == 0;
}
