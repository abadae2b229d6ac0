/* See list.h. */
#include "tui/list.h"

#include "base/mem.h"

enum {
    FAR = 1 << 30,
    MARGIN_ROWS = 2,
};

long list_distance(enum action action, int page_rows)
{
    long page = MAX(page_rows - 1, 1), half = MAX(page_rows / 2, 1);
    const long distances[] = {
        [ACT_UP] = -1,          [ACT_DOWN] = 1,        [ACT_PAGE_UP] = -page,
        [ACT_PAGE_DOWN] = page, [ACT_HALF_UP] = -half, [ACT_HALF_DOWN] = half,
        [ACT_FIRST] = -FAR,     [ACT_LAST] = FAR,
    };

    return action < COUNT_OF(distances) ? distances[action] : 0;
}

static size_t moved(size_t from, long distance, size_t count)
{
    return (size_t)MAX(MIN((long)from + distance, (long)count - 1), 0);
}

bool list_act(struct list *l, enum action action)
{
    long distance = list_distance(action, l->area.rows);

    l->selected = moved(l->selected, distance, l->count);
    if (labs(distance) > 1)
        l->top = moved(l->top, distance, l->count);
    return distance != 0;
}

long list_row_at(const struct list *l, int row, int column)
{
    size_t index = l->top + (size_t)(row - l->area.top);

    return rect_holds(l->area, row, column) && index < l->count ? (long)index : -1;
}

void list_place(struct list *l, struct rect area)
{
    long rows = MAX(area.rows, 1), margin = MIN((rows - 1) / 3, (long)MARGIN_ROWS);
    long selected = (long)moved(l->selected, 0, l->count), top = (long)l->top;

    /* After a jump, show what lies on both sides. */
    if (selected < top - 1 || selected > top + rows)
        top = selected - rows / 2;
    top = MAX(MIN(top, selected - margin), selected + margin + 1 - rows);
    l->top = (size_t)MAX(MIN(top, (long)l->count - rows), 0);
    l->selected = (size_t)selected;
    l->area = area;
}

void list_draw(struct list *l, struct rect area, list_row_fn *row, void *context)
{
    AUTO(buf_free) struct buf line = { 0 };

    list_place(l, area);
    for (int i = 0; i < area.rows && l->top + (size_t)i < l->count; i++) {
        bool selected = l->top + (size_t)i == l->selected;

        buf_clear(&line);
        buf_add_text(&line, selected ? HEADING "›" PLAIN : " ");
        row(context, l->top + (size_t)i, area.columns - 1, &line);
        draw_text(rect_row(area, i), buf_span(&line), selected ? GROUND_SELECTED : GROUND_NONE);
    }
}
