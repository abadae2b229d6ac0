/* Plays the job's terminal with its timing, on the whole display but for one line. */
#include <math.h>

#include "base/clock.h"
#include "base/units.h"
#include "tui/phrases.h"
#include "tui/views.h"

#define SEEK_NS (5 * NS_PER_S)

enum {
    FRAME_MS = 16,
    CLOCK_MS = 100, /* how often the time is redrawn while nothing is written */
    WIDE_COLUMNS = 110,
};

struct player {
    struct view view;
    struct tui_play options;
    bool keep_idle;
    int64_t position_ns;
    uint32_t stepped_to; /* events may share a time, so a step names its event */
    int64_t drawn_ns;    /* on the monotonic clock; 0 when time has stood still since */
    struct rect bar;
};

static bool at_end(const struct player *p, const struct run *r)
{
    return r->indexed && !run_is_live(r) && p->position_ns >= run_duration_ns(r);
}

static void seek(struct player *p, const struct run *r, int64_t position_ns)
{
    p->position_ns = MAX(MIN(position_ns, run_duration_ns(r)), 0);
    p->stepped_to = 0;
    p->drawn_ns = 0;
}

static void step_to(struct player *p, const struct run *r, uint32_t seq)
{
    seek(p, r, run_time_ns(r, seq));
    p->stepped_to = seq;
}

static uint32_t seq_now(const struct player *p, const struct run *r)
{
    return p->stepped_to ?: index_seq_at(&r->index, p->position_ns);
}

/* Moves time on, and gives the time of the next output, or of the end. */
static int64_t advance(struct player *p, const struct run *r)
{
    uint32_t seq = seq_now(p, r), next = (uint32_t)playback_after(r->playback, seq);
    int64_t last_ns = run_time_ns(r, (uint32_t)playback_before(r->playback, seq + 1));
    int64_t known_ns = r->indexed ? run_duration_ns(r) : run_time_ns(r, (uint32_t)r->index.count);
    int64_t next_ns = next ? run_time_ns(r, next) : known_ns, now_ns = clock_monotonic_ns();

    if (p->options.paused)
        return next_ns;
    int64_t position_ns = p->position_ns;

    if (p->drawn_ns)
        position_ns += (int64_t)((double)(now_ns - p->drawn_ns) * p->options.speed);
    if (!p->keep_idle && position_ns - last_ns >= p->options.idle_ns)
        position_ns = MAX(position_ns, next_ns);
    seek(p, r, MIN(position_ns, MAX(known_ns, p->position_ns)));
    p->drawn_ns = now_ns;
    return next_ns;
}

/* A screen that is larger than the display shows the part around its cursor. */
static void draw_screen(const struct screen *s, bool with_cursor, struct rect area)
{
    int row, column;
    bool visible = screen_cursor(s, &row, &column) && with_cursor;
    int top = MAX(row + 1 - area.rows, 0), left = MAX(column + 1 - area.columns, 0);

    for (int i = 0; i < area.rows && top + i < screen_rows(s); i++)
        draw_cells(rect_row(area, i), screen_line(s, top + i), left,
                   visible && top + i == row ? column : -1, GROUND_NONE);
}

static void draw_status(struct player *p, const struct run *r, struct rect area)
{
    static const enum action few[] = { ACT_PAUSE, ACT_HELP, ACT_BACK, ACT_NONE };
    static const enum action many[] = {
        ACT_PAUSE, ACT_EARLIER, ACT_LATER, ACT_FASTER, ACT_HELP, ACT_BACK, ACT_NONE,
    };
    AUTO(buf_free) struct buf left = { 0 }, right = { 0 };
    const struct run_end *end = tape_end(r->tape);

    buf_add_text(&left, HEADING " ");
    if (at_end(p, r))
        phrase_status(&left, end->status, end->exit_code, end->signal);
    else
        buf_add_text(&left, p->options.paused ? WARN "paused" : "playing");
    text_resize(&left, 0, MAX(text_measure(buf_span(&left)), 8), FIT_LEFT);
    buf_add_text(&left, BOLD);
    phrase_time(&left, p->position_ns, TIME_COLUMNS);
    buf_add_char(&left, ' ');
    buf_printf(&right, DIM " %s " PLAIN "%.4g×%s ", format_duration(run_duration_ns(r)).text,
               p->options.speed, p->keep_idle ? " with idle" : "");
    keys_hints(&right, area.columns >= WIDE_COLUMNS ? many : few, true, area.columns * 2 / 3);
    p->bar = rect_inset(area, 0, text_measure(buf_span(&left)));
    p->bar.columns -= text_measure(buf_span(&right));
    int done = run_column_of(r, p->position_ns, p->bar.columns);

    for (int column = 0; column < p->bar.columns; column++)
        buf_add_text(&left, column <= done ? ACCENT "━" : DIM "─");
    draw_ends(area, buf_span(&left), buf_span(&right), GROUND_BAR);
}

