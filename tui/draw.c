/* All drawing goes through here, so colour and the locale are decided in one place. */
#include "tui/draw.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <wchar.h>

#include "base/mem.h"

enum {
    DEFAULT = -1,
    MAX_GLYPHS = 2048,
};

/* In the order of the markers in text.h. */
static const struct style {
    short foreground, background;
    attr_t coloured, plain; /* with colour, and without */
    short on_ground;        /* a lighter foreground, for the dark grounds */
} styles[] = {
    { DEFAULT, DEFAULT, A_NORMAL, A_NORMAL, 255 },
    { DEFAULT, DEFAULT, A_DIM, A_DIM, 249 },
    { DEFAULT, DEFAULT, A_BOLD, A_BOLD, 231 },
    { COLOR_GREEN, DEFAULT, A_NORMAL, A_NORMAL, 114 },
    { COLOR_RED, DEFAULT, A_BOLD, A_BOLD, 210 },
    { COLOR_YELLOW, DEFAULT, A_NORMAL, A_BOLD, 221 },
    { COLOR_CYAN, DEFAULT, A_NORMAL, A_NORMAL, 116 },
    { COLOR_MAGENTA, DEFAULT, A_NORMAL, A_NORMAL, 183 },
    { COLOR_CYAN, DEFAULT, A_BOLD, A_BOLD, 116 },
    { COLOR_BLACK, COLOR_CYAN, A_NORMAL, A_REVERSE, 0 },
    { COLOR_WHITE, COLOR_RED, A_BOLD, A_REVERSE | A_BOLD, 0 },
    { COLOR_BLACK, COLOR_YELLOW, A_NORMAL, A_REVERSE | A_BOLD, 0 },
    { COLOR_BLACK, COLOR_YELLOW, A_NORMAL, A_UNDERLINE | A_BOLD, 0 },
    { COLOR_RED, DEFAULT, A_NORMAL, A_NORMAL, 210 },
};

static const short ground_colours[] = { [GROUND_SELECTED] = 238, [GROUND_BAR] = 236 };

/* Each symbol that the interface uses, and what stands for it in an ASCII locale. */
static const wchar_t SYMBOLS[] = L"…⋯·─│├└┌┐┘┤✓✗●▼›→←↑↓▁▂▃▄▅▆▇█━×";
static const char STAND_INS[] = "~:--||`+++|+x*v>><^v_..::||#=x";
_Static_assert(COUNT_OF(SYMBOLS) == sizeof(STAND_INS), "one stand-in for each symbol");

static int colour_count;
static struct span marked;

void draw_start(void)
{
    const char *no_colour = getenv("NO_COLOR");

    colour_count = 0;
    if ((no_colour && *no_colour) || !has_colors() || start_color() == ERR)
        return;
    use_default_colors();
    /* Beyond 256, colour numbers are direct RGB values; only the first eight keep their meaning. */
    colour_count = COLORS > 256 ? 8 : COLORS;
}

void draw_mark(struct span query)
{
    marked = query;
}

static void set_pen(attr_t attributes, int foreground, int background)
{
    int pair = 0;

    if (colour_count && (foreground != DEFAULT || background != DEFAULT))
        pair = MAX(alloc_pair(foreground, background), 0);
    attr_set(attributes, 0, &pair);
}

static void set_style(char marker, enum ground ground)
{
    size_t number = (size_t)(marker - TEXT_FIRST_STYLE);
    const struct style *s = &styles[number < COUNT_OF(styles) ? number : 0];

    if (ground == GROUND_NONE || s->background != DEFAULT)
        set_pen(colour_count ? s->coloured : s->plain, s->foreground, s->background);
    else if (colour_count == 256)
        set_pen(s->coloured & ~A_DIM, s->on_ground, ground_colours[ground]);
    else
        set_pen((s->plain & ~A_DIM) | A_REVERSE, DEFAULT, DEFAULT);
}

static void put(uint32_t code)
{
    wchar_t character = (wchar_t)code;

    if (text_is_ascii() && code >= 0x80) {
        const wchar_t *symbol = wcschr(SYMBOLS, character);

        character = symbol ? STAND_INS[symbol - SYMBOLS] : '?';
    }
    addnwstr(&character, 1);
}

static bool clip(struct rect *r)
{
    r->columns = MIN(r->columns, COLS - r->left);
    return r->rows > 0 && r->columns > 0 && r->top >= 0 && r->top < LINES && r->left >= 0;
}

static uint32_t lower(uint32_t code)
{
    return code >= 'A' && code <= 'Z' ? code - 'A' + 'a' : code;
}

static void mark_matches(struct glyph *glyphs, size_t count)
{
    for (size_t at = 0; marked.len && at < count; at++) {
        struct span rest = marked;
        struct glyph wanted = { 0 };
        size_t end = at;
        bool same = true;

        while (same && text_next(&rest, &wanted))
            same = end < count && lower(glyphs[end++].code) == lower(wanted.code);
        for (size_t i = at; same && i < end; i++)
            glyphs[i].style = FOUND[1];
    }
}

