/* Tab 2: every event in order. A stretch of routine events is one row, or none if it has no read.
 */
#include "tui/details.h"
#include "tui/phrases.h"
#include "tui/table.h"
#include "tui/views.h"

enum {
    PID_COLUMNS = 5,
    WIDE_COLUMNS = 100,
    PREVIEW_READS = 40,
};

static bool is_folded(const struct run *r, uint32_t seq)
{
    return !r->unfolded && !r->search.query.len &&
           (index_moment(&r->index, seq)->flags & (IS_ROUTINE | IS_UNFOLDED)) == IS_ROUTINE;
}

static void fill(struct run *r, struct seqs *items)
{
    bool listed = false; /* the stretch that we are in */

    if (r->search.query.len) {
        for (size_t i = 0; i < r->search.matches.count; i++)
            seqs_add(items, r->search.matches.items[i]);
        return;
    }
    for (uint32_t seq = 1; seq <= r->index.count; seq++) {
        const struct moment *m = &r->index.moments[seq - 1];
        bool folded = !r->unfolded && (m->flags & (IS_ROUTINE | IS_UNFOLDED)) == IS_ROUTINE;
        bool wanted = !folded || (!listed && m->kind == EV_FILE_READ);

        if (wanted)
            seqs_add(items, seq);
        listed = folded && (listed || wanted);
    }
}

static int program_columns(int width)
{
    return width >= WIDE_COLUMNS ? 12 : 8;
}

static void heading(int width, struct buf *out)
{
    buf_printf(out, "%*s %*s %-*s  EVENT", TIME_COLUMNS, "TIME", PID_COLUMNS, "PID",
               program_columns(width), "PROGRAM");
}

static void add_fold(struct buf *out, const struct run *r, uint32_t first)
{
    size_t reads = 0;

    for (uint32_t seq = first; is_folded(r, seq); seq++)
        reads += r->index.moments[seq - 1].kind == EV_FILE_READ;
    buf_add_text(out, DIM "⋯ ");
    text_counted(out, reads, "routine read", "routine reads");
}

static void row(struct run *r, const struct seqs *items, size_t index, int width, struct buf *out)
{
    uint32_t seq = items->items[index];
    const struct moment *m = index_moment(&r->index, seq);

    buf_add_text(out, DIM);
    phrase_time(out, m->time_ns, TIME_COLUMNS);
    if (m->process)
        buf_printf(out, " %*u ", PID_COLUMNS, r->index.processes[m->process].pid);
    else
        text_repeat(out, " ", PID_COLUMNS + 2);
    size_t from = out->len;

    buf_add_text(out, m->flags & IS_ROUTINE ? DIM : PLAIN);
    phrase_program(out, r, m->exec_seq);
    text_resize(out, from, program_columns(width), FIT_LEFT);
    buf_add_text(out, m->flags & IS_FAILURE ? BAD "✗ " : m->flags & IS_DENIAL ? WARN "! " : "  ");
    if (is_folded(r, seq)) {
        add_fold(out, r, seq);
        return;
    }
    from = out->len;
    phrase_verb(out, r, seq);
    text_resize(out, from, VERB_COLUMNS + 1, FIT_LEFT);
    phrase_event(out, r, seq);
}

static void preview(struct run *r, uint32_t first, struct buf *title, struct buf *out)
{
    if (!is_folded(r, first)) {
        details_title(title, r, first);
        details_preview(out, r, first);
        return;
    }
    add_fold(title, r, first);
    buf_add_text(title, " · Enter unfolds these, z all");
    for (uint32_t seq = first; is_folded(r, seq) && seq < first + PREVIEW_READS; seq++) {
        phrase_row(out, r, seq);
        buf_add_char(out, '\n');
    }
}

static bool act(struct ui *ui, const struct seqs *items, size_t index, enum action action)
{
    uint32_t seq = items->items[index];

    if (action != ACT_OPEN)
        return false;
    if (!is_folded(ui->run, seq))
        details_open(ui, seq);
    for (; is_folded(ui->run, seq); seq++) {
        ui->run->index.moments[seq - 1].flags |= IS_UNFOLDED;
        ui->run->revision++;
    }
    return true;
}

struct view *timeline_view(void)
{
    static const enum action hints[] = {
        ACT_OPEN,  ACT_NEXT_FAILURE, ACT_NEXT_DENIAL, ACT_NEXT_WRITE, ACT_SEARCH, ACT_FOLD,
        ACT_SHELL, ACT_SCRUB_ON,     ACT_REPLAY,      ACT_CITE,       ACT_NONE,
    };
    static const struct table_ops ops = {
        hints, DIM "There are no events.", true, fill, heading, row, preview, act, NULL,
    };

    return table_view(&ops);
}
