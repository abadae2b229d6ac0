/* See phrases.h. */
#include "tui/phrases.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"
#include "replay/state.h"
#include "store/describe.h"
#include "tui/content.h"

static const char *const verbs[EVENT_KIND_LIMIT] = {
    [EV_PROCESS_START] = DIM "start",   [EV_PROCESS_EXEC] = BOLD "exec",
    [EV_PROCESS_EXIT] = DIM "end",      [EV_PROCESS_SIGNAL] = PLAIN "signal",
    [EV_PROCESS_REDIRECT] = DIM "dup",  [EV_PROCESS_CRASH] = BAD "crash",
    [EV_PIPE_CREATE] = DIM "pipe",      [EV_PROGRAM_INFO] = DIM "program",
    [EV_FILE_READ] = PLAIN "read",      [EV_FILE_CREATE] = GOOD "create",
    [EV_FILE_WRITE] = GOOD "write",     [EV_FILE_DELETE] = WARN "delete",
    [EV_FILE_RENAME] = GOOD "rename",   [EV_FILE_LINK] = GOOD "link",
    [EV_FILE_SYMLINK] = GOOD "symlink", [EV_FILE_ATTR] = GOOD "attr",
    [EV_FILE_ORIGINAL] = DIM "kept",    [EV_DIR_CREATE] = GOOD "mkdir",
    [EV_DIR_DELETE] = WARN "rmdir",     [EV_NET_DNS] = NET "lookup",
    [EV_NET_CONNECT] = NET "connect",   [EV_NET_DATAGRAM] = NET "send",
    [EV_NET_LISTEN] = NET "listen",     [EV_NET_CLOSE] = NET "close",
    [EV_NET_HTTP] = NET "http",         [EV_NET_CONTENT] = DIM "body",
    [EV_SECRET_USE] = NET "secret",     [EV_IO_STDIN] = ACCENT "stdin",
    [EV_IO_STDOUT] = ACCENT "stdout",   [EV_IO_STDERR] = WARN "stderr",
    [EV_IO_RESIZE] = DIM "resize",      [EV_SYSCALL_DENIED] = WARN "syscall",
    [EV_LIMIT_HIT] = BAD "limit",       [EV_PACKAGE_INSTALL] = GOOD "install",
    [EV_REPLAY_INPUTS] = DIM "inputs",  [EV_USAGE] = DIM "usage",
    [EV_RECORD_GAP] = BAD "gap",
};

void phrase_time(struct buf *out, int64_t time_ns, int width)
{
    int64_t ms = time_ns / NS_PER_MS, s = ms / 1000;

    if (s < 10000)
        buf_printf(out, "%*" PRId64 ".%03d", MAX(width - 4, 0), s, (int)(ms % 1000));
    else
        buf_printf(out, "%*" PRId64 ":%02d:%02d", MAX(width - 6, 0), s / 3600, (int)(s / 60 % 60),
                   (int)(s % 60));
}

void phrase_status(struct buf *out, enum run_status status, int exit_code, int signal)
{
    if (status == RUN_EXITED)
        buf_printf(out, "%sexit %d", exit_code ? BAD : GOOD, exit_code);
    else if (status == RUN_SIGNALED)
        buf_printf(out, BAD "%s", format_signal(signal).text);
    else if (status == RUN_RUNNING)
        buf_add_text(out, ACCENT "● running");
    else if (status == RUN_OUT_OF_MEMORY)
        buf_add_text(out, BAD "no memory");
    else if (status == RUN_OVER_LIMIT)
        buf_add_text(out, BAD "limit hit");
    else
        buf_printf(out, "%s%s", status == RUN_TIMEOUT ? BAD : WARN, run_status_name(status));
}

void phrase_exit(struct buf *out, const struct event *exit)
{
    int signal = (int)event_int(exit, FIELD_SIGNAL);

    phrase_status(out, signal ? RUN_SIGNALED : RUN_EXITED, (int)event_int(exit, FIELD_EXIT_CODE),
                  signal);
}

