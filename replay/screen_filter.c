/* See screen_filter.h. All input is untrusted. */
#include "replay/screen_filter.h"

#include <locale.h>
#include <wchar.h>

#include "base/escape.h"
#include "base/mem.h"

enum {
    IN_TEXT,
    IN_CHARACTER,
    IN_ESCAPE,
    IN_CSI,
    IN_STRING, /* a title, the clipboard and the like: dropped */
};

enum {
    ESCAPE = 0x1b,
    MAX_PARAMETERS = 15,
    MAX_DIGITS = 4,
    MAX_REPEAT = 500,
    MAX_MARKS = 4,
};

static const char REPLACEMENT[] = "\xef\xbf\xbd";

static bool steers_direction(uint32_t code)
{
    return code == 0x061c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

/* Asks a UTF-8 locale, whatever the viewer's is. */
static bool has_no_width(uint32_t code)
{
    static _Thread_local locale_t utf8;

    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t before = uselocale(utf8);
    int width = wcwidth((wchar_t)code);

    uselocale(before);
    return code >= 0xa0 && width == 0 && !steers_direction(code);
}

static void hold(struct screen_filter *f, char c)
{
    if (f->held_len < sizeof(f->held))
        f->held[f->held_len++] = c;
}

static void pass_character(struct screen_filter *f, struct span text, struct buf *out)
{
    buf_add_span(out, text);
    memcpy(f->last, text.data, text.len);
    f->last_len = text.len;
}

static void end_character(struct screen_filter *f, struct buf *out)
{
    struct span text = span_from(f->held, f->held_len);
    uint32_t code = 0;

    f->state = IN_TEXT;
    if (utf8_decode(text, &code) != text.len || code < 0xa0 || steers_direction(code))
        text = span_of(REPLACEMENT);
    /* libvterm adds marks to its last glyph without a bound, and copies them all each time. */
    if (!has_no_width(code)) {
        f->marks = 0;
        pass_character(f, text, out);
    } else if (f->marks < MAX_MARKS) {
        f->marks++;
        buf_add_span(out, text);
    }
}

static void end_csi(struct screen_filter *f, char final, struct buf *out)
{
    unsigned parameters = 1, digits = 0, number = 0;

    f->state = IN_TEXT;
    if (f->held_len == sizeof(f->held))
        return;
    for (size_t i = 0; i < f->held_len; i++) {
        char c = f->held[i];
        bool digit = c >= '0' && c <= '9';

        digits = digit ? digits + 1 : 0;
        number = digit ? number * 10 + (unsigned)(c - '0') : 0;
        parameters += c == ';' || c == ':';
        if (digits > MAX_DIGITS || parameters > MAX_PARAMETERS || (c > ';' && i > 0) ||
            (c < '0' && i + 1 < f->held_len))
            return;
    }
    if (final == 'b') {
        for (unsigned i = 0; i < MIN(MAX(number, 1), (unsigned)MAX_REPEAT); i++)
            buf_add(out, f->last, f->last_len);
        f->last_len = 0;
        return;
    }
    buf_printf(out, "\x1b[%.*s%c", (int)f->held_len, f->held, final);
}

static void end_escape(struct screen_filter *f, char final, struct buf *out)
{
    f->state = IN_TEXT;
    if (f->held_len == 0 && final == '[')
        f->state = IN_CSI;
    else if (f->held_len == 0 && strchr("]PX^_k", final))
        f->state = IN_STRING;
    else if ((f->held_len == 0 && strchr("78DEHMc", final)) ||
             (f->held_len == 1 && strchr("()", f->held[0])))
        buf_printf(out, "\x1b%.*s%c", (int)f->held_len, f->held, final);
}

static void take_control(struct screen_filter *f, char c, struct buf *out)
{
    if (c == ESCAPE) {
        f->state = IN_ESCAPE;
        f->held_len = 0;
    } else if (c == 0x18 || c == 0x1a || (f->state == IN_STRING && (c == '\a' || c == '\n'))) {
        /* A newline ends a string too, so that a stray one cannot hide the rest of the output. */
        f->state = IN_TEXT;
    }
    if (f->state == IN_STRING || c < '\b' || c > 0x0f)
        return;
    if (c == '\n' && f->bare_newlines)
        buf_add_char(out, '\r');
    buf_add_char(out, c);
}

static void take_byte(struct screen_filter *f, unsigned char c, struct buf *out)
{
    if (f->state == IN_CHARACTER && (c & 0xc0) == 0x80) {
        unsigned char lead = (unsigned char)f->held[0];

        hold(f, (char)c);
        if (f->held_len == (lead >= 0xf0 ? 4U : lead >= 0xe0 ? 3U : 2U))
            end_character(f, out);
        return;
    }
    if (f->state == IN_CHARACTER)
        end_character(f, out);
    if (c < 0x20 || c == 0x7f) {
        take_control(f, (char)c, out);
    } else if (f->state == IN_STRING) {
        return;
    } else if (c >= 0x80) {
        f->state = IN_CHARACTER;
        f->held_len = 0;
        hold(f, (char)c);
        if (c < 0xc0)
            end_character(f, out);
    } else if (f->state == IN_TEXT) {
        f->marks = 0;
        pass_character(f, span_from(&c, 1), out);
    } else if (c < (f->state == IN_CSI ? 0x40 : 0x30)) {
        hold(f, (char)c);
    } else if (f->state == IN_CSI) {
        end_csi(f, (char)c, out);
    } else {
        end_escape(f, (char)c, out);
    }
}

void screen_filter_run(struct screen_filter *f, struct span in, struct buf *out)
{
    for (size_t i = 0; i < in.len; i++)
        take_byte(f, (unsigned char)in.data[i], out);
}
