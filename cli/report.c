/* Words a run's summary. Everything in it comes from the tape, and is untrusted. */
#include "cli/report_state.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/path.h"
#include "runner/policy/policy.h"
#include "store/describe.h"
#include "store/mask.h"

enum {
    SHORT_BACKTRACE = 8,
    SHORT_COMMAND = 400,
};

static struct report report_on(FILE *out, const struct summary *s, bool all)
{
    return (struct report){ { .out = out }, s, tape_start(s->tape), tape_end(s->tape), all };
}

size_t report_shown(const struct report *r, size_t count, size_t most)
{
    return r->all || count <= most + 1 ? count : most;
}

void report_more(struct report *r, uint64_t hidden, const char *command, const char *flags)
{
    if (hidden)
        sheet_line(&r->sheet, COLOR_DIM, "and %s more: sandtape %s %.8s%s",
                   format_count(hidden).text, command, r->start->id, flags);
}

void report_add_part(struct buf *list, const char *text)
{
    buf_printf(list, "%s%s", list->len ? ", " : "", text);
}

void report_status(struct buf *out, const struct run_end *end)
{
    if (end->status == RUN_EXITED)
        buf_printf(out, "exit %d", end->exit_code);
    else if (end->status == RUN_SIGNALED)
        buf_add_text(out, format_signal(end->signal).text);
    else
        buf_add_text(out, end->status == RUN_OUT_OF_MEMORY ? "out of memory"
                          : end->status == RUN_OVER_LIMIT  ? "over limit"
                                                           : run_status_name(end->status));
}

enum color report_status_color(const struct run_end *end)
{
    if (end->status == RUN_RUNNING)
        return COLOR_CYAN;
    return run_failed(end) ? COLOR_RED : COLOR_GREEN;
}

static const char *broken_limit(const struct summary *s)
{
    for (size_t i = 0; i < s->limit_count; i++)
        if (strcmp(s->limits[i].name, policy_limit_name(LIMIT_OUTPUT)) == 0)
            return policy_limit_name(LIMIT_OUTPUT);
    return policy_limit_name(LIMIT_DISK);
}

static void say_ending(const struct report *r, const char *lead)
{
    static const char *const verbs[] = {
        [RUN_RUNNING] = "is running",
        [RUN_EXITED] = "exited with status",
        [RUN_SIGNALED] = "was killed by",
        [RUN_TIMEOUT] = "timed out",
        [RUN_OUT_OF_MEMORY] = "ran out of memory",
        [RUN_CANCELLED] = "was cancelled",
        [RUN_INTERRUPTED] = "was interrupted",
        [RUN_OVER_LIMIT] = "exited with status",
    };
    FILE *out = r->sheet.out;
    const char *plain = print_color(out, COLOR_NONE);
    AUTO(buf_free) struct buf verb = { 0 };

    if (r->end->status == RUN_OVER_LIMIT)
        buf_printf(&verb, "broke its %s limit and ", broken_limit(r->s));
    buf_add_text(&verb, verbs[r->end->status]);
    if (r->end->status == RUN_EXITED || r->end->status == RUN_OVER_LIMIT)
        buf_printf(&verb, " %d", r->end->exit_code);
    else if (r->end->status == RUN_SIGNALED)
        buf_printf(&verb, " %s", format_signal(r->end->signal).text);
    fprintf(out, "%s %s%s%s %s%s%s%s %s\n", lead, print_color(out, COLOR_BOLD), r->start->id, plain,
            print_color(out, report_status_color(r->end)), verb.data, plain,
            r->s->sealed ? " after" : ", last event at", format_duration(r->end->duration_ns).text);
}

static void say_command(struct report *r)
{
    AUTO(buf_free) struct buf argv = { 0 };
    AUTO(buf_free) struct buf line = { 0 };

    mask_append(&argv, buf_span(&r->start->argv));
    escape_argv(&line, buf_span(&argv));
    text_fit(&line, r->all ? 0 : SHORT_COMMAND);
    r->sheet.label = "Command";
    sheet_line(&r->sheet, COLOR_NONE, "%s", buf_text(&line));
}

