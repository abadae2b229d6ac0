/* An allowlist of terminal sequences, over untrusted output that comes in pieces. */
#include "store/export/defuse.h"

#include "base/escape.h"
#include "base/mem.h"

enum {
    BELL = 0x07,
    SHIFT_IN = 0x0f,
    ESC = 0x1b,
};

static bool is_safe_control(const struct defuser *d)
{
    static const char *const modes[] = { "4",   "?6",    "?7",    "?12",  "?25",
                                         "?47", "?1047", "?1048", "?1049" };
    struct span parameters = span_from(d->held + 2, d->held_len - 3);
    char final = d->held[d->held_len - 1];

    for (size_t i = 0; (final == 'h' || final == 'l') && i < COUNT_OF(modes); i++)
        if (span_is(parameters, modes[i]))
            return true;
    for (size_t i = 0; i < parameters.len; i++)
        if (parameters.data[i] < '0' || parameters.data[i] > ';')
            return false;
    return strchr("@ABCDEFGHIJKLMPSTXZ`abdefmrsu", final);
}

/* `held` is ESC and what has followed. Says whether the sequence is over. */
static bool take_escape(struct defuser *d, struct buf *out)
{
    char kind = d->held[1], last = d->held[d->held_len - 1];
    bool safe;

    if (kind == '[') {
        if (d->held_len == 2 || last < '@')
            return false;
        safe = is_safe_control(d);
    } else if (last < '0') {
        return false;
    } else {
        d->in_string = strchr("]PX^_k", kind) != NULL;
        safe = d->held_len == 2 ? strchr("78DEM", kind) != NULL
                                : d->held_len == 3 && strchr("()", kind) && strchr("0B", last);
    }
    if (safe)
        buf_add(out, d->held, d->held_len);
    return true;
}

/* `held` starts a character of several bytes. Says whether it is over. */
static bool take_character(const struct defuser *d, struct buf *out)
{
    uint8_t lead = (uint8_t)d->held[0];
    uint32_t code = 0;

    if (d->held_len < 1U + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0))
        return false;
    if (!utf8_decode(span_from(d->held, d->held_len), &code))
        buf_add_text(out, "\ufffd");
    else if (code >= 0xa0)
        buf_add(out, d->held, d->held_len);
    return true;
}

static void take_byte(struct defuser *d, uint8_t byte, struct buf *out)
{
    bool escape = d->held_len && d->held[0] == ESC;

    /* A byte that cannot go on with what is held ends it. */
    if (d->held_len && (escape ? byte < ' ' || byte > '~' : (byte & 0xc0) != 0x80)) {
        buf_add_text(out, escape ? "" : "\ufffd");
        d->held_len = 0;
    }
    /* A string that is never ended must not hide all that follows, so a line ends it too. */
    if (d->in_string) {
        d->in_string = byte != BELL && byte != ESC && byte != '\n';
        if (d->in_string || byte == BELL)
            return;
    }
    if (d->held_len || byte == ESC || byte >= 0x80) {
        d->held[d->held_len++] = (char)byte;
        bool over =
            d->held[0] == ESC ? d->held_len > 1 && take_escape(d, out) : take_character(d, out);

        if (over || d->held_len == sizeof(d->held))
            d->held_len = 0;
    } else if (byte == '\n' && d->add_returns) {
        buf_add_text(out, "\r\n");
    } else if ((byte >= ' ' && byte <= '~') || (byte >= BELL && byte <= SHIFT_IN)) {
        buf_add_char(out, (char)byte);
    }
}

void defuse(struct defuser *d, struct span piece, struct buf *out)
{
    for (size_t i = 0; i < piece.len; i++)
        take_byte(d, (uint8_t)piece.data[i], out);
}
