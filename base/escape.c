/* Escapes untrusted bytes for terminals and shells. */
#include "base/escape.h"

size_t utf8_decode(struct span s, uint32_t *code)
{
    static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
    const uint8_t *bytes = (const uint8_t *)s.data;

    if (s.len == 0)
        return 0;
    if (bytes[0] < 0x80) {
        *code = bytes[0];
        return 1;
    }
    size_t len = (size_t)__builtin_clz(~((unsigned)bytes[0] << 24));

    if (len < 2 || len > 4 || len > s.len)
        return 0;
    uint32_t value = bytes[0] & (0x7fU >> len);

    for (size_t i = 1; i < len; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < smallest[len] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code = value;
    return len;
}

bool utf8_valid(struct span s)
{
    struct span part;
    uint32_t code;

    for (size_t len; (len = utf8_decode(s, &code)) > 0;)
        span_take(&s, len, &part);
    return s.len == 0;
}

static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

enum style {
    AS_LINE,
    AS_TEXT,
    AS_DOLLAR_QUOTED
};

static void add_control(struct buf *out, uint32_t code)
{
    if (code == '\n')
        buf_add_text(out, "\\n");
    else if (code == '\t')
        buf_add_text(out, "\\t");
    else if (code == '\r')
        buf_add_text(out, "\\r");
    else
        buf_printf(out, code < 0x80 ? "\\x%02x" : "\\u%04x", code);
}

static void add_escaped(struct buf *out, struct span s, enum style style)
{
    buf_reserve(out, s.len);
    while (s.len) {
        uint32_t code = 0;
        size_t len = utf8_decode(s, &code);
        struct span part = { 0 };

        span_take(&s, len ? len : 1, &part);
        if (style == AS_TEXT && code == '\r' && span_starts(s, "\n"))
            continue;
        if (len == 0)
            buf_printf(out, "\\x%02x", (uint8_t)part.data[0]);
        else if (style == AS_DOLLAR_QUOTED && (code == '\\' || code == '\''))
            buf_printf(out, "\\%c", (int)code);
        else if (!is_control(code) || (style == AS_TEXT && (code == '\n' || code == '\t')))
            buf_add_span(out, part);
        else
            add_control(out, code);
    }
}

void escape_line(struct buf *out, struct span s)
{
    add_escaped(out, s, AS_LINE);
}

void escape_text(struct buf *out, struct span s)
{
    add_escaped(out, s, AS_TEXT);
}

static bool is_bare(uint32_t c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           (c > 0 && c < 0x80 && strchr("%+,-./:=@_", (int)c));
}

void escape_word(struct buf *out, struct span s)
{
    bool bare = s.len > 0, printable = true;
    struct span rest = s, part;

    while (rest.len && printable) {
        uint32_t code = 0;
        size_t len = utf8_decode(rest, &code);

        printable = len > 0 && !is_control(code);
        bare = bare && printable && is_bare(code);
        span_take(&rest, len, &part);
    }
    if (bare) {
        buf_add_span(out, s);
        return;
    }
    bool plain = printable && (s.len == 0 || !memchr(s.data, '\'', s.len));

    buf_add_text(out, plain ? "'" : "$'");
    add_escaped(out, s, plain ? AS_LINE : AS_DOLLAR_QUOTED);
    buf_add_char(out, '\'');
}

void escape_argv(struct buf *out, struct span argv)
{
    struct span word;

    buf_reserve(out, argv.len);
    for (bool first = true; span_split(&argv, '\0', &word); first = false) {
        if (!first)
            buf_add_char(out, ' ');
        escape_word(out, word);
    }
}