static void say_if(struct report *r, const char *label, const char *text)
{
    r->sheet.label = label;
    if (text)
        sheet_line(&r->sheet, COLOR_NONE, "%s", text);
}

static void say_origin(struct report *r)
{
    AUTO(buf_free) struct buf labels = { 0 };
    const char *key;
    json_t *value;

    say_if(r, "Folder", r->start->workspace);
    r->sheet.label = "By";
    sheet_line(&r->sheet, COLOR_NONE, "%s on %s, %s UTC", r->start->principal ?: "unknown",
               r->start->hostname ?: "unknown", format_date(r->start->started_ns).text);
    json_object_foreach(r->start->labels, key, value)
        buf_printf(&labels, "%s=%s ", key, json_string_value(value));
    r->sheet.label = "Labels";
    if (labels.len)
        sheet_line(&r->sheet, COLOR_NONE, "%s(as claimed)", labels.data);
    say_if(r, "Trace", r->start->traceparent);
    say_if(r, "Parent", r->start->parent);
    say_if(r, "Image", r->start->image);
}

static void say_sandbox(struct report *r)
{
    r->sheet.label = "Sandbox";
    sheet_line(&r->sheet, COLOR_NONE, "%s, %s sensor, recorded for %s",
               r->start->isolation ?: "unknown", r->start->sensor ?: "unknown",
               r->start->record ?: "unknown");
}

/* What led up to a panic says more than the dump of registers that follows it. */
static void say_console(struct report *r, struct span console)
{
    size_t lines = 0, last = 0;
    struct span line;

    for (struct span rest = console; span_split(&rest, '\n', &line); lines++)
        if (!last && !r->all && memmem(line.data, line.len, "Kernel panic", strlen("Kernel panic")))
            last = lines + 1;
    last = last ? last : lines;
    size_t shown = report_shown(r, last, SHORT_LIST);

    r->sheet.label = "Console";
    for (size_t i = 0; i < last && span_split(&console, '\n', &line); i++)
        if (i >= last - shown)
            sheet_line(&r->sheet, COLOR_NONE, "%.*s", (int)line.len - span_ends(line, "\r"),
                       line.data);
    report_more(r, lines - shown, "show", " --all");
}

static void say_guest(struct report *r)
{
    const json_t *machine = json_object_get(r->start->details, "microvm");
    const json_t *ending = json_object_get(r->end->details, "microvm");
    const char *accelerator = json_string_value(json_object_get(machine, "accelerator"));

    if (!machine)
        return;
    r->sheet.label = "Guest";
    sheet_line(&r->sheet, COLOR_NONE, "Linux %s under %s, with %s of memory",
               json_string_value(json_object_get(machine, "kernel")) ?: "unknown",
               span_is(span_of(accelerator), "kvm") ? "KVM" : "emulation",
               format_size(json_integer_value(json_object_get(machine, "memory_bytes"))).text);
    if (json_object_get(ending, "fault"))
        say_console(r, span_of(json_string_value(json_object_get(ending, "console"))));
}

static void say_pod(struct report *r)
{
    const json_t *pod = json_object_get(r->start->details, "pod");

    if (!pod)
        return;
    r->sheet.label = "Pod";
    sheet_line(&r->sheet, COLOR_NONE, "of the image %s, on the node %s",
               json_string_value(json_object_get(pod, "image")) ?: "unknown",
               json_string_value(json_object_get(pod, "node")) ?: "unknown");
}

static void say_change(struct report *r, const struct summary_change *change)
{
    bool created = strcmp(change->change, "created") == 0;
    bool deleted = strcmp(change->change, "deleted") == 0;
    AUTO(buf_free) struct buf text = { 0 };

    buf_add_text(&text, created ? "+ " : deleted ? "- " : "~ ");
    describe_path(&text, span_of(change->path), r->start->workspace);
    buf_add_text(&text, strcmp(change->type, "folder") == 0 ? "/" : "");
    sheet_item(&r->sheet,
               created   ? COLOR_GREEN
               : deleted ? COLOR_RED
                         : COLOR_YELLOW,
               text.data,
               change->size >= 0                   ? format_size((uint64_t)change->size).text
               : strcmp(change->type, "link") == 0 ? "link"
                                                   : NULL);
}

