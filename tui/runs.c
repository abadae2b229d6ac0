/* The list of runs. */
#include "base/clock.h"
#include "base/units.h"
#include "tui/commands.h"
#include "tui/list.h"
#include "tui/phrases.h"
#include "tui/run_list.h"
#include "tui/views.h"

enum column {
    COLUMN_RUN,
    COLUMN_STATUS,
    COLUMN_COMMAND,
    COLUMN_PRINCIPAL,
    COLUMN_LABELS,
    COLUMN_AGE,
    COLUMN_TOOK,
    COLUMN_CHANGES,
    COLUMN_DENIALS,
    COLUMN_SEAL,
    COLUMN_COUNT,
};

enum {
    PANE_ROWS = 4,
    POLL_MS = 250,
    WIDE_COLUMNS = 110,
};

static const struct {
    const char *heading;
    int narrow, wide; /* the command takes what is left */
    enum text_fit fit;
} columns[COLUMN_COUNT] = {
    { "RUN", 6, 8, FIT_LEFT },   { "STATUS", 11, 11, FIT_LEFT }, { "COMMAND", 0, 0, FIT_LEFT },
    { "WHO", 7, 12, FIT_LEFT },  { "LABELS", 0, 20, FIT_LEFT },  { "AGE", 4, 4, FIT_RIGHT },
    { "TOOK", 7, 7, FIT_RIGHT }, { "CHG", 4, 6, FIT_RIGHT },     { "DEN", 4, 5, FIT_RIGHT },
    { "SEAL", 8, 8, FIT_LEFT },
};

static const enum column orders[] = {
    COLUMN_AGE,    COLUMN_TOOK,    COLUMN_CHANGES,   COLUMN_DENIALS,
    COLUMN_STATUS, COLUMN_COMMAND, COLUMN_PRINCIPAL,
};

struct runs {
    struct view view;
    struct run_list all;
    struct seqs rows; /* of `all`, filtered and in order */
    struct list list;
    char selected[RUN_ID_LEN + 1]; /* empty while the first row is */
    size_t order;
    bool reversed, only_trouble;
    const char *marked_path;
};

static const struct listed_run *run_at(const struct runs *v, size_t row)
{
    return &v->all.runs[v->rows.items[row]];
}

static bool has_failed(const struct catalog_run *run)
{
    return run->status != RUN_RUNNING && (run->status != RUN_EXITED || run->exit_code != 0);
}

/* Every word of the query must be somewhere in the run's text. */
static bool passes(const struct runs *v, const struct listed_run *run)
{
    AUTO(buf_free) struct buf text = { 0 };
    struct span words = buf_span(&v->view.query), word;

    if (v->only_trouble && !has_failed(&run->facts) && !run->facts.denied && !run->damaged)
        return false;
    if (words.len) {
        buf_printf(&text, "%s %s %s %s ", run->id, run->command, run->principal, run->labels);
        phrase_status(&text, run->facts.status, run->facts.exit_code, run->facts.signal);
    }
    while (span_split(&words, ' ', &word)) {
        if (word.len && !text_shows(buf_span(&text), word))
            return false;
    }
    return true;
}

/* What is largest, or worst, comes first. */
static int64_t weight(const struct catalog_run *run, enum column column)
{
    if (column == COLUMN_AGE)
        return run->started_ns ?: INT64_MAX;
    if (column == COLUMN_TOOK)
        return run->duration_ns;
    if (column == COLUMN_CHANGES || column == COLUMN_DENIALS)
        return (int64_t)(column == COLUMN_CHANGES ? run->changes : run->denied);
    return column == COLUMN_STATUS && has_failed(run) ? run->status * 1024L + run->exit_code : 0;
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct runs *v = context;
    uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
    const struct listed_run *a = &v->all.runs[i], *b = &v->all.runs[j];
    enum column column = orders[v->order];
    int64_t x = weight(&a->facts, column), y = weight(&b->facts, column);
    int order = column == COLUMN_COMMAND     ? strcmp(a->command, b->command)
                : column == COLUMN_PRINCIPAL ? strcmp(a->principal, b->principal)
                                             : (x < y) - (x > y);

    x = a->facts.started_ns;
    y = b->facts.started_ns;
    order = order ?: (x < y) - (x > y) ?: (i > j) - (i < j);
    return v->reversed ? -order : order;
}

static void arrange(struct runs *v)
{
    seqs_free(&v->rows);
    for (uint32_t i = 0; i < v->all.count; i++) {
        if (passes(v, &v->all.runs[i]))
            seqs_add(&v->rows, i);
    }
    if (v->rows.count)
        qsort_r(v->rows.items, v->rows.count, sizeof(*v->rows.items), compare_rows, v);
    v->list.count = v->rows.count;
    v->list.selected = 0;
    for (size_t row = 0; row < v->rows.count; row++) {
        if (strcmp(run_at(v, row)->id, v->selected) == 0)
            v->list.selected = row;
    }
}

