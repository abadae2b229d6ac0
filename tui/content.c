/* See content.h. Content is masked as a whole before it is cut into lines, since keys span lines.
 */
#include "tui/content.h"

#include "base/diff.h"
#include "base/mem.h"
#include "base/units.h"
#include "replay/screen.h"
#include "store/mask.h"
#include "tui/text.h"

enum {
    TAB_STOP = 4,
    HEX_ROW_BYTES = 16,
    HEX_SHRINK = 4, /* hex is this much longer than what it shows */
    MAX_DIFF_BYTES = 8 << 20,
    MAX_DIFF_TEXT_BYTES = 2 * CONTENT_PAGE_BYTES,
    MAX_OUTPUT_BYTES = 256 << 10,
    MAX_LINE_BYTES = 16 << 10, /* longer lines are broken, so that wrapping one stays quick */
};

/* Says why, and returns false, if the content cannot be had. */
static bool load(struct buf *out, struct tape *t, const struct content_ref *ref, size_t max_bytes,
                 struct buf *bytes)
{
    struct error err;
    int rc = ref->size ? tape_content_read(t, ref, max_bytes, bytes, &err) : 0;

    buf_reserve(bytes, 0);
    if (rc < 0) {
        buf_printf(out, "%s ", rc == -ENODATA ? WARN : BAD);
        text_job(out, span_of(err.text));
        buf_add_char(out, '\n');
    }
    return rc >= 0;
}

static void add_text_line(struct buf *out, struct span line)
{
    struct span part;
    int column = 0;

    if (span_ends(line, "\r"))
        line.len--;
    for (bool more = line.len > 0; more;) {
        size_t from = out->len;
        const char *tab = memchr(line.data, '\t', line.len);

        more = span_split(&line, '\t', &part) && tab && line.len;
        text_job(out, part);
        if (tab) {
            column += text_measure(span_from(buf_text(out) + from, out->len - from));
            text_repeat(out, " ", TAB_STOP - column % TAB_STOP);
            column = 0;
        }
    }
    buf_add_char(out, '\n');
}

static void add_text(struct buf *out, struct span text, bool numbered)
{
    struct span line, part;

    for (unsigned number = 1; span_split(&text, '\n', &line); number++) {
        buf_printf(out, numbered ? DIM "%5u " PLAIN HANG : " " HANG, number);
        while (line.len > MAX_LINE_BYTES && span_take(&line, MAX_LINE_BYTES, &part)) {
            add_text_line(out, part);
            buf_add_text(out, numbered ? "      " HANG : " " HANG);
        }
        add_text_line(out, line);
    }
}

/* `lead` is a style and one character. */
static void add_hex_row(struct buf *out, const char *lead, struct span all, size_t offset)
{
    size_t len = offset < all.len ? MIN(all.len - offset, (size_t)HEX_ROW_BYTES) : 0;
    char digits[3];

    if (!len)
        return;
    buf_printf(out, "%s%08zx %s", lead, offset, lead[2] == ' ' ? PLAIN : "");
    for (size_t i = 0; i < HEX_ROW_BYTES; i++) {
        buf_add_text(out, i == HEX_ROW_BYTES / 2 ? "  " : " ");
        buf_add_text(out, i < len ? hex_encode(all.data + offset + i, 1, digits) : "  ");
    }
    buf_add_text(out, lead[2] == ' ' ? ACCENT "  " : "  ");
    for (const char *c = all.data + offset; len--; c++)
        buf_add_char(out, *c >= ' ' && *c < 0x7f ? *c : '.');
    buf_add_char(out, '\n');
}

/* Appends the lines that the output leaves on a terminal, unstyled and not yet fit for the locale.
 */
static void emulate(struct buf *out, struct span output)
{
    AUTO(screen_drop) struct screen *s = screen_new(2, SCREEN_MAX_SIDE, true);

    screen_write(s, output, 1);
    for (int row = -screen_history(s); row < screen_rows(s); row++) {
        if (row < 0 || screen_line(s, row)->len) {
            screen_line_text(screen_line(s, row), out);
            buf_add_char(out, '\n');
        }
    }
}

static void add_rest(struct buf *out, size_t shown, uint64_t size)
{
    if (shown < size)
        buf_printf(out, DIM " ⋯ only the first %s of %s\n", format_size(shown).text,
                   format_size(size).text);
}

void content_add(struct buf *out, struct tape *t, const struct content_ref *ref,
                 enum content_form form, size_t max_bytes)
{
    AUTO(buf_free) struct buf bytes = { 0 }, lines = { 0 };

    if (!load(out, t, ref, max_bytes, &bytes))
        return;
    mask_bytes(bytes.data, bytes.len);
    struct span all = buf_span(&bytes);

    if (!all.len) {
        buf_add_text(out, DIM " Empty.\n");
    } else if (form == CONTENT_HEX || diff_is_binary(all)) {
        all.len = MIN(all.len, max_bytes / HEX_SHRINK);
        for (size_t offset = 0; offset < all.len; offset += HEX_ROW_BYTES)
            add_hex_row(out, DIM " ", all, offset);
    } else if (form == CONTENT_EMULATED) {
        emulate(&lines, all);
        add_text(out, buf_span(&lines), false);
    } else {
        add_text(out, all, form == CONTENT_NUMBERED);
    }
    add_rest(out, all.len, ref->size);
}

