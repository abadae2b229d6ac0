/* One self-contained page about a run. It has no script, and its policy lets it load nothing. */
#include "base/mem.h"
#include "base/units.h"
#include "store/export/exporter.h"
#include "store/html/markup.h"
#include "store/mask.h"
#include "store/retention/refs.h"

__asm__(".pushsection .rodata\n"
        "html_style: .incbin \"store/html/page.css\"\n"
        ".byte 0\n"
        ".popsection");
extern const char html_style[] __attribute__((visibility("hidden")));

enum {
    MAX_INPUTS = 500
};

static void put_status(struct page *p)
{
    const struct run_end *end = tape_end(p->tape);

    if (end->status == RUN_EXITED && end->exit_code == 0)
        html(p, "<span class='pill good'>Succeeded</span>");
    else if (end->status == RUN_EXITED)
        html(p, "<span class='pill bad'>Failed with exit status %d</span>", end->exit_code);
    else if (end->status == RUN_SIGNALED)
        html(p, "<span class='pill bad'>Killed by %t</span>", format_signal(end->signal).text);
    else
        html(p, "<span class='pill %m'>%m</span>",
             end->status == RUN_TIMEOUT || end->status == RUN_OUT_OF_MEMORY ||
                     end->status == RUN_OVER_LIMIT
                 ? "bad"
                 : "warn",
             (const char *[]){ [RUN_RUNNING] = "Still running",
                               [RUN_TIMEOUT] = "Stopped at its time limit",
                               [RUN_OUT_OF_MEMORY] = "Ran out of memory",
                               [RUN_OVER_LIMIT] = "Broke a limit",
                               [RUN_CANCELLED] = "Cancelled",
                               [RUN_INTERRUPTED] = "Interrupted" }[end->status]);
}

static void put_header(struct page *p, const char *command)
{
    const struct run_start *start = tape_start(p->tape);
    const char *name;
    json_t *value;

    html(p, "<header>");
    put_status(p);
    json_object_foreach(start->labels, name, value)
        html(p, "<span class=pill title='A label, claimed by whoever started the run'>%t=%t</span>",
             name, json_string_value(value));
    html(p, "<h1>%t</h1><p>Run by <b>%t</b> on <b>%t</b>, %t UTC</p></header>", command,
         start->principal, start->hostname, format_date(start->started_ns).text);
}

static void put_seal(struct page *p)
{
    static const struct {
        const char *tone, *mark, *title, *text;
    } states[] = {
        { "good", "m8.5 12 2.5 2.5 4.5-5", "Sealed and intact",
          "Every event, file version and table matches a signature by a trusted key." },
        { "bad", "m9.3 9.3 5.4 5.4m0-5.4-5.4 5.4", "This record was altered",
          "Nothing on this page can be relied on." },
        { "warn", "M12 8v4.5m0 3v.2", "Intact, but signed by a key that is not trusted",
          "The record matches its signature, but anyone could have made that." },
        { "warn", "M12 8v4.5m0 3v.2", "Not sealed",
          "The recording had not ended, or was interrupted. It is consistent as far as it goes, "
          "but nobody has signed it." },
        { "warn", "M12 8v4.5m0 3v.2", "Sealed and intact, but with gaps",
          "The record matches a trusted signature, and says that some things were not recorded." },
    };
    const struct verify_report *r = p->report;
    AUTO(tombstones_drop) struct tombstones *tombstones = NULL;
    const struct tombstone *t;
    size_t state = r->verdict == VERIFY_COMPLETE    ? 0
                   : r->verdict == VERIFY_ALTERED   ? 1
                   : r->verdict == VERIFY_UNTRUSTED ? 2
                                                    : 3 + r->sealed;

    html(p,
         "<div class='seal %m' id=seal><svg viewBox='0 0 24 24' aria-hidden=true>"
         "<path d='M12 2.5 4 5.5v6c0 5 3.4 8.5 8 10 4.6-1.5 8-5 8-10v-6z'/><path d='%m'/></svg>"
         "<div><strong>%m</strong><p>%m</p><ul>",
         states[state].tone, states[state].mark, states[state].title, states[state].text);
    for (size_t i = 0; i < r->problems.count; i++)
        html(p, "<li>%t", r->problems.items[i]);
    refs_tombstones(p->tape, &tombstones, NULL); /* a forged one is among the problems */
    for (size_t i = 0; (t = tombstone_at(tombstones, i)); i++) {
        AUTO(mem_drop) char *day = mem_printf("%.10s", t->when);

        html(p, "<li>Content was erased by <b>%t</b> on %t: %t", t->who, day, t->why);
    }
    html(p, "</ul><p><code>%t</code></p></div></div>", tape_citation(p->tape));
}