static int column_width(enum column column, int width)
{
    int left = width;

    if (column != COLUMN_COMMAND)
        return width >= WIDE_COLUMNS ? columns[column].wide : columns[column].narrow;
    for (enum column c = 0; c < COLUMN_COUNT; c++) {
        int taken = width >= WIDE_COLUMNS ? columns[c].wide : columns[c].narrow;

        left -= taken + (taken > 0);
    }
    return MAX(left - 1, 12);
}

static void add_age(struct buf *out, int64_t started_ns)
{
    struct unit_text age = format_age((int64_t)((uint64_t)clock_wall_ns() - (uint64_t)started_ns));

    buf_printf(out, DIM "%.*s", (int)strcspn(age.text, " "), age.text[0] == 'j' ? "now" : age.text);
}

static void add_cell(struct buf *out, struct runs *v, const struct listed_run *run,
                     enum column column, int width)
{
    const struct catalog_run *facts = &run->facts;
    bool marked = v->marked_path && strstr(v->marked_path, run->id);
    bool unknown =
        run->damaged && (facts->started_ns ? column == COLUMN_CHANGES || column == COLUMN_DENIALS
                                           : column != COLUMN_RUN && column != COLUMN_COMMAND &&
                                                 column != COLUMN_SEAL);

    if (unknown) {
        buf_add_text(out, DIM "?");
    } else if (column == COLUMN_RUN) {
        buf_add_text(out, marked ? CAUTION : ACCENT);
        text_job(out, span_from(run->id, strnlen(run->id, (size_t)width)));
    } else if (column == COLUMN_STATUS) {
        phrase_status(out, facts->status, facts->exit_code, facts->signal);
    } else if (column == COLUMN_COMMAND || column == COLUMN_LABELS) {
        buf_add_text(out, column == COLUMN_COMMAND ? run->command : run->labels);
    } else if (column == COLUMN_PRINCIPAL) {
        buf_printf(out, DIM "%s", run->principal);
    } else if (column == COLUMN_AGE) {
        add_age(out, facts->started_ns);
    } else if (column == COLUMN_TOOK) {
        buf_add_text(out, format_duration(facts->duration_ns).text);
    } else if (column == COLUMN_CHANGES) {
        buf_printf(out, facts->changes ? "%llu" : DIM "·", (unsigned long long)facts->changes);
    } else if (column == COLUMN_DENIALS) {
        buf_printf(out, facts->denied ? WARN "%llu" : DIM "·", (unsigned long long)facts->denied);
    } else if (facts->status != RUN_RUNNING) {
        phrase_seal(out, run->sealed, facts->gaps, run_list_verdict(&v->all, run));
    }
}

/* With a NULL `run`, the headings. */
static void add_cells(struct buf *out, struct runs *v, const struct listed_run *run, int width)
{
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        int cell_width = column_width(column, width);
        size_t from = out->len;

        if (!cell_width)
            continue;
        if (run)
            add_cell(out, v, run, column, cell_width);
        else if (column == orders[v->order])
            buf_printf(out, HEADING "%s%s", columns[column].heading, v->reversed ? "↑" : "↓");
        else
            buf_printf(out, DIM "%s", columns[column].heading);
        text_resize(out, from, cell_width, columns[column].fit);
        buf_add_text(out, PLAIN " ");
    }
}

static void add_row(void *context, size_t row, int width, struct buf *out)
{
    add_cells(out, context, run_at(context, row), width);
}

static void draw_pane(const struct listed_run *run, struct rect area)
{
    AUTO(buf_free) struct buf title = { 0 };
    AUTO(document_free) struct document pane = { 0 };

    buf_printf(&title, BOLD "%s", run->sealed ? run->citation : "");
    text_job(&title, span_of(run->sealed ? "" : run->id));
    draw_rule(area, buf_span(&title), span_of(""));
    if (run->facts.started_ns) {
        phrase_label(&pane.text, "Started");
        buf_printf(&pane.text, "%s UTC by %s\n", format_date(run->facts.started_ns).text,
                   run->principal);
    }
    if (*run->labels) {
        phrase_label(&pane.text, "Labels");
        buf_printf(&pane.text, "%s\n", run->labels);
    }
    phrase_label(&pane.text, run->facts.started_ns ? "Command" : "Problem");
    buf_add_text(&pane.text, run->command);
    document_draw(&pane, rect_inset(area, 1, 0));
}