void phrase_seal(struct buf *out, bool sealed, uint64_t gaps, int verdict)
{
    buf_add_text(out, verdict == VERIFY_ALTERED     ? BAD "ALTERED"
                      : verdict == VERIFY_UNTRUSTED ? WARN "foreign"
                      : !sealed                     ? WARN "unsealed"
                      : gaps                        ? WARN "gaps"
                      : verdict == VERIFY_COMPLETE  ? GOOD "verified"
                                                    : DIM "sealed");
}

void phrase_labels(struct buf *out, json_t *labels)
{
    const char *key, *gap = "";
    json_t *value;

    json_object_foreach(labels, key, value)
    {
        buf_printf(out, DIM "%s", gap);
        text_job(out, span_of(key));
        buf_add_text(out, "=" PLAIN);
        text_job(out, span_of(json_string_value(value)));
        gap = " ";
    }
}

void phrase_label(struct buf *out, const char *label)
{
    buf_printf(out, DIM " %-*s " PLAIN HANG, LABEL_COLUMNS - 1, label);
}

void phrase_path(struct buf *out, const struct run *r, struct span path)
{
    struct span relative = state_relative(r->tape, path);

    text_job(out, relative.len ? relative : span_of("."));
}

void phrase_command(struct buf *out, struct run *r, uint32_t exec_seq)
{
    const struct event *exec = run_event(r, exec_seq);

    if (event_bytes(exec, FIELD_ARGV).len)
        text_argv(out, text_head(event_bytes(exec, FIELD_ARGV)));
    else
        phrase_program(out, r, exec_seq);
}

void phrase_program(struct buf *out, struct run *r, uint32_t exec_seq)
{
    const struct event *exec = run_event(r, exec_seq);
    struct span argv = event_bytes(exec, FIELD_ARGV), name = event_bytes(exec, FIELD_PATH);

    span_split(&argv, '\0', &name);
    if (name.len)
        text_job(out, path_name(text_head(name)));
}

void phrase_verb(struct buf *out, struct run *r, uint32_t seq)
{
    const struct moment *m = index_moment(&r->index, seq);
    const char *verb = m->kind < EVENT_KIND_LIMIT ? verbs[m->kind] : NULL;
    const char *style = m->flags & IS_DENIAL    ? WARN
                        : m->flags & IS_FAILURE ? BAD
                        : m->flags & IS_ROUTINE ? DIM
                                                : NULL;

    if (!verb)
        buf_printf(out, DIM "%s", m->kind ? event_kind_text(m->kind).text : "lost");
    else
        buf_printf(out, "%s%s", style ?: "", style ? verb + strlen(DIM) : verb);
    buf_add_text(out, PLAIN);
}

static void add_description(struct buf *out, const struct run *r, const struct event *e)
{
    AUTO(buf_free) struct buf line = { 0 };
    struct event brief = *e;

    for (unsigned i = 0; i < brief.count; i++)
        brief.values[i].bytes = text_head(brief.values[i].bytes);
    describe_event(&line, &brief, r->index.workspace);
    text_escaped(out, buf_span(&line));
}

void phrase_frame(struct buf *out, const struct run *r, struct span frame)
{
    const char *at = frame.len ? memmem(frame.data, frame.len, " at /", 5) : NULL;
    struct span function;

    if (at && span_take(&frame, (size_t)(at - frame.data) + 4, &function)) {
        text_job(out, text_head(function));
        frame = state_relative(r->tape, frame);
    }
    text_job(out, text_head(frame));
}

static void add_crash(struct buf *out, const struct run *r, const struct event *e)
{
    struct span frames = event_bytes(e, FIELD_FRAMES), frame;

    buf_printf(out, BAD "%s" PLAIN, format_signal((int)event_int(e, FIELD_SIGNAL)).text);
    if (span_split(&frames, '\0', &frame)) {
        buf_add_text(out, DIM " in " PLAIN);
        phrase_frame(out, r, frame);
    }
}

