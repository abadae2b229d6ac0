/* Draws the process tree. */
#include "cli/report.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/sheet.h"
#include "cli/table.h"

enum {
    FOLDED_ROWS = 12,
    FOLDED_SIBLINGS = 3,
    FOLDED_DEPTH = 6,
    MAX_INDENT = 24, /* levels; deeper ones are numbered */
    FOLDED_COMMAND = 160,
};

struct drawing {
    const struct process_list *list;
    struct table *table;
    bool *shown;
    size_t *parents;            /* indexes; the count of items for a root */
    size_t *left, *hidden;      /* below each: children still to draw, and processes folded away */
    bool continues[MAX_INDENT]; /* whether the line of each level goes on downwards */
    bool all;
};

static bool has_failed(const struct summary_process *p)
{
    return p->exit_code > 0 || p->signal;
}

static void find_parents(struct drawing *d)
{
    const struct summary_process *items = d->list->items;

    for (size_t i = 0; i < d->list->count; i++) {
        if (items[i].depth == 0)
            d->parents[i] = d->list->count;
        for (size_t child = i + 1; child <= i + items[i].descendants;
             child += items[child].descendants + 1)
            d->parents[child] = i;
    }
}

/* Shows a process with its ancestors, if there are rows enough for them all. */
static void show_branch(struct drawing *d, size_t index, size_t *rows)
{
    size_t needed = 0;

    for (size_t at = index; !d->shown[at] && needed <= *rows; at = d->parents[at])
        needed++;
    if (needed > *rows)
        return;
    *rows -= needed;
    for (size_t at = index; !d->shown[at]; at = d->parents[at]) {
        d->shown[at] = true;
        d->left[d->parents[at]]++;
    }
}

static bool lasted_longer(const struct summary_process *a, const struct summary_process *b)
{
    return a->end_ns - a->start_ns > b->end_ns - b->start_ns;
}

static bool has_more_below(const struct summary_process *a, const struct summary_process *b)
{
    return a->descendants > b->descendants;
}

/* Follows the greatest child downwards, which is where the work was done. */
static void show_trunk(struct drawing *d, size_t *rows,
                       bool (*greater)(const struct summary_process *,
                                       const struct summary_process *))
{
    const struct summary_process *items = d->list->items;

    for (size_t first = 0, end = d->list->count, depth = 0; first < end && depth < FOLDED_DEPTH;
         depth++) {
        size_t largest = first;

        for (size_t i = first; i < end; i += items[i].descendants + 1)
            if (greater(&items[i], &items[largest]))
                largest = i;
        show_branch(d, largest, rows);
        first = largest + 1;
        end = first + items[largest].descendants;
    }
}

/* A script tries things that fail. That is worth a row when its parent failed too. */
static bool failure_spread(const struct drawing *d, size_t index)
{
    size_t parent = d->parents[index];

    return has_failed(&d->list->items[index]) &&
           (parent == d->list->count || has_failed(&d->list->items[parent]));
}

/* First those that were killed, then failures that spread, the trunk, other failures, and a few. */
static void choose(struct drawing *d)
{
    const struct summary_process *items = d->list->items;
    size_t count = d->list->count;
    bool whole = d->all || count <= FOLDED_ROWS + 4;
    size_t rows = whole ? count : FOLDED_ROWS * 2 / 3;

    d->shown[count] = true;
    for (size_t i = 0; i < count; i++)
        if (whole || items[i].signal)
            show_branch(d, i, &rows);
    for (size_t i = count; i-- > 0;)
        if (failure_spread(d, i))
            show_branch(d, i, &rows);
    rows += FOLDED_ROWS / 3;
    show_trunk(d, &rows, lasted_longer);
    show_trunk(d, &rows, has_more_below);
    for (size_t i = count; i-- > 0;)
        if (has_failed(&items[i]) && d->shown[d->parents[i]])
            show_branch(d, i, &rows);
    for (unsigned depth = 0; depth < FOLDED_DEPTH; depth++)
        for (size_t i = 0; i < count; i++)
            if (items[i].depth == depth && d->shown[d->parents[i]] &&
                d->left[d->parents[i]] < FOLDED_SIBLINGS)
                show_branch(d, i, &rows);
    for (size_t i = 0; i < count; i++)
        if (!d->shown[i] && d->shown[d->parents[i]])
            d->hidden[d->parents[i]] += items[i].descendants + 1;
}

static void add_branches(struct drawing *d, struct buf *out, unsigned depth, bool more)
{
    for (unsigned level = 1; level < MIN(depth, MAX_INDENT); level++)
        buf_add_text(out, d->continues[level] ? print_symbol("│ ", "| ") : "  ");
    if (depth)
        buf_add_text(out, more ? print_symbol("├ ", "+ ") : print_symbol("└ ", "` "));
    if (depth >= MAX_INDENT)
        buf_printf(out, "[%u] ", depth);
    else
        d->continues[depth] = more;
}

static void draw_process(struct drawing *d, size_t index)
{
    const struct summary_process *p = &d->list->items[index];
    AUTO(buf_free) struct buf text = { 0 };

    add_branches(d, &text, p->depth, --d->left[d->parents[index]] > 0);
    buf_printf(&text, p->exec_seq || !p->command ? "%s" : "(%s)", p->command ?: "?");
    text_fit(&text, d->all ? 0 : FOLDED_COMMAND);
    table_addf(d->table, COLOR_DIM, "%" PRIu32, p->pid);
    if (p->signal)
        table_addf(d->table, COLOR_RED, "%s", format_signal(p->signal).text);
    else if (p->exit_code >= 0)
        table_addf(d->table, p->exit_code ? COLOR_RED : COLOR_NONE, "%d", p->exit_code);
    else
        table_addf(d->table, COLOR_DIM, "-");
    table_addf(d->table, COLOR_NONE, "%s",
               p->end_ns < 0 ? "-" : format_duration(p->end_ns - p->start_ns).text);
    if (d->hidden[index])
        table_addf(d->table, COLOR_DIM, "+%s", format_count(d->hidden[index]).text);
    else
        table_addf(d->table, COLOR_NONE, "%s", "");
    table_add(d->table, COLOR_NONE, buf_span(&text));
}

void report_processes(FILE *out, const struct process_list *list, bool all)
{
    size_t slots = list->count + 1, folded = 0;
    AUTO(mem_drop) size_t *numbers = mem_alloc(3 * slots * sizeof(*numbers));
    AUTO(mem_drop) bool *shown = mem_alloc(slots * sizeof(*shown));
    struct drawing d = { .list = list,
                         .shown = shown,
                         .parents = numbers,
                         .left = numbers + slots,
                         .hidden = numbers + 2 * slots,
                         .all = all };

    if (list->count == 0)
        return;
    find_parents(&d);
    choose(&d);
    for (size_t i = 0; i < slots; i++)
        folded += d.hidden[i];
    const struct table_column columns[] = {
        { "PID", .right = true },       { "EXIT", .right = true },
        { "TIME", .right = true },      { folded ? "FOLDED" : "", .right = true },
        { "PROCESS", .shrinks = true },
    };
    AUTO(table_drop) struct table *table = d.table = table_new(columns, COUNT_OF(columns));

    for (size_t i = 0; i < list->count; i++)
        if (shown[i])
            draw_process(&d, i);
    fputc('\n', out);
    table_print(table, out, 2);
    if (folded)
        fprintf(out, "  %s%s folded: --all shows them%s\n", print_color(out, COLOR_DIM),
                counted(folded, "process is", "processes are").text, print_color(out, COLOR_NONE));
}