static void put_tiles(struct page *p)
{
    const struct run_end *end = tape_end(p->tape);
    const struct summary_counts *n = &p->summary.counts;
    const struct unit_text unknown = { "\u2013" };
    const struct {
        const char *label;
        struct unit_text value;
        bool alarming;
    } tiles[] = {
        { "Duration", format_duration(end->duration_ns), false },
        { "CPU time",
          p->summary.sealed ? format_duration(MIN(MAX(end->cpu_us, 0), INT64_MAX / 1000) * 1000)
                            : unknown,
          false },
        { "Peak memory",
          p->summary.sealed ? format_size((uint64_t)end->peak_memory_bytes) : unknown, false },
        { "Processes", format_count(n->processes), false },
        { "Files changed", format_count(n->created + n->modified + n->deleted), false },
        { "Network events", format_count(n->connections), false },
        { "Blocked", format_count(n->denials), n->denials > 0 },
    };

    html(p, "<div class=tiles>");
    for (size_t i = 0; i < COUNT_OF(tiles); i++)
        html(p, "<div><span>%m</span><b%m>%t</b></div>", tiles[i].label,
             tiles[i].alarming ? " class=bad" : "", tiles[i].value.text);
    html(p, "</div>");
}

static void put_notices(struct page *p, const char *label, const struct summary_notice *items,
                        size_t count)
{
    for (const struct summary_notice *n = items; n < items + count; n++) {
        html(p, "<tr><td class=fit><span class='pill warn'>%m</span><td><code>%t</code>", label,
             n->name);
        html(p, "<td><code class=dim>%t</code>",
             items == p->summary.crashes ? n->command : n->detail);
        for (struct span rest = span_of(n->detail), frame;
             items == p->summary.crashes && span_split(&rest, '\n', &frame);) {
            AUTO(mem_drop) char *text = mem_dup(frame.data, frame.len);

            html(p, "<br><code>%t</code>", text);
        }
        html(p, "<td class='num dim'>%t",
             items == p->summary.gaps && n->value > 1 ? format_count((uint64_t)n->value).text : "");
    }
}

static int put_attention(struct page *p, struct error *err)
{
    const struct summary *s = &p->summary;
    uint64_t shown = 0;

    (void)err;
    html(p, "<div class=scroll><table><tr><th><th>What<th>Detail<th class=num>Times");
    put_notices(p, "Crash", s->crashes, s->crash_count);
    put_notices(p, "Limit reached", s->limits, s->limit_count);
    put_notices(p, "Not recorded", s->gaps, s->gap_count);
    for (const struct summary_denial *d = s->denials; d < s->denials + s->denial_count; d++) {
        html(p,
             "<tr><td class=fit><span class='pill bad'>Blocked</span><td><code>%p</code>"
             "<td>%t <code class=dim>%t</code><td class='num dim'>%t",
             d->target, html_activity(d->kind), d->detail, format_count(d->count).text);
        shown += d->count;
    }
    html(p, "</table></div>");
    html_cut(p, shown, s->counts.denials, "events --failed");
    return 0;
}

static void put_fact(struct page *p, const char *name, const char *value)
{
    if (value && *value)
        html(p, "<dt>%m<dd><code>%t</code>", name, value);
}

static void put_lists(struct page *p)
{
    const struct summary *s = &p->summary;
    size_t inputs = MIN(s->inputs.count, MAX_INPUTS);

    if (inputs) {
        html(p,
             "<details%m><summary>Files read <span class='num dim'>%t, and %t libraries and system "
             "files</span></summary><div class=scroll>",
             inputs <= 8 ? " open" : "", format_count(s->input_count).text,
             format_count(s->routine_reads).text);
        for (size_t i = 0; i < inputs; i++)
            html(p, "<code>%p</code><br>", s->inputs.items[i]);
        html_cut(p, inputs, s->input_count, "events --kind file.read");
        html(p, "</div></details>");
    }
    if (s->package_count) {
        html(p,
             "<details><summary>Packages installed <span class='num dim'>%t, inferred from files"
             "</span></summary><div class=scroll>",
             format_count(s->counts.packages).text);
        for (size_t i = 0; i < s->package_count; i++)
            html(p, "<code>%t %t <span class=dim>%t</span></code><br>", s->packages[i].name,
                 s->packages[i].version, s->packages[i].manager);
        html(p, "</div></details>");
    }
}

