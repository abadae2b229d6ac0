/* See control.h. */
#include "tui/control.h"

#include <limits.h>

#include "base/units.h"
#include "tui/commands.h"
#include "tui/frame.h"
#include "tui/phrases.h"
#include "tui/scrubber.h"
#include "tui/views.h"

enum {
    MAX_QUERY_BYTES = 200,
    WHEEL_ROWS = 3,
};

static const struct jump {
    enum action next, previous;
    size_t list; /* its offset in the run */
    const char *name;
} jumps[] = {
    { ACT_NEXT_FAILURE, ACT_PREVIOUS_FAILURE, offsetof(struct run, index.failures), "failure" },
    { ACT_NEXT_DENIAL, ACT_PREVIOUS_DENIAL, offsetof(struct run, index.denials), "denial" },
    { ACT_NEXT_WRITE, ACT_PREVIOUS_WRITE, offsetof(struct run, index.writes), "write" },
    { ACT_NEXT_MATCH, ACT_PREVIOUS_MATCH, offsetof(struct run, search.matches), "match" },
};

/* Past either end it goes round. The cursor at rest, at the end, stands after the last event. */
static void jump(struct ui *ui, const struct jump *j, enum action action)
{
    struct run *r = ui->run;
    const struct seqs *list = (const struct seqs *)((const char *)r + j->list);
    int step = action == j->next ? 1 : -1;
    uint32_t from = !r->following ? r->cursor : step > 0 ? 0 : UINT32_MAX;
    uint32_t seq = seqs_next(list, from, step);

    if (run_is_busy(r) && (!seq || from == UINT32_MAX)) {
        ui->waiting = action;
        buf_printf(ui_say(ui), "Looking for a %s…", j->name);
        return;
    }
    seq = seq ?: seqs_next(list, step > 0 ? 0 : UINT32_MAX, step);
    if (!seq) {
        buf_printf(ui_say(ui), "No %s in this run.", j->name);
        return;
    }
    ui_follow_link(ui, (struct link){ seq, ui->tab == TAB_OVERVIEW ? TAB_TIMELINE : ui->tab });
    buf_printf(ui_say(ui), BOLD "%s %s of ", j->name, format_count(seqs_through(list, seq)).text);
    buf_printf(&ui->message, "%s" PLAIN "  ", format_count(list->count).text);
    phrase_verb(&ui->message, r, seq);
    buf_add_char(&ui->message, ' ');
    phrase_event(&ui->message, r, seq);
}

static void step(struct run *r, int direction)
{
    uint32_t seq = r->cursor + (uint32_t)direction;

    while (!r->unfolded && index_moment(&r->index, seq)->flags & IS_ROUTINE)
        seq += (uint32_t)direction;
    run_go(r, r->cursor ? seq : 0);
}

static bool move_cursor(struct ui *ui, enum action action)
{
    struct run *r = ui->run;

    for (const struct jump *j = jumps; j < jumps + COUNT_OF(jumps); j++) {
        if (action == j->next || action == j->previous) {
            jump(ui, j, action);
            return true;
        }
    }
    if (action == ACT_EARLIER || action == ACT_LATER)
        step(r, action == ACT_LATER ? 1 : -1);
    else if (action == ACT_SCRUB_BACK || action == ACT_SCRUB_ON)
        scrubber_step(r, ui->scrubber, action == ACT_SCRUB_ON ? 1 : -1);
    else if (action == ACT_START)
        run_go(r, 1);
    else if (action == ACT_END)
        run_follow(r);
    else
        return false;
    return true;
}

static bool act_on_run(struct ui *ui, enum action action)
{
    struct run *r = ui->run;

    if (action >= ACT_TAB_1 && action <= ACT_TAB_7) {
        ui_show_tab(ui, (enum tab)(action - ACT_TAB_1));
    } else if (action == ACT_NEXT_TAB || action == ACT_PREVIOUS_TAB) {
        ui_show_tab(ui, (ui->tab + (action == ACT_NEXT_TAB ? 1 : TAB_COUNT - 1)) % TAB_COUNT);
    } else if (action == ACT_TO_TIMELINE) {
        ui_follow_link(ui, (struct link){ r->cursor, TAB_TIMELINE });
    } else if (action == ACT_FOLD) {
        r->unfolded = !r->unfolded;
        for (size_t i = 0; i < r->index.count; i++)
            r->index.moments[i].flags &= ~IS_UNFOLDED;
        r->revision++;
        buf_printf(ui_say(ui), "Routine reads are %s.", r->unfolded ? "shown" : "folded");
    } else if (action == ACT_PLAY) {
        struct tui_play options = TUI_PLAY_DEFAULTS;

        options.from_seq = playback_after(r->playback, r->cursor) ? r->cursor : 0;
        ui_push(ui, player_view(&options));
    } else {
        return move_cursor(ui, action) || commands_act(ui, r->tape, action);
    }
    return true;
}

