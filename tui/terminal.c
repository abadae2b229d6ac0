/* Tab 6: the job's terminal at the time cursor, with what had scrolled off above it. */
#include "tui/list.h"
#include "tui/phrases.h"
#include "tui/views.h"

enum {
    GUTTER_COLUMNS = TIME_COLUMNS + 2,
    PAN_COLUMNS = 8,
};

struct terminal {
    struct view view;
    struct list list; /* of lines, from the oldest in history */
    uint32_t cursor;  /* that the selection has followed */
    int first_column;
    bool arrived;
};

static const struct screen_line *line_at(const struct screen *s, size_t index)
{
    return screen_line(s, (int)index - screen_history(s));
}

/* The lines up to the last one that is in use, and the last of them that the latest event wrote. */
static void measure(const struct screen *s, bool with_cursor, size_t *count, size_t *newest)
{
    int row = screen_rows(s) - 1, cursor_row, cursor_column;

    if (!screen_cursor(s, &cursor_row, &cursor_column) || !with_cursor)
        cursor_row = -1;
    while (row > cursor_row && !screen_line(s, row)->len)
        row--;
    *count = (size_t)screen_history(s) + (size_t)(row + 1);
    *newest = 0;
    for (size_t i = 0; i < *count; i++) {
        if (line_at(s, i)->seq >= line_at(s, *newest)->seq)
            *newest = i;
    }
}

/* Among the lines that one event wrote, prefers the one that the search found. */
static size_t line_with(const struct screen *s, size_t newest, struct span query)
{
    AUTO(buf_free) struct buf text = { 0 };

    for (size_t i = newest + 1; query.len && i-- > 0;) {
        if (line_at(s, i)->len && line_at(s, i)->seq != line_at(s, newest)->seq)
            break;
        buf_clear(&text);
        screen_line_text(line_at(s, i), &text);
        if (text_find(buf_span(&text), query))
            return i;
    }
    return newest;
}

static void draw_gutter(struct run *r, struct rect area, const struct screen_line *line,
                        bool selected)
{
    AUTO(buf_free) struct buf text = { 0 };
    const struct moment *m = index_moment(&r->index, (uint32_t)line->seq);

    buf_add_text(&text, selected ? HEADING "›" DIM : DIM " ");
    if (line->seq)
        phrase_time(&text, m->time_ns, TIME_COLUMNS - 1);
    text_resize(&text, 0, TIME_COLUMNS, FIT_LEFT);
    buf_add_text(&text, m->kind == EV_IO_STDERR ? WARN "│" : DIM "│");
    area.columns = GUTTER_COLUMNS;
    draw_text(area, buf_span(&text), selected ? GROUND_SELECTED : GROUND_NONE);
}

static void draw_lines(struct terminal *t, struct run *r, const struct screen *s, struct rect area)
{
    int gutter = area.columns >= screen_columns(s) + GUTTER_COLUMNS ? GUTTER_COLUMNS : 0;
    int cursor_row, cursor_column;
    bool cursor = screen_cursor(s, &cursor_row, &cursor_column) && tape_start(r->tape)->terminal;

    t->first_column = MAX(MIN(t->first_column, screen_columns(s) - area.columns), 0);
    for (size_t i = t->list.top; i < MIN(t->list.top + (size_t)area.rows, t->list.count); i++) {
        struct rect place = rect_row(area, (int)(i - t->list.top));
        bool selected = i == t->list.selected;

        if (gutter)
            draw_gutter(r, place, line_at(s, i), selected);
        draw_cells(rect_inset(place, 0, gutter), line_at(s, i), t->first_column,
                   cursor && (int)i - screen_history(s) == cursor_row ? cursor_column : -1,
                   selected ? GROUND_SELECTED : GROUND_NONE);
    }
}

