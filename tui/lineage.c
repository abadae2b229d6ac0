/* Where a file came from, as a tree in the pager. Each step links to its event. */
#include "replay/lineage.h"
#include "tui/phrases.h"
#include "tui/views.h"

struct request {
    struct buf text;
    struct buf path;
    struct lineage_options options;
};

static void add_step(struct buf *out, const struct lineage_step *step,
                     const struct lineage_line *line)
{
    document_link(out, (struct link){ (uint32_t)step->seq, TAB_TIMELINE });
    buf_printf(out, DIM " %s" HANG, buf_text(&line->branches));
    text_escaped(out, buf_span(&line->verb));
    buf_add_text(out, step->kind == LINEAGE_PROCESS   ? BOLD
                      : step->kind == LINEAGE_NETWORK ? NET
                                                      : ACCENT);
    text_escaped(out, text_head(buf_span(&line->subject)));
    buf_add_text(out, DIM "  ");
    text_escaped(out, buf_span(&line->note));
    buf_add_char(out, '\n');
}

static int trace(void *state, struct tape *t, struct error *err)
{
    struct request *request = state;
    AUTO(lineage_free) struct lineage lineage = { 0 };
    AUTO(lineage_line_free) struct lineage_line line = { 0 };
    int rc = lineage_trace(t, buf_span(&request->path), &request->options, &lineage, err);

    for (size_t i = 0; rc >= 0 && i < lineage.count; i++) {
        lineage_describe(t, &lineage, i, text_is_ascii(), &line);
        add_step(&request->text, &lineage.steps[i], &line);
    }
    if (rc >= 0 && lineage.gaps)
        buf_add_text(&request->text, "\n" WARN " The tape has gaps, so links may be missing.\n");
    return rc;
}

static void release(void *state)
{
    buf_free(&((struct request *)state)->text);
    buf_free(&((struct request *)state)->path);
}

struct view *lineage_view(struct run *r, struct span path, uint32_t seq)
{
    static const struct task_ops ops = { trace, release };
    struct request *request = mem_alloc(sizeof(*request));
    struct buf title = { 0 };

    buf_add_span(&request->path, path);
    request->options = (struct lineage_options){ .seq = seq, .all = r->unfolded };
    buf_add_text(&title, "Lineage of " BOLD);
    phrase_path(&title, r, path);
    return pager_view_of_task(&title, run_long_task(r, &ops, request));
}
