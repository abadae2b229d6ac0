/* The one table of key bindings. It also feeds the help and the hints at the bottom. */
#pragma once

#include "base/buf.h"

enum action {
    ACT_NONE,
    /* The list's own, in one range for list_act. */
    ACT_UP,
    ACT_DOWN,
    ACT_PAGE_UP,
    ACT_PAGE_DOWN,
    ACT_HALF_UP,
    ACT_HALF_DOWN,
    ACT_FIRST,
    ACT_LAST,

    ACT_OPEN,
    ACT_PICK, /* a search was accepted: go to what it has selected */
    ACT_BACK,
    ACT_CANCEL,
    ACT_QUIT,
    ACT_HELP,
    ACT_REDRAW,
    ACT_SEARCH,
    ACT_NEXT_MATCH,
    ACT_PREVIOUS_MATCH,

    ACT_TAB_1,
    ACT_TAB_2,
    ACT_TAB_3,
    ACT_TAB_4,
    ACT_TAB_5,
    ACT_TAB_6,
    ACT_TAB_7,
    ACT_NEXT_TAB,
    ACT_PREVIOUS_TAB,
    ACT_EARLIER,
    ACT_LATER,
    ACT_SCRUB_BACK,
    ACT_SCRUB_ON,
    ACT_START,
    ACT_END,
    ACT_NEXT_FAILURE,
    ACT_PREVIOUS_FAILURE,
    ACT_NEXT_DENIAL,
    ACT_PREVIOUS_DENIAL,
    ACT_NEXT_WRITE,
    ACT_PREVIOUS_WRITE,
    ACT_TO_TIMELINE,
    ACT_FOLD,
    ACT_SHELL,
    ACT_REPLAY,
    ACT_PLAY,
    ACT_COMPARE,
    ACT_CITE,

    ACT_SORT,
    ACT_REVERSE,
    ACT_ONLY_TROUBLE,

    ACT_MARK,
    ACT_WHOLE,
    ACT_HEX,
    ACT_LINEAGE,
    ACT_PAN_LEFT,
    ACT_PAN_RIGHT,

    ACT_PAUSE,
    ACT_FASTER,
    ACT_SLOWER,
    ACT_STEP_BACK,
    ACT_STEP_ON,
    ACT_SKIP_IDLE,
    ACTION_COUNT,
};

/* Keys that are not characters lie above Unicode. */
#define SPECIAL_KEY(curses_code) (0x200000 + (curses_code))
#define CONTROL_KEY(letter) ((letter)&0x1f)

enum {
    ESCAPE_KEY = 0x1b
};

/* While a recording plays, the player's bindings come first. */
enum action keys_action(int key, bool playing);
/* Appends "KEY word" for each action of a list that ends in ACT_NONE, as far as `width` allows. */
void keys_hints(struct buf *out, const enum action *actions, bool playing, int width);
/* Appends every binding, as a document for that width. */
void keys_help(struct buf *out, int width);
