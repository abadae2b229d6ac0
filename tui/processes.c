/* Tab 3: the process tree, as it stood at the time cursor. */
#include "base/units.h"
#include "tui/details.h"
#include "tui/phrases.h"
#include "tui/table.h"
#include "tui/views.h"

enum {
    PID_COLUMNS = 5,
    STATUS_COLUMNS = 8,
    CPU_COLUMNS = 7,
    MEMORY_COLUMNS = 8,
    MAX_BRANCHES = 10,
    MAX_LISTED_EVENTS = 200,
};

static void fill(struct run *r, struct seqs *items)
{
    const struct process *all = r->index.processes;
    AUTO(mem_drop) bool *matched = mem_alloc(r->index.process_limit + 1);

    for (size_t i = 0; i < r->search.matches.count; i++)
        matched[index_moment(&r->index, r->search.matches.items[i])->process] = true;
    for (uint32_t p = all ? all[0].first_child : 0; p;) {
        if (matched[p] || !r->search.query.len)
            seqs_add(items, p);
        if (all[p].first_child) {
            p = all[p].first_child;
            continue;
        }
        while (p && !all[p].next_sibling)
            p = all[p].parent;
        p = all[p].next_sibling;
    }
}

static int bar_columns(int width)
{
    return width < 70 ? 0 : MAX(12, (width - 40) / 3);
}

static int command_columns(int width)
{
    return width - PID_COLUMNS - STATUS_COLUMNS - CPU_COLUMNS - MEMORY_COLUMNS -
           bar_columns(width) - 6;
}

static void heading(int width, struct buf *out)
{
    text_column(out, "PID", PID_COLUMNS, FIT_RIGHT);
    text_column(out, "COMMAND", command_columns(width), FIT_LEFT);
    text_column(out, "STATUS", STATUS_COLUMNS, FIT_LEFT);
    text_column(out, "CPU", CPU_COLUMNS, FIT_RIGHT);
    text_column(out, "MEMORY", MEMORY_COLUMNS, FIT_RIGHT);
    text_column(out, "LIFETIME", bar_columns(width), FIT_LEFT);
}

/* In a deep tree only the innermost branches show. */
static void add_branches(struct buf *out, const struct process *all, uint32_t process)
{
    uint32_t chain[MAX_BRANCHES];
    int depth = 0;

    for (; depth < MAX_BRANCHES && all[process].parent; process = all[process].parent)
        chain[depth++] = process;
    buf_add_text(out, all[process].parent ? DIM "…" : DIM);
    while (depth-- > 0) {
        bool more = all[chain[depth]].next_sibling;

        buf_add_text(out, depth ? (more ? "│ " : "  ") : (more ? "├─" : "└─"));
    }
}

/* The program that it ran at the cursor; before it started, the one that it came to run. */
static uint32_t exec_at(const struct run *r, uint32_t process)
{
    const struct process *p = &r->index.processes[process];

    if (r->cursor < p->start_seq || r->cursor >= p->exec_seq)
        return p->exec_seq;
    for (uint32_t seq = r->cursor;; seq--) {
        if (r->index.moments[seq - 1].process == process)
            return r->index.moments[seq - 1].exec_seq;
    }
}

static bool has_ended(const struct run *r, const struct process *p)
{
    return p->exit_seq && p->exit_seq <= r->cursor;
}

static int64_t end_ns(const struct run *r, const struct process *p)
{
    return p->exit_seq ? run_time_ns(r, p->exit_seq) : run_duration_ns(r);
}

static void add_status(struct buf *out, struct run *r, const struct process *p)
{
    if (has_ended(r, p))
        phrase_exit(out, run_event(r, p->exit_seq));
    else if (r->cursor < p->start_seq)
        buf_add_text(out, DIM "not yet");
    else if (!p->exit_seq && r->indexed && r->cursor == r->index.count && !run_is_live(r))
        buf_add_text(out, WARN "no exit");
    else
        buf_add_text(out, ACCENT "running");
}

static void add_bar(struct buf *out, const struct run *r, const struct process *p, int columns)
{
    int first = run_column_of(r, run_time_ns(r, p->start_seq), columns);
    int last = run_column_of(r, end_ns(r, p), columns);
    int now = run_column_of(r, run_now_ns(r), columns);
    bool failed = index_moment(&r->index, p->exit_seq)->flags & IS_FAILURE;
    const char *lived = !has_ended(r, p) ? ACCENT "━" : failed ? BAD "━" : GOOD "━";

    for (int column = 0; column < columns; column++) {
        if (column >= first && column <= last)
            buf_add_text(out, column <= now && p->start_seq <= r->cursor ? lived : DIM "─");
        else
            buf_add_text(out, column == now && !r->following ? DIM "│" : " ");
    }
}

