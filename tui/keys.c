/* See keys.h. */
#include "tui/keys.h"

#include <curses.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "tui/text.h"

#define K(name) SPECIAL_KEY(KEY_##name)

enum section {
    ANYWHERE,
    MOVING,
    IN_RUNS,
    TABS,
    TIME,
    ON_A_RUN,
    IN_FILES,
    PLAYING,
    SECTION_COUNT,
};

static const char *const section_names[SECTION_COUNT] = {
    "Anywhere",        "Moving",          "The list of runs", "Tabs",
    "The time cursor", "Acting on a run", "Files and output", "Playing",
};

/* A binding without help shares the line of the one before it. */
static const struct binding {
    enum section section;
    enum action action;
    int keys[3];
    const char *hint;
    const char *help;
} bindings[] = {
    { ANYWHERE, ACT_OPEN, { '\r' }, "open", "open what is selected" },
    { ANYWHERE, ACT_BACK, { 'q' }, "back", "go back, then quit" },
    { ANYWHERE, ACT_CANCEL, { ESCAPE_KEY }, "clear", "clear the search, or go back" },
    { ANYWHERE, ACT_QUIT, { 'Q' }, "quit", "quit at once" },
    { ANYWHERE, ACT_SEARCH, { '/' }, "search", "search as you type" },
    { ANYWHERE, ACT_NEXT_MATCH, { 'n' }, "next", "next, previous match" },
    { ANYWHERE, ACT_PREVIOUS_MATCH, { 'N' }, NULL, NULL },
    { ANYWHERE, ACT_HELP, { '?', K(F0) + 1 }, "help", "this help" },
    { ANYWHERE, ACT_REDRAW, { CONTROL_KEY('L') }, NULL, "draw the screen again" },

    { MOVING, ACT_DOWN, { 'j', K(DOWN) }, NULL, "down, up" },
    { MOVING, ACT_UP, { 'k', K(UP) }, NULL, NULL },
    { MOVING, ACT_PAGE_DOWN, { ' ', K(NPAGE), CONTROL_KEY('F') }, "scroll", "a page down" },
    { MOVING, ACT_PAGE_UP, { '-', K(PPAGE), CONTROL_KEY('B') }, NULL, "a page up" },
    { MOVING, ACT_HALF_DOWN, { CONTROL_KEY('D') }, NULL, "half a page down, up" },
    { MOVING, ACT_HALF_UP, { CONTROL_KEY('U') }, NULL, NULL },
    { MOVING, ACT_FIRST, { 'g', K(HOME) }, NULL, "first, last" },
    { MOVING, ACT_LAST, { 'G', K(END) }, NULL, NULL },

    { IN_RUNS, ACT_SORT, { 'o' }, "order", "order by the next column" },
    { IN_RUNS, ACT_REVERSE, { 'O' }, NULL, "reverse the order" },
    { IN_RUNS, ACT_ONLY_TROUBLE, { '!' }, "failed", "only failed or denied runs" },

    { TABS, ACT_TAB_1, { '1' }, NULL, "overview" },
    { TABS, ACT_TAB_2, { '2' }, NULL, "timeline" },
    { TABS, ACT_TAB_3, { '3' }, NULL, "processes" },
    { TABS, ACT_TAB_4, { '4' }, NULL, "files" },
    { TABS, ACT_TAB_5, { '5' }, NULL, "network" },
    { TABS, ACT_TAB_6, { '6' }, NULL, "terminal" },
    { TABS, ACT_TAB_7, { '7' }, NULL, "charts" },
    { TABS, ACT_NEXT_TAB, { '\t' }, NULL, "next, previous tab" },
    { TABS, ACT_PREVIOUS_TAB, { K(BTAB) }, NULL, NULL },

    { TIME, ACT_EARLIER, { 'h', K(LEFT) }, "earlier", "a step earlier, later" },
    { TIME, ACT_LATER, { 'l', K(RIGHT) }, "later", NULL },
    { TIME, ACT_SCRUB_BACK, { 'H', K(SLEFT) }, NULL, "along the scrubber" },
    { TIME, ACT_SCRUB_ON, { 'L', K(SRIGHT) }, "scrub", NULL },
    { TIME, ACT_START, { '0' }, NULL, "start; end, and follow" },
    { TIME, ACT_END, { '$' }, NULL, NULL },
    { TIME, ACT_NEXT_FAILURE, { 'f' }, "failure", "next, previous failure" },
    { TIME, ACT_PREVIOUS_FAILURE, { 'F' }, NULL, NULL },
    { TIME, ACT_NEXT_DENIAL, { 'd' }, "denial", "next, previous denial" },
    { TIME, ACT_PREVIOUS_DENIAL, { 'D' }, NULL, NULL },
    { TIME, ACT_NEXT_WRITE, { 'w' }, "write", "next, previous write" },
    { TIME, ACT_PREVIOUS_WRITE, { 'W' }, NULL, NULL },
    { TIME, ACT_TO_TIMELINE, { 't' }, "timeline", "show this in the timeline" },
    { TIME, ACT_FOLD, { 'z' }, "unfold", "unfold or fold routine reads" },

    { ON_A_RUN, ACT_SHELL, { 's' }, "shell", "open a shell at the cursor" },
    { ON_A_RUN, ACT_REPLAY, { 'r' }, "replay", "run the job again" },
    { ON_A_RUN, ACT_PLAY, { 'p' }, "play", "play the terminal" },
    { ON_A_RUN, ACT_COMPARE, { 'c' }, "compare", "compare two runs" },
    { ON_A_RUN, ACT_CITE, { 'y' }, "cite", "show the citation" },

    { IN_FILES, ACT_MARK, { 'm' }, "diff from", "diff from this version" },
    { IN_FILES, ACT_WHOLE, { 'v' }, "whole", "the whole file, or the diff" },
    { IN_FILES, ACT_HEX, { 'x' }, "hex", "hex, or text" },
    { IN_FILES, ACT_LINEAGE, { 'b' }, "lineage", "lineage: what is behind it" },
    { IN_FILES, ACT_PAN_LEFT, { '<' }, NULL, "pan a wide terminal" },
    { IN_FILES, ACT_PAN_RIGHT, { '>' }, NULL, NULL },

    { PLAYING, ACT_PAUSE, { ' ' }, "pause", "pause, or go on" },
    { PLAYING, ACT_EARLIER, { K(LEFT), 'h' }, "back", "5 seconds back, on" },
    { PLAYING, ACT_LATER, { K(RIGHT), 'l' }, "on", NULL },
    { PLAYING, ACT_STEP_BACK, { ',' }, NULL, "one write back, on" },
    { PLAYING, ACT_STEP_ON, { '.' }, NULL, NULL },
    { PLAYING, ACT_FASTER, { '+', '=' }, "faster", "faster, slower" },
    { PLAYING, ACT_SLOWER, { '-' }, NULL, NULL },
    { PLAYING, ACT_SKIP_IDLE, { 'i' }, "idle", "skip idle time, or not" },
};