static void say_changes(struct report *r, const char *remark)
{
    const struct summary_counts *c = &r->s->counts;
    size_t shown = report_shown(r, r->s->change_count, SHORT_LIST);
    bool cut = shown < r->s->change_count && shown <= r->s->highlight_count;
    AUTO(buf_free) struct buf totals = { 0 };

    if (c->created)
        report_add_part(&totals, counted(c->created, "created", "created").text);
    if (c->modified)
        report_add_part(&totals, counted(c->modified, "modified", "modified").text);
    if (c->deleted)
        report_add_part(&totals, counted(c->deleted, "deleted", "deleted").text);
    r->sheet.label = "Changed";
    sheet_line(&r->sheet, COLOR_NONE, "%s%s", totals.data ?: "nothing", totals.len ? remark : "");
    for (size_t i = 0; i < shown; i++)
        say_change(r, cut ? &r->s->highlights[i] : &r->s->changes[i]);
    report_more(r, c->created + c->modified + c->deleted - shown, "diff", " --stat --all");
}

static void say_deleted_scripts(struct report *r)
{
    const struct strlist *scripts = &r->s->deleted_scripts;
    size_t shown = report_shown(r, scripts->count, 2);

    r->sheet.label = "Vanished";
    for (size_t i = 0; i < shown; i++) {
        AUTO(buf_free) struct buf path = { 0 };

        describe_path(&path, span_of(scripts->items[i]), r->start->workspace);
        sheet_item(&r->sheet, COLOR_YELLOW, buf_text(&path), "written, run and deleted");
    }
    report_more(r, r->s->deleted_script_count - shown, "show", " --all");
    if (shown)
        sheet_line(&r->sheet, COLOR_DIM, "to read one: sandtape cat %.8s PATH", r->start->id);
}

/* The workspace's own files say more about a run than its settings and git's do. */
static bool is_own_file(const struct report *r, const char *path)
{
    return r->start->workspace && path_within(span_of(path), span_of(r->start->workspace), NULL) &&
           !strstr(path, "/.git/");
}

static void say_inputs(struct report *r)
{
    const struct summary *s = r->s;
    size_t shown = report_shown(r, s->inputs.count, SHORT_LIST);
    AUTO(buf_free) struct buf text = { 0 };

    for (size_t own = 2, room = shown; own-- > 0;) {
        for (size_t i = 0; i < s->inputs.count && room; i++) {
            if (is_own_file(r, s->inputs.items[i]) != own)
                continue;
            report_add_part(&text, "");
            describe_path(&text, span_of(s->inputs.items[i]), r->start->workspace);
            room--;
        }
    }
    if (s->input_count > shown)
        buf_printf(&text, " and %s more", format_count(s->input_count - shown).text);
    if (s->routine_reads)
        buf_printf(
            &text, text.len ? "; also %s" : "only %s",
            counted(s->routine_reads, "library or system file", "libraries and system files").text);
    say_if(r, "Read", text.data);
}

static void say_limits(struct report *r)
{
    AUTO(strlist_free) struct strlist said = { 0 };

    r->sheet.label = "Limit hit";
    for (size_t i = 0; i < r->s->limit_count; i++) {
        const struct summary_notice *hit = &r->s->limits[i];
        AUTO(buf_free) struct buf amount = { 0 };

        if (strlist_has(&said, hit->name))
            continue;
        strlist_add(&said, hit->name);
        for (int kind = 0; kind < LIMIT_KINDS; kind++)
            if (strcmp(hit->name, policy_limit_name(kind)) == 0 && hit->value > 0)
                policy_format_limit(kind, (uint64_t)hit->value, &amount);
        if (amount.len)
            sheet_line(&r->sheet, COLOR_RED, "%s (--%s %s)", hit->name, hit->name, amount.data);
        else
            sheet_line(&r->sheet, COLOR_RED, "%s", hit->name);
    }
}

