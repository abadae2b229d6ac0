/* What commands share when they write for people or programs. */
#pragma once

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

#include "base/buf.h"

enum color {
    COLOR_NONE,
    COLOR_BOLD,
    COLOR_DIM,
    COLOR_RED,
    COLOR_GREEN,
    COLOR_YELLOW,
    COLOR_BLUE,
    COLOR_MAGENTA,
    COLOR_CYAN,
};

/* Whether a person reads `out`: it is a terminal, or leads to the pager. */
bool print_is_terminal(FILE *out);
/* Whether the terminal takes no control sequences. */
bool print_is_dumb(void);
/* The columns of `out`; 0 when it is no terminal, so that nothing is cut. */
size_t print_width(FILE *out);
/* The sequence that starts a colour (COLOR_NONE ends it); "" off a terminal or under NO_COLOR. */
const char *print_color(FILE *out, enum color color);
/* Picks by whether the locale is UTF-8. */
const char *print_symbol(const char *unicode, const char *ascii);

/* Untrusted bytes, with token shapes masked and control characters escaped. */
void print_safe(FILE *out, struct span text);
/* One line of compact JSON on stdout; indented instead if `pretty` and stdout is a terminal. */
void print_json(const json_t *value, bool pretty);

/* The columns that escaped text takes. */
size_t text_width(struct span text);
/* Shortens escaped text to `width` columns, with an ellipsis at the end. 0 is no limit. */
void text_fit(struct buf *text, size_t width);

/*
 * If stdout is a terminal, sends it through $SANDTAPE_PAGER, $PAGER or `less -FRX` until the
 * process exits. Quitting the pager ends the process quietly.
 */
void pager_start(void);
size_t pager_width(void); /* 0 while there is no pager */

/* A line on stderr, if that is a terminal, once the work has taken a second. */
struct progress {
    const char *label; /* start from { .label = "Verifying" } */
    int64_t next_ns;
    bool shown;
};

/* `progress` is a struct progress, so that this serves as a callback. `total` may be 0. */
void progress_update(void *progress, uint64_t done, uint64_t total);
void progress_end(struct progress *p); /* clears the line; also serves AUTO */
