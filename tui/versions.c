/* One file: all that happened to it, and each version whole or set against any other. */
#include "base/units.h"
#include "replay/history.h"
#include "tui/content.h"
#include "tui/phrases.h"
#include "tui/table.h"
#include "tui/views.h"

enum {
    ACTION_COLUMNS = 9,
    SIZE_COLUMNS = 8,
    MAX_LIST_ROWS = 8,
};

struct loading {
    struct history history;
    struct buf path;
};

/* What the pane shows. It is made on a thread, since either side may be large. */
struct showing {
    struct buf text;
    struct content_ref before, after;
    bool diff, hex;
};

struct versions {
    struct view view;
    struct run *run;
    struct buf path;
    uint32_t ran_seq;
    struct task *loading;
    const struct history *history; /* once it is loaded */
    struct seqs rows;              /* its entries, but for reads while those are folded */
    struct list list;
    uint32_t cursor; /* that the selection has followed */
    bool unfolded;
    const struct history_entry *marked;
    bool whole, hex, stale;
    struct task *showing;
    struct document pane;
};

static int load(void *state, struct tape *t, struct error *err)
{
    struct loading *l = state;

    return history_load(t, buf_span(&l->path), &l->history, err);
}

static void release_loading(void *state)
{
    history_free(&((struct loading *)state)->history);
    buf_free(&((struct loading *)state)->path);
}

static int show(void *state, struct tape *t, struct error *err)
{
    struct showing *s = state;

    (void)err;
    if (s->diff)
        content_add_diff(&s->text, t, &s->before, &s->after, s->hex);
    else
        content_add(&s->text, t, &s->after, s->hex ? CONTENT_HEX : CONTENT_NUMBERED,
                    CONTENT_PAGE_BYTES);
    return 0;
}

static void release_showing(void *state)
{
    buf_free(&((struct showing *)state)->text);
}

static const struct history_entry *entry_of(const struct versions *v, size_t row)
{
    return &v->history->entries[v->rows.items[row]];
}

static const struct history_entry *selected(const struct versions *v)
{
    return entry_of(v, v->list.selected);
}

/* The entry that brought the content which `e` has; or `e`, if none did. */
static const struct history_entry *version_of(const struct versions *v,
                                              const struct history_entry *e)
{
    for (const struct history_entry *b = e + 1; b-- > v->history->entries;) {
        if (b->version && hash_equal(&b->content.sha256, &e->content.sha256))
            return b;
    }
    return e;
}

/* What the selected entry is set against: the marked one, or else the version before. */
static const struct history_entry *base_of(const struct versions *v)
{
    const struct history_entry *e = selected(v);

    if (v->whole || !e->has_content)
        return NULL;
    if (v->marked && v->marked != e)
        return v->marked;
    /* An editor writes a new file and renames it over the old one. */
    if (e->action == HISTORY_MOVED_IN)
        e = version_of(v, e);
    for (const struct history_entry *b = e; e->version && b-- > v->history->entries;) {
        if (b->has_content && b->content.size)
            return b;
    }
    return NULL;
}

static struct task *start_showing(const struct versions *v)
{
    static const struct task_ops ops = { show, release_showing };
    const struct history_entry *base = base_of(v);
    struct showing *s = mem_alloc(sizeof(*s));

    *s = (struct showing){ .after = selected(v)->content, .diff = base, .hex = v->hex };
    if (base)
        s->before = base->content;
    return task_start(tape_store(v->run->tape), tape_path(v->run->tape), &ops, s);
}

static void list_entries(struct versions *v)
{
    seqs_free(&v->rows);
    for (uint32_t i = 0; i < v->history->count; i++) {
        const struct history_entry *e = &v->history->entries[i];

        if (e->action != HISTORY_READ || v->unfolded || e->seq == v->ran_seq ||
            e->seq == v->run->cursor)
            seqs_add(&v->rows, i);
    }
    v->list.count = v->rows.count;
}