static void draw(struct view *v, struct ui *ui, struct rect area)
{
    struct player *p = (struct player *)v;
    struct run *r = ui->run;
    struct rect status = rect_row(area, area.rows - 1);

    if (p->options.from_seq && (r->indexed || r->index.count >= p->options.from_seq)) {
        step_to(p, r, (uint32_t)MIN((size_t)p->options.from_seq, r->index.count));
        p->options.from_seq = 0;
    }
    int64_t next_ns = p->options.from_seq ? 0 : advance(p, r);
    double wait_ms = (double)(next_ns - p->position_ns) / p->options.speed / NS_PER_MS;

    area.rows--;
    run_go(r, seq_now(p, r));
    playback_fit(r->playback, area.rows, area.columns);
    if (!playback_seek(r->playback, seq_now(p, r), ui_slice_end_ns()))
        ui_again(ui, 0);
    else if (!p->options.paused && !at_end(p, r))
        ui_again(ui, (int64_t)fmin(fmax(wait_ms, FRAME_MS), CLOCK_MS));
    draw_screen(playback_screen(r->playback), tape_start(r->tape)->terminal, area);
    draw_status(p, r, status);
}

static bool change_position(struct player *p, struct run *r, enum action action)
{
    uint64_t seq = seq_now(p, r);
    int64_t notch_ns = run_duration_ns(r) / MAX(p->bar.columns, 1) + 1;

    if (action == ACT_EARLIER || action == ACT_LATER) {
        seek(p, r, p->position_ns + (action == ACT_LATER ? SEEK_NS : -SEEK_NS));
    } else if (action == ACT_SCRUB_BACK || action == ACT_SCRUB_ON) {
        seek(p, r, p->position_ns + (action == ACT_SCRUB_ON ? notch_ns : -notch_ns));
    } else if (action == ACT_START || action == ACT_FIRST) {
        seek(p, r, 0);
    } else if (action == ACT_END || action == ACT_LAST) {
        seek(p, r, INT64_MAX);
    } else if (action == ACT_STEP_BACK || action == ACT_STEP_ON) {
        seq = action == ACT_STEP_ON
                  ? playback_after(r->playback, seq) ?: seq
                  : playback_before(r->playback, playback_before(r->playback, seq + 1));
        step_to(p, r, (uint32_t)seq);
        p->options.paused = true;
    } else {
        return false;
    }
    return true;
}

static bool act(struct view *v, struct ui *ui, enum action action)
{
    struct player *p = (struct player *)v;

    if (action == ACT_PAUSE && at_end(p, ui->run)) {
        seek(p, ui->run, 0);
        p->options.paused = false;
    } else if (action == ACT_PAUSE) {
        p->options.paused = !p->options.paused;
    } else if (action == ACT_FASTER || action == ACT_SLOWER) {
        p->options.speed *= action == ACT_FASTER ? 2 : 0.5;
        p->options.speed = fmin(fmax(p->options.speed, TUI_MIN_SPEED), TUI_MAX_SPEED);
    } else if (action == ACT_SKIP_IDLE) {
        p->keep_idle = !p->keep_idle;
    } else if (!change_position(p, ui->run, action)) {
        /* Time stands still behind the help. */
        p->drawn_ns = action == ACT_HELP ? 0 : p->drawn_ns;
        return false;
    }
    p->drawn_ns = 0;
    return true;
}

static void click(struct view *v, struct ui *ui, int row, int column)
{
    struct player *p = (struct player *)v;

    if (rect_holds(p->bar, row, column))
        seek(p, ui->run, run_column_end_ns(ui->run, column - p->bar.left, p->bar.columns));
}

struct view *player_view(const struct tui_play *options)
{
    static const enum action hints[] = { ACT_NONE };
    static const struct view_ops ops = { hints, draw, act, click, .plays = true };
    static const struct tui_play defaults = TUI_PLAY_DEFAULTS;
    struct player *p = mem_alloc(sizeof(*p));

    *p = (struct player){ .view.ops = &ops, .options = *options, .keep_idle = !options->idle_ns };
    p->options.idle_ns = options->idle_ns ?: defaults.idle_ns;
    return &p->view;
}
