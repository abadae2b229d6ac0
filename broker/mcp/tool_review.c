/* Tools that sum up a run, search its events and verify it. Tapes are untrusted. */
#include <inttypes.h>

#include "base/mem.h"
#include "broker/mcp/worker.h"
#include "broker/reference.h"
#include "store/describe.h"
#include "store/summary.h"
#include "store/verify.h"

enum {
    DEFAULT_ITEMS = 50,
    MAX_EVENTS = 1000,
    MAX_EVENT_BYTES = 64 * 1024,
    MAX_EVENT_PAGE_BYTES = 256 * 1024,
};

static int inspect(struct tool_call *call, struct error *err)
{
    static const char *const lists[] = { "changes", "inputs",      "processes",
                                         "denials", "connections", "gap_reasons",
                                         "crashes", "packages",    "deleted_scripts" };
    AUTO(tape_drop) struct tape *t = NULL;
    AUTO(summary_free) struct summary summary = { 0 };
    int rc = reference_open(call->store, tool_text(call, "run"), &t, err);

    if (rc < 0 || (rc = summary_load(t, &summary, err)) < 0 ||
        (rc = summary_details(&summary, &call->result, err)) < 0)
        return rc;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        tool_cut_list(call->result, lists[i], (size_t)tool_integer(call, "limit", DEFAULT_ITEMS));
    return 0;
}

const struct tool tool_inspect = {
    .name = "inspect",
    .title = "Inspect a run",
    .description = "Sum up a run: its result, command and policy, its process tree, the files that "
                   "it read and changed, its connections, what the sandbox denied, crashes and "
                   "installed packages. Start here to learn why a run failed. A list that was cut "
                   "has LIST_truncated beside it.",
    .arguments =
        (const struct tool_argument[]){
            TOOL_RUN_ARGUMENT,
            { "limit", TOOL_INTEGER, .max = SUMMARY_MAX_ITEMS,
              .help = "Items in each list; by default 50." },
            { 0 },
        },
    .output = TOOL_RESULT_OBJECT " argv:array events:integer inputs:array processes:array "
                                 "denials:array connections:array crashes:array packages:array",
    .call = inspect,
};

struct search {
    struct event_filter filter;
    const char *workspace;
    struct buf text; /* as it would stand within a JSON string */
    bool fold;
    size_t limit, bytes;
    uint64_t folded;
    uint64_t next; /* the first match that the page had no room for, or 0 */
    json_t *events;
};

static void search_free(struct search *s)
{
    event_filter_free(&s->filter);
    buf_free(&s->text);
    json_decref(s->events);
}

static int search_prepare(const struct tool_call *call, struct search *s, struct error *err)
{
    const char *kind = tool_text(call, "kind"), *path = tool_text(call, "path");
    const char *text = tool_text(call, "text");

    s->limit = (size_t)tool_integer(call, "limit", DEFAULT_ITEMS);
    s->filter.pid = (uint32_t)tool_integer(call, "pid", 0);
    s->filter.failed = tool_switch(call, "failed");
    if (path && *path)
        event_filter_add_path(&s->filter, path, s->workspace);
    if (text && *text) {
        AUTO(buf_free) struct buf quoted = { 0 };

        json_write_string(&quoted, span_of(text));
        buf_add(&s->text, quoted.data + 1, quoted.len - 2);
    }
    int rc = kind && *kind ? event_filter_add_kinds(&s->filter, kind, err) : 0;

    s->fold = !tool_switch(call, "all") && !s->filter.kinds && !s->filter.paths.count &&
              !s->filter.failed && !s->text.len;
    return rc;
}

static json_t *bounded_event(const struct event *e)
{
    json_t *object = event_json(e);

    if (tool_fit(object, MAX_EVENT_BYTES))
        return object;
    json_decref(object);
    return json_pack("{s:I, s:s, s:b}", "seq", (json_int_t)e->seq, "kind",
                     event_kind_text(e->kind).text, "truncated", true);
}

static void search_offer(struct search *s, const struct event *e, struct buf *line)
{
    if (!event_filter_passes(&s->filter, e))
        return;
    if (s->fold && event_is_routine(e, s->workspace)) {
        s->folded++;
        return;
    }
    /* The masked form is searched, so that a search cannot spell out what is masked. */
    buf_clear(line);
    event_write_json(line, e);
    if (s->text.len && !strcasestr(buf_text(line), buf_text(&s->text)))
        return;
    s->bytes += MIN(line->len, MAX_EVENT_BYTES);
    if (json_array_size(s->events) == s->limit || s->bytes > MAX_EVENT_PAGE_BYTES)
        s->next = e->seq;
    else
        json_array_append_new(s->events, bounded_event(e));
}

