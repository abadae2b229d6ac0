/* Words for the steps of a lineage. Paths and commands come from the job: all is escaped here. */
#include <inttypes.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/units.h"
#include "replay/lineage.h"
#include "replay/lineage_rules.h"
#include "replay/state.h"
#include "store/describe.h"
#include "store/mask.h"

enum {
    MAX_DRAWN_DEPTH = 24,
    COMMAND_BYTES = 64, /* a longer command is abridged */
};

static const struct {
    const char *name, *verb;
} links[] = {
    [LINK_ROOT] = { "root", "" },
    [LINK_WROTE] = { "wrote", "written by " },
    [LINK_AMENDED] = { "amended", "amended by " },
    [LINK_EARLIER] = { "earlier", "began as " },
    [LINK_RENAMED] = { "renamed", "renamed from " },
    [LINK_LINKED] = { "linked", "hard link to " },
    [LINK_READ] = { "read", "read " },
    [LINK_STDIN] = { "stdin", "input from " },
    [LINK_PROGRAM] = { "program", "ran " },
    [LINK_PIPED] = { "piped", "piped from " },
    [LINK_STARTED] = { "started", "started by " },
    [LINK_FORKED] = { "forked", "forked from " },
    [LINK_ARGUMENTS] = { "arguments", "arguments from " },
};

const char *lineage_link_name(enum lineage_link link)
{
    return links[link].name;
}

const char *lineage_kind_name(enum lineage_kind kind)
{
    static const char *const names[] = { "file", "process", "network", "stdin", "folded" };

    return names[kind];
}

void lineage_sources(const struct lineage *l, struct buf *out)
{
    struct map seen = { 0 };

    for (size_t i = 0; i < l->count; i++) {
        const struct lineage_step *step = &l->steps[i];
        bool is_leaf = !step->repeated && (i + 1 == l->count || l->steps[i + 1].parent != i);

        if (is_leaf && (step->original || step->kind == LINEAGE_NETWORK) &&
            !map_put(&seen, step->path, out)) {
            buf_add_span(out, step->path);
            buf_add_char(out, '\0');
        }
    }
    map_clear(&seen, NULL);
}

/* A deep chain starts again at the margin, under a mark that gives the levels left out. */
static void draw_branches(const struct lineage *l, size_t index, bool ascii, struct buf *out)
{
    size_t depth = l->steps[index].depth, drawn = depth ? (depth - 1) % MAX_DRAWN_DEPTH + 1 : 0;
    bool last[MAX_DRAWN_DEPTH];

    for (size_t level = drawn; level-- > 0; index = l->steps[index].parent)
        last[level] = l->steps[index].last;
    if (depth > drawn)
        buf_printf(out, "+%zu ", depth - drawn);
    for (size_t level = 0; level + 1 < drawn; level++)
        buf_add_text(out, last[level] ? "   " : (ascii ? "|  " : "│  "));
    if (drawn && ascii)
        buf_add_text(out, last[drawn - 1] ? "`- " : "|- ");
    else if (drawn)
        buf_add_text(out, last[drawn - 1] ? "└─ " : "├─ ");
}

/* Cuts at the start of a character. */
static struct span head_of(struct span word, size_t bytes)
{
    while (bytes && bytes < word.len && (word.data[bytes] & 0xc0) == 0x80)
        bytes--;
    return span_from(word.data, MIN(bytes, word.len));
}

/* What a long command can do without: most options, and the paths of the system. */
static bool is_filler(const struct tape *t, struct span word)
{
    return (span_starts(word, "-") && word.len > 2) || rules_is_system(t, word);
}

static void add_command(const struct tape *t, const struct lineage_step *step, const char *dots,
                        struct buf *out)
{
    AUTO(buf_free) struct buf masked = { 0 };
    size_t start = out->len;
    bool skipping = false;
    struct span argv, word = step->path;

    mask_append(&masked, step->argv);
    argv = buf_span(&masked);
    span_split(&argv, '\0', &word);
    escape_word(out, rules_is_system(t, word) ? path_name(word) : state_relative(t, word));
    bool abridged = argv.len > COMMAND_BYTES;

    while (span_split(&argv, '\0', &word)) {
        size_t room = COMMAND_BYTES - MIN(out->len - start, COMMAND_BYTES);
        bool skip = abridged && (is_filler(t, word) || room == 0);

        if (skip && !skipping)
            buf_printf(out, " %s", dots);
        if ((skipping = skip))
            continue;
        struct span shown = state_relative(t, word), head = head_of(shown, MAX(room, 32));

        buf_add_char(out, ' ');
        escape_word(out, abridged ? head : shown);
        if (abridged && head.len < shown.len)
            buf_add_text(out, dots);
        /* The text of a parent shell would name the very siblings that are left out. */
        if (step->shell && step->link >= LINK_STARTED && span_starts(word, "-") &&
            span_ends(word, "c")) {
            buf_printf(out, " %s", dots);
            return;
        }
    }
}

static const char *comma(const char *text)
{
    return *text ? ", " : "";
}

static void describe_file(const struct tape *t, const struct lineage_step *step, const char *dots,
                          struct lineage_line *line)
{
    describe_text(&line->subject, state_relative(t, step->path));
    if (step->argv.len) {
        buf_add_text(&line->note, "by ");
        add_command(t, step, dots, &line->note);
        buf_printf(&line->note, ", event %" PRIu64, step->seq);
    } else if (step->has_content) {
        buf_add_text(&line->note, format_size(step->content.size).text);
    }
    if (step->original)
        buf_printf(&line->note, "%sthere before the run", comma(buf_text(&line->note)));
}

static void describe_process(const struct tape *t, const struct lineage_step *step,
                             const char *dots, struct lineage_line *line)
{
    add_command(t, step, dots, &line->subject);
    buf_printf(&line->note, "pid %" PRIu32, step->pid);
    if (step->starter.len) {
        buf_add_text(&line->note, " under ");
        describe_text(&line->note, path_name(step->starter));
    }
    buf_printf(&line->note, ", event %" PRIu64, step->seq);
}

void lineage_describe(const struct tape *t, const struct lineage *l, size_t index, bool ascii,
                      struct lineage_line *line)
{
    const struct lineage_step *step = &l->steps[index];
    const char *dots = ascii ? "..." : "…";

    buf_clear(&line->branches);
    buf_clear(&line->verb);
    buf_clear(&line->subject);
    buf_clear(&line->note);
    draw_branches(l, index, ascii, &line->branches);
    buf_add_text(&line->verb,
                 step->kind == LINEAGE_NETWORK ? "contacted " : links[step->link].verb);
    if (step->kind == LINEAGE_FILE)
        describe_file(t, step, dots, line);
    else if (step->kind == LINEAGE_PROCESS)
        describe_process(t, step, dots, line);
    else if (step->kind == LINEAGE_NETWORK)
        describe_text(&line->subject, step->path);
    else if (step->kind == LINEAGE_STDIN)
        buf_add_text(&line->subject, "the job's standard input");
    else
        buf_printf(&line->verb, "%s system file%s", format_count(step->count).text,
                   step->count == 1 ? "" : "s");
    if (step->repeated)
        buf_printf(&line->note, "%ssee above", comma(buf_text(&line->note)));
}

void lineage_line_free(struct lineage_line *line)
{
    buf_free(&line->branches);
    buf_free(&line->verb);
    buf_free(&line->subject);
    buf_free(&line->note);
}