void draw_text(struct rect r, struct span text, enum ground ground)
{
    struct glyph glyphs[MAX_GLYPHS], glyph = { 0 };
    size_t count = 0;
    int width = 0, used = 0;

    if (!clip(&r))
        return;
    while (width <= r.columns && count < MAX_GLYPHS && text_next(&text, &glyph)) {
        if (width || glyph.width)
            glyphs[count++] = glyph;
        width += glyph.width;
    }
    mark_matches(glyphs, count);
    move(r.top, r.left);
    for (size_t i = 0; i < count; i++) {
        bool cut = width > r.columns && used + glyphs[i].width >= r.columns;

        if (i == 0 || glyphs[i].style != glyphs[i - 1].style)
            set_style(glyphs[i].style, ground);
        put(cut ? L'…' : glyphs[i].code);
        used += cut ? 1 : glyphs[i].width;
        if (cut)
            break;
    }
    set_style(0, ground);
    for (; used < r.columns; used++)
        put(' ');
}

void draw_ends(struct rect r, struct span left, struct span right, enum ground ground)
{
    int room = MAX(r.columns - text_measure(right), 0);

    draw_text((struct rect){ r.top, r.left, r.rows, room }, left, ground);
    draw_text(rect_inset(r, 0, room), right, ground);
}

void draw_rule(struct rect r, struct span title, struct span note)
{
    AUTO(buf_free) struct buf line = { 0 }, end = { 0 };

    buf_add_text(&line, DIM "─");
    if (title.len)
        buf_printf(&line, PLAIN " %.*s " DIM, SPAN_ARG(title));
    if (note.len)
        buf_printf(&end, DIM " %.*s ─", SPAN_ARG(note));
    text_repeat(&line, "─",
                r.columns - text_measure(buf_span(&line)) - text_measure(buf_span(&end)));
    draw_ends(r, buf_span(&line), buf_span(&end), GROUND_NONE);
}

void draw_notice(struct rect r, const char *text)
{
    struct span rest = span_of(text), line;
    int rows = 0, columns = 0;

    for (; span_split(&rest, '\n', &line); rows++)
        columns = MAX(columns, text_measure(line));
    r = rect_inset(r, MAX((r.rows - rows) / 2, 0), MAX((r.columns - columns) / 2, 0));
    rest = span_of(text);
    for (int row = 0; span_split(&rest, '\n', &line); row++)
        draw_text(rect_row(r, row), line, GROUND_NONE);
}

/* The nearest that this terminal has to one of the 256 xterm colours. */
static int nearest_colour(int colour)
{
    if (colour < colour_count)
        return colour;
    if (colour < 16)
        return colour % 8;
    if (colour >= 232)
        return colour < 244 ? COLOR_BLACK : COLOR_WHITE;
    colour -= 16;
    return (colour / 36 > 2) | (colour / 6 % 6 > 2) << 1 | (colour % 6 > 2) << 2;
}

static void set_cell_pen(const struct screen_cell *cell, bool cursor, enum ground ground)
{
    int foreground = nearest_colour(cell->foreground);
    int background = nearest_colour(cell->background);
    attr_t attributes = (cell->attributes & SCREEN_BOLD ? A_BOLD : 0) |
                        (cell->attributes & SCREEN_UNDERLINE ? A_UNDERLINE : 0) |
                        (cell->attributes & SCREEN_ITALIC ? A_ITALIC : 0) |
                        (cell->attributes & SCREEN_REVERSE ? A_REVERSE : 0);

    if (ground != GROUND_NONE && colour_count == 256 && background == DEFAULT) {
        foreground = foreground == DEFAULT ? styles[0].on_ground : foreground;
        background = ground_colours[ground];
    } else if (ground != GROUND_NONE && colour_count != 256) {
        attributes ^= A_REVERSE;
    }
    set_pen(cursor ? attributes ^ A_REVERSE : attributes, foreground, background);
}

static void put_cell(const struct screen_cell *cell)
{
    uint32_t base = cell->chars[0] ? cell->chars[0] : ' ';
    bool fits = text_is_ascii() ? cell->width == 1 : wcwidth((wchar_t)base) == cell->width;

    if (!fits || base < ' ' || base == 0x7f) {
        for (int i = 0; i < cell->width; i++)
            put('?');
        return;
    }
    put(base);
    for (int i = 1; i < SCREEN_CELL_CHARS && cell->chars[i] && !text_is_ascii(); i++) {
        if (wcwidth((wchar_t)cell->chars[i]) == 0)
            put(cell->chars[i]);
    }
}

void draw_cells(struct rect r, const struct screen_line *line, int first, int cursor,
                enum ground ground)
{
    static const struct screen_cell blank = { { 0 }, DEFAULT, DEFAULT, 0, 1 };
    const struct screen_cell *cells = line->cells;
    struct glyph found[SCREEN_MAX_SIDE] = { 0 };
    size_t glyph = 0;

    if (!clip(&r))
        return;

    for (int column = first; column < line->len; column += cells[column].width)
        found[glyph++].code = MAX(cells[column].chars[0], (uint32_t)' ');
    mark_matches(found, glyph);
    move(r.top, r.left);
    glyph = 0;
    for (int column = first; column < first + r.columns; glyph++) {
        const struct screen_cell *cell = column < line->len ? &cells[column] : &blank;

        if (column + cell->width > first + r.columns)
            cell = &blank;
        if (column < line->len && found[glyph].style)
            set_style(found[glyph].style, ground);
        else
            set_cell_pen(cell, column == cursor, ground);
        put_cell(cell);
        column += cell->width;
    }
}
