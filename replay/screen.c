/*
 * libvterm interprets the output; the cells are kept here, so that scrolling moves lines and not
 * cells, and so that every place which it names is checked against the grid.
 */
#include "replay/screen.h"

#include <vterm.h>

#include "base/mem.h"
#include "replay/screen_filter.h"

enum {
    MIN_SIDE = 2,
    MAX_HISTORY_CELLS = 1 << 20,
    PIECE_BYTES = 1024,
};

struct screen {
    VTerm *vterm;
    VTermState *state;
    struct screen_filter filter;
    struct buf filtered;
    int rows, columns;
    struct screen_line grids[2][SCREEN_MAX_SIDE]; /* the primary and the alternate screen */
    struct screen_line *grid;
    struct screen_line history[SCREEN_MAX_HISTORY_LINES]; /* a ring */
    int history_first, history_count;
    size_t history_cells;
    struct screen_cell pen;
    bool cursor_visible;
    uint64_t seq;
};

static const struct screen_cell BLANK = {
    .foreground = SCREEN_DEFAULT_COLOUR,
    .background = SCREEN_DEFAULT_COLOUR,
    .width = 1,
};

static int clamp(int value, int low, int high)
{
    return MAX(low, MIN(value, high));
}

/* The cells of a row, with at least `len` of them in use. */
static struct screen_cell *cells_of(struct screen *s, int row, int len)
{
    struct screen_line *line = &s->grid[row];

    if (!line->cells)
        line->cells = mem_resize(NULL, SCREEN_MAX_SIDE, sizeof(*line->cells));
    while (line->len < len)
        line->cells[line->len++] = BLANK;
    return line->cells;
}

static void forget_oldest(struct screen *s)
{
    struct screen_line *oldest = &s->history[s->history_first];

    s->history_cells -= (size_t)oldest->len;
    free(oldest->cells);
    s->history_first = (s->history_first + 1) % SCREEN_MAX_HISTORY_LINES;
    s->history_count--;
}

static void remember(struct screen *s, const struct screen_line *line)
{
    struct screen_line copy = *line;

    while (s->history_count == SCREEN_MAX_HISTORY_LINES || s->history_cells > MAX_HISTORY_CELLS)
        forget_oldest(s);
    copy.cells = NULL;
    if (line->len)
        copy.cells = (void *)mem_dup(line->cells, (size_t)line->len * sizeof(*line->cells));
    s->history[(s->history_first + s->history_count++) % SCREEN_MAX_HISTORY_LINES] = copy;
    s->history_cells += (size_t)line->len;
}

/* Moves rows [top, bottom) up by one; the row that comes in is empty. */
static void scroll_up(struct screen *s, int top, int bottom)
{
    struct screen_line gone = s->grid[top];

    if (top == 0 && s->grid == s->grids[0])
        remember(s, &gone);
    memmove(&s->grid[top], &s->grid[top + 1], (size_t)(bottom - top - 1) * sizeof(gone));
    s->grid[bottom - 1] = (struct screen_line){ .cells = gone.cells };
}

static VTermRect within(const struct screen *s, VTermRect r)
{
    return (VTermRect){ clamp(r.start_row, 0, s->rows), clamp(r.end_row, 0, s->rows),
                        clamp(r.start_col, 0, s->columns), clamp(r.end_col, 0, s->columns) };
}

static int on_glyph(VTermGlyphInfo *glyph, VTermPos at, void *context)
{
    struct screen *s = context;
    struct screen_cell cell = s->pen;

    cell.width = glyph->width > 1 ? 2 : 1;
    if (at.row < 0 || at.row >= s->rows || at.col < 0 || at.col + cell.width > s->columns ||
        glyph->width < 1)
        return 1;
    for (int i = 0; i < SCREEN_CELL_CHARS && glyph->chars[i]; i++)
        cell.chars[i] = glyph->chars[i];
    struct screen_cell *cells = cells_of(s, at.row, at.col + cell.width);

    if (at.col > 0 && cells[at.col - 1].width == 2)
        cells[at.col - 1] = BLANK;
    cells[at.col + cell.width - 1] = BLANK;
    cells[at.col] = cell;
    s->grid[at.row].seq = s->seq;
    return 1;
}

static int on_erase(VTermRect rect, int selective, void *context)
{
    struct screen *s = context;
    struct screen_cell blank = BLANK;

    (void)selective;
    rect = within(s, rect);
    blank.background = s->pen.background;
    for (int row = rect.start_row; row < rect.end_row; row++) {
        struct screen_line *line = &s->grid[row];

        if (blank.background == SCREEN_DEFAULT_COLOUR && rect.end_col >= line->len) {
            line->len = MIN(line->len, rect.start_col);
            line->seq = line->len ? line->seq : 0;
            continue;
        }
        struct screen_cell *cells = cells_of(s, row, rect.end_col);

        for (int column = rect.start_col; column < rect.end_col; column++)
            cells[column] = blank;
    }
    return 1;
}

