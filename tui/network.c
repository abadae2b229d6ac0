/* Tab 5: look-ups, connections and requests, each with its verdict. */
#include <inttypes.h>

#include "base/units.h"
#include "store/describe.h"
#include "tui/details.h"
#include "tui/phrases.h"
#include "tui/table.h"
#include "tui/views.h"

enum {
    VERDICT_COLUMNS = 7,
    RESULT_COLUMNS = 12,
    PROGRAM_COLUMNS = 8,
};

static void fill(struct run *r, struct seqs *items)
{
    for (size_t i = 0; i < r->index.network.count; i++) {
        uint32_t seq = r->index.network.items[i];

        if (!r->search.query.len || index_moment(&r->index, seq)->flags & IS_MATCH)
            seqs_add(items, seq);
    }
}

static int target_columns(int width)
{
    return width - TIME_COLUMNS - VERDICT_COLUMNS - VERB_COLUMNS - RESULT_COLUMNS -
           PROGRAM_COLUMNS - 6;
}

static void heading(int width, struct buf *out)
{
    text_column(out, "TIME", TIME_COLUMNS, FIT_RIGHT);
    text_column(out, "VERDICT", VERDICT_COLUMNS, FIT_LEFT);
    text_column(out, "WHAT", VERB_COLUMNS, FIT_LEFT);
    text_column(out, "TO", target_columns(width), FIT_LEFT);
    text_column(out, "RESULT", RESULT_COLUMNS, FIT_LEFT);
    buf_add_text(out, "BY");
}

static void add_field(struct buf *out, const char *style, struct span text, int width)
{
    size_t from = out->len;

    buf_add_text(out, style);
    text_job(out, text_head(text));
    text_resize(out, from, width, FIT_LEFT);
    buf_add_char(out, ' ');
}

static void add_target(struct buf *out, const struct event *e)
{
    struct span type = event_bytes(e, e->kind == EV_SECRET_USE ? FIELD_NAME : FIELD_TYPE);

    if (event_has(e, FIELD_URL)) {
        buf_add_span(out, event_bytes(e, FIELD_URL));
        return;
    }
    describe_peer(out, event_bytes(e, FIELD_HOST), event_bytes(e, FIELD_ADDRESS),
                  event_int(e, FIELD_PORT));
    if (type.len)
        buf_printf(out, " (%.*s)", SPAN_ARG(type));
}

static void row(struct run *r, const struct seqs *items, size_t index, int width, struct buf *out)
{
    AUTO(buf_free) struct buf target = { 0 }, result = { 0 }, verb = { 0 };
    uint32_t seq = items->items[index];
    const struct event *e = run_event(r, seq);
    struct span verdict = event_bytes(e, FIELD_VERDICT);
    int64_t status = event_int(e, FIELD_STATUS);
    bool denied = index_moment(&r->index, seq)->flags & IS_DENIAL;

    buf_add_text(out, DIM);
    phrase_time(out, run_time_ns(r, seq), TIME_COLUMNS);
    buf_add_char(out, ' ');
    add_field(out,
              denied                        ? BAD
              : span_is(verdict, "allowed") ? GOOD
                                            : DIM,
              verdict, VERDICT_COLUMNS);
    phrase_verb(&verb, r, seq);
    if (event_has(e, FIELD_METHOD))
        add_field(out, NET, event_bytes(e, FIELD_METHOD), VERB_COLUMNS);
    else
        text_column(out, verb.data, VERB_COLUMNS, FIT_LEFT);
    add_target(&target, e);
    add_field(out, seq > r->cursor ? DIM : PLAIN, buf_span(&target), target_columns(width));
    if (status)
        buf_printf(&result, "%" PRId64, status);
    else
        buf_add_text(&result, format_errno(e->result).text);
    add_field(out, e->result || status >= 400 ? (denied ? WARN : BAD) : GOOD, buf_span(&result),
              RESULT_COLUMNS);
    buf_add_text(out, DIM);
    phrase_program(out, r, index_moment(&r->index, seq)->exec_seq);
}

static void preview(struct run *r, uint32_t seq, struct buf *title, struct buf *out)
{
    details_title(title, r, seq);
    details_preview(out, r, seq);
}

static bool act(struct ui *ui, const struct seqs *items, size_t index, enum action action)
{
    if (action == ACT_OPEN)
        details_open(ui, items->items[index]);
    return action == ACT_OPEN;
}

struct view *network_view(void)
{
    static const enum action hints[] = {
        ACT_OPEN, ACT_NEXT_DENIAL, ACT_NEXT_FAILURE, ACT_TO_TIMELINE, ACT_SEARCH, ACT_NONE,
    };
    static const struct table_ops ops = {
        hints, DIM "The run made no use of the network.", true, fill, heading, row, preview, act,
        NULL,
    };

    return table_view(&ops);
}
