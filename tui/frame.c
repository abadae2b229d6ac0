/* See frame.h. */
#include "tui/frame.h"

#include "base/units.h"
#include "tui/display.h"
#include "tui/phrases.h"
#include "tui/scrubber.h"

enum {
    MIN_ROWS = 8,
    MIN_COLUMNS = 30,
    FULL_TABS_COLUMNS = 79,
    SHORT_ID_LEN = 8,
    MAX_BANNER_ROWS = 3,
};

static const char *const tab_names[TAB_COUNT] = {
    "Overview", "Timeline", "Processes", "Files", "Network", "Terminal", "Charts",
};

static void add_tab(struct buf *out, const struct ui *ui, enum tab tab)
{
    bool open = tab == ui->tab;

    buf_printf(out, "%s %d ", open ? CHOSEN : HEADING, tab + 1);
    if (open || ui->tab_bar.columns >= FULL_TABS_COLUMNS)
        buf_printf(out, "%s%s ", open ? CHOSEN : PLAIN, tab_names[tab]);
}

enum tab frame_tab_at(const struct ui *ui, int column)
{
    AUTO(buf_free) struct buf line = { 0 };

    for (enum tab tab = 0; tab < TAB_COUNT; tab++) {
        add_tab(&line, ui, tab);
        if (column < text_measure(buf_span(&line)))
            return tab;
    }
    return ui->tab;
}

static void draw_title(const struct run *r, struct rect area)
{
    AUTO(buf_free) struct buf left = { 0 }, right = { 0 };
    const struct run_start *start = tape_start(r->tape);
    const struct run_end *end = tape_end(r->tape);

    buf_add_text(&left, HEADING " sandtape " DIM);
    text_job(&left, span_from(start->id, strnlen(start->id, SHORT_ID_LEN)));
    buf_add_text(&left, BOLD " ");
    text_argv(&left, text_head(buf_span(&start->argv)));
    buf_add_text(&right, "  ");
    phrase_status(&right, end->status, end->exit_code, end->signal);
    buf_add_text(&right, DIM " · ");
    if (!r->indexed && !run_is_live(r))
        buf_printf(&right, "reading %d%%",
                   (int)(100.0 * (double)r->read_to / ((double)tape_event_count(r->tape) + 1)));
    else
        phrase_seal(&right, tape_citation(r->tape), r->index.gaps.count,
                    r->damage   ? VERIFY_ALTERED
                    : r->report ? (int)r->report->verdict
                                : UNVERIFIED);
    buf_add_char(&right, ' ');
    draw_ends(area, buf_span(&left), buf_span(&right), GROUND_BAR);
}

/* Draws what a reader must know before trusting the tape, and gives the area that is left. */
static struct rect draw_banners(struct run *r, struct rect area)
{
    AUTO(buf_free) struct buf text = { 0 }, line = { 0 };
    struct span rest, each;

    phrase_warnings(&text, r);
    rest = buf_span(&text);
    for (int i = 0; i < MAX_BANNER_ROWS && span_split(&rest, '\n', &each); i++) {
        buf_clear(&line);
        buf_add_span(&line, each);
        text_resize(&line, 0, area.columns, FIT_LEFT);
        draw_text(area, buf_span(&line), GROUND_NONE);
        area = rect_inset(area, 1, 0);
    }
    return area;
}

static struct rect draw_run_frame(struct ui *ui, struct rect area)
{
    AUTO(buf_free) struct buf tabs = { 0 };

    draw_title(ui->run, area);
    ui->tab_bar = rect_row(area, 1);
    for (enum tab tab = 0; tab < TAB_COUNT; tab++)
        add_tab(&tabs, ui, tab);
    draw_text(ui->tab_bar, buf_span(&tabs), GROUND_NONE);
    area = draw_banners(ui->run, rect_inset(area, 2, 0));
    area.rows -= SCRUBBER_ROWS;
    ui->scrubber = (struct rect){ area.top + area.rows, 0, SCRUBBER_ROWS, area.columns };
    return area;
}

static void add_search_state(struct buf *out, struct ui *ui)
{
    const struct run *r = ui->run;

    if (!r || ui_top(ui)->ops->search || !r->search.query.len)
        return;
    buf_add_text(out, DIM " ");
    text_counted(out, r->search.matches.count, "match", "matches");
    buf_add_text(out, run_is_busy(r) ? " so far " : " ");
}

/* Returns the column where typing goes on. */
static int draw_bottom(struct ui *ui, struct rect area)
{

    static const enum action filtered[] = { ACT_NEXT_MATCH, ACT_CANCEL, ACT_NONE };
    bool outermost = !ui->depth && !(ui->run && ui->runs);
    const enum action always[] = { ACT_HELP, outermost ? ACT_QUIT : ACT_BACK, ACT_NONE };
    AUTO(buf_free) struct buf left = { 0 }, right = { 0 };
    bool searching = ui->typing || (ui_query(ui).len && (!ui->depth || ui_top(ui)->ops->search));

    if (ui->message.len && !ui->typing) {
        buf_printf(&left, " %s", ui->message.data);
    } else if (searching) {
        buf_add_text(&left, HEADING " /" BOLD);
        text_escaped(&left, ui_query(ui));
        add_search_state(&right, ui);
        if (ui->message.len)
            buf_printf(&right, " %s ", ui->message.data);
        if (!ui->typing)
            keys_hints(&right, filtered, false, area.columns);
    } else {
        keys_hints(&right, always, false, area.columns);
        keys_hints(&left, ui_top(ui)->ops->hints, false,
                   area.columns - text_measure(buf_span(&right)));
    }
    draw_ends(area, buf_span(&left), buf_span(&right), GROUND_NONE);
    return text_measure(buf_span(&left));
}

void frame_draw(struct ui *ui)
{
    struct rect whole = display_begin(), area = whole;
    struct view *v = ui_top(ui);

    ui->tab_bar = ui->scrubber = (struct rect){ 0 };
    if (whole.rows < MIN_ROWS || whole.columns < MIN_COLUMNS) {
        draw_notice(whole, "Too small");
        display_show(-1, 0);
        return;
    }
    if (v->ops->plays) {
        v->ops->draw(v, ui, draw_banners(ui->run, whole));
        display_show(-1, 0);
        return;
    }
    area.rows--;
    if (ui->run && !ui->only_plays)
        area = draw_run_frame(ui, area);
    draw_mark(ui_query(ui));
    v->ops->draw(v, ui, area);
    draw_mark(span_of(""));
    if (ui->scrubber.rows)
        scrubber_draw(ui->run, ui->scrubber);
    int column = draw_bottom(ui, rect_row(whole, whole.rows - 1));

    display_show(ui->typing ? whole.rows - 1 : -1, column);
}