/* False until there is something to show; then `*failure` may say why there never will be. */
static bool catch_up(struct versions *v, const char **failure)
{
    struct loading *loaded = task_result(v->loading, failure);

    if (!loaded || *failure)
        return false;
    if (!v->history || v->unfolded != v->run->unfolded) {
        v->history = &loaded->history;
        v->unfolded = v->run->unfolded;
        v->cursor = 0;
        list_entries(v);
    }
    if (v->cursor != v->run->cursor) {
        v->cursor = v->run->cursor;
        v->list.selected = 0;
        while (v->list.selected + 1 < v->rows.count &&
               entry_of(v, v->list.selected + 1)->seq <= v->cursor)
            v->list.selected++;
        v->stale = true;
    }
    *failure = v->rows.count ? NULL : "The tape says nothing more of it.";
    return v->rows.count > 0;
}

static void update_pane(struct versions *v)
{
    const struct history_entry *e = selected(v);
    const char *failure = NULL;

    if (v->stale) {
        task_free(TAKE(v->showing));
        document_free(&v->pane);
        if (e->has_content)
            v->showing = start_showing(v);
        else
            buf_add_text(&v->pane.text, e->target ? DIM " A link to " PLAIN : DIM " No content.");
        text_job(&v->pane.text, span_of(e->target));
        v->stale = false;
    }
    struct showing *shown = v->showing ? task_result(v->showing, &failure) : NULL;

    if (shown) {
        text_job(&shown->text, span_of(failure));
        document_set(&v->pane, &shown->text);
        task_free(TAKE(v->showing));
    }
}

static void add_version_name(struct buf *out, const struct versions *v,
                             const struct history_entry *e)
{
    e = version_of(v, e);
    if (e->version)
        buf_printf(out, "version %u", e->version);
    else
        buf_add_text(out, "as it was found");
}

static void add_pane_title(struct buf *out, const struct versions *v)
{
    buf_add_text(out, BOLD);
    if (base_of(v)) {
        add_version_name(out, v, base_of(v));
        buf_add_text(out, " → ");
    }
    if (selected(v)->has_content)
        add_version_name(out, v, selected(v));
}

static void add_row(void *context, size_t row, int width, struct buf *out)
{
    struct versions *v = context;
    const struct history_entry *e = entry_of(v, row);
    bool gone = e->action == HISTORY_DELETED, ran = e->seq == v->ran_seq;

    (void)width;
    buf_add_text(out, e == v->marked ? WARN "●" DIM : DIM " ");
    phrase_time(out, e->action == HISTORY_ORIGINAL ? 0 : run_time_ns(v->run, (uint32_t)e->seq),
                TIME_COLUMNS - 1);
    buf_printf(out, e->version ? BOLD " v%-4u" : "      ", e->version);
    buf_add_text(out, gone ? REMOVED : ran ? WARN : e->action == HISTORY_WRITTEN ? GOOD : PLAIN);
    const char *action = history_action_name(e->action);

    action = ran                                                               ? "ran"
             : e->action == HISTORY_MOVED_IN || e->action == HISTORY_MOVED_OUT ? "renamed"
                                                                               : action;
    text_column(out, action, ACTION_COLUMNS, FIT_LEFT);
    buf_add_text(out, PLAIN);
    text_column(out, e->has_content ? format_size(e->content.size).text : "", SIZE_COLUMNS,
                FIT_RIGHT);
    if (e->other) {
        buf_add_text(out, e->action == HISTORY_MOVED_OUT ? DIM " to " PLAIN : DIM " from " PLAIN);
        phrase_path(out, v->run, span_of(e->other));
        buf_add_char(out, ' ');
    } else if (!span_is(buf_span(&v->path), e->path)) {
        buf_add_text(out, DIM " as " PLAIN);
        phrase_path(out, v->run, span_of(e->path));
        buf_add_char(out, ' ');
    }
    if (e->argv.len && e->action != HISTORY_ORIGINAL) {
        buf_add_text(out, DIM " by " PLAIN);
        text_argv(out, text_head(e->argv));
    }
}

static void add_title(struct buf *out, const struct versions *v)
{
    buf_add_text(out, BOLD);
    phrase_path(out, v->run, buf_span(&v->path));
    buf_add_text(out, DIM);
}