static void row(struct run *r, const struct seqs *items, size_t index, int width, struct buf *out)
{
    uint32_t number = items->items[index];
    const struct process *p = &r->index.processes[number];

    buf_printf(out, DIM "%*u ", PID_COLUMNS, p->pid);
    size_t from = out->len;

    if (!r->search.query.len)
        add_branches(out, r->index.processes, number);
    buf_add_text(out, r->cursor < p->start_seq ? DIM : has_ended(r, p) ? PLAIN : BOLD);
    phrase_command(out, r, exec_at(r, number));
    text_resize(out, from, command_columns(width), FIT_LEFT);
    buf_add_char(out, ' ');
    from = out->len;
    add_status(out, r, p);
    text_resize(out, from, STATUS_COLUMNS + 1, FIT_LEFT);
    const struct event *exit = run_event(r, p->exit_seq);
    uint64_t cpu_us = (uint64_t)event_int(exit, FIELD_CPU_US);
    uint64_t memory = (uint64_t)event_int(exit, FIELD_PEAK_MEMORY_BYTES);

    buf_add_text(out, has_ended(r, p) ? PLAIN : DIM);
    text_column(out,
                event_has(exit, FIELD_CPU_US) ? format_duration((int64_t)(cpu_us * 1000)).text : "",
                CPU_COLUMNS, FIT_RIGHT);
    text_column(out, memory ? format_size(memory).text : "", MEMORY_COLUMNS, FIT_RIGHT);
    add_bar(out, r, p, bar_columns(width));
}

static void describe(struct run *r, uint32_t number, bool whole, struct buf *title, struct buf *out)
{
    const struct process *p = &r->index.processes[number];
    const struct event *exec = run_event(r, exec_at(r, number));
    struct span argv = event_bytes(exec, FIELD_ARGV);

    buf_printf(title, BOLD "pid %u" DIM " · ", p->pid);
    add_status(title, r, p);
    buf_add_text(title, DIM " · from ");
    phrase_time(title, run_time_ns(r, p->start_seq), 0);
    buf_printf(title, " for %s", format_duration(end_ns(r, p) - run_time_ns(r, p->start_seq)).text);
    phrase_label(out, "command");
    text_argv(out, whole ? argv : text_head(argv));
    buf_add_char(out, '\n');
    details_backtrace(out, r, number);
    phrase_label(out, "program");
    text_job(out, text_head(event_bytes(exec, FIELD_PATH)));
    buf_add_char(out, '\n');
    phrase_label(out, "folder");
    text_job(out, text_head(event_bytes(exec, FIELD_CWD)));
    buf_add_char(out, '\n');
}

static void preview(struct run *r, uint32_t number, struct buf *title, struct buf *out)
{
    describe(r, number, false, title, out);
}

static void open_process(struct ui *ui, uint32_t number)
{
    AUTO(buf_free) struct buf title = { 0 }, text = { 0 };
    struct run *r = ui->run;
    size_t count = 0;

    describe(r, number, true, &title, &text);
    buf_add_text(&text, "\n" HEADING " What it did\n");
    for (uint32_t seq = r->index.processes[number].start_seq; seq <= r->index.count; seq++) {
        const struct moment *m = &r->index.moments[seq - 1];

        if (m->process != number || (m->flags & IS_ROUTINE && !r->unfolded) ||
            ++count > MAX_LISTED_EVENTS)
            continue;
        document_link(&text, (struct link){ seq, TAB_TIMELINE });
        phrase_row(&text, r, seq);
        buf_add_char(&text, '\n');
    }
    if (count > MAX_LISTED_EVENTS)
        buf_printf(&text, DIM " ⋯ and %s more in the timeline\n",
                   format_count(count - MAX_LISTED_EVENTS).text);
    ui_push(ui, pager_view(&title, &text));
}

static bool act(struct ui *ui, const struct seqs *items, size_t index, enum action action)
{
    const struct process *p = &ui->run->index.processes[items->items[index]];

    if (action == ACT_OPEN)
        open_process(ui, items->items[index]);
    else if (action == ACT_TO_TIMELINE)
        ui_follow_link(ui, (struct link){ MAX(p->start_seq, p->exec_seq), TAB_TIMELINE });
    return action == ACT_OPEN || action == ACT_TO_TIMELINE;
}

static uint32_t item_of(const struct moment *m)
{
    return m->process;
}

struct view *processes_view(void)
{
    static const enum action hints[] = {
        ACT_OPEN,   ACT_TO_TIMELINE, ACT_NEXT_FAILURE, ACT_EARLIER, ACT_LATER,
        ACT_SEARCH, ACT_SCRUB_ON,    ACT_SHELL,        ACT_NONE,
    };
    static const struct table_ops ops = {
        hints, DIM "No process was recorded.", false, fill, heading, row, preview, act, item_of,
    };

    return table_view(&ops);
}