static void say_crashes(struct report *r)
{
    size_t shown = r->all ? r->s->crash_count : MIN(r->s->crash_count, 2);

    for (size_t i = 0; i < shown; i++) {
        const struct summary_notice *crash = &r->s->crashes[i];
        AUTO(mem_drop)
        char *title = mem_printf("%s in process %" PRIu32 ": %s", crash->name, crash->pid,
                                 crash->command ?: "unknown");
        struct span rest = span_of(crash->detail), frame;

        r->sheet.label = "Crash";
        sheet_item(&r->sheet, COLOR_RED, title, NULL);
        for (size_t n = 0; (r->all || n < SHORT_BACKTRACE) && span_split(&rest, '\n', &frame);
             n++) {
            AUTO(mem_drop) char *line = mem_printf("#%zu %.*s", n, SPAN_ARG(frame));

            if (r->all)
                sheet_line(&r->sheet, COLOR_NONE, "%s", line);
            else
                sheet_item(&r->sheet, COLOR_NONE, line, NULL);
        }
        if (rest.len)
            sheet_line(&r->sheet, COLOR_DIM, "and more frames: sandtape show %.8s --all",
                       r->start->id);
    }
    report_more(r, r->s->crash_count - shown, "show", " --all");
}

static void say_packages(struct report *r)
{
    size_t shown = report_shown(r, r->s->package_count, 2 * (size_t)SHORT_LIST);
    AUTO(buf_free) struct buf text = { 0 };
    bool inferred = false;

    for (size_t i = 0; i < shown; i++) {
        const struct summary_package *p = &r->s->packages[i];

        report_add_part(&text, "");
        if (i == 0 || strcmp(p->manager, p[-1].manager) != 0)
            buf_printf(&text, "%s: ", p->manager);
        buf_printf(&text, "%s %s", p->name, p->version);
        inferred = inferred || p->inferred;
    }
    if (r->s->counts.packages > shown)
        buf_printf(&text, " and %s more", format_count(r->s->counts.packages - shown).text);
    if (inferred)
        buf_add_text(&text, " (inferred from files)");
    say_if(r, "Installed", text.data);
}

static void say_notes(struct report *r)
{
    const json_t *lists[] = { json_object_get(r->start->details, "notes"),
                              json_object_get(r->end->details, "notes") };
    const json_t *hidden = json_object_get(r->end->details, "hidden");

    r->sheet.label = "Hidden";
    for (size_t i = 0; i < json_array_size(hidden); i++) {
        const char *path = json_string_value(json_object_get(json_array_get(hidden, i), "path"));
        const char *flag = json_string_value(json_object_get(json_array_get(hidden, i), "flag"));

        if (path && flag)
            sheet_line(&r->sheet, COLOR_YELLOW, "the job looked for %s; %s would show it", path,
                       flag);
        else if (path)
            sheet_line(&r->sheet, COLOR_YELLOW, "the job looked for %s", path);
    }
    for (size_t list = 0; list < COUNT_OF(lists); list++)
        for (size_t i = 0; i < json_array_size(lists[list]); i++)
            say_if(r, "Note", json_string_value(json_array_get(lists[list], i)));
}

static void say_cost(struct report *r)
{
    const struct summary *s = r->s;
    AUTO(buf_free) struct buf text = { 0 };

    report_add_part(&text, counted(s->counts.processes, "process", "processes").text);
    if (s->sealed)
        buf_printf(&text, ", %s CPU, peak memory %s", format_duration(r->end->cpu_us * 1000).text,
                   format_size((uint64_t)r->end->peak_memory_bytes).text);
    say_if(r, "Cost", text.data);
    if (s->peak.anon_bytes || s->peak.cache_bytes)
        sheet_line(&r->sheet, COLOR_NONE, "memory in samples: up to %s anonymous, %s page cache",
                   format_size((uint64_t)s->peak.anon_bytes).text,
                   format_size((uint64_t)s->peak.cache_bytes).text);
    if (s->peak.read_bytes || s->peak.write_bytes)
        sheet_line(&r->sheet, COLOR_NONE, "I/O: %s read, %s written",
                   format_size((uint64_t)s->peak.read_bytes).text,
                   format_size((uint64_t)s->peak.write_bytes).text);
    r->sheet.label = "Output";
    if (s->counts.stdout_bytes || s->counts.stderr_bytes)
        sheet_line(&r->sheet, COLOR_NONE, "%s on stdout, %s on stderr",
                   format_size(s->counts.stdout_bytes).text,
                   format_size(s->counts.stderr_bytes).text);
}

