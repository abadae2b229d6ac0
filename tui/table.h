/* A tab that lists things of the run, with a preview of the selected one. */
#pragma once

#include "tui/list.h"
#include "tui/ui.h"

/* An item is an event, a process or a file, by its number. */
struct table_ops {
    const enum action *hints;
    const char *empty;
    bool in_time; /* items are events in order, and the selection is the time cursor */
    /* Lists the items that the search leaves. */
    void (*fill)(struct run *r, struct seqs *items);
    void (*heading)(int width, struct buf *out);
    void (*row)(struct run *r, const struct seqs *items, size_t row, int width, struct buf *out);
    void (*preview)(struct run *r, uint32_t item, struct buf *title, struct buf *out);
    /* Gets what the table itself leaves, ACT_OPEN among it. */
    bool (*act)(struct ui *ui, const struct seqs *items, size_t row, enum action action);
    /* Unless `in_time`: the item that an event is about, or 0. */
    uint32_t (*item_of)(const struct moment *m);
};

struct view *table_view(const struct table_ops *ops);

/* Divides an area between a list and its preview, and draws the rule. Gives the preview's part. */
struct rect table_split(struct rect *area, size_t rows_wanted, struct span title);
