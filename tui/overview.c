/* Tab 1: what was run and how it ended, and links to all that is worth a look. */
#include "base/units.h"
#include "tui/content.h"
#include "tui/phrases.h"
#include "tui/views.h"

enum {
    FINDING_COLUMNS = 15,
    MAX_OF_A_KIND = 4,
    MAX_EXAMINED = 60, /* of a kind, for repeats */
};

struct overview {
    struct view view;
    struct document document;
    unsigned revision;
    bool verified;
    int width;
};

struct findings {
    struct run *run;
    struct buf *out;
    int width;
    size_t count;
};

static void add_fact(struct buf *out, const char *label, const char *untrusted)
{
    if (!untrusted || !*untrusted)
        return;
    phrase_label(out, label);
    text_job(out, text_head(span_of(untrusted)));
    buf_add_char(out, '\n');
}

static void add_outcome(struct buf *out, struct run *r, int width)
{
    const struct run_start *start = tape_start(r->tape);
    const struct run_end *end = tape_end(r->tape);

    phrase_label(out, "Command");
    size_t from = out->len;

    buf_add_text(out, BOLD);
    text_argv(out, text_head(buf_span(&start->argv)));
    if (text_measure(span_from(out->data + from, out->len - from)) > 2 * (width - LABEL_COLUMNS))
        text_resize(out, from, (width - LABEL_COLUMNS) * 3 / 2, FIT_LEFT);
    buf_add_char(out, '\n');
    phrase_label(out, "Result");
    phrase_status(out, end->status, end->exit_code, end->signal);
    buf_printf(out, PLAIN " %s %s", run_is_live(r) ? "for" : "after",
               format_duration(end->duration_ns).text);
    if (end->cpu_us > 0)
        buf_printf(out, DIM " · " PLAIN "%s CPU",
                   format_duration((int64_t)((uint64_t)end->cpu_us * 1000)).text);
    if (end->peak_memory_bytes > 0)
        buf_printf(out, DIM " · " PLAIN "%s at most",
                   format_size((uint64_t)end->peak_memory_bytes).text);
    buf_add_char(out, '\n');
    phrase_label(out, "Started");
    buf_printf(out, "%s UTC by ", format_date(start->started_ns).text);
    text_job(out, text_head(span_of(start->principal)));
    buf_add_char(out, '\n');
    if (json_object_size(start->labels)) {
        phrase_label(out, "Labels");
        phrase_labels(out, start->labels);
        buf_add_char(out, '\n');
    }
    phrase_label(out, "Recorded");
    text_counted(out, r->index.count, "event" DIM " · " PLAIN, "events" DIM " · " PLAIN);
    text_counted(out, r->index.process_count, "process" DIM " · " PLAIN,
                 "processes" DIM " · " PLAIN);
    text_counted(out, r->index.files.changed.count, "path written" DIM " · " PLAIN,
                 "paths written" DIM " · " PLAIN);
    text_counted(out, r->index.denials.count, "denial\n", "denials\n");
}

static void add_provenance(struct buf *out, struct run *r)
{
    const struct run_start *start = tape_start(r->tape);

    buf_add_text(out, "\n" HEADING " The tape\n");
    add_fact(out, "Citation", tape_citation(r->tape));
    add_fact(out, "Workspace", start->workspace);
    add_fact(out, "Host", start->hostname);
    phrase_label(out, "Sandbox");
    text_job(out, text_head(span_of(start->isolation)));
    buf_add_text(out, DIM " · " PLAIN);
    text_job(out, text_head(span_of(start->sensor)));
    buf_printf(out, " sensor" DIM " · " PLAIN "%s\n",
               tape_end(r->tape)->replayable ? "replayable" : "not replayable");
    add_fact(out, "Image", start->image);
    add_fact(out, "Follows", start->parent);
    add_fact(out, "Damage", r->damage);
    for (size_t i = 0; r->report && i < r->report->problems.count; i++)
        add_fact(out, i ? "" : "Altered", r->report->problems.items[i]);
}

static void add_finding(struct findings *f, struct link link, const char *label, struct span what,
                        size_t times)
{
    document_link(f->out, link);
    size_t from = f->out->len;

    buf_add_text(f->out, DIM " ");
    phrase_time(f->out, run_time_ns(f->run, link.seq), TIME_COLUMNS);
    buf_add_text(f->out, "  ");
    text_column(f->out, label, FINDING_COLUMNS, FIT_LEFT);
    if (times > 1)
        buf_printf(f->out, DIM "%zu× ", times);
    buf_printf(f->out, PLAIN "%.*s", SPAN_ARG(what));
    text_resize(f->out, from, f->width, FIT_LEFT);
    buf_add_char(f->out, '\n');
    f->count++;
}

static void add_more(struct findings *f, size_t more, const char *how)
{
    if (more)
        buf_printf(f->out, DIM "%*s⋯ %s more%s\n", TIME_COLUMNS + FINDING_COLUMNS + 4, "",
                   format_count(more).text, how);
}

static void describe(struct buf *out, struct run *r, uint32_t seq)
{
    const struct moment *m = index_moment(&r->index, seq);
    bool names_itself = m->kind == EV_PROCESS_EXIT || !m->exec_seq;

    if (!names_itself) {
        phrase_program(out, r, m->exec_seq);
        buf_add_text(out, ": ");
    }
    if (m->kind != EV_PROCESS_EXIT && m->kind != EV_PROCESS_CRASH && m->kind < EV_LIMIT_HIT) {
        phrase_verb(out, r, seq);
        buf_add_char(out, ' ');
    }
    phrase_event(out, r, seq);
}

