/* Lines of styled text, wrapped and scrolled. A line may be a link, which can be selected. */
#pragma once

#include "tui/draw.h"
#include "tui/keys.h"

/* What a link leads to: an event, and the tab that shows it best. A `seq` of 0 is no link. */
struct link {
    uint32_t seq;
    uint32_t tab;
};

/* A zeroed document is empty. */
struct document {
    struct buf text;
    struct document_row *rows;
    size_t count;
    size_t wrapped; /* bytes of `text` that are in `rows`; the rest is wrapped when it is needed */
    int width;
    size_t top;
    size_t selected; /* a row; it shows only if that is a link */
    struct rect area;
};

/* At the start of a line in a document's text, makes that line a link. */
void document_link(struct buf *text, struct link link);

/* Takes `text` over, and keeps the place. */
void document_set(struct document *d, struct buf *text);
void document_free(struct document *d); /* also serves AUTO */

/* How many rows it takes at that width, up to `enough`. */
int document_height(struct document *d, int width, int enough);
void document_draw(struct document *d, struct rect area);
/* Appends how far down the view is, unless all of it shows. */
void document_position(const struct document *d, struct buf *out);

/* Returns whether the action was a movement. */
bool document_act(struct document *d, enum action action);
/* Selects the link at a place, and returns true if it was selected already. */
bool document_click(struct document *d, int row, int column);
struct link document_selection(const struct document *d);
/* Scrolls to the next row with `query`: `step` is 1 or -1, or 0 to start at the top of the view. */
bool document_find(struct document *d, struct span query, int step);
