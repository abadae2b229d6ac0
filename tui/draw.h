/* Puts styled text and emulated cells on the display. Whatever falls outside it is cut off. */
#pragma once

#include "replay/screen.h"
#include "tui/text.h"

struct rect {
    int top, left, rows, columns;
};

static inline struct rect rect_row(struct rect r, int row)
{
    return (struct rect){ r.top + row, r.left, row >= 0 && row < r.rows, r.columns };
}

/* What is left of `r` without its first rows and columns. */
static inline struct rect rect_inset(struct rect r, int rows, int columns)
{
    return (struct rect){ r.top + rows, r.left + columns, r.rows - rows, r.columns - columns };
}

static inline bool rect_holds(struct rect r, int row, int column)
{
    return row >= r.top && row < r.top + r.rows && column >= r.left && column < r.left + r.columns;
}

enum ground {
    GROUND_NONE,
    GROUND_SELECTED,
    GROUND_BAR,
};

/* Chooses colours for the terminal that curses has opened. */
void draw_start(void);
/* Text drawn from now on has each occurrence of `query` marked. It is borrowed. */
void draw_mark(struct span query);

/* Fills the first row of `r`. Text that is too long ends in an ellipsis. */
void draw_text(struct rect r, struct span text, enum ground ground);
/* The same with one text at each end; the left one gives way. */
void draw_ends(struct rect r, struct span left, struct span right, enum ground ground);
/* A rule with a title on its left and a note on its right. Either may be empty. */
void draw_rule(struct rect r, struct span title, struct span note);
/* Lines of text in the middle of `r`. */
void draw_notice(struct rect r, const char *text);
/* Draws a line from its column `first`, with a cursor on the column `cursor` unless that is -1. */
void draw_cells(struct rect r, const struct screen_line *line, int first, int cursor,
                enum ground ground);
