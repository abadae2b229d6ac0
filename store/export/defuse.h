/*
 * Leaves of a terminal's output what draws: text, colours, cursor movement and erasing. What asks
 * the terminal something, or sets its title, clipboard or input modes, is taken out.
 */
#pragma once

#include "base/buf.h"

/* A zeroed one is at the start. It owns nothing. */
struct defuser {
    bool add_returns; /* for output that did not pass through a terminal: LF becomes CR LF */
    bool in_string;
    size_t held_len;
    char held[128]; /* a sequence or a character that is not whole yet */
};

/* Appends whole sequences and characters only. Bytes that are not UTF-8 become U+FFFD. */
void defuse(struct defuser *d, struct span piece, struct buf *out);