static int on_scroll(VTermRect rect, int downward, int rightward, void *context)
{
    struct screen *s = context;

    rect = within(s, rect);
    if (rightward || downward <= 0 || rect.start_col > 0 || rect.end_col < s->columns)
        return 0; /* libvterm then moves and erases */
    downward = MIN(downward, rect.end_row - rect.start_row);
    for (int i = 0; i < downward; i++)
        scroll_up(s, rect.start_row, rect.end_row);
    rect.start_row = rect.end_row - downward;
    return on_erase(rect, 0, s);
}

static int on_move(VTermRect to, VTermRect from, void *context)
{
    struct screen *s = context;

    to = within(s, to);
    from = within(s, from);
    int rows = MIN(to.end_row - to.start_row, from.end_row - from.start_row);
    int columns = MIN(to.end_col - to.start_col, from.end_col - from.start_col);

    for (int i = 0; i < rows && columns > 0; i++) {
        int offset = to.start_row > from.start_row ? rows - 1 - i : i;
        struct screen_cell *source = cells_of(s, from.start_row + offset, s->columns);
        struct screen_cell *target = cells_of(s, to.start_row + offset, s->columns);

        memmove(target + to.start_col, source + from.start_col, (size_t)columns * sizeof(*source));
        s->grid[to.start_row + offset].seq = s->grid[from.start_row + offset].seq;
    }
    return 1;
}

static int cube_step(int level)
{
    return level < 48 ? 0 : level < 115 ? 1 : (level - 35) / 40;
}

static int16_t colour_number(const VTermColor *colour)
{
    if (colour->type & VTERM_COLOR_DEFAULT_MASK)
        return SCREEN_DEFAULT_COLOUR;
    if (VTERM_COLOR_IS_INDEXED(colour))
        return colour->indexed.idx;
    return (int16_t)(16 + 36 * cube_step(colour->rgb.red) + 6 * cube_step(colour->rgb.green) +
                     cube_step(colour->rgb.blue));
}

static void set_attribute(struct screen *s, enum screen_attribute attribute, bool on)
{
    s->pen.attributes = on ? s->pen.attributes | attribute : s->pen.attributes & ~attribute;
}

static int on_pen(VTermAttr attribute, VTermValue *value, void *context)
{
    struct screen *s = context;

    if (attribute == VTERM_ATTR_BOLD)
        set_attribute(s, SCREEN_BOLD, value->boolean);
    else if (attribute == VTERM_ATTR_UNDERLINE)
        set_attribute(s, SCREEN_UNDERLINE, value->number);
    else if (attribute == VTERM_ATTR_ITALIC)
        set_attribute(s, SCREEN_ITALIC, value->boolean);
    else if (attribute == VTERM_ATTR_REVERSE)
        set_attribute(s, SCREEN_REVERSE, value->boolean);
    else if (attribute == VTERM_ATTR_FOREGROUND)
        s->pen.foreground = colour_number(&value->color);
    else if (attribute == VTERM_ATTR_BACKGROUND)
        s->pen.background = colour_number(&value->color);
    return 1;
}

static int on_property(VTermProp property, VTermValue *value, void *context)
{
    struct screen *s = context;

    if (property == VTERM_PROP_ALTSCREEN)
        s->grid = s->grids[value->boolean != 0];
    else if (property == VTERM_PROP_CURSORVISIBLE)
        s->cursor_visible = value->boolean;
    return 1;
}

/* Answers to queries go nowhere. */
static void on_reply(const char *reply, size_t len, void *context)
{
    (void)reply, (void)len, (void)context;
}

struct screen *screen_new(int rows, int columns, bool pipe)
{
    static const VTermStateCallbacks callbacks = {
        .putglyph = on_glyph,
        .scrollrect = on_scroll,
        .moverect = on_move,
        .erase = on_erase,
        .setpenattr = on_pen,
        .settermprop = on_property,
    };
    struct screen *s = mem_alloc(sizeof(*s));

