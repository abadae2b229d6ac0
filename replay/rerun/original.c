/* The tape may be a stranger's: nothing on it can widen the sandbox, or name a file of the host. */
#include "replay/rerun/original.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/units.h"
#include "replay/state.h"
#include "runner/obstacles.h"
#include "runner/policy/network.h"
#include "store/describe.h"
#include "store/json.h"
#include "store/verify.h"

enum {
    MAX_LOG_PIECE_BYTES = 64 << 20,
    MAX_READ_ONLY = 256,
    FALLBACK_ID = 1000,
};

bool path_is_plain(struct span path)
{
    struct span name;

    if (!span_starts(path, "/") || span_ends(path, "/") || memchr(path.data, '\0', path.len))
        return false;
    for (span_take(&path, 1, &name); span_split(&path, '/', &name);)
        if (name.len == 0 || span_is(name, ".") || span_is(name, ".."))
            return false;
    return true;
}

static int read_log_piece(struct tape *t, const struct event *e, struct buf *out, struct error *err)
{
    struct content_ref content;

    if (!event_content(e, &content))
        return 0;
    if (content.size > MAX_LOG_PIECE_BYTES)
        return error_fail(err, EFBIG, "event %" PRIu64 " holds more than 64 MiB of inputs", e->seq);
    int rc = tape_content_read(t, &content, MAX_LOG_PIECE_BYTES, out, err);

    /* What was erased or never kept is among the doubts. */
    return rc == -ENODATA ? 0 : rc;
}

int original_read_log(struct tape *t, const struct event *e, log_entry_fn *visit, void *context,
                      struct error *err)
{
    AUTO(buf_free) struct buf piece = { 0 };
    int rc = read_log_piece(t, e, &piece, err);
    struct span rest = buf_span(&piece), key, data;
    struct log_entry entry;

    while (rc == 0 && span_read(&rest, &entry, sizeof(entry)) &&
           span_take(&rest, entry.key_len, &key) && span_take(&rest, entry.data_len, &data))
        visit(context, &entry, data);
    return rc;
}

PRINTF_LIKE(3, 4) static void doubt(struct original_run *o, bool lacks, const char *fmt, ...)
{
    char text[1024];
    va_list args;

    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    strlist_add(&o->doubts, text);
    o->lacks_inputs |= lacks;
}

static int verify(struct original_run *o, const struct original_options *options, struct error *err)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };
    const struct verify_options how = { .progress = options->progress,
                                        .context = options->context };
    int rc = verify_tape(o->tape, &how, &report, err);

    if (rc < 0)
        return rc;
    if (report.verdict == VERIFY_ALTERED)
        return error_fail(err, EBADMSG, "the tape is altered: %s",
                          report.problems.count ? report.problems.items[0] : "");
    if (!report.sealed)
        return error_fail(err, EBADMSG, "%s",
                          tape_end(o->tape)->status == RUN_RUNNING
                              ? "the run has not ended yet"
                              : "the tape is cut short: its recording was interrupted before the "
                                "seal");
    if (report.erased)
        doubt(o, true, "Content was erased from the tape (%s), by %s: %s.",
              format_count(report.erased).text, report.erasure_count ? report.erasures[0].who : "?",
              report.erasure_count ? report.erasures[0].why : "?");
    if (report.shared_missing)
        doubt(o, true,
              "This store lacks %s of the system files that the job read. Run `sandtape pack` "
              "where it was recorded, and replay that file.",
              format_count(report.shared_missing).text);
    return 0;
}

struct scan {
    struct original_run *original;
    const struct replacements *with;
    struct obstacle_finder finder;
    struct {
        uint64_t count;
        struct buf first;
    } found[OBSTACLE_RELAYED + 1];
    struct error *err;
};

static bool is_replaced(const struct scan *s, const struct event *e)
{
    return replacements_find(s->with, event_bytes(e, FIELD_PATH));
}

static void note_obstacle(struct scan *s, enum obstacle_kind kind, const struct event *e)
{
    if ((kind == OBSTACLE_NOT_KEPT && is_replaced(s, e)) || s->found[kind].count++)
        return;
    buf_printf(&s->found[kind].first, "event %" PRIu64 ", %s ", e->seq,
               event_kind_text(e->kind).text);
    describe_event(&s->found[kind].first, e, s->original->workspace);
}

static int scan_event(void *context, const struct event *e)
{
    struct scan *s = context;
    enum obstacle_kind kind = obstacle_in(&s->finder, e);
    AUTO(buf_free) struct buf piece = { 0 };

    if (kind)
        note_obstacle(s, kind, e);
    if (e->kind != EV_REPLAY_INPUTS)
        return 0;
    int rc = read_log_piece(s->original->tape, e, &piece, s->err);

    s->original->answer_bytes += piece.len;
    return rc < 0 ? rc : answers_add(s->original->answers, buf_span(&piece), s->err);
}

