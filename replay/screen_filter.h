/*
 * Stands between a job's output and libvterm, which trusts its input: too many parameters overrun
 * an array in it, a repeat of nothing never ends, and a C1 character moves its cursor off the
 * screen. Only valid text and whole, bounded sequences pass.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* A zeroed filter is ready. It keeps what is unfinished from one piece to the next. */
struct screen_filter {
    bool bare_newlines; /* output to a pipe: a newline also returns the carriage */
    int state;
    char held[96];
    size_t held_len;
    char last[4]; /* the character that a repeat repeats */
    size_t last_len;
    unsigned marks; /* combining marks since that character */
};

/* Appends what may pass of `in`. `out` never ends inside a character or a sequence. */
void screen_filter_run(struct screen_filter *f, struct span in, struct buf *out);