    s->rows = clamp(rows, MIN_SIDE, SCREEN_MAX_SIDE);
    s->columns = clamp(columns, MIN_SIDE, SCREEN_MAX_SIDE);
    s->grid = s->grids[0];
    s->pen = BLANK;
    s->filter.bare_newlines = pipe;
    s->vterm = vterm_new(s->rows, s->columns);
    vterm_set_utf8(s->vterm, 1);
    vterm_output_set_callback(s->vterm, on_reply, NULL);
    s->state = vterm_obtain_state(s->vterm);
    vterm_state_set_callbacks(s->state, &callbacks, s);
    vterm_state_reset(s->state, 1);
    screen_write(s, span_of("\0337"), 0); /* so that a restore has something sound to restore */
    return s;
}

void screen_free(struct screen *s)
{
    if (!s)
        return;
    while (s->history_count)
        forget_oldest(s);
    for (int row = 0; row < SCREEN_MAX_SIDE; row++) {
        free(s->grids[0][row].cells);
        free(s->grids[1][row].cells);
    }
    vterm_free(s->vterm);
    buf_free(&s->filtered);
    free(s);
}

void screen_write(struct screen *s, struct span output, uint64_t seq)
{
    struct span piece;

    s->seq = seq;
    while (output.len && span_take(&output, MIN(output.len, (size_t)PIECE_BYTES), &piece)) {
        buf_clear(&s->filtered);
        screen_filter_run(&s->filter, piece, &s->filtered);
        /* libvterm decodes into a buffer of a few thousand bytes: hand it whole characters. */
        for (size_t at = 0, end; at < s->filtered.len; at = end) {
            end = MIN(at + PIECE_BYTES / 2, s->filtered.len);
            while ((s->filtered.data[end] & 0xc0) == 0x80)
                end++;
            vterm_input_write(s->vterm, s->filtered.data + at, end - at);
        }
    }
}

static void command(struct screen *s, const char *sequence)
{
    vterm_input_write(s->vterm, sequence, strlen(sequence));
}

void screen_resize(struct screen *s, int rows, int columns)
{
    AUTO(buf_free) struct buf place = { 0 };
    VTermPos cursor;

    rows = clamp(rows, MIN_SIDE, SCREEN_MAX_SIDE);
    columns = clamp(columns, MIN_SIDE, SCREEN_MAX_SIDE);
    if (rows == s->rows && columns == s->columns)
        return;
    vterm_state_get_cursorpos(s->state, &cursor);
    for (; cursor.row >= rows; cursor.row--)
        scroll_up(s, 0, s->rows);
    for (int i = 0; i < 2 * SCREEN_MAX_SIDE; i++) {
        struct screen_line *line = &s->grids[i % 2][i / 2];

        line->len = i / 2 < rows ? MIN(line->len, columns) : 0;
    }
    /* libvterm fits only the cursor to a new size: drop margins, and let it fit the saved one. */
    command(s, "\033[?69h\033[s\033[?69l\033[r\0338");
    vterm_set_size(s->vterm, rows, columns);
    s->rows = rows;
    s->columns = columns;
    buf_printf(&place, "\0337\033[r\033[%d;%dH", cursor.row + 1, cursor.col + 1);
    command(s, place.data);
}

int screen_rows(const struct screen *s)
{
    return s->rows;
}

int screen_columns(const struct screen *s)
{
    return s->columns;
}

int screen_history(const struct screen *s)
{
    return s->history_count;
}

const struct screen_line *screen_line(const struct screen *s, int row)
{
    if (row >= 0)
        return &s->grid[row];
    return &s->history[(s->history_first + s->history_count + row) % SCREEN_MAX_HISTORY_LINES];
}

bool screen_cursor(const struct screen *s, int *row, int *column)
{
    VTermPos cursor;

    vterm_state_get_cursorpos(s->state, &cursor);
    *row = clamp(cursor.row, 0, s->rows - 1);
    *column = clamp(cursor.col, 0, s->columns - 1);
    return s->cursor_visible;
}

static void add_utf8(struct buf *out, uint32_t code)
{
    static const unsigned char leads[] = { 0, 0xc0, 0xe0, 0xf0 };
    int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    buf_add_char(out, (char)(leads[tail] | code >> (6 * tail)));
    while (tail--)
        buf_add_char(out, (char)(0x80 | (code >> (6 * tail) & 0x3f)));
}

void screen_line_text(const struct screen_line *line, struct buf *out)
{
    int len = line->len;

    while (len > 0 && line->cells[len - 1].chars[0] <= ' ')
        len--;
    for (int column = 0; column < len; column += line->cells[column].width) {
        const uint32_t *chars = line->cells[column].chars;

        add_utf8(out, chars[0] ? chars[0] : ' ');
        for (int i = 1; i < SCREEN_CELL_CHARS && chars[i]; i++)
            add_utf8(out, chars[i]);
    }
}
