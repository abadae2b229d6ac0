/*
 * A terminal in memory, emulated by libvterm. A job's output goes in and cells come out, so no
 * recorded control sequence reaches the viewer. Each line knows the event that last wrote to it.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/cleanup.h"

struct screen;

enum {
    SCREEN_MAX_SIDE = 500,
    SCREEN_MAX_HISTORY_LINES = 5000,
    SCREEN_CELL_CHARS = 3,
    SCREEN_DEFAULT_COLOUR = -1,
};

enum screen_attribute {
    SCREEN_BOLD = 1,
    SCREEN_UNDERLINE = 2,
    SCREEN_ITALIC = 4,
    SCREEN_REVERSE = 8,
};

struct screen_cell {
    uint32_t chars[SCREEN_CELL_CHARS]; /* a character and its marks; all 0 in a blank */
    int16_t foreground;                /* of the 256 xterm colours, or SCREEN_DEFAULT_COLOUR */
    int16_t background;
    uint8_t attributes;
    uint8_t width; /* 2 covers the next cell */
};

struct screen_line {
    struct screen_cell *cells;
    int len;      /* the rest is blank */
    uint64_t seq; /* 0 when nothing is written on it */
};

/* Sizes are brought within limits. `pipe` is for output that never passed through a terminal. */
struct screen *screen_new(int rows, int columns, bool pipe);
void screen_free(struct screen *s);
DEFINE_DROP(screen_drop, struct screen *, screen_free)

void screen_write(struct screen *s, struct span output, uint64_t seq);
void screen_resize(struct screen *s, int rows, int columns);

int screen_rows(const struct screen *s);
int screen_columns(const struct screen *s);
int screen_history(const struct screen *s); /* how many lines that scrolled off are kept */
/* Row 0 is the top of the screen, and history lies above it. Valid until the next change. */
const struct screen_line *screen_line(const struct screen *s, int row);
/* Gives the cursor's place, and whether it is visible. */
bool screen_cursor(const struct screen *s, int *row, int *column);
/* Appends a line as UTF-8, without trailing blanks. */
void screen_line_text(const struct screen_line *line, struct buf *out);
