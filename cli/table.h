/* Aligned tables. Cells are untrusted: they are masked and escaped here. */
#pragma once

#include "base/cleanup.h"
#include "cli/print.h"

struct table;

struct table_column {
    const char *title; /* all NULL for a table without a heading */
    bool right;        /* aligned to the right */
    bool shrinks;      /* cut to fit a terminal; never cut elsewhere */
};

struct table *table_new(const struct table_column *columns, size_t count); /* copies */
void table_free(struct table *t);
DEFINE_DROP(table_drop, struct table *, table_free)

/* Each adds the next cell, row by row. */
void table_add(struct table *t, enum color color, struct span text);
PRINTF_LIKE(3, 4) void table_addf(struct table *t, enum color color, const char *fmt, ...);

void table_print(const struct table *t, FILE *out, size_t indent);