static void draw(struct view *view, struct ui *ui, struct rect area)
{
    struct versions *v = (struct versions *)view;
    AUTO(buf_free) struct buf title = { 0 }, note = { 0 }, pane_title = { 0 };
    const char *failure = NULL;
    bool ready = catch_up(v, &failure);

    (void)ui;
    add_title(&title, v);
    if (ready)
        text_counted(&note, v->history->versions, "version", "versions");
    draw_rule(area, buf_span(&title), buf_span(&note));
    area = rect_inset(area, 1, 0);
    if (!ready) {
        text_job(&note, span_of(failure));
        draw_notice(area, failure ? note.data : DIM "Reading its history…");
        return;
    }
    update_pane(v);
    add_pane_title(&pane_title, v);
    size_t rows = MIN(v->rows.count, (size_t)MAX(MAX_LIST_ROWS, area.rows / 3));

    document_draw(&v->pane, table_split(&area, rows, buf_span(&pane_title)));
    list_draw(&v->list, area, add_row, v);
}

static void go_to_selection(struct versions *v)
{
    run_go(v->run, selected(v)->action == HISTORY_ORIGINAL ? 1 : (uint32_t)selected(v)->seq);
    v->cursor = v->run->cursor;
    v->stale = true;
}

static void open_pane(struct versions *v, struct ui *ui)
{
    struct buf title = { 0 };

    add_title(&title, v);
    buf_add_text(&title, " · ");
    add_pane_title(&title, v);
    ui_push(ui, pager_view_of_task(&title, start_showing(v)));
}

static bool act(struct view *view, struct ui *ui, enum action action)
{
    struct versions *v = (struct versions *)view;
    const char *failure = NULL;

    if (!catch_up(v, &failure))
        return false;
    if (action >= ACT_PAGE_UP && action <= ACT_HALF_DOWN)
        return document_act(&v->pane, action);
    if (list_act(&v->list, action)) {
        go_to_selection(v);
    } else if (action == ACT_MARK && selected(v)->has_content) {
        v->marked = v->marked == selected(v) ? NULL : selected(v);
        buf_add_text(ui_say(ui),
                     v->marked ? "Now select another version to see the difference." : "");
        v->whole = false;
        v->stale = true;
    } else if (action == ACT_WHOLE || action == ACT_HEX) {
        v->whole ^= action == ACT_WHOLE;
        v->hex ^= action == ACT_HEX;
        v->stale = true;
    } else if (action == ACT_OPEN && selected(v)->has_content) {
        open_pane(v, ui);
    } else if (action == ACT_LINEAGE) {
        ui_push(ui,
                lineage_view(v->run, buf_span(&v->path),
                             selected(v)->here && selected(v)->version ? (uint32_t)selected(v)->seq
                                                                       : 0));
    } else {
        return false;
    }
    return true;
}

static void click(struct view *view, struct ui *ui, int row, int column)
{
    struct versions *v = (struct versions *)view;
    long clicked = list_row_at(&v->list, row, column);

    if (clicked >= 0 && (size_t)clicked == v->list.selected) {
        act(view, ui, ACT_OPEN);
    } else if (clicked >= 0) {
        v->list.selected = (size_t)clicked;
        go_to_selection(v);
    }
}

static void release(struct view *view)
{
    struct versions *v = (struct versions *)view;

    task_free(v->loading);
    task_free(v->showing);
    document_free(&v->pane);
    seqs_free(&v->rows);
    buf_free(&v->path);
}

struct view *versions_view(struct run *r, uint32_t file)
{
    static const enum action hints[] = {
        ACT_MARK,      ACT_WHOLE, ACT_HEX,         ACT_LINEAGE,
        ACT_PAGE_DOWN, ACT_OPEN,  ACT_TO_TIMELINE, ACT_NONE,
    };
    static const struct view_ops ops = { hints, draw, act, click, .release = release };
    static const struct task_ops loading_ops = { load, release_loading };
    struct versions *v = mem_alloc(sizeof(*v));
    struct loading *loading = mem_alloc(sizeof(*loading));

    *v = (struct versions){ .view.ops = &ops,
                            .run = r,
                            .ran_seq = r->index.files.files[file].ran_seq };
    file_path(&r->index.files, file, &v->path);
    buf_add_span(&loading->path, buf_span(&v->path));
    v->loading = run_long_task(r, &loading_ops, loading);
    return &v->view;
}
