/* See text.h. */
#include "tui/text.h"

#include <langinfo.h>
#include <wchar.h>

#include "base/cleanup.h"
#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "store/mask.h"

static bool ascii_locale;

void text_start(void)
{
    ascii_locale = strcmp(nl_langinfo(CODESET), "UTF-8") != 0;
}

bool text_is_ascii(void)
{
    return ascii_locale;
}

void text_escaped(struct buf *out, struct span safe)
{
    struct span part;
    uint32_t code = 0;

    while (safe.len) {
        size_t len = 0;

        while (len < safe.len && safe.data[len] >= ' ' && safe.data[len] < 0x7f)
            len++;
        bool printable = len > 0;

        if (!printable) {
            len = utf8_decode(safe, &code);
            printable = len && !ascii_locale && code >= 0xa0 && wcwidth((wchar_t)code) >= 0;
            code = len ? code : (unsigned char)safe.data[0];
        }
        if (!span_take(&safe, MAX(len, (size_t)1), &part))
            return;
        if (printable)
            buf_add_span(out, part);
        else
            buf_printf(out, code > 0xffff ? "\\U%08x" : "\\u%04x", code);
    }
}

static void add_untrusted(struct buf *out, struct span bytes,
                          void (*escape)(struct buf *, struct span))
{
    AUTO(buf_free) struct buf masked = { 0 }, escaped = { 0 };

    mask_append(&masked, bytes);
    escape(&escaped, buf_span(&masked));
    text_escaped(out, buf_span(&escaped));
}

void text_job(struct buf *out, struct span bytes)
{
    add_untrusted(out, bytes, escape_line);
}

void text_argv(struct buf *out, struct span argv)
{
    add_untrusted(out, argv, escape_argv);
}

void text_counted(struct buf *out, uint64_t number, const char *one, const char *many)
{
    buf_printf(out, "%s %s", format_count(number).text, number == 1 ? one : many);
}

void text_repeat(struct buf *out, const char *text, int times)
{
    for (int i = 0; i < times; i++)
        buf_add_text(out, text);
}

bool text_next(struct span *rest, struct glyph *glyph)
{
    struct span used;

    glyph->hang = false;
    while (rest->len && (unsigned char)rest->data[0] < ' ') {
        bool style = rest->data[0] == TEXT_STYLE_MARK && rest->len > 1;

        if (style)
            glyph->style = rest->data[1];
        glyph->hang |= rest->data[0] == TEXT_HANG_MARK;
        span_take(rest, style ? 2 : 1, &used);
    }
    if (!rest->len)
        return false;
    size_t len = 1;

    glyph->code = (unsigned char)rest->data[0];
    glyph->width = 1;
    if (glyph->code >= 0x80) {
        len = utf8_decode(*rest, &glyph->code);
        glyph->width = ascii_locale ? 1 : wcwidth((wchar_t)glyph->code);
    }
    if (len == 0 || glyph->width < 0) {
        glyph->code = '?';
        glyph->width = 1;
    }
    return span_take(rest, MAX(len, (size_t)1), &used);
}

int text_measure(struct span text)
{
    struct glyph glyph = { 0 };
    int width = 0;

    while (text_next(&text, &glyph))
        width += glyph.width;
    return width;
}

/* Appends `text` cut to `width` columns, and returns how many it took. */
static int add_shortened(struct buf *line, struct span text, int width, bool keep_tail)
{
    struct span rest = text, next = text;
    struct glyph glyph = { 0 };
    int used = 0, total = text_measure(text);

    if (keep_tail) {
        while (total - used > width - 1 && text_next(&rest, &glyph))
            used += glyph.width;
        if (glyph.style)
            buf_printf(line, "\001%c", glyph.style);
        buf_printf(line, "…%.*s", SPAN_ARG(rest));
        return total - used + 1;
    }
    for (; text_next(&next, &glyph) && used + glyph.width < width; rest = next)
        used += glyph.width;
    buf_add(line, text.data, text.len - rest.len);
    buf_add_text(line, "…");
    return used + 1;
}

void text_resize(struct buf *line, size_t from, int width, enum text_fit fit)
{
    AUTO(mem_drop) char *copy = mem_dup(buf_text(line) + from, line->len - from);
    struct span text = span_from(copy, line->len - from);
    int used = text_measure(text);

    if (line->data)
        buf_resize(line, from);
    if (width <= 0)
        return;
    if (used > width) {
        used = add_shortened(line, text, width, fit == FIT_TAIL);
    } else if (fit == FIT_RIGHT) {
        text_repeat(line, " ", width - used);
        buf_add_span(line, text);
        used = width;
    } else {
        buf_add_span(line, text);
    }
    text_repeat(line, " ", width - used);
}

void text_column(struct buf *line, const char *text, int width, enum text_fit fit)
{
    size_t from = line->len;

    buf_add_text(line, text);
    text_resize(line, from, width, fit);
    buf_add_char(line, ' ');
}

/* NUL counts as a space, so that a search crosses from one argument to the next. */
static char folded(char c)
{
    return c >= 'A' && c <= 'Z' ? (char)(c - 'A' + 'a') : c ? c : ' ';
}

const char *text_find(struct span text, struct span needle)
{
    if (needle.len == 0)
        return NULL;
    char first = folded(needle.data[0]);

    for (size_t at = 0; at + needle.len <= text.len; at++) {
        size_t same = 1;

        if (folded(text.data[at]) != first)
            continue;
        while (same < needle.len && folded(text.data[at + same]) == folded(needle.data[same]))
            same++;
        if (same == needle.len)
            return text.data + at;
    }
    return NULL;
}

bool text_shows(struct span styled, struct span needle)
{
    AUTO(buf_free) struct buf plain = { 0 };

    for (size_t i = 0; i < styled.len; i++) {
        if (styled.data[i] == TEXT_STYLE_MARK)
            i++;
        else if (styled.data[i] != TEXT_HANG_MARK)
            buf_add_char(&plain, styled.data[i]);
    }
    return text_find(buf_span(&plain), needle) != NULL;
}