static int scan_events(struct original_run *o, const struct replacements *with, struct error *err)
{
    struct scan s = { .original = o, .with = with, .err = err };
    bool audit = span_is(span_of(tape_start(o->tape)->record), "audit");
    int rc = state_scan(o->tape, scan_event, &s, err);

    if (audit)
        doubt(o, true, "The run was recorded with --record audit, so its inputs were never kept.");
    for (size_t kind = OBSTACLE_GAP; kind < COUNT_OF(s.found); kind++) {
        const char *text = obstacle_text(kind);

        if (s.found[kind].count && !(audit && kind == OBSTACLE_NOT_KEPT))
            doubt(o, kind >= OBSTACLE_NOT_KEPT, "%c%s (%.600s%s).", text[0] - 'a' + 'A', text + 1,
                  buf_text(&s.found[kind].first), s.found[kind].count > 1 ? ", and more" : "");
        buf_free(&s.found[kind].first);
    }
    obstacle_finder_free(&s.finder);
    if (answers_cut(o->answers))
        doubt(o, false, "Some inputs were never kept: %.300s.", answers_cut(o->answers));
    return rc;
}

static void add_items(struct strlist *list, const struct buf *items)
{
    struct span rest = buf_span(items), item;

    while (span_split(&rest, '\0', &item))
        strlist_add(list, item.data);
}

static void add_read_only(struct original_run *o, const json_t *paths)
{
    for (size_t i = 0; i < json_array_size(paths) && o->read_only.count < MAX_READ_ONLY; i++) {
        const char *path = json_string_value(json_array_get(paths, i));

        if (path_is_plain(span_of(path)))
            strlist_add(&o->read_only, path);
    }
}

static uint32_t recorded_id(const json_t *sandbox, const char *key)
{
    json_int_t id = json_integer_value(json_object_get(sandbox, key));

    return id > 0 && id < UINT32_MAX ? (uint32_t)id : FALLBACK_ID;
}

static int read_start(struct original_run *o, struct error *err)
{
    const struct run_start *start = tape_start(o->tape);
    const json_t *sandbox = json_object_get(start->details, "sandbox");
    AUTO(buf_free) struct buf cwd = { 0 };

    add_items(&o->argv, &start->argv);
    add_items(&o->environment, &start->environment);
    if (!json_get_bytes(start->details, "cwd", &cwd))
        buf_add_span(&cwd, state_workspace(o->tape));
    if (!o->argv.count || !o->environment.count || !path_is_plain(span_of(start->workspace)) ||
        !path_is_plain(buf_span(&cwd)))
        return error_fail(err, EBADMSG, "the tape names no command, environment or workspace");
    o->workspace = mem_strdup(start->workspace);
    o->cwd = buf_take(&cwd);
    o->uid = recorded_id(sandbox, "uid");
    o->gid = recorded_id(sandbox, "gid");
    add_read_only(o, json_object_get(sandbox, "read_only"));
    add_read_only(o, json_object_get(sandbox, "toolchains"));
    return 0;
}

static void narrow_limits(struct policy *p, const struct policy *recorded)
{
    for (int kind = 0; kind < LIMIT_KINDS; kind++) {
        uint64_t was = recorded->limits[kind].value, *value = &p->limits[kind].value;

        /* The tape's room is no part of what the job sees. */
        if (was && (!*value || was < *value) && kind != LIMIT_CONTENT)
            *value = was;
    }
}

static int read_policy(struct original_run *o, bool allow_root, struct error *err)
{
    AUTO(policy_free) struct policy recorded = { 0 };
    struct policy *p = &o->policy;

    policy_init(&recorded);
    int rc = policy_parse(&recorded, span_of(tape_start(o->tape)->policy), "its policy", err);

    if (rc < 0)
        return rc;
    p->sensor = SENSOR_PTRACE;
    /* A job that was kept off the host's kernel stays off it, unless the user says otherwise. */
    p->isolation = recorded.isolation;
    p->allow_emulation = recorded.allow_emulation;
    narrow_limits(p, &recorded);
    p->no_content = recorded.no_content;
    recorded.no_content = (struct strlist){ 0 };
    /* These rules only say which names resolve: behind them stands the tape, not the network. */
    network_rules_free(p->network);
    p->network = TAKE(recorded.network);
    strlist_free(&p->network->ca_files);
    free(TAKE(p->network->proxy));
    for (size_t i = 0; i < recorded.secret_count; i++)
        if (recorded.secrets[i].hosts.count == 0)
            doubt(o, false, "The job held the secret %.100s, which was redacted from the tape.",
                  recorded.secrets[i].name);
    p->user_root = recorded.user_root && allow_root;
    if (p->user_root)
        o->uid = o->gid = 0;
    else if (recorded.user_root)
        doubt(o, true,
              "The job ran as root in its sandbox, which a tape cannot grant itself. To allow "
              "that, add --user root.");
    return 0;
}

int original_load(struct tape *t, const struct original_options *options, struct original_run *out,
                  struct error *err)
{
    *out = (struct original_run){ .tape = t, .answers = answers_new() };
    policy_init(&out->policy);
    int rc = verify(out, options, err);

    if (rc < 0 || (rc = read_start(out, err)) < 0 ||
        (rc = read_policy(out, options->allow_root, err)) < 0)
        return rc;
    return scan_events(out, options->with, err);
}

void original_run_free(struct original_run *o)
{
    answers_free(o->answers);
    strlist_free(&o->argv);
    strlist_free(&o->environment);
    strlist_free(&o->read_only);
    strlist_free(&o->doubts);
    policy_free(&o->policy);
    free(o->workspace);
    free(o->cwd);
    *o = (struct original_run){ 0 };
}
