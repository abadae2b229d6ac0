/* See scrubber.h. It costs a few binary searches for each column, however long the run. */
#include "tui/scrubber.h"

#include <math.h>

#include "base/units.h"
#include "tui/phrases.h"

const char *scrubber_bar(int eighths)
{
    static const char *const bars[] = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };

    return bars[MAX(MIN(eighths, 8), 0)];
}

/* The last event in or before a column. */
static uint32_t last_of(const struct run *r, int column, int columns)
{
    return column < 0 ? 0 : index_seq_at(&r->index, run_column_end_ns(r, column, columns));
}

static uint32_t first_among(const struct seqs *list, uint32_t after, uint32_t last)
{
    uint32_t seq = seqs_next(list, after, 1);

    return seq <= last ? seq : 0;
}

/* A denial that has to share its column moves down, in place of the bar. */
static void add_column(struct buf *marks, struct buf *bars, const struct run *r, uint32_t after,
                       uint32_t last, bool cursor, const char *bar)
{
    bool failure = first_among(&r->index.failures, after, last);
    bool denial = first_among(&r->index.denials, after, last);

    if (cursor)
        buf_add_text(marks, failure ? BAD "▼" : BOLD "▼");
    else if (failure || denial)
        buf_add_text(marks, failure ? BAD "✗" : WARN "!");
    else
        buf_add_text(marks, first_among(&r->search.matches, after, last) ? ACCENT "●" : DIM "─");
    buf_add_text(bars, denial && (failure || cursor) ? WARN "!" : bar);
}

void scrubber_draw(const struct run *r, struct rect area)
{
    AUTO(buf_free) struct buf marks = { 0 }, bars = { 0 };
    int columns = scrubber_track(area).columns;
    int cursor = run_column_of(r, run_now_ns(r), columns);
    uint32_t busiest = 1;

    for (int column = 0; column < columns; column++)
        busiest = MAX(busiest, last_of(r, column, columns) - last_of(r, column - 1, columns));
    buf_add_text(&marks, DIM "─");
    buf_add_char(&bars, ' ');
    for (int column = 0; column < columns; column++) {
        uint32_t after = last_of(r, column - 1, columns), last = last_of(r, column, columns);

        buf_add_text(&bars, column <= cursor ? ACCENT : DIM);
        add_column(&marks, &bars, r, after, last, column == cursor,
                   scrubber_bar((int)ceil(7 * sqrt((double)(last - after) / busiest))));
    }
    buf_add_text(&marks, BOLD " ");
    phrase_time(&marks, run_now_ns(r), 0);
    buf_add_text(&marks, DIM " / ");
    phrase_time(&marks, run_duration_ns(r), 0);
    buf_printf(&bars, DIM " event " PLAIN "%s", format_count(r->cursor).text);
    draw_text(rect_row(area, 0), buf_span(&marks), GROUND_NONE);
    draw_text(rect_row(area, 1), buf_span(&bars), GROUND_NONE);
}

/* A click on a mark goes to what it marks. */
void scrubber_click(struct run *r, struct rect area, int column)
{
    struct rect track = scrubber_track(area);

    column -= track.left;
    if (column >= track.columns)
        return;
    uint32_t after = last_of(r, column - 1, track.columns),
             last = last_of(r, column, track.columns);
    uint32_t seq = first_among(&r->index.failures, after, last);

    seq = seq ?: first_among(&r->index.denials, after, last);
    run_go(r, seq ?: first_among(&r->search.matches, after, last) ?: last);
}

void scrubber_step(struct run *r, struct rect area, int direction)
{
    int columns = scrubber_track(area).columns;
    int column = run_column_of(r, run_time_ns(r, r->cursor), columns);

    if (direction > 0)
        run_go(r, last_of(r, column, columns) + 1);
    else
        run_go(r, last_of(r, column - 1, columns));
}
