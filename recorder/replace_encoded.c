/* The ways in which ordinary programs spell a string, each with a replacement that is as long. */
#include <ctype.h>
#include <openssl/evp.h>

#include "base/cleanup.h"
#include "base/escape.h"
#include "base/hash.h"
#include "base/mem.h"
#include "recorder/replace.h"

/* Encoders differ in the punctuation that they leave alone. */
static const char *const url_safe_sets[] = {
    "-._~",                 /* RFC 3986: curl, Go, Python's quote_plus */
    "-._~/",                /* Python's quote */
    "-._~!*'()",            /* encodeURIComponent */
    "-._*",                 /* HTML forms */
    "-._~!*'();,/?:@&=+$#", /* encodeURI */
};

struct json_style {
    const char *as_code; /* ASCII characters that it writes as \u00XX */
    bool escapes_slash;
    bool ascii_only;
};

static const struct json_style json_styles[] = {
    { "", false, false },    /* JavaScript, jq */
    { "", false, true },     /* Python */
    { "", true, true },      /* PHP */
    { "<>&", false, false }, /* Go */
};

/* Takes `spelled` and pads the replacement, whose letters need no escaping, to its length. */
static void add_padded(struct replacer *r, struct buf *spelled, struct span to)
{
    AUTO(mem_drop) char *padded = mem_alloc(spelled->len + 1);

    memset(padded, 'x', spelled->len);
    memcpy(padded, to.data, MIN(to.len, spelled->len));
    replacer_add(r, buf_span(spelled), padded);
    buf_free(spelled);
}

static void add_url(struct replacer *r, struct span from, struct span to, const char *safe,
                    bool plus, bool upper)
{
    struct buf spelled = { 0 };

    for (size_t i = 0; i < from.len; i++) {
        unsigned char c = from.data[i];

        if ((c < 0x80 && isalnum(c)) || strchr(safe, c))
            buf_add_char(&spelled, (char)c);
        else if (c == ' ' && plus)
            buf_add_char(&spelled, '+');
        else
            buf_printf(&spelled, upper ? "%%%02X" : "%%%02x", c);
    }
    add_padded(r, &spelled, to);
}

static void add_json(struct replacer *r, struct span from, struct span to,
                     const struct json_style *style)
{
    static const char plain[] = "\"\\\b\f\n\r\t/", named[] = "\"\\bfnrt/";
    struct buf spelled = { 0 };
    struct span character = { 0 };

    while (from.len) {
        uint32_t code = 0;
        size_t len = utf8_decode(from, &code);
        const char *known = strchr(plain, from.data[0]);

        span_take(&from, MAX(len, 1), &character);
        if (known && (*known != '/' || style->escapes_slash))
            buf_printf(&spelled, "\\%c", named[known - plain]);
        else if (len == 4 && style->ascii_only)
            buf_printf(&spelled, "\\u%04x\\u%04x", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
        else if (len > 1 ? style->ascii_only
                         : len == 1 && (code < ' ' || strchr(style->as_code, (int)code)))
            buf_printf(&spelled, "\\u%04x", code);
        else
            buf_add_span(&spelled, character);
    }
    add_padded(r, &spelled, to);
}

/* Puts `before` and `after` around each of the `special` characters. */
static void add_shell(struct replacer *r, struct span from, struct span to, const char *special,
                      const char *before, const char *after)
{
    struct buf spelled = { 0 };

    for (size_t i = 0; i < from.len; i++) {
        if (strchr(special, from.data[i]))
            buf_printf(&spelled, "%s%c%s", before, from.data[i], after);
        else
            buf_add_char(&spelled, from.data[i]);
    }
    add_padded(r, &spelled, to);
}

/* Encodes `text` as it appears after `lead` colons. */
static char *base64_after(size_t lead, struct span text, bool url_safe)
{
    AUTO(mem_drop) char *plain = mem_printf("%.*s%.*s", (int)lead, "::", SPAN_ARG(text));
    size_t len = lead + text.len;
    char *coded = mem_alloc((len + 2) / 3 * 4 + 1);

    EVP_EncodeBlock((unsigned char *)coded, (unsigned char *)plain, (int)len);
    for (char *c = coded; url_safe && (c = strpbrk(c, "+/"));)
        *c = *c == '+' ? '-' : '_';
    return coded;
}

/*
 * A digit at either edge also holds bits of a neighbour. It is part of a pattern only where the
 * neighbour is known: the colon and the end of the data, as in Basic authentication.
 */
static void add_base64(struct replacer *r, struct span from, struct span to, size_t lead,
                       bool url_safe)
{
    AUTO(mem_drop) char *coded_from = base64_after(lead, from, url_safe);
    AUTO(mem_drop) char *coded_to = base64_after(lead, to, url_safe);
    size_t starts[] = { (8 * lead + 5) / 6, 8 * lead / 6 };
    size_t ends[] = { 8 * (lead + from.len) / 6, strlen(coded_from) };

    for (size_t s = 0; s < COUNT_OF(starts); s++)
        for (size_t e = 0; e < COUNT_OF(ends); e++)
            replacer_add(r, span_from(coded_from + starts[s], ends[e] - starts[s]),
                         coded_to + starts[s]);
}

static char *recase(char *text, int (*change)(int))
{
    for (char *c = text; *c; c++)
        if ((unsigned char)*c < 0x80)
            *c = (char)change(*c);
    return text;
}

static void add_hex(struct replacer *r, struct span from, struct span to)
{
    AUTO(mem_drop) char *hex_from = hex_encode(from.data, from.len, mem_alloc(2 * from.len + 1));
    AUTO(mem_drop) char *hex_to = hex_encode(to.data, to.len, mem_alloc(2 * to.len + 1));

    replacer_add(r, span_of(hex_from), hex_to);
    replacer_add(r, span_of(recase(hex_from, toupper)), recase(hex_to, toupper));
}

void replacer_add_encoded(struct replacer *r, struct span from, const char *to)
{
    struct span stand_in = span_from(to, from.len);
    AUTO(mem_drop) char *lower = recase(mem_dup(from.data, from.len), tolower);

    replacer_add(r, from, to);
    replacer_add(r, span_of(lower), to); /* as in a host name */
    for (size_t i = 0; i < 4 * COUNT_OF(url_safe_sets); i++)
        add_url(r, from, stand_in, url_safe_sets[i / 4], i & 1, i & 2);
    for (size_t i = 0; i < COUNT_OF(json_styles); i++)
        add_json(r, from, stand_in, &json_styles[i]);
    add_shell(r, from, stand_in, "'", "'\\", "'");    /* set -x */
    add_shell(r, from, stand_in, "\"$\\`", "\\", ""); /* export -p */
    add_shell(r, from, stand_in, "'\\", "\\", "");    /* Python's repr */
    for (size_t i = 0; i < 6; i++)
        add_base64(r, from, stand_in, i / 2, i & 1);
    add_hex(r, from, stand_in);
}
