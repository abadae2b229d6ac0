/* Resource use over time, as inline SVG. */
#include <math.h>

#include "base/mem.h"
#include "base/units.h"
#include "store/html/markup.h"

/* The plot's place within a picture of 520 by 150. */
enum {
    POINTS = 220,
    LEFT = 62,
    WIDTH = 452,
    TOP = 10,
    HEIGHT = 118,
};

enum unit {
    UNIT_PERCENT,
    UNIT_BYTES,
    UNIT_COUNT,
};

static const struct chart {
    const char *title;
    enum unit unit;
    enum event_field fields[2]; /* the second may be 0 */
    const char *legends[2];
} charts[] = {
    { "CPU", UNIT_PERCENT, { FIELD_CPU_US }, { "of one core" } },
    { "Memory", UNIT_BYTES, { FIELD_ANON_BYTES, FIELD_CACHE_BYTES }, { "programs", "page cache" } },
    { "Disk traffic so far",
      UNIT_BYTES,
      { FIELD_READ_BYTES, FIELD_WRITE_BYTES },
      { "read", "written" } },
    { "Processes", UNIT_COUNT, { FIELD_PROCESSES }, { "alive" } },
};

/* The highest values of the samples within one slice of the run. */
struct point {
    bool used;
    double at; /* the last one's time, as a part of the whole */
    double values[COUNT_OF(charts)][2];
};

static int gather(struct page *p, struct point *points, double whole_ns, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    double last_ns = 0, last_cpu_us = 0;
    struct event e;
    int rc = tape_events(p->tape, 1, &cursor, err);

    if (rc == 0)
        tape_cursor_only(cursor, EVENT_BIT(EV_USAGE));
    while (rc >= 0 && (rc = tape_next(cursor, &e, err)) > 0) {
        double ns = (double)((uint64_t)e.time_ns - (uint64_t)tape_start(p->tape)->started_ns);
        double at = MIN(ns / whole_ns, 1), cpu_us = (double)event_int(&e, FIELD_CPU_US);
        struct point *point = &points[(size_t)(at * (POINTS - 1))];
        double rate = ns > last_ns ? 1e5 * (cpu_us - last_cpu_us) / (ns - last_ns) : 0;

        point->used = true;
        point->at = at;
        for (size_t i = 0; i < 2 * COUNT_OF(charts); i++) {
            enum event_field field = charts[i / 2].fields[i % 2];
            double *value = &point->values[i / 2][i % 2];

            *value = MAX(*value, field == FIELD_CPU_US ? rate : (double)event_int(&e, field));
        }
        last_ns = ns;
        last_cpu_us = cpu_us;
    }
    return rc;
}

/* A round number, with a round half, that is at least `highest`. */
static double axis_top(enum unit unit, double highest)
{
    highest = MIN(highest, 1e18);
    if (unit == UNIT_BYTES)
        return exp2(ceil(log2(MAX(highest, 1024))));
    double step = unit == UNIT_PERCENT ? 100 : 2 * pow(10, floor(log10(MAX(highest / 2, 1))));

    return MAX(ceil(highest / step), 1) * step;
}

static void put_axes(struct page *p, enum unit unit, double top, double whole_ns)
{
    for (int i = 0; i <= 2; i++) {
        uint64_t value = (uint64_t)(top * i / 2);
        int y = TOP + HEIGHT - HEIGHT * i / 2;

        html(p, "<line x1=%d x2=%d y1=%d y2=%d /><text x=%d y=%d text-anchor=end>%t%m</text>", LEFT,
             LEFT + WIDTH, y, y, LEFT - 8, y + 4,
             unit == UNIT_BYTES && value ? format_size(value).text : format_count(value).text,
             unit == UNIT_PERCENT ? "%" : "");
        html(p, "<text x=%d y=%d text-anchor=%m>%t</text>", LEFT + WIDTH * i / 2, TOP + HEIGHT + 17,
             (const char *[]){ "start", "middle", "end" }[i],
             i ? format_duration((int64_t)(whole_ns * i / 2)).text : "0");
    }
}

/* A rate holds for the time before its sample, so it is drawn in steps; a level starts from zero.
 */
static void put_points(struct page *p, const struct point *points, size_t chart, int series,
                       double top, bool closed)
{
    double x = LEFT;

    if (closed || charts[chart].unit != UNIT_PERCENT)
        html(p, "%d,%d", LEFT, TOP + HEIGHT);
    for (const struct point *point = points; point < points + POINTS; point++) {
        double y = TOP + HEIGHT * (1 - MIN(point->values[chart][series] / top, 1));

        if (!point->used)
            continue;
        if (charts[chart].unit == UNIT_PERCENT)
            html(p, " %f,%f", x, y);
        x = LEFT + WIDTH * point->at;
        html(p, " %f,%f", x, y);
    }
    if (closed)
        html(p, " %f,%d", x, TOP + HEIGHT);
}

static void put_chart(struct page *p, const struct point *points, size_t index, double whole_ns)
{
    const struct chart *chart = &charts[index];
    int series_count = chart->fields[1] ? 2 : 1;
    double highest = 0;

    for (size_t i = 0; i < POINTS; i++)
        highest = MAX(highest, MAX(points[i].values[index][0], points[i].values[index][1]));
    double top = axis_top(chart->unit, highest);

    html(p, "<figure><figcaption><b>%m</b>", chart->title);
    for (int i = 0; i < series_count; i++)
        html(p, "<span class=s%d>%m</span>", i, chart->legends[i]);
    html(p, "</figcaption><svg viewBox='0 0 520 150' role=img aria-label='%m over time'>",
         chart->title);
    put_axes(p, chart->unit, top, whole_ns);
    for (int i = 0; i < 2 * series_count; i++) {
        html(p, "<%m class=s%d points='", i % 2 ? "polyline" : "polygon", i / 2);
        put_points(p, points, index, i / 2, top, i % 2 == 0);
        html(p, "'/>");
    }
    html(p, "</svg></figure>\n");
}

int html_charts(struct page *p, struct error *err)
{
    AUTO(mem_drop) struct point *points = mem_alloc(POINTS * sizeof(*points));
    double whole_ns = (double)MAX(tape_span_ns(p->tape), 1000);
    size_t used = 0;
    int rc = gather(p, points, whole_ns, err);

    if (rc < 0)
        return rc;
    for (size_t i = 0; i < POINTS; i++)
        used += points[i].used;
    if (used == 0) {
        html(p, "<p class=none>The run ended before its resource use was sampled.</p>");
        return 0;
    }
    html(p, "<div class=charts>");
    for (size_t i = 0; i < COUNT_OF(charts); i++)
        put_chart(p, points, i, whole_ns);
    html(p, "</div>%m",
         used == 1 ? "<p class=cut>The run was so short that it was sampled once.</p>" : "");
    return 0;
}