/* Lists the first few events of a kind, with repeats counted on the first of them. */
static void add_events(struct findings *f, const struct seqs *list, const char *label,
                       const char *how)
{
    struct {
        struct buf text;
        uint32_t seq;
        size_t times;
    } found[MAX_OF_A_KIND + 1] = { 0 };
    size_t count = 0, covered = 0;

    for (size_t i = 0, same; i < MIN(list->count, (size_t)MAX_EXAMINED); i++) {
        buf_clear(&found[count].text);
        describe(&found[count].text, f->run, list->items[i]);
        found[count].seq = list->items[i];
        for (same = 0; !span_equal(buf_span(&found[same].text), buf_span(&found[count].text));)
            same++;
        found[same].times++;
        count += same == count && count < MAX_OF_A_KIND;
    }
    for (size_t i = 0; i < count; covered += found[i++].times) {
        enum event_kind kind = index_moment(&f->run->index, found[i].seq)->kind;
        bool network = kind >= EV_NET_DNS && kind <= EV_NET_HTTP && kind != EV_NET_CLOSE;

        add_finding(f, (struct link){ found[i].seq, network ? TAB_NETWORK : TAB_TIMELINE }, label,
                    buf_span(&found[i].text), found[i].times);
    }
    add_more(f, list->count - covered, how);
    for (size_t i = 0; i < COUNT_OF(found); i++)
        buf_free(&found[i].text);
}

/* Files that the run wrote and ran; those that it then removed, or those that it left. */
static void add_scripts(struct findings *f, bool deleted)
{
    const struct file_index *x = &f->run->index.files;
    const struct seqs *scripts = &f->run->index.scripts;
    size_t count = 0;

    for (size_t i = 0; i < scripts->count; i++) {
        AUTO(buf_free) struct buf path = { 0 }, text = { 0 };
        const struct file *file = &x->files[scripts->items[i]];
        const struct file_state *last = &x->states[file->latest];

        if ((!last->present && !last->moved) != deleted || ++count > MAX_OF_A_KIND)
            continue;
        file_path(x, scripts->items[i], &path);
        phrase_path(&text, f->run, buf_span(&path));
        buf_add_text(&text,
                     deleted ? DIM " was written, run and deleted" : DIM " was written and run");
        add_finding(f, (struct link){ deleted ? last->seq : file->ran_seq, TAB_FILES },
                    deleted ? WARN "deleted script" : PLAIN "new program", buf_span(&text), 1);
    }
    add_more(f, count - MIN(count, (size_t)MAX_OF_A_KIND), " in tab 4");
}

static void add_other_failures(struct findings *f)
{
    const struct index *x = &f->run->index;
    AUTO(seqs_free) struct seqs others = { 0 };

    for (size_t i = 0; i < x->failures.count; i++) {
        const struct moment *m = index_moment(x, x->failures.items[i]);
        bool crash =
            m->process && x->processes[m->process].crash_seq && m->kind <= EV_PROCESS_CRASH;

        if (!crash && m->kind != EV_LIMIT_HIT && m->kind != EV_RECORD_GAP)
            seqs_add(&others, x->failures.items[i]);
    }
    add_events(f, &others, BAD "failed", ": press f");
}

static void compose(struct buf *out, struct run *r, int width)
{
    struct findings f = { r, out, width, 0 };

    buf_add_char(out, '\n');
    add_outcome(out, r, width);
    buf_add_text(out, "\n" HEADING " Worth a look\n");
    add_events(&f, &r->index.crashes, BAD "crash", ": press f");
    add_events(&f, &r->index.limits, BAD "limit", ": press f");
    add_scripts(&f, true);
    add_events(&f, &r->index.denials, WARN "denied", ": press d");
    add_events(&f, &r->index.gaps, BAD "gap", ": press f");
    add_other_failures(&f);
    add_scripts(&f, false);
    add_events(&f, &r->index.packages, PLAIN "installed", "");
    if (!f.count)
        buf_add_text(out, r->indexed && !run_is_live(r) ? DIM
                              " Nothing failed, and nothing was denied.\n"
                                                        : DIM " Nothing so far.\n");
    add_provenance(out, r);
}

static void draw(struct view *v, struct ui *ui, struct rect area)
{
    struct overview *o = (struct overview *)v;
    struct run *r = ui->run;
    struct buf text = { 0 };

    if (o->revision != r->revision || o->width != area.columns || o->verified != !!r->report) {
        compose(&text, r, area.columns);
        document_set(&o->document, &text);
    }
    o->revision = r->revision;
    o->width = area.columns;
    o->verified = r->report;
    document_draw(&o->document, area);
}

static bool act(struct view *v, struct ui *ui, enum action action)
{
    struct document *d = &((struct overview *)v)->document;
    struct link link = document_selection(d);

    if (!link.seq || (action != ACT_OPEN && action != ACT_TO_TIMELINE))
        return document_act(d, action);
    ui_follow_link(ui, (struct link){ link.seq, action == ACT_OPEN ? link.tab : TAB_TIMELINE });
    return true;
}

static void click(struct view *v, struct ui *ui, int row, int column)
{
    if (document_click(&((struct overview *)v)->document, row, column))
        act(v, ui, ACT_OPEN);
}

static void release(struct view *v)
{
    document_free(&((struct overview *)v)->document);
}

struct view *overview_view(void)
{
    static const enum action hints[] = {
        ACT_OPEN, ACT_NEXT_FAILURE, ACT_NEXT_DENIAL, ACT_SEARCH,  ACT_REPLAY,
        ACT_CITE, ACT_PLAY,         ACT_SHELL,       ACT_COMPARE, ACT_NONE,
    };
    static const struct view_ops ops = { hints, draw, act, click, .release = release };
    struct overview *o = mem_alloc(sizeof(*o));

    o->view.ops = &ops;
    return &o->view;
}