static const struct {
    int key;
    const char *name, *ascii;
} key_names[] = {
    { '\r', "Enter", NULL },     { ' ', "Space", NULL },        { '\t', "Tab", NULL },
    { ESCAPE_KEY, "Esc", NULL }, { K(BTAB), "S-Tab", NULL },    { K(F0) + 1, "F1", NULL },
    { K(UP), "↑", "Up" },        { K(DOWN), "↓", "Down" },      { K(LEFT), "←", "Left" },
    { K(RIGHT), "→", "Right" },  { K(SLEFT), "S-←", "S-Left" }, { K(SRIGHT), "S-→", "S-Right" },
    { K(NPAGE), "PgDn", NULL },  { K(PPAGE), "PgUp", NULL },    { K(HOME), "Home", NULL },
    { K(END), "End", NULL },
};

enum {
    HELP_KEYS_WIDTH = 21,
    HELP_COLUMN_WIDTH = 54,
};

static void add_key(struct buf *out, int key)
{
    for (size_t i = 0; i < COUNT_OF(key_names); i++) {
        if (key_names[i].key == key) {
            bool ascii = text_is_ascii() && key_names[i].ascii;

            buf_add_text(out, ascii ? key_names[i].ascii : key_names[i].name);
            return;
        }
    }
    buf_printf(out, key < ' ' ? "^%c" : "%c", key < ' ' ? key + '@' : key);
}

/* The first binding for a key, or for an action when `key` is 0. */
static const struct binding *find(int key, enum action action, bool playing)
{
    for (int player = playing; player >= 0; player--) {
        for (const struct binding *b = bindings; b < bindings + COUNT_OF(bindings); b++) {
            bool bound = b->keys[0] == key || b->keys[1] == key || b->keys[2] == key;

            if ((b->section == PLAYING) == player && (key ? bound : b->action == action))
                return b;
        }
    }
    return NULL;
}

enum action keys_action(int key, bool playing)
{
    const struct binding *b = find(key, ACT_NONE, playing);

    return b ? b->action : ACT_NONE;
}

void keys_hints(struct buf *out, const enum action *actions, bool playing, int width)
{
    for (; *actions != ACT_NONE; actions++) {
        const struct binding *b = find(0, *actions, playing);
        size_t before = out->len;

        if (!b || !b->hint)
            continue;
        buf_add_text(out, HEADING " ");
        add_key(out, b->keys[0]);
        buf_printf(out, DIM " %s ", b->hint);
        if (text_measure(buf_span(out)) > width) {
            buf_resize(out, before);
            return;
        }
    }
}

static void add_section(struct buf *out, enum section section)
{
    const struct binding *end = bindings + COUNT_OF(bindings);

    buf_printf(out, HEADING " %s\n", section_names[section]);
    for (const struct binding *b = bindings; b < end; b++) {
        const struct binding *last = b + 1 < end && !b[1].help ? b + 1 : b;
        size_t from = out->len;

        if (b->section != section || !b->help)
            continue;
        buf_add_text(out, BOLD "  ");
        for (size_t i = 0; i < COUNT_OF(b->keys); i++) {
            for (const struct binding *each = b; each <= last; each++) {
                if (each->keys[i]) {
                    buf_add_char(out, ' ');
                    add_key(out, each->keys[i]);
                }
            }
        }
        text_resize(out, from, HELP_KEYS_WIDTH, FIT_LEFT);
        buf_printf(out, PLAIN " %s\n", b->help);
    }
    buf_add_char(out, '\n');
}

void keys_help(struct buf *out, int width)
{
    AUTO(buf_free) struct buf left = { 0 }, right = { 0 };
    struct span line;

    for (enum section section = 0; section < SECTION_COUNT; section++)
        add_section(section < TIME || width < 2 * HELP_COLUMN_WIDTH ? &left : &right, section);
    for (struct span a = buf_span(&left), b = buf_span(&right); a.len || b.len;) {
        size_t from = out->len;

        if (span_split(&a, '\n', &line))
            buf_add_span(out, line);
        if (span_split(&b, '\n', &line)) {
            text_resize(out, from, HELP_COLUMN_WIDTH, FIT_LEFT);
            buf_add_span(out, line);
        }
        buf_add_char(out, '\n');
    }
    buf_add_text(out, HEADING " Mouse\n" PLAIN "   " HANG "Click a tab, a row or the scrubber; "
                              "click a row again to open it. The wheel scrolls.\n");
}
