/* Reads and writes the values of a policy file, which may come from a stranger's tape. */
#include "runner/policy/values.h"

#include <stdint.h>

#include "base/cleanup.h"
#include "base/escape.h"
#include "base/hash.h"

#define BLANKS " \t"

static const char escaped[] = "\\\"\n\r\t", escape_letters[] = "\\\"nrt";

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* Whether the line's values end at `at`. */
static bool at_end(const char *line, const char *at)
{
    return !*at || ((*at == ';' || *at == '#') && (at == line || is_blank(at[-1])));
}

static int read_quoted(const char **cursor, struct buf *out, struct error *err)
{
    const char *at = *cursor;
    char quote = *at++, byte;

    for (; *at != quote; at++) {
        const char *letter = *at && at[1] ? strchr(escape_letters, at[1]) : NULL;

        if (!*at)
            return error_fail(err, EINVAL, "the closing %c is missing", quote);
        if (*at != '\\' || quote == '\'') {
            buf_add_char(out, *at);
        } else if (letter) {
            buf_add_char(out, escaped[letter - escape_letters]);
            at++;
        } else if (at[1] == 'x' && hex_decode(span_from(at + 2, strnlen(at + 2, 2)), &byte, 1) &&
                   byte) {
            buf_add_char(out, byte);
            at += 3;
        } else {
            return error_fail(err, EINVAL, "unknown escape '%.2s'; write \\\\ for a backslash", at);
        }
    }
    *cursor = at + 1;
    return 0;
}

static int read_plain(const char *line, const char **cursor, enum value_form form, struct buf *out,
                      struct error *err)
{
    const char *at = *cursor;

    if (span_starts(span_from(at, strnlen(at, 3)), "\u201c") ||
        span_starts(span_from(at, strnlen(at, 3)), "\u2018"))
        return error_fail(err, EINVAL, "curly quotes are not quotes; use \" instead");
    for (; !at_end(line, at); at++) {
        if (form != VALUE_ONE && (*at == ',' || (is_blank(*at) && form != VALUE_PATHS))) {
            const char *next = at + strspn(at, BLANKS);

            if (form != VALUE_VARIABLES || *next != '=')
                break;
            at = next;
        }
        if (form == VALUE_PATHS && is_blank(*at) && at[1] && strchr("/~*.", at[1]))
            return error_fail(err, EINVAL,
                              "'%s' looks like several paths: put commas between them, or quotes "
                              "around one that has a space",
                              *cursor);
        buf_add_char(out, *at);
        if (form == VALUE_VARIABLES && *at == '=') {
            const char *value = at + 1 + strspn(at + 1, BLANKS);

            if (*value == '"' || *value == '\'') {
                *cursor = value;
                return read_quoted(cursor, out, err);
            }
            at = value - 1;
            form = VALUE_ONE;
        }
    }
    while (out->len && is_blank(out->data[out->len - 1]))
        buf_resize(out, out->len - 1);
    *cursor = at;
    return 0;
}

int value_split(const char *text, enum value_form form, struct strlist *out, struct error *err)
{
    const char *separators = form == VALUE_ONE ? BLANKS : BLANKS ",";

    for (const char *at = text + strspn(text, separators); !at_end(text, at);) {
        AUTO(buf_free) struct buf item = { 0 };
        bool quoted = *at == '"' || *at == '\'';
        int rc = quoted ? read_quoted(&at, &item, err) : read_plain(text, &at, form, &item, err);

        if (rc < 0)
            return rc;
        size_t gap = strspn(at, separators);

        if (!at_end(text, at + gap) && (gap == 0 || form == VALUE_ONE))
            return error_fail(err, EINVAL, "unexpected '%s' after the closing quote", at + gap);
        strlist_add(out, buf_text(&item));
        at += gap;
    }
    return 0;
}

/* Whether a character must not be written as it is. A plain no-break space is read as a space. */
static bool needs_hex(struct span character, uint32_t code)
{
    AUTO(buf_free) struct buf shown = { 0 };

    escape_line(&shown, character);
    return code == 0xa0 || code == 0xfeff || !span_equal(buf_span(&shown), character);
}

void value_quote(const char *value, struct buf *out)
{
    AUTO(buf_free) struct buf body = { 0 };
    bool plain =
        *value && !strpbrk(value, " ,;#'") && !strstr(value, "\u201c") && !strstr(value, "\u2018");
    struct span rest = span_of(value), character = { 0 };

    while (rest.len) {
        const char *known = strchr(escaped, rest.data[0]);
        uint32_t code = 0;
        size_t len = utf8_decode(rest, &code);

        span_take(&rest, len ? len : 1, &character);
        if (known)
            buf_printf(&body, "\\%c", escape_letters[known - escaped]);
        else if (!needs_hex(character, code))
            buf_add_span(&body, character);
        else
            for (size_t i = 0; i < character.len; i++)
                buf_printf(&body, "\\x%02x", (unsigned char)character.data[i]);
    }
    buf_printf(out, plain && span_is(buf_span(&body), value) ? "%s" : "\"%s\"", buf_text(&body));
}
