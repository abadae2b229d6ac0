/* The selection and scrolling of a list of rows. A zeroed list has its first row selected. */
#pragma once

#include "tui/draw.h"
#include "tui/keys.h"

struct list {
    size_t count;
    size_t selected;
    size_t top;
    struct rect area; /* where it was last drawn */
};

/* How far a movement goes in a view of `page_rows`; 0 for any other action. */
long list_distance(enum action action, int page_rows);
/* Returns whether the action was a movement. */
bool list_act(struct list *l, enum action action);
/* Gives the row at a place on the display, or -1. */
long list_row_at(const struct list *l, int row, int column);

/* Appends one row as styled text. */
typedef void list_row_fn(void *context, size_t row, int width, struct buf *out);

/* Scrolls so that the selection is in view. */
void list_place(struct list *l, struct rect area);
/* Places and draws it. Rows get all but the first column, which marks the selection. */
void list_draw(struct list *l, struct rect area, list_row_fn *row, void *context);