static void draw_empty(const struct runs *v, struct rect area)
{
    AUTO(buf_free) struct buf text = { 0 };

    buf_add_text(&text, BAD);
    text_job(&text, span_of(v->all.problem));
    draw_notice(area, v->all.problem   ? text.data
                      : !v->all.loaded ? DIM "Reading the store…"
                      : v->all.count   ? DIM "No run matches."
                                       : BOLD "There are no runs yet. Record one:\n\n" ACCENT
                                            "    sandtape run -- python3 job.py\n\n" DIM
                                            "It will show here as soon as it starts.");
}

static void draw(struct view *view, struct ui *ui, struct rect area)
{
    struct runs *v = (struct runs *)view;
    AUTO(buf_free) struct buf title = { 0 }, count = { 0 }, heading = { 0 };

    v->all.store = ui->store;
    v->marked_path = ui->marked_run;
    if (run_list_update(&v->all))
        arrange(v);
    ui_again(ui, POLL_MS);
    buf_add_text(&title, HEADING " sandtape " BOLD "Runs");
    buf_add_text(&title, v->only_trouble ? WARN " that failed or were denied something" : "");
    if (v->rows.count != v->all.count)
        buf_printf(&count, "%s of ", format_count(v->rows.count).text);
    text_counted(&count, v->all.count, "run ", "runs ");
    draw_ends(area, buf_span(&title), buf_span(&count), GROUND_BAR);
    area = rect_inset(area, 1, 0);
    if (!v->rows.count) {
        draw_empty(v, area);
        return;
    }
    buf_add_char(&heading, ' ');
    add_cells(&heading, v, NULL, area.columns - 1);
    draw_text(area, buf_span(&heading), GROUND_NONE);
    area = rect_inset(area, 1, 0);
    if (area.rows >= 3 * PANE_ROWS) {
        area.rows -= PANE_ROWS;
        draw_pane(run_at(v, v->list.selected),
                  (struct rect){ area.top + area.rows, 0, PANE_ROWS, area.columns });
    }
    list_draw(&v->list, area, add_row, v);
}

static void remember_selection(struct runs *v)
{
    memcpy(v->selected, run_at(v, v->list.selected)->id, sizeof(v->selected));
}

static bool act_on_selection(struct runs *v, struct ui *ui, enum action action)
{
    static const struct tui_play defaults = TUI_PLAY_DEFAULTS;
    AUTO(tape_drop) struct tape *tape = NULL;
    bool opens = action == ACT_OPEN || action == ACT_PLAY;
    struct error err;

    if (!v->rows.count || (!opens && !commands_have(action)))
        return false;
    remember_selection(v);
    run_list_rest(&v->all);
    if ((opens ? ui_open_run(ui, v->selected, &err)
               : tape_open(ui->store, v->selected, &tape, &err)) < 0)
        ui_say_error(ui, err.text);
    else if (action == ACT_PLAY)
        ui_push(ui, player_view(&defaults));
    else if (!opens)
        commands_act(ui, tape, action);
    return true;
}

static bool act(struct view *view, struct ui *ui, enum action action)
{
    struct runs *v = (struct runs *)view;

    if (v->rows.count && list_act(&v->list, action)) {
        remember_selection(v);
        return true;
    }
    if (action != ACT_SORT && action != ACT_REVERSE && action != ACT_ONLY_TROUBLE)
        return act_on_selection(v, ui, action);
    v->order = (v->order + (action == ACT_SORT)) % COUNT_OF(orders);
    v->reversed ^= action == ACT_REVERSE;
    v->only_trouble ^= action == ACT_ONLY_TROUBLE;
    v->selected[0] = '\0';
    arrange(v);
    return true;
}

static void click(struct view *view, struct ui *ui, int row, int column)
{
    struct runs *v = (struct runs *)view;
    long clicked = list_row_at(&v->list, row, column);

    if (clicked >= 0 && (size_t)clicked == v->list.selected) {
        act(view, ui, ACT_OPEN);
    } else if (clicked >= 0) {
        v->list.selected = (size_t)clicked;
        remember_selection(v);
    }
}

static void search(struct view *view, struct ui *ui)
{
    (void)ui;
    arrange((struct runs *)view);
}

static void release(struct view *view)
{
    run_list_free(&((struct runs *)view)->all);
    seqs_free(&((struct runs *)view)->rows);
}

struct view *runs_view(void)
{
    static const enum action hints[] = {
        ACT_OPEN,   ACT_SEARCH, ACT_SORT, ACT_ONLY_TROUBLE, ACT_COMPARE,
        ACT_REPLAY, ACT_PLAY,   ACT_CITE, ACT_NONE,
    };
    static const struct view_ops ops = { hints, draw, act, click, search, release, false };
    struct runs *v = mem_alloc(sizeof(*v));

    v->view.ops = &ops;
    return &v->view;
}