static void go_back(struct ui *ui, bool may_quit)
{
    if (ui_query(ui).len && (!ui->depth || ui_top(ui)->ops->search))
        ui_search(ui, span_of(""));
    else if (ui->depth > ui->only_plays)
        ui_pop(ui);
    else if (ui->run && ui->runs)
        ui_close_run(ui);
    else
        ui->quit = may_quit;
}

static void start_search(struct ui *ui)
{
    bool filters = ui->tab >= TAB_TIMELINE && ui->tab <= TAB_NETWORK && !ui->depth;

    if (ui->run && !ui_top(ui)->ops->search && !filters)
        ui_show_tab(ui, TAB_TIMELINE);
    ui->typing = true;
    ui_search(ui, span_of(""));
}

static void act(struct ui *ui, enum action action)
{
    struct view *v = ui_top(ui);
    bool browsing = !v->ops->plays && !ui->only_plays;

    if (v->ops->act && v->ops->act(v, ui, action))
        return;
    if (ui->run && browsing && act_on_run(ui, action))
        return;
    if (action == ACT_BACK || action == ACT_CANCEL)
        go_back(ui, action == ACT_BACK);
    else if (action == ACT_QUIT)
        ui->quit = true;
    else if (action == ACT_SEARCH && !v->ops->plays)
        start_search(ui);
    else if (action == ACT_HELP && pager_shows_help(v))
        ui_pop(ui);
    else if (action == ACT_HELP)
        ui_push(ui, pager_view_of_help());
    else if (action == ACT_REDRAW)
        display_repaint();
}

static void edit_query(struct ui *ui, int key)
{
    AUTO(buf_free) struct buf query = { 0 };
    char character[MB_LEN_MAX];

    buf_add_span(&query, ui_query(ui));
    size_t len = query.len;

    if (key == BACKSPACE_KEY) {
        ui->typing = len > 0;
        while (len > 0 && (query.data[--len] & 0xc0) == 0x80)
            continue;
    } else if (key == CONTROL_KEY('U') || key == CONTROL_KEY('W') || key == ESCAPE_KEY) {
        ui->typing = key != ESCAPE_KEY;
        len = 0;
    } else if (key >= ' ' && len < MAX_QUERY_BYTES) {
        buf_add(&query, character, (size_t)MAX(wctomb(character, key), 0));
        len = query.len;
    }
    ui_search(ui, span_from(buf_text(&query), len));
}

static void type(struct ui *ui, int key)
{
    if (key == '\r') {
        ui->typing = false;
        act(ui, ACT_PICK);
    } else if (keys_action(key, false) == ACT_REDRAW) {
        display_repaint();
    } else if (key < SPECIAL_KEY(0)) {
        edit_query(ui, key);
    } else if (keys_action(key, false) <= ACT_LAST) {
        act(ui, keys_action(key, false));
    }
}

static void use_mouse(struct ui *ui, struct input input)
{
    struct view *v = ui_top(ui);
    bool scrubbing = ui->run && rect_holds(ui->scrubber, input.row, input.column);
    bool down = input.kind == INPUT_WHEEL_DOWN;

    if (input.kind != INPUT_CLICK && (scrubbing || v->ops->plays)) {
        act(ui, down ? ACT_SCRUB_ON : ACT_SCRUB_BACK);
    } else if (input.kind != INPUT_CLICK) {
        for (int i = 0; i < WHEEL_ROWS; i++)
            act(ui, down ? ACT_DOWN : ACT_UP);
    } else if (scrubbing) {
        scrubber_click(ui->run, ui->scrubber, input.column);
    } else if (ui->run && rect_holds(ui->tab_bar, input.row, input.column)) {
        ui_show_tab(ui, frame_tab_at(ui, input.column));
    } else if (v->ops->click) {
        ui->typing = false;
        v->ops->click(v, ui, input.row, input.column);
    }
}

void control_input(struct ui *ui, struct input input)
{
    ui->quit = input.kind == INPUT_END;
    if (input.kind == INPUT_END || input.kind == INPUT_RESIZE)
        return;
    ui_say(ui);
    ui->waiting = ACT_NONE;
    if (input.kind != INPUT_KEY)
        use_mouse(ui, input);
    else if (ui->typing)
        type(ui, input.key);
    else if (input.key)
        act(ui, keys_action(input.key, ui_top(ui)->ops->plays));
}

void control_resume(struct ui *ui)
{
    enum action action = ui->waiting;

    ui->waiting = ACT_NONE;
    if (action != ACT_NONE)
        move_cursor(ui, action);
}