void phrase_event(struct buf *out, struct run *r, uint32_t seq)
{
    const struct moment *m = index_moment(&r->index, seq);
    const struct event *e = run_event(r, seq);
    struct content_ref ref;

    buf_add_text(out, m->flags & IS_ROUTINE || e->kind == EV_PROCESS_START ? DIM : PLAIN);
    if (e->kind == EV_PROCESS_EXEC && !e->result) {
        buf_add_text(out, BOLD);
        phrase_command(out, r, seq);
    } else if (e->kind == EV_PROCESS_EXIT) {
        phrase_exit(out, e);
        buf_add_text(out, DIM "  ");
        phrase_command(out, r, m->exec_seq);
    } else if (e->kind == EV_PROCESS_CRASH) {
        add_crash(out, r, e);
    } else if (e->kind == EV_PROGRAM_INFO && event_int(e, FIELD_WRITTEN)) {
        phrase_path(out, r, text_head(event_bytes(e, FIELD_PATH)));
        buf_add_text(out, DIM " was written by this run");
    } else if (e->kind >= EV_IO_STDIN && e->kind <= EV_IO_STDERR && event_content(e, &ref)) {
        content_add_line(out, r->tape, &ref, buf_span(&r->search.query));
    } else if (e->kind == EV_FILE_WRITE && !e->result) {
        phrase_path(out, r, text_head(event_bytes(e, FIELD_PATH)));
        buf_printf(out, DIM " %s", format_size((uint64_t)event_int(e, FIELD_SIZE)).text);
    } else {
        add_description(out, r, e);
    }
    if (e->result)
        buf_printf(out, "%s %s",
                   m->flags & IS_FAILURE  ? BAD
                   : m->flags & IS_DENIAL ? WARN
                                          : DIM,
                   format_errno(e->result).text);
    buf_add_text(out, PLAIN);
}

void phrase_row(struct buf *out, struct run *r, uint32_t seq)
{
    buf_add_text(out, DIM);
    phrase_time(out, run_time_ns(r, seq), TIME_COLUMNS);
    buf_add_text(out, "  ");
    size_t from = out->len;

    phrase_verb(out, r, seq);
    text_resize(out, from, VERB_COLUMNS + 1, FIT_LEFT);
    buf_add_text(out, HANG);
    phrase_event(out, r, seq);
}

void phrase_warnings(struct buf *out, struct run *r)
{
    const struct verify_report *report = r->report;
    bool altered = report && report->verdict == VERIFY_ALTERED;

    if (altered || r->damage) {
        buf_add_text(out, ALARM " ALTERED, do not trust this tape: ");
        text_job(out, span_of(altered && report->problems.count ? report->problems.items[0]
                                                                : r->damage));
        buf_add_char(out, '\n');
    } else if (report && report->verdict == VERIFY_UNTRUSTED) {
        buf_add_text(out,
                     CAUTION " FOREIGN: this tape is signed by a key that is not trusted here\n");
    }
    if (!tape_citation(r->tape) && !run_is_live(r))
        buf_add_text(out, CAUTION " INTERRUPTED: the recorder stopped early, so the end is missing "
                                  "and unsealed\n");
    if (r->index.gaps.count) {
        buf_add_text(out, CAUTION " INCOMPLETE, ");
        text_counted(out, r->index.gaps.count, "gap: ", "gaps, first: ");
        add_description(out, r, run_event(r, r->index.gaps.items[0]));
        buf_add_char(out, '\n');
    }
    if (tape_event_count(r->tape) > INDEX_MAX_EVENTS)
        buf_printf(out, CAUTION " Only the first %s events are shown; `sandtape events` has all\n",
                   format_count(INDEX_MAX_EVENTS).text);
}
