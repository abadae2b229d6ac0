/* See details.h. */
#include "tui/details.h"

#include <inttypes.h>

#include "base/units.h"
#include "store/describe.h"
#include "tui/content.h"
#include "tui/phrases.h"
#include "tui/views.h"

enum {
    MAX_BODY_BYTES = 128 << 10,
    MAX_EXCHANGES = 200,
};

/* For fields whose names carry a unit, or are too long. */
static const char *const labels[EVENT_FIELD_LIMIT] = {
    [FIELD_MTIME_NS] = "modified",
    [FIELD_EXIT_CODE] = "exit code",
    [FIELD_CPU_US] = "CPU",
    [FIELD_PEAK_MEMORY_BYTES] = "memory",
    [FIELD_ANON_BYTES] = "anon",
    [FIELD_CACHE_BYTES] = "cache",
    [FIELD_READ_BYTES] = "read",
    [FIELD_WRITE_BYTES] = "wrote",
    [FIELD_DISK_BYTES] = "disk",
    [FIELD_BYTES_SENT] = "sent",
    [FIELD_BYTES_RECEIVED] = "received",
    [FIELD_INTERPRETER] = "run by",
    [FIELD_BUILD_ID] = "build ID",
};

static const char *name_of(enum event_field field)
{
    return event_field_name(field) ?: "unknown";
}

static void add_value(struct buf *out, const struct event_value *v)
{
    enum field_type type = event_field_type(v->field);
    struct span rest = v->bytes;
    char hex[HASH_HEX_SIZE];
    int64_t number;

    if (type == TYPE_HASH) {
        buf_add_text(out, hex_encode(rest.data, MIN(rest.len, (size_t)HASH_BYTES), hex));
    } else if (type == TYPE_TEXTS) {
        text_argv(out, rest);
    } else if (type == TYPE_INTS) {
        while (span_read(&rest, &number, sizeof(number)))
            buf_printf(out, v->field == FIELD_ARGS ? "%#" PRIx64 " " : "%" PRId64 " ", number);
    } else if (rest.data) {
        text_job(out, rest);
    } else if (type == TYPE_BOOL) {
        buf_add_text(out, v->number ? "yes" : "no");
    } else if (v->field == FIELD_SIGNAL) {
        buf_add_text(out, format_signal((int)v->number).text);
    } else if (v->field == FIELD_SIZE || strstr(name_of(v->field), "bytes")) {
        buf_add_text(out, format_size((uint64_t)v->number).text);
        if (v->number >= 1024)
            buf_printf(out, DIM " (%s)", format_count((uint64_t)v->number).text);
    } else if (v->field == FIELD_CPU_US) {
        buf_add_text(out, format_duration((int64_t)((uint64_t)v->number * 1000)).text);
    } else if (v->field == FIELD_MTIME_NS) {
        buf_add_text(out, format_time(v->number).text);
    } else {
        buf_printf(out, v->field == FIELD_MODE ? "%#" PRIo64 : "%" PRId64, v->number);
    }
}

static void add_fields(struct buf *out, const struct event *e, bool whole)
{
    if (e->result) {
        phrase_label(out, "result");
        buf_printf(out, BAD "%s" PLAIN " %s\n", format_errno(e->result).text, strerror(e->result));
    }
    for (const struct event_value *v = e->values; v < e->values + e->count; v++) {
        struct event_value shown = *v;

        if (v->field == FIELD_FRAMES || v->field == FIELD_KEPT)
            continue;
        shown.bytes = whole ? v->bytes : text_head(v->bytes);
        phrase_label(out,
                     (v->field < EVENT_FIELD_LIMIT ? labels[v->field] : NULL) ?: name_of(v->field));
        add_value(out, &shown);
        buf_add_char(out, '\n');
    }
}

void details_backtrace(struct buf *out, struct run *r, uint32_t process)
{
    const struct event *e = run_event(r, process ? r->index.processes[process].crash_seq : 0);
    struct span frames = event_bytes(e, FIELD_FRAMES), frame;

    for (int number = 0; span_split(&frames, '\0', &frame); number++) {
        phrase_label(out, number ? "" : "backtrace");
        buf_printf(out, DIM "#%d %s", number, number ? PLAIN : BOLD);
        phrase_frame(out, r, frame);
        buf_add_char(out, '\n');
    }
}

