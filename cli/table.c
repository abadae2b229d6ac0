/* Collects cells, then prints them in aligned columns. */
#include "cli/table.h"

#include <stdarg.h>

#include "base/mem.h"
#include "store/describe.h"

enum {
    GAP = 2,
    NARROWEST = 12, /* a column that shrinks */
    WIDEST = 100,   /* a longer cell pushes its own row along, not all the others */
};

struct cell {
    size_t offset, len; /* in the table's text */
    enum color color;
};

struct table {
    struct table_column *columns;
    size_t *widths;
    size_t column_count;
    struct cell *cells;
    size_t cell_count;
    struct buf text;
};

struct table *table_new(const struct table_column *columns, size_t count)
{
    struct table *t = mem_alloc(sizeof(*t));

    t->columns = (struct table_column *)mem_dup(columns, count * sizeof(*columns));
    t->widths = mem_alloc(count * sizeof(*t->widths));
    t->column_count = count;
    for (size_t i = 0; i < count && columns[0].title; i++)
        table_add(t, COLOR_BOLD, span_of(columns[i].title));
    return t;
}

void table_free(struct table *t)
{
    if (!t)
        return;
    free(t->columns);
    free(t->widths);
    free(t->cells);
    buf_free(&t->text);
    free(t);
}

static struct span cell_text(const struct table *t, const struct cell *cell)
{
    return span_from(buf_text(&t->text) + cell->offset, cell->len);
}

void table_add(struct table *t, enum color color, struct span text)
{
    size_t *width = &t->widths[t->cell_count % t->column_count];
    struct cell *cell = ARRAY_PUSH(t->cells, t->cell_count);
    size_t offset = t->text.len;

    describe_text(&t->text, text);
    *cell = (struct cell){ offset, t->text.len - offset, color };
    size_t columns = text_width(cell_text(t, cell));

    *width = MAX(*width, columns);
}

void table_addf(struct table *t, enum color color, const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    AUTO(mem_drop) char *text = mem_vprintf(fmt, args);
    va_end(args);
    table_add(t, color, span_of(text));
}

/* Narrows the widest of the columns that shrink, until the table fits or none can give more. */
static void fit_widths(const struct table *t, size_t *widths, size_t room)
{
    size_t total = 0;

    for (size_t i = 0; i < t->column_count; i++) {
        widths[i] = MIN(t->widths[i], room && t->columns[i].shrinks ? room : WIDEST);
        total += widths[i] + (i && widths[i] ? GAP : 0);
    }
    for (; room && total > room; total--) {
        size_t *widest = NULL;

        for (size_t i = 0; i < t->column_count; i++)
            if (t->columns[i].shrinks && widths[i] > (widest ? *widest : NARROWEST))
                widest = &widths[i];
        if (!widest)
            return;
        --*widest;
    }
}

void table_print(const struct table *t, FILE *out, size_t indent)
{
    AUTO(mem_drop) size_t *widths = mem_alloc(t->column_count * sizeof(*widths));
    AUTO(buf_free) struct buf text = { 0 };
    size_t room = print_width(out), owed = indent;

    fit_widths(t, widths, room > indent ? room - indent : room);
    for (size_t i = 0; i < t->cell_count; i++) {
        const struct cell *cell = &t->cells[i];
        size_t column = i % t->column_count;

        buf_clear(&text);
        buf_add_span(&text, cell_text(t, cell));
        if (room && t->columns[column].shrinks)
            text_fit(&text, widths[column]);
        size_t used = text_width(buf_span(&text));
        size_t padding = widths[column] - MIN(used, widths[column]);
        size_t before = t->columns[column].right ? padding : 0;

        /* Spaces are owed until text follows them, so that no line ends in any. */
        owed += before;
        if (text.len) {
            fprintf(out, "%*s%s%s%s", (int)owed, "",
                    cell->color ? print_color(out, cell->color) : "", text.data,
                    cell->color ? print_color(out, COLOR_NONE) : "");
            owed = 0;
        }
        owed += padding - before + (widths[column] ? GAP : 0);
        if (column + 1 == t->column_count || i + 1 == t->cell_count) {
            fputc('\n', out);
            owed = indent;
        }
    }
}
