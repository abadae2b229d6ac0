/* See table.h. */
#include "tui/table.h"

enum {
    SIDE_BY_SIDE_COLUMNS = 170,
    MIN_SPLIT_ROWS = 12,
    MIN_LIST_ROWS = 6,
};

struct table {
    struct view view;
    struct view_ops view_ops;
    const struct table_ops *ops;
    struct run *run;
    struct seqs items;
    struct list list;
    unsigned revision;
    uint32_t cursor; /* that the selection has followed */
};

static uint32_t selected_item(const struct table *t)
{
    return t->list.selected < t->items.count ? t->items.items[t->list.selected] : 0;
}

static void select_item(struct table *t, uint32_t item)
{
    for (size_t row = 0; item && row < t->items.count; row++) {
        if (t->items.items[row] == item) {
            t->list.selected = row;
            return;
        }
    }
}

static void catch_up(struct table *t, struct run *r)
{
    uint32_t item = selected_item(t), cursor = r->following ? 0 : r->cursor;

    t->run = r;
    if (t->revision != r->revision) {
        seqs_free(&t->items);
        t->ops->fill(r, &t->items);
        t->list.count = t->items.count;
        t->list.selected = 0;
        select_item(t, item);
    }
    if (t->ops->in_time && !(r->following && r->search.query.len))
        t->list.selected = MAX(seqs_through(&t->items, r->cursor), (size_t)1) - 1;
    else if (t->ops->in_time)
        t->list.selected = 0;
    else if (cursor != t->cursor)
        select_item(t, t->ops->item_of(index_moment(&r->index, cursor)));
    t->revision = r->revision;
    t->cursor = cursor;
}

struct rect table_split(struct rect *area, size_t rows_wanted, struct span title)
{
    struct rect pane = *area;

    if (area->columns >= SIDE_BY_SIDE_COLUMNS) {
        area->columns -= MAX(area->columns * 2 / 5, 80);
        pane = rect_inset(pane, 0, area->columns);
        for (int row = 0; row < pane.rows; row++)
            draw_text(rect_row(pane, row), span_of(row ? DIM "│" : DIM "┌"), GROUND_NONE);
        pane = rect_inset(pane, 0, 1);
    } else if (area->rows >= MIN_SPLIT_ROWS) {
        area->rows = (int)MIN(rows_wanted, (size_t)(area->rows - 3 - area->rows / 5));
        pane = rect_inset(pane, area->rows, 0);
    } else {
        pane.rows = 0;
    }
    draw_rule(pane, title, span_of(""));
    return rect_inset(pane, 1, 0);
}

static void add_row(void *context, size_t row, int width, struct buf *out)
{
    struct table *t = context;

    t->ops->row(t->run, &t->items, row, width, out);
}

static void draw(struct view *v, struct ui *ui, struct rect area)
{
    struct table *t = (struct table *)v;
    AUTO(buf_free) struct buf heading = { 0 }, title = { 0 };
    AUTO(document_free) struct document preview = { 0 };
    struct run *r = ui->run;

    catch_up(t, r);
    if (!t->items.count) {
        draw_notice(area, run_is_busy(r)        ? DIM "Reading…"
                          : r->search.query.len ? DIM "Nothing here matches."
                                                : t->ops->empty);
        return;
    }
    t->ops->preview(r, selected_item(t), &title, &preview.text);
    document_draw(&preview, table_split(&area, MAX(t->items.count + 1, (size_t)MIN_LIST_ROWS),
                                        buf_span(&title)));
    buf_add_text(&heading, DIM " ");
    t->ops->heading(area.columns - 1, &heading);
    draw_text(area, buf_span(&heading), GROUND_NONE);
    list_draw(&t->list, rect_inset(area, 1, 0), add_row, t);
}

static void go_to_selection(struct table *t)
{
    if (t->ops->in_time)
        run_go(t->run, selected_item(t));
}

static bool act(struct view *v, struct ui *ui, enum action action)
{
    struct table *t = (struct table *)v;
    struct run *r = ui->run;

    catch_up(t, r);
    if (!t->items.count)
        return false;
    if (t->ops->in_time && (action == ACT_EARLIER || action == ACT_LATER)) {
        run_go(r, seqs_next(&t->items, r->cursor, action == ACT_LATER ? 1 : -1) ?: r->cursor);
        return true;
    }
    if (list_act(&t->list, action) || action == ACT_PICK) {
        go_to_selection(t);
        return true;
    }
    if (action == ACT_OPEN || action == ACT_TO_TIMELINE)
        go_to_selection(t);
    return t->ops->act(ui, &t->items, t->list.selected, action);
}

static void click(struct view *v, struct ui *ui, int row, int column)
{
    struct table *t = (struct table *)v;
    long clicked = list_row_at(&t->list, row, column);

    if (clicked < 0)
        return;
    if ((size_t)clicked == t->list.selected) {
        act(v, ui, ACT_OPEN);
        return;
    }
    t->list.selected = (size_t)clicked;
    go_to_selection(t);
}

static void release(struct view *v)
{
    seqs_free(&((struct table *)v)->items);
}

struct view *table_view(const struct table_ops *ops)
{
    struct table *t = mem_alloc(sizeof(*t));

    t->view_ops = (struct view_ops){ ops->hints, draw, act, click, .release = release };
    t->view.ops = &t->view_ops;
    t->ops = ops;
    return &t->view;
}
