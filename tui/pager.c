/* A long text in front of a tab or the list: details, a diff, a lineage, the help. */
#include "tui/views.h"

struct pager {
    struct view view;
    struct buf title;
    struct document document;
    struct task *task; /* until the text has come */
    bool help;
    size_t search_from; /* the top row when the search began */
};

static const struct view_ops text_ops, link_ops;

static void collect(struct pager *p)
{
    const char *failure = NULL;
    struct buf *text = p->task ? task_result(p->task, &failure) : NULL;

    if (!text)
        return;
    if (failure) {
        buf_add_text(text, BAD " " HANG);
        text_job(text, span_of(failure));
    }
    document_set(&p->document, text);
    task_free(TAKE(p->task));
}

static void draw(struct view *v, struct ui *ui, struct rect area)
{
    struct pager *p = (struct pager *)v;
    AUTO(buf_free) struct buf text = { 0 };

    (void)ui;
    collect(p);
    if (p->help && p->document.width != area.columns) {
        keys_help(&text, area.columns);
        document_set(&p->document, &text);
    }
    document_draw(&p->document, rect_inset(area, 1, 0));
    v->ops = document_selection(&p->document).seq ? &link_ops : &text_ops;
    if (p->task)
        draw_notice(rect_inset(area, 1, 0), DIM "Working…");
    document_position(&p->document, &text);
    draw_rule(area, buf_span(&p->title), buf_span(&text));
}

static void find(struct pager *p, struct ui *ui, int step)
{
    if (p->view.query.len && !document_find(&p->document, buf_span(&p->view.query), step))
        buf_add_text(ui_say(ui), DIM "not found");
}

static void search(struct view *v, struct ui *ui)
{
    struct pager *p = (struct pager *)v;

    if (!v->query.len) {
        p->search_from = p->document.top;
        return;
    }
    p->document.top = p->search_from;
    find(p, ui, 0);
}

static bool act(struct view *v, struct ui *ui, enum action action)
{
    struct pager *p = (struct pager *)v;

    if (action == ACT_OPEN || (action == ACT_TO_TIMELINE && document_selection(&p->document).seq))
        ui_follow_link(ui, document_selection(&p->document));
    else if (v->query.len && (action == ACT_NEXT_MATCH || action == ACT_PREVIOUS_MATCH))
        find(p, ui, action == ACT_NEXT_MATCH ? 1 : -1);
    else
        return document_act(&p->document, action);
    return true;
}

static void click(struct view *v, struct ui *ui, int row, int column)
{
    if (document_click(&((struct pager *)v)->document, row, column))
        act(v, ui, ACT_OPEN);
}

static void release(struct view *v)
{
    struct pager *p = (struct pager *)v;

    task_free(p->task);
    buf_free(&p->title);
    document_free(&p->document);
}

static const enum action hints[] = { ACT_OPEN, ACT_PAGE_DOWN, ACT_SEARCH, ACT_NONE };
static const struct view_ops text_ops = { hints + 1, draw, act, click, search, release, false };
static const struct view_ops link_ops = { hints, draw, act, click, search, release, false };

struct view *pager_view_of_task(struct buf *title, struct task *task)
{
    struct pager *p = mem_alloc(sizeof(*p));

    *p = (struct pager){ .view.ops = &text_ops, .title = *title, .task = task };
    *title = (struct buf){ 0 };
    return &p->view;
}

struct view *pager_view(struct buf *title, struct buf *text)
{
    struct view *v = pager_view_of_task(title, NULL);

    document_set(&((struct pager *)v)->document, text);
    return v;
}

struct view *pager_view_of_help(void)
{
    struct buf title = { 0 };

    buf_add_text(&title, BOLD "Keys");
    struct view *v = pager_view_of_task(&title, NULL);

    ((struct pager *)v)->help = true;
    return v;
}

bool pager_shows_help(const struct view *v)
{
    return v->ops == &text_ops && ((const struct pager *)v)->help;
}
