/* The viewer's terminal: takes it over, reads its keys, and gives it back whatever happens. */
#pragma once

#include "base/error.h"
#include "tui/draw.h"

enum input_kind {
    INPUT_NONE,
    INPUT_KEY,
    INPUT_CLICK,
    INPUT_WHEEL_UP,
    INPUT_WHEEL_DOWN,
    INPUT_RESIZE,
    INPUT_END, /* a signal asked for it, or the terminal is gone */
};

struct input {
    enum input_kind kind;
    int key; /* a character, or a SPECIAL_KEY */
    int row, column;
};

enum {
    BACKSPACE_KEY = 0x7f
};

bool display_is_present(void);
int display_open(struct error *err);
/* Returns the signal that ended the session, or 0. */
int display_close(void);

/* Lends the terminal to another program, and takes it back. */
void display_leave(void);
void display_return(void);
bool display_was_ended(void); /* by a signal, perhaps meanwhile */

struct input display_read(int timeout_ms);
/* Starts an empty frame, and gives its size. */
struct rect display_begin(void);
/* Shows the frame, with the terminal's cursor at a place, or hidden if `row` is negative. */
void display_show(int row, int column);
void display_repaint(void);
