/* See document.h. */
#include "tui/document.h"

#include "base/mem.h"
#include "tui/list.h"

struct document_row {
    size_t offset;
    uint32_t len;
    struct link link; /* on a line's first row */
    uint16_t indent;
    char style;
};

enum {
    LINK_BYTES = 1 + 8 + 1, /* the mark, the event in hexadecimal, the tab */
};

void document_link(struct buf *text, struct link link)
{
    if (link.seq)
        buf_printf(text, "%c%08x%c", TEXT_LINK_MARK, link.seq, '0' + link.tab);
}

static struct link take_link(struct span *line)
{
    char digits[9] = { 0 };
    struct span mark;

    if (!line->len || line->data[0] != TEXT_LINK_MARK || !span_take(line, LINK_BYTES, &mark))
        return (struct link){ 0 };
    memcpy(digits, mark.data + 1, 8);
    return (struct link){ (uint32_t)strtoul(digits, NULL, 16), (uint32_t)(mark.data[9] - '0') };
}

/* Breaks after a space where one is near, and otherwise at the edge. */
static void wrap_line(struct document *d, struct span line)
{
    struct link link = take_link(&line);
    struct glyph glyph = { 0 };
    int hang = 0;

    do {
        struct document_row *row = ARRAY_PUSH(d->rows, d->count);
        struct span rest = line, end = line, soft = { 0 };
        char style = glyph.style, soft_style = 0;
        int used = hang;

        *row = (struct document_row){ (size_t)(line.data - d->text.data), 0, link, hang, style };
        link.seq = 0;
        while (text_next(&rest, &glyph) &&
               (used + glyph.width <= d->width || used == row->indent)) {
            if (glyph.hang && used < d->width / 2)
                hang = used;
            used += glyph.width;
            end = rest;
            style = glyph.style;
            if (glyph.code == ' ' && used > d->width * 2 / 3) {
                soft = rest;
                soft_style = style;
            }
        }
        bool more = text_measure(span_from(end.data, MIN(end.len, (size_t)64))) > 0;

        end = more && soft.data ? soft : more ? end : span_from(end.data + end.len, 0);
        glyph.style = more && soft.data ? soft_style : style;
        row->len = (uint32_t)(line.len - end.len);
        line = end;
    } while (line.len);
}

static void wrap_to(struct document *d, size_t rows)
{
    struct span rest = span_from(buf_text(&d->text) + d->wrapped, d->text.len - d->wrapped), line;

    while (d->count < rows && span_split(&rest, '\n', &line))
        wrap_line(d, line);
    d->wrapped = d->text.len - rest.len;
}

static void unwrap(struct document *d)
{
    free(TAKE(d->rows));
    d->count = d->wrapped = 0;
}

void document_set(struct document *d, struct buf *text)
{
    buf_free(&d->text);
    d->text = *text;
    *text = (struct buf){ 0 };
    unwrap(d);
}

void document_free(struct document *d)
{
    buf_free(&d->text);
    free(d->rows);
    *d = (struct document){ 0 };
}

static void set_width(struct document *d, int width)
{
    width = MAX(width, 2);
    if (width != d->width)
        unwrap(d);
    d->width = width;
}

int document_height(struct document *d, int width, int enough)
{
    set_width(d, width);
    wrap_to(d, (size_t)MAX(enough, 0));
    return (int)MIN(d->count, (size_t)MAX(enough, 0));
}

static size_t page_rows(const struct document *d)
{
    return (size_t)MAX(d->area.rows, 1);
}

static bool is_link_in_view(const struct document *d, size_t row)
{
    return row >= d->top && row < MIN(d->top + page_rows(d), d->count) && d->rows[row].link.seq;
}

/* Keeps the view within the text, and the selection on a link in view if there is one. */
static void settle(struct document *d)
{
    size_t page = page_rows(d);
    bool below = d->selected >= d->top + page;

    wrap_to(d, d->top + page + 1);
    d->top = MIN(d->top, d->count > page ? d->count - page : 0);
    for (size_t i = 0; i < page && !is_link_in_view(d, d->selected); i++) {
        size_t row = d->top + (below ? page - 1 - i : i);

        if (is_link_in_view(d, row))
            d->selected = row;
    }
}

static struct span row_text(const struct document *d, size_t row)
{
    return span_from(d->text.data + d->rows[row].offset, d->rows[row].len);
}

void document_draw(struct document *d, struct rect area)
{
    AUTO(buf_free) struct buf line = { 0 };

    d->area = area;
    set_width(d, area.columns);
    settle(d);
    for (size_t row = d->top; row < MIN(d->top + page_rows(d), d->count); row++) {
        bool selected = row == d->selected && d->rows[row].link.seq;
        struct rect place = rect_row(area, (int)(row - d->top));

        buf_clear(&line);
        text_repeat(&line, " ", d->rows[row].indent);
        if (d->rows[row].style)
            buf_printf(&line, "\001%c", d->rows[row].style);
        buf_add_span(&line, row_text(d, row));
        draw_text(place, buf_span(&line), selected ? GROUND_SELECTED : GROUND_NONE);
        place.columns = selected;
        draw_text(place, span_of(HEADING "›"), GROUND_SELECTED);
    }
}

void document_position(const struct document *d, struct buf *out)
{
    size_t below = d->top + page_rows(d);

    if (below < d->count)
        buf_printf(out, "%zu%%", d->rows[below].offset * 100 / d->text.len);
    else if (d->top > 0)
        buf_add_text(out, "end");
}

bool document_act(struct document *d, enum action action)
{
    long distance = list_distance(action, d->area.rows);

    settle(d);
    if (labs(distance) == 1 && is_link_in_view(d, d->selected)) {
        for (size_t row = d->selected + (size_t)distance; row - d->top < page_rows(d);
             row += (size_t)distance) {
            if (is_link_in_view(d, row)) {
                d->selected = row;
                return true;
            }
        }
    }
    d->top = (size_t)MAX((long)d->top + distance, 0);
    if (action == ACT_FIRST || action == ACT_LAST)
        d->selected = action == ACT_FIRST ? 0 : SIZE_MAX;
    settle(d);
    return distance != 0;
}

bool document_click(struct document *d, int row, int column)
{
    size_t clicked = d->top + (size_t)(row - d->area.top), before = d->selected;

    if (!rect_holds(d->area, row, column) || !is_link_in_view(d, clicked))
        return false;
    d->selected = clicked;
    return clicked == before;
}

struct link document_selection(const struct document *d)
{
    return is_link_in_view(d, d->selected) ? d->rows[d->selected].link : (struct link){ 0 };
}

bool document_find(struct document *d, struct span query, int step)
{
    wrap_to(d, SIZE_MAX);
    for (size_t i = step != 0; query.len && i < d->count + (step != 0); i++) {
        size_t row = (step < 0 ? d->top + d->count - i : d->top + i) % d->count;
        struct span text = row_text(d, row);

        /* A match may go on in the next row of its line. */
        if (row + 1 < d->count && d->rows[row + 1].offset == d->rows[row].offset + text.len)
            text.len += MIN(query.len - 1, (size_t)d->rows[row + 1].len);
        if (text_shows(text, query)) {
            d->top = d->selected = row;
            return true;
        }
    }
    return false;
}