static void say_record(struct report *r)
{
    const struct summary *s = r->s;
    struct counted events = counted(s->counts.events, "event", "events");
    size_t shown = report_shown(r, s->gap_count, 3);

    r->sheet.label = "Record";
    if (s->complete)
        sheet_line(&r->sheet, COLOR_NONE, "complete: %s by %s, sealed%s", events.text,
                   r->start->sensor ?: "an unknown sensor",
                   r->end->replayable ? ", replayable" : "");
    else if (s->sealed)
        sheet_line(&r->sheet, COLOR_YELLOW, "incomplete: %s by %s, sealed, with %s", events.text,
                   r->start->sensor ?: "an unknown sensor",
                   counted(s->counts.gaps, "gap", "gaps").text);
    else if (r->end->status == RUN_RUNNING)
        sheet_line(&r->sheet, COLOR_YELLOW, "not sealed yet: %s so far", events.text);
    else
        sheet_line(&r->sheet, COLOR_YELLOW,
                   "incomplete: %s, and no seal, since the recorder stopped before the end",
                   events.text);
    for (size_t i = 0; i < shown; i++) {
        const struct summary_notice *gap = &s->gaps[i];
        AUTO(buf_free) struct buf text = { 0 };

        buf_printf(&text, "gap at event %" PRIu64 ": %s", gap->seq, gap->name);
        if (gap->value > 1)
            buf_printf(&text, " (%s)", format_count((uint64_t)gap->value).text);
        sheet_line(&r->sheet, COLOR_YELLOW, "%s%s%s", text.data, gap->detail ? ": " : "",
                   gap->detail ?: "");
    }
    report_more(r, s->counts.gaps - MIN(shown, s->counts.gaps), "events", " --kind record.gap");
    say_if(r, "Citation", tape_citation(s->tape));
}

static bool changed_workspace(const struct report *r)
{
    return r->s->change_count && r->start->workspace &&
           path_within(span_of(r->s->changes[0].path), span_of(r->start->workspace), NULL);
}

void report_brief(FILE *out, const struct summary *s, bool applied)
{
    struct report r = report_on(out, s, false);

    say_ending(&r, "sandtape: run");
    say_changes(&r, !changed_workspace(&r) ? ", outside the workspace"
                    : applied              ? ", and applied to the workspace"
                                           : ", in the sandbox only");
    if (applied && changed_workspace(&r) && s->changes_outside)
        sheet_line(&r.sheet, COLOR_DIM, "not applied: %s outside the workspace",
                   counted(s->changes_outside, "change", "changes").text);
    if (!applied && changed_workspace(&r) && s->changes_outside)
        sheet_line(&r.sheet, COLOR_DIM, "to keep those in the workspace: sandtape apply %.8s",
                   r.start->id);
    else if (!applied && changed_workspace(&r))
        sheet_line(&r.sheet, COLOR_DIM, "to keep them: sandtape apply %.8s", r.start->id);
    report_network(&r);
    report_denials(&r);
    say_limits(&r);
    say_crashes(&r);
    say_packages(&r);
    say_notes(&r);
    say_record(&r);
}

void report_full(FILE *out, const struct summary *s, bool all)
{
    struct report r = report_on(out, s, all);

    say_ending(&r, "Run");
    say_command(&r);
    say_origin(&r);
    say_sandbox(&r);
    say_guest(&r);
    say_pod(&r);
    say_inputs(&r);
    say_changes(&r, "");
    say_deleted_scripts(&r);
    report_network(&r);
    report_denials(&r);
    if (!s->counts.denials)
        say_if(&r, "Blocked", "nothing");
    say_limits(&r);
    say_crashes(&r);
    say_packages(&r);
    say_notes(&r);
    say_cost(&r);
    say_record(&r);
    if (s->sealed)
        sheet_line(&r.sheet, COLOR_DIM, "not checked here: sandtape verify %.8s", r.start->id);
}
