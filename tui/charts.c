/* Tab 7: resource use over the run, lined up with the scrubber. */
#include <math.h>

#include "base/clock.h"
#include "base/units.h"
#include "tui/scrubber.h"
#include "tui/views.h"

enum unit {
    UNIT_PERCENT,
    UNIT_BYTES,
    UNIT_BYTES_A_SECOND,
    UNIT_COUNT,
};

struct series {
    const char *name; /* NULL for none */
    const char *style;
    enum counter counter;
};

/* The second series is stacked on the first. The first charts are kept when rows are few. */
static const struct chart {
    const char *title;
    enum unit unit;
    struct series series[2];
} charts[] = {
    { "CPU", UNIT_PERCENT, { { "now", GOOD, COUNTER_CPU_US } } },
    { "Memory",
      UNIT_BYTES,
      { { "anon", ACCENT, COUNTER_ANON_BYTES }, { "cache", WARN, COUNTER_CACHE_BYTES } } },
    { "I/O",
      UNIT_BYTES_A_SECOND,
      { { "read", ACCENT, COUNTER_READ_BYTES }, { "write", NET, COUNTER_WRITE_BYTES } } },
    { "Processes", UNIT_COUNT, { { "now", DIM, COUNTER_PROCESSES } } },
    { "Disk", UNIT_BYTES, { { "used", NET, COUNTER_DISK_BYTES } } },
};

enum {
    MIN_CHART_ROWS = 4
};

struct reading {
    double values[2];
};

static double total(struct reading reading)
{
    return reading.values[0] + reading.values[1];
}

/* A sample speaks for the time since the one before it. Counters that only grow become rates. */
static struct reading read_sample(const struct chart *c, const struct index *x, size_t i)
{
    static const struct sample start;
    const struct sample *now = &x->samples[i], *before = i ? now - 1 : &start;
    double seconds = (double)MAX(now->time_ns - before->time_ns, NS_PER_MS) / NS_PER_S;
    struct reading reading = { 0 };

    for (size_t s = 0; s < 2 && c->series[s].name; s++) {
        double value = (double)now->values[c->series[s].counter];

        if (c->unit == UNIT_PERCENT || c->unit == UNIT_BYTES_A_SECOND)
            value = fmax(value - (double)before->values[c->series[s].counter], 0) / seconds;
        reading.values[s] = c->unit == UNIT_PERCENT ? value / 1e4 : value;
    }
    return reading;
}

/* Each column gets its highest reading. Returns the highest of all. */
static double read_columns(const struct chart *c, const struct run *r, struct reading *columns,
                           int count, struct reading *at_cursor)
{
    const struct index *x = &r->index;
    int64_t now_ns = run_now_ns(r);
    double peak = 0;

    for (size_t i = 0; i < x->sample_count; i++) {
        struct reading reading = read_sample(c, x, i);
        int64_t from_ns = i ? x->samples[i - 1].time_ns : -1;
        int last = run_column_of(r, x->samples[i].time_ns, count);

        for (int column = MIN(run_column_of(r, from_ns, count) + (i > 0), last); column <= last;
             column++) {
            if (total(reading) >= total(columns[column]))
                columns[column] = reading;
        }
        if (from_ns < now_ns)
            *at_cursor = reading;
        peak = fmax(peak, total(reading));
    }
    return peak;
}

static void add_amount(struct buf *out, enum unit unit, double value)
{
    if (unit == UNIT_PERCENT || unit == UNIT_COUNT)
        buf_printf(out, unit == UNIT_PERCENT ? "%.0f%%" : "%.0f", value);
    else
        buf_printf(out, "%s%s", format_size((uint64_t)fmin(value, 1e18)).text,
                   unit == UNIT_BYTES ? "" : "/s");
}

/* One character of a bar; `level` counts rows from the bottom. */
static void add_cell(struct buf *out, const struct chart *c, struct reading reading,
                     double eighths_per_unit, int level, bool cursor)
{
    int eighths = (int)ceil(total(reading) * eighths_per_unit - 1e-9) - 8 * level;
    double lower = reading.values[0] * eighths_per_unit - 8 * level;
    bool upper = c->series[1].name && reading.values[1] > 0 && lower < MIN(eighths, 8) / 2.0;

    if (cursor)
        buf_printf(out, BOLD "%s", eighths > 0 ? scrubber_bar(eighths) : "│");
    else
        buf_printf(out, "%s%s", c->series[upper].style, scrubber_bar(eighths));
}

static void draw_chart(const struct chart *c, const struct run *r, struct rect area)
{
    AUTO(buf_free) struct buf line = { 0 }, note = { 0 };
    int count = scrubber_track(area).columns, rows = area.rows - 1;
    int cursor = run_column_of(r, run_now_ns(r), count);
    AUTO(mem_drop) struct reading *columns = mem_alloc((size_t)count * sizeof(*columns));
    struct reading now = { 0 };
    double peak = read_columns(c, r, columns, count, &now);
    double top = fmax(peak, c->unit == UNIT_PERCENT ? 100 : 1);

    buf_printf(&line, BOLD "%s", c->title);
    buf_add_text(&note, "peak ");
    add_amount(&note, c->unit, peak);
    draw_rule(area, buf_span(&line), buf_span(&note));
    for (int row = 0; row < rows; row++) {
        buf_clear(&line);
        buf_add_char(&line, ' ');
        for (int column = 0; column < count; column++)
            add_cell(&line, c, columns[column], 8 * rows / top, rows - 1 - row, column == cursor);
        if (row < 2 && c->series[row].name) {
            buf_printf(&line, "%s %-6s" BOLD, c->series[row].style, c->series[row].name);
            add_amount(&line, c->unit, now.values[row]);
        }
        draw_text(rect_row(area, row + 1), buf_span(&line), GROUND_NONE);
    }
}

static void draw(struct view *v, struct ui *ui, struct rect area)
{
    int shown = MAX(MIN(area.rows / MIN_CHART_ROWS, (int)COUNT_OF(charts)), 1);

    (void)v;
    if (!ui->run->index.sample_count) {
        draw_notice(area, DIM "No resource use was sampled.");
        return;
    }
    for (int i = 0; i < shown; i++) {
        struct rect part = area;

        part.rows = (area.rows + shown - i - 1) / (shown - i);
        draw_chart(&charts[i], ui->run, part);
        area = rect_inset(area, part.rows, 0);
    }
}

static bool act(struct view *v, struct ui *ui, enum action action)
{
    (void)v;
    if (action != ACT_EARLIER && action != ACT_LATER)
        return false;
    scrubber_step(ui->run, ui->scrubber, action == ACT_LATER ? 1 : -1);
    return true;
}

static void click(struct view *v, struct ui *ui, int row, int column)
{
    (void)v, (void)row;
    scrubber_click(ui->run, ui->scrubber, column);
}

struct view *charts_view(void)
{
    static const enum action hints[] = {
        ACT_EARLIER, ACT_LATER, ACT_TO_TIMELINE, ACT_NEXT_FAILURE, ACT_NEXT_DENIAL, ACT_NONE,
    };
    static const struct view_ops ops = { hints, draw, act, click, NULL, NULL, false };
    struct view *v = mem_alloc(sizeof(*v));

    v->ops = &ops;
    return v;
}