static int put_summary(struct page *p, struct error *err)
{
    const struct run_start *start = tape_start(p->tape);
    const struct public_key *signer = tape_signer(p->tape);
    AUTO(buf_free) struct buf policy = { 0 };
    char hex[2 * KEY_BYTES + 1];
    int rc = summary_load_inputs(&p->summary, err);

    html(p, "<dl>");
    put_fact(p, "Workspace", start->workspace);
    html(p, "<dt>Recording<dd>%t events, by the %t sensor in a %t sandbox",
         format_count(tape_event_count(p->tape)).text, start->sensor, start->isolation);
    put_fact(p, "Image", start->image);
    put_fact(p, "Follows", start->parent);
    put_fact(p, "Trace", start->traceparent);
    put_fact(p, "Signing key", signer ? hex_encode(signer, KEY_BYTES, hex) : NULL);
    html(p, "</dl>");
    put_lists(p);
    mask_append(&policy, span_of(start->policy ?: ""));
    if (policy.len) {
        html(p, "<details><summary>Policy in force</summary><pre>");
        html_lines(p, buf_span(&policy));
        html(p, "</pre></details>");
    }
    return rc;
}

static const struct section {
    const char *id, *title;
    int (*put)(struct page *p, struct error *err);
} sections[] = {
    { "attention", "Needs attention", put_attention },
    { "summary", "Summary", put_summary },
    { "processes", "Processes", html_timeline },
    { "changes", "Changes", html_changes },
    { "network", "Network", html_network },
    { "resources", "Resources", html_charts },
    { "output", "Output", html_output },
};

static void put_body(struct page *p, const char *command)
{
    const struct summary *s = &p->summary;
    bool calm = !(s->denial_count || s->gap_count || s->limit_count || s->crash_count);

    html(p, "<nav><div><b>sandtape<span class='mono dim'>%t</span></b>", tape_start(p->tape)->id);
    for (size_t i = calm; i < COUNT_OF(sections); i++)
        html(p, "<a href=#%m>%m</a>", sections[i].id, sections[i].title);
    html(p, "</div></nav>\n<main>");
    put_header(p, command);
    put_seal(p);
    put_tiles(p);
    for (size_t i = calm; i < COUNT_OF(sections); i++) {
        struct error problem = { 0 };

        html(p, "\n<section id=%m><h2>%m</h2>", sections[i].id, sections[i].title);
        if (sections[i].put(p, &problem) < 0)
            html(p, "<p class=bad>The rest of this section cannot be read: %t</p>", problem.text);
        html(p, "</section>");
    }
    html(
        p,
        "</main>\n<footer>The seal was checked when this page was made, by "
        "sandtape " SANDTAPE_VERSION
        ". The page itself is not signed: to check the record, get its tape and run <code>sandtape "
        "verify %t</code>. Text that looks like a secret is shown as asterisks.</footer>\n",
        tape_citation(p->tape) ?: tape_start(p->tape)->id);
}

int export_html(const struct export_job *job, struct error *err)
{
    struct page p = { .out = job->out, .tape = job->tape, .report = job->report };
    AUTO(buf_free) struct buf command = { 0 };
    int rc = summary_load(job->tape, &p.summary, err);

    if (rc == 0) {
        exporter_command(&command, buf_span(&tape_start(job->tape)->argv));
        html(&p,
             "<!doctype html>\n<html lang=en><meta charset=utf-8>\n"
             "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
             "style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'\">\n"
             "<meta name=viewport content='width=device-width,initial-scale=1'>\n"
             "<title>Run %t \u00b7 sandtape</title>\n<style>\n%m</style>\n",
             tape_start(job->tape)->id, html_style);
        put_body(&p, buf_text(&command));
        html(&p, "</html>\n");
    }
    summary_free(&p.summary);
    buf_free(&p.scratch);
    if (rc == 0 && fflush(job->out) != 0)
        return error_set(err, errno, "write the page");
    return rc == 0 && ferror(job->out) ? error_set(err, EIO, "write the page") : rc;
}
