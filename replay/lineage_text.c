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
    static const char *const names[] = { "file", "process", "network", "stdin" };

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

/*
 * What a long command can do without: most options, the paths of the system, and the value of such
 * an option unless it names a file that has not been shown.
 */
static bool is_filler(const struct tape *t, struct span word, struct span previous,
                      struct span shown)
{
    if ((span_starts(word, "-") && word.len > 2) || rules_is_system(t, word))
        return true;
    if (!span_starts(previous, "-") || previous.len <= 2 || span_starts(word, "-"))
        return false;
    return word.len < 2 || !memchr(word.data + 1, '.', word.len - 1) ||
           memmem(shown.data, shown.len, word.data, word.len);
}

static void add_command(const struct tape *t, const struct lineage_step *step, const char *dots,
                        struct buf *out)
{
    AUTO(buf_free) struct buf masked = { 0 }, shown = { 0 };
    struct span argv, word = step->path;
    bool cut = false;

    mask_append(&masked, step->argv);
    argv = buf_span(&masked);
    span_split(&argv, '\0', &word);
    escape_word(&shown, rules_is_system(t, word) ? path_name(word) : state_relative(t, word));
    bool abridged = argv.len > COMMAND_BYTES;

    for (struct span previous = word; span_split(&argv, '\0', &word); previous = word) {
        struct span whole = state_relative(t, word);
        struct span head = abridged ? head_of(whole, COMMAND_BYTES - MIN(shown.len, 32)) : whole;
        /* The text of a parent shell would name the very siblings that are left out. */
        bool is_parents_text = step->shell && step->link >= LINK_STARTED &&
                               span_starts(previous, "-") && span_ends(previous, "c");

        if (is_parents_text || (abridged && (shown.len >= COMMAND_BYTES ||
                                             is_filler(t, word, previous, buf_span(&shown))))) {
            cut = true;
            continue;
        }
        buf_add_char(&shown, ' ');
        escape_word(&shown, head);
        cut = cut || head.len < whole.len;
    }
    buf_printf(out, "%s%s%s", buf_text(&shown), cut ? " " : "", cut ? dots : "");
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
        describe_text(&line->note, path_name(span_of(step->starter.data)));
    }
    buf_printf(&line->note, ", event %" PRIu64, step->seq);
    if (step->folded)
        buf_printf(&line->note, ", %s system file%s", format_count(step->folded).text,
                   step->folded == 1 ? "" : "s");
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
    else
        buf_add_text(&line->subject, "the job's standard input");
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
