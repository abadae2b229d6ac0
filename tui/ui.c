/* See ui.h. */
#include "tui/ui.h"

#include "base/clock.h"
#include "tui/views.h"

static void view_free(struct view *v)
{
    if (!v)
        return;
    if (v->ops->release)
        v->ops->release(v);
    buf_free(&v->query);
    free(v);
}

struct view *ui_top(struct ui *ui)
{
    static struct view *(*const makers[TAB_COUNT])(void) = {
        overview_view, timeline_view, processes_view, files_view,
        network_view,  terminal_view, charts_view,
    };

    if (ui->depth)
        return ui->overlays[ui->depth - 1];
    if (!ui->run)
        return ui->runs ?: (ui->runs = runs_view());
    return ui->tabs[ui->tab] ?: (ui->tabs[ui->tab] = makers[ui->tab]());
}

void ui_push(struct ui *ui, struct view *v)
{
    if (ui->depth == UI_MAX_OVERLAYS) {
        view_free(ui->overlays[0]);
        memmove(ui->overlays, ui->overlays + 1, --ui->depth * sizeof(ui->overlays[0]));
    }
    ui->overlays[ui->depth++] = v;
}

void ui_pop(struct ui *ui)
{
    view_free(ui->overlays[--ui->depth]);
}

void ui_show_tab(struct ui *ui, enum tab tab)
{
    while (ui->depth)
        ui_pop(ui);
    ui->tab = tab;
}

void ui_follow_link(struct ui *ui, struct link link)
{
    struct run *r = ui->run;

    if (!link.seq || !r)
        return;
    if (!(index_moment(&r->index, link.seq)->flags & IS_MATCH))
        run_search(r, span_of(""));
    run_unfold(r, link.seq);
    run_go(r, link.seq);
    ui_show_tab(ui, link.tab);
}

int ui_open_run(struct ui *ui, const char *name, struct error *err)
{
    int rc = run_load(ui->store, name, &ui->run, err);

    ui->tab = TAB_OVERVIEW;
    return rc;
}

void ui_close_run(struct ui *ui)
{
    ui_show_tab(ui, TAB_OVERVIEW);
    for (size_t i = 0; i < TAB_COUNT; i++)
        view_free(TAKE(ui->tabs[i]));
    run_free(TAKE(ui->run));
}

void ui_free(struct ui *ui)
{
    ui_close_run(ui);
    view_free(ui->runs);
    buf_free(&ui->message);
    free(ui->marked_run);
}

struct span ui_query(struct ui *ui)
{
    struct view *v = ui_top(ui);

    return buf_span(v->ops->search || !ui->run ? &v->query : &ui->run->search.query);
}

void ui_search(struct ui *ui, struct span query)
{
    struct view *v = ui_top(ui);

    if (v->ops->search) {
        buf_clear(&v->query);
        buf_add_span(&v->query, query);
        v->ops->search(v, ui);
    } else if (ui->run) {
        run_unfold(ui->run, ui->run->following ? 0 : ui->run->cursor);
        run_search(ui->run, query);
    }
}

struct buf *ui_say(struct ui *ui)
{
    buf_clear(&ui->message);
    return &ui->message;
}

void ui_say_error(struct ui *ui, const char *untrusted)
{
    buf_add_text(ui_say(ui), BAD);
    text_job(&ui->message, span_of(untrusted));
}

void ui_again(struct ui *ui, int64_t delay_ms)
{
    ui->redraw_due_ns = MIN(ui->redraw_due_ns, clock_monotonic_ns() + delay_ms * NS_PER_MS);
}

int64_t ui_slice_end_ns(void)
{
    return clock_monotonic_ns() + UI_SLICE_MS * NS_PER_MS;
}