static int search_events(struct tool_call *call, struct error *err)
{
    AUTO(tape_drop) struct tape *t = NULL;
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    AUTO(search_free) struct search s = { .events = json_array() };
    AUTO(buf_free) struct buf line = { 0 };
    struct event e;
    int rc = reference_open(call->store, tool_text(call, "run"), &t, err);

    if (rc < 0)
        return rc;
    s.workspace = tape_start(t)->workspace;
    if ((rc = search_prepare(call, &s, err)) < 0 ||
        (rc = tape_events(t, (uint64_t)tool_integer(call, "from", 0), &cursor, err)) < 0)
        return rc;
    if (s.filter.kinds)
        tape_cursor_only(cursor, s.filter.kinds);
    while (!s.next && (rc = tape_next(cursor, &e, err)) > 0)
        search_offer(&s, &e, &line);
    if (rc < 0)
        return rc;
    call->result = json_pack("{s:O, s:o, s:I, s:s}", "events", s.events, "next_from",
                             s.next ? json_integer((json_int_t)s.next) : json_null(), "folded",
                             (json_int_t)s.folded, "status", run_status_name(tape_end(t)->status));
    return 0;
}

const struct tool tool_search_events = {
    .name = "search_events",
    .title = "Search a run's events",
    .description = "List what a run did, in order. Each argument narrows the list. Without `kind`, "
                   "`path`, `text`, `failed` or `all`, routine events such as library reads are "
                   "only counted, in `folded`.",
    .arguments =
        (const struct tool_argument[]){
            TOOL_RUN_ARGUMENT,
            { "kind", TOOL_TEXT, .max = 1024,
              .help = "Kinds or their prefixes, with commas: process.exec, process.exit, file, "
                      "file.read, file.write, file.delete, net, net.http, syscall.denied, "
                      "limit.hit." },
            { "path", TOOL_TEXT, .max = 1024,
              .help = "A glob such as *.csv or /etc/*; ./ stands for the workspace." },
            { "text", TOOL_TEXT, .max = 1024,
              .help = "Text anywhere in the event's JSON, in any letter case. The content of "
                      "files and output is not searched." },
            { "pid", TOOL_INTEGER, .min = 1, .max = UINT32_MAX,
              .help = "Only what this process did." },
            { "failed", TOOL_SWITCH, .help = "Only failures, denials, crashes, limits and gaps." },
            { "all", TOOL_SWITCH, .help = "List routine events too." },
            { "from", TOOL_INTEGER, .max = INT64_MAX,
              .help = "The `seq` to start at: the last page's `next_from`." },
            { "limit", TOOL_INTEGER, .min = 1, .max = MAX_EVENTS,
              .help = "Events on a page; by default 50." },
            { 0 },
        },
    .output = "events:array next_from:integer? folded:integer status:string",
    .call = search_events,
};

struct verify_progress {
    const struct tool_call *call;
    uint64_t percent;
};

static void say_progress(void *context, uint64_t done, uint64_t total)
{
    struct verify_progress *p = context;
    uint64_t percent = done / (total / 100 + 1);

    if (percent != p->percent)
        mcp_worker_say(p->call, "verifying, %" PRIu64 "%% done", percent);
    p->percent = percent;
}

static int verify(struct tool_call *call, struct error *err)
{
    AUTO(tape_drop) struct tape *t = NULL;
    AUTO(verify_report_free) struct verify_report report = { .verdict = VERIFY_ALTERED };
    const char *sha256 = tool_text(call, "sha256");
    struct verify_progress progress = { call, 0 };
    struct hash file;
    const struct verify_options options = { .file = sha256 ? &file : NULL,
                                            .progress = say_progress,
                                            .context = &progress };

    if (sha256 && !hex_decode(span_of(sha256), file.bytes, HASH_BYTES))
        return error_fail(err, EINVAL, "`sha256` must be 64 hexadecimal digits");
    int rc = reference_open(call->store, tool_text(call, "citation"), &t, err);

    /* A damaged tape, or another than the one cited, is a finding and no failure of the call. */
    if (rc == -EBADMSG)
        strlist_add(&report.problems, err->text);
    else if (rc < 0 || (rc = verify_tape(t, &options, &report, err)) < 0)
        return rc;
    call->result = verify_report_json(t, &report);
    return 0;
}

const struct tool tool_verify = {
    .name = "verify",
    .title = "Verify a citation",
    .description = "Check that a citation names a run whose record is sealed, unaltered, complete "
                   "and signed by a trusted key. `ok` is the answer; `verdict` and `problems` say "
                   "why not.",
    .arguments =
        (const struct tool_argument[]){
            { "citation", TOOL_TEXT, .required = true, .max = 256,
              .help = "sandtape:ID:DIGEST. An ID alone checks whatever tape has that ID." },
            { "sha256", TOOL_TEXT, .max = 256,
              .help = "Check also that the run produced exactly the file or output with this "
                      "SHA-256." },
            { 0 },
        },
    .output = "ok:boolean verdict:string id:string? citation:string? intact:boolean sealed:boolean "
              "complete:boolean trusted:boolean problems:array",
    .call = verify,
};
