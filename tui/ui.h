/* What the views share: the open run, the stack of views, and the line at the bottom. */
#pragma once

#include "tui/document.h"
#include "tui/run.h"
#include "tui/tui.h"

struct ui;

/* A view embeds this first in its own state, which comes from malloc. */
struct view {
    const struct view_ops *ops;
    struct buf query; /* in a view that has `search` */
};

/* All but `draw` and `hints` may be NULL. */
struct view_ops {
    const enum action *hints; /* ends in ACT_NONE */
    void (*draw)(struct view *v, struct ui *ui, struct rect area);
    /* Returns false to leave the action to the run, and then to the interface. */
    bool (*act)(struct view *v, struct ui *ui, enum action action);
    void (*click)(struct view *v, struct ui *ui, int row, int column);
    /* The view's own query has changed. Without this, a search goes through the run's events. */
    void (*search)(struct view *v, struct ui *ui);
    void (*release)(struct view *v);
    bool plays; /* it has the whole display, and the player's keys */
};

enum tab {
    TAB_OVERVIEW,
    TAB_TIMELINE,
    TAB_PROCESSES,
    TAB_FILES,
    TAB_NETWORK,
    TAB_TERMINAL,
    TAB_CHARTS,
    TAB_COUNT,
};

enum {
    UI_MAX_OVERLAYS = 8,
    UI_SLICE_MS = 5, /* of work, between looks at the keyboard */
};

struct ui {
    struct store *store;
    struct view *runs; /* NULL if the interface was started on one run */
    struct run *run;   /* NULL in the list of runs */
    struct view *tabs[TAB_COUNT];
    enum tab tab;
    struct view *overlays[UI_MAX_OVERLAYS]; /* in front of the tab or the list */
    size_t depth;

    struct buf message; /* styled; shows until the next key */
    bool typing;        /* a search */
    bool only_plays;    /* leaving the player ends the session */
    bool quit;
    enum action waiting; /* a jump that the index or the search has not reached yet */
    int64_t redraw_due_ns;
    char *marked_run; /* the first of two to compare */
    struct rect tab_bar, scrubber;
};

struct view *ui_top(struct ui *ui);
void ui_push(struct ui *ui, struct view *v);
void ui_pop(struct ui *ui);
void ui_show_tab(struct ui *ui, enum tab tab);
/* Moves the time cursor to a link's event, and shows its tab. */
void ui_follow_link(struct ui *ui, struct link link);

int ui_open_run(struct ui *ui, const char *name, struct error *err);
void ui_close_run(struct ui *ui);
void ui_free(struct ui *ui);

/* The search that applies to the view in front. */
struct span ui_query(struct ui *ui);
void ui_search(struct ui *ui, struct span query);

/* Gives the message, emptied, to append to. */
struct buf *ui_say(struct ui *ui);
void ui_say_error(struct ui *ui, const char *untrusted);
/* While drawing: asks to be drawn again within that time. */
void ui_again(struct ui *ui, int64_t delay_ms);
int64_t ui_slice_end_ns(void);