/* The exact bytes are compared, so that a changed secret counts as a change; masked ones show. */
struct side {
    struct buf exact, masked;
    struct span rest; /* of `masked` */
    uint32_t next_line;
};

struct comparison {
    struct buf *out;
    struct side sides[2];
};

static void comparison_free(struct comparison *c)
{
    for (size_t i = 0; i < COUNT_OF(c->sides); i++) {
        buf_free(&c->sides[i].exact);
        buf_free(&c->sides[i].masked);
    }
}

static int add_diff_line(void *context, const struct diff_line *line)
{
    struct comparison *c = context;
    bool removed = line->kind == DIFF_REMOVED;
    struct side *side = &c->sides[!removed];
    uint32_t number = removed ? line->before_number : line->after_number;
    struct span text = { 0 };

    if (line->kind == DIFF_HUNK) {
        const char *end =
            line->text.len > 2 ? memmem(line->text.data + 2, line->text.len - 2, "@@", 2) : NULL;

        buf_add_text(c->out, ACCENT "      ");
        add_text_line(c->out,
                      span_from(line->text.data, end ? (size_t)(end - line->text.data) + 2 : 0));
        return 0;
    }
    while (side->next_line < number && span_split(&side->rest, '\n', &text))
        side->next_line++;
    buf_printf(c->out, DIM "%5u %s%c" HANG, number,
               removed                    ? REMOVED
               : line->kind == DIFF_ADDED ? GOOD
                                          : PLAIN,
               line->kind);
    add_text_line(c->out, text);
    if (line->unterminated && line->kind != DIFF_SAME)
        buf_add_text(c->out, DIM "      \\ no newline at the end\n");
    return c->out->len > MAX_DIFF_TEXT_BYTES;
}

static struct span hex_row_of(const struct buf *bytes, size_t offset)
{
    offset = MIN(offset, bytes->len);
    return span_from(bytes->data + offset, MIN(bytes->len - offset, (size_t)HEX_ROW_BYTES));
}

static int add_hex_diff(struct comparison *c)
{
    const struct side *before = &c->sides[0], *after = &c->sides[1];

    for (size_t at = 0; at < MAX(before->exact.len, after->exact.len); at += HEX_ROW_BYTES) {
        if (span_equal(hex_row_of(&before->exact, at), hex_row_of(&after->exact, at)))
            continue;
        add_hex_row(c->out, REMOVED "-", buf_span(&before->masked), at);
        add_hex_row(c->out, GOOD "+", buf_span(&after->masked), at);
        if (c->out->len > MAX_DIFF_TEXT_BYTES)
            return 1;
    }
    return 0;
}

void content_add_diff(struct buf *out, struct tape *t, const struct content_ref *before,
                      const struct content_ref *after, bool hex)
{
    AUTO(comparison_free) struct comparison c = { .out = out };
    struct error err;

    if (hash_equal(&before->sha256, &after->sha256)) {
        buf_add_text(out, DIM " The two are the same.\n");
        return;
    }
    for (struct side *side = c.sides; side < c.sides + 2; side++) {
        if (!load(out, t, side == c.sides ? before : after, MAX_DIFF_BYTES, &side->exact))
            return;
        mask_append(&side->masked, buf_span(&side->exact));
        side->rest = buf_span(&side->masked);
        hex = hex || diff_is_binary(side->rest);
    }
    int rc = hex ? add_hex_diff(&c)
                 : diff_lines(buf_span(&c.sides[0].exact), buf_span(&c.sides[1].exact),
                              DIFF_CONTEXT_LINES, add_diff_line, &c, &err);

    if (rc < 0) {
        buf_add_text(out, BAD " ");
        add_text_line(out, span_of(err.text));
    } else if (rc > 0) {
        buf_add_text(out, DIM " ⋯ there are more differences than fit here\n");
    }
    add_rest(out, MAX_DIFF_BYTES, MAX(before->size, after->size));
}

void content_add_line(struct buf *out, struct tape *t, const struct content_ref *ref,
                      struct span query)
{
    AUTO(buf_free) struct buf bytes = { 0 }, shown = { 0 };
    struct span rest, line = { 0 }, each;
    size_t more = 0, before = out->len;

    if (!ref->size) {
        buf_add_text(out, DIM "the end");
        return;
    }
    if (!load(out, t, ref, query.len ? MAX_OUTPUT_BYTES : CONTENT_PREVIEW_BYTES, &bytes)) {
        buf_resize(out, MAX(out->len - 1, before));
        return;
    }
    mask_bytes(bytes.data, bytes.len);
    const char *found = text_find(buf_span(&bytes), query);

    for (rest = buf_span(&bytes); span_split(&rest, '\n', &each); more++) {
        if (found ? each.data <= found : line.len <= 1)
            line = each;
    }
    emulate(&shown, text_head(line));
    rest = buf_span(&shown);
    text_job(out, span_split(&rest, '\n', &each) ? each : text_head(line));
    if (bytes.len < ref->size)
        buf_printf(out, DIM "  (%s)", format_size(ref->size).text);
    else if (more > 1)
        buf_printf(out, DIM "  (%zu lines)", more);
}