static void add_exchange(struct buf *out, struct run *r, const struct event *http, size_t max_bytes)
{
    uint32_t connection = (uint32_t)event_int(http, FIELD_CONNECTION);
    uint32_t exchange = (uint32_t)event_int(http, FIELD_EXCHANGE);
    const struct index *x = &r->index;
    int left = MAX_EXCHANGES;
    struct content_ref ref;

    for (const struct net_part *p = x->parts; p < x->parts + x->part_count && left; p++) {
        if (p->connection != connection || p->exchange != exchange)
            continue;
        const struct event *e = run_event(r, p->seq);
        struct span part = event_bytes(e, FIELD_PART);

        if (e->kind != EV_NET_CONTENT || !event_content(e, &ref) || !ref.size)
            continue;
        if (span_ends(part, "head"))
            buf_add_text(out,
                         span_starts(part, "request") ? HEADING " Request\n" : HEADING " Reply\n");
        content_add(out, r->tape, &ref, CONTENT_BARE, max_bytes);
        if (!span_ends(part, "head"))
            buf_add_char(out, '\n');
        left--;
    }
}

static void add_traffic(struct buf *out, struct run *r, uint32_t connection)
{
    const struct index *x = &r->index;

    for (const struct net_part *p = x->parts; connection && p < x->parts + x->part_count; p++) {
        if (p->connection != connection || index_moment(x, p->seq)->kind != EV_NET_CLOSE)
            continue;
        const struct event *e = run_event(r, p->seq);

        phrase_label(out, "traffic");
        buf_printf(out, "%s sent, %s received, closed at ",
                   format_size((uint64_t)event_int(e, FIELD_BYTES_SENT)).text,
                   format_size((uint64_t)event_int(e, FIELD_BYTES_RECEIVED)).text);
        phrase_time(out, run_time_ns(r, p->seq), 0);
        buf_add_char(out, '\n');
        return;
    }
}

/* What the event points to: a backtrace, traffic, an exchange or content. */
static void add_substance(struct buf *out, struct run *r, uint32_t seq, bool whole)
{
    const struct event *e = run_event(r, seq);
    bool stream = e->kind >= EV_IO_STDIN && e->kind <= EV_IO_STDERR;
    size_t max_bytes = whole ? MAX_BODY_BYTES : CONTENT_PREVIEW_BYTES;
    struct content_ref ref;

    if (e->kind == EV_PROCESS_CRASH || e->kind == EV_PROCESS_EXIT)
        details_backtrace(out, r, index_moment(&r->index, seq)->process);
    else if (e->kind == EV_NET_CONNECT)
        add_traffic(out, r, (uint32_t)event_int(e, FIELD_CONNECTION));
    else if (e->kind == EV_NET_HTTP)
        add_exchange(out, r, e, max_bytes);
    else if (e->kind != EV_PROCESS_EXEC && event_content(e, &ref) && (whole || ref.kept))
        content_add(out, r->tape, &ref,
                    !stream ? CONTENT_NUMBERED
                    : whole ? CONTENT_BARE
                            : CONTENT_EMULATED,
                    max_bytes);
}

void details_title(struct buf *out, struct run *r, uint32_t seq)
{
    const struct moment *m = index_moment(&r->index, seq);

    buf_printf(out, BOLD "%s" DIM " · event %u", event_kind_text(m->kind).text, seq);
    if (m->process) {
        buf_printf(out, " · pid %u " PLAIN, r->index.processes[m->process].pid);
        phrase_command(out, r, m->exec_seq);
    }
}

void details_preview(struct buf *out, struct run *r, uint32_t seq)
{
    size_t before = out->len;
    enum event_kind kind = run_event(r, seq)->kind;

    add_substance(out, r, seq, false);
    if (out->len == before || kind == EV_NET_CONNECT || kind <= EV_PROCESS_CRASH)
        add_fields(out, run_event(r, seq), false);
}

void details_open(struct ui *ui, uint32_t seq)
{
    AUTO(buf_free) struct buf title = { 0 }, text = { 0 };
    struct run *r = ui->run;
    const struct moment *m = index_moment(&r->index, seq);

    if (m->file && m->kind != EV_PROCESS_EXEC) {
        ui_push(ui, versions_view(r, m->file));
        return;
    }
    details_title(&title, r, seq);
    phrase_label(&text, "time");
    buf_printf(&text, "%s\n", format_time(run_event(r, seq)->time_ns).text);
    if (m->exec_seq && m->exec_seq != seq) {
        document_link(&text, (struct link){ m->exec_seq, TAB_PROCESSES });
        phrase_label(&text, "process");
        phrase_command(&text, r, m->exec_seq);
        buf_add_char(&text, '\n');
    }
    add_fields(&text, run_event(r, seq), true);
    buf_add_char(&text, '\n');
    add_substance(&text, r, seq, true);
    ui_push(ui, pager_view(&title, &text));
}