static void draw(struct view *v, struct ui *ui, struct rect area)
{
    struct terminal *t = (struct terminal *)v;
    AUTO(buf_free) struct buf note = { 0 };
    struct run *r = ui->run;
    size_t newest, before = t->list.count;

    playback_fit(r->playback, area.rows - 1, area.columns - GUTTER_COLUMNS);
    bool arrived = playback_seek(r->playback, r->cursor, ui_slice_end_ns());
    const struct screen *s = playback_screen(r->playback);

    measure(s, tape_start(r->tape)->terminal, &t->list.count, &newest);
    if (t->cursor != r->cursor || !t->arrived || before != t->list.count) {
        t->list.selected = line_with(s, newest, buf_span(&r->search.query));
        t->list.top = t->list.count - MIN(t->list.count, (size_t)area.rows - 1);
    }
    t->cursor = r->cursor;
    t->arrived = arrived;
    if (!arrived) {
        ui_again(ui, 0);
        buf_add_text(&note, "catching up…");
    } else if (playback_is_partial(r->playback) || screen_history(s) == SCREEN_MAX_HISTORY_LINES) {
        buf_add_text(&note, "go back in time for earlier output");
    } else if (tape_start(r->tape)->terminal) {
        buf_printf(&note, "%d×%d%s", screen_columns(s), screen_rows(s),
                   screen_columns(s) > area.columns ? ", < and > pan" : "");
    }
    draw_rule(area, span_of(""), buf_span(&note));
    area = rect_inset(area, 1, 0);
    list_place(&t->list, area);
    draw_lines(t, r, s, area);
    if (!t->list.count && arrived)
        draw_notice(area, playback_after(r->playback, r->cursor) ? DIM
                              "No output yet at this moment."
                                                                 : DIM "No output.");
}

/* A blank line belongs to the nearest written one above it. */
static uint32_t selected_seq(const struct terminal *t, const struct run *r)
{
    const struct screen *s = playback_screen(r->playback);

    for (size_t i = MIN(t->list.selected + 1, t->list.count); i-- > 0;) {
        if ((int)i < screen_history(s) + screen_rows(s) && line_at(s, i)->seq)
            return (uint32_t)line_at(s, i)->seq;
    }
    return 0;
}

static bool act(struct view *v, struct ui *ui, enum action action)
{
    struct terminal *t = (struct terminal *)v;
    struct run *r = ui->run;

    if (action == ACT_OPEN || action == ACT_TO_TIMELINE)
        ui_follow_link(ui, (struct link){ selected_seq(t, r), TAB_TIMELINE });
    else if (action == ACT_EARLIER)
        run_go(r,
               (uint32_t)playback_before(r->playback, playback_before(r->playback, r->cursor + 1)));
    else if (action == ACT_LATER)
        run_go(r, (uint32_t)playback_after(r->playback, r->cursor) ?: r->cursor);
    else if (action == ACT_PAN_LEFT || action == ACT_PAN_RIGHT)
        t->first_column += action == ACT_PAN_RIGHT ? PAN_COLUMNS : -PAN_COLUMNS;
    else
        return list_act(&t->list, action);
    return true;
}

static void click(struct view *v, struct ui *ui, int row, int column)
{
    struct terminal *t = (struct terminal *)v;
    long clicked = list_row_at(&t->list, row, column);

    if (clicked >= 0 && (size_t)clicked == t->list.selected)
        act(v, ui, ACT_OPEN);
    else if (clicked >= 0)
        t->list.selected = (size_t)clicked;
}

struct view *terminal_view(void)
{
    static const enum action hints[] = {
        ACT_TO_TIMELINE,  ACT_EARLIER, ACT_LATER,    ACT_PLAY,
        ACT_NEXT_FAILURE, ACT_SEARCH,  ACT_SCRUB_ON, ACT_NONE,
    };
    static const struct view_ops ops = { hints, draw, act, click, NULL, NULL, false };
    struct terminal *t = mem_alloc(sizeof(*t));

    t->view.ops = &ops;
    return &t->view;
}
