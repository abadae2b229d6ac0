/* sandtape diff: what a run changed, as a patch, a table or JSON. */
#include <inttypes.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/files.h"
#include "cli/open.h"
#include "cli/table.h"
#include "replay/patch.h"
#include "replay/state.h"
#include "store/json.h"
#include "store/mask.h"

enum {
    BAR_COLUMNS = 30,
    JSON_PATCH_BYTES = 16 << 20,
};

struct view {
    struct tape *tape;
    struct changes changes;
    bool everywhere, stat, binary;
    uint64_t hidden[PLACE_OUTSIDE + 1];
    uint64_t left_out, redacted;
    struct mask_stream mask;
};

static bool is_shown(struct view *v, const struct change *c)
{
    if (v->everywhere || c->place == PLACE_WORKSPACE)
        return true;
    v->hidden[c->place]++;
    return false;
}

static int write_raw(void *context, enum patch_role role, struct span line)
{
    (void)context, (void)role;
    fwrite(line.data, 1, line.len, stdout);
    putchar('\n');
    return 0;
}

/* A carriage return stays visible, or a change of line endings would look like no change. */
static int write_for_people(void *view, enum patch_role role, struct span line)
{
    static const enum color colors[PATCH_DATA + 1] = {
        [PATCH_HEADER] = COLOR_BOLD, [PATCH_NOTE] = COLOR_YELLOW, [PATCH_HUNK] = COLOR_CYAN,
        [PATCH_REMOVED] = COLOR_RED, [PATCH_ADDED] = COLOR_GREEN, [PATCH_DATA] = COLOR_DIM,
    };
    struct view *v = view;
    AUTO(buf_free) struct buf masked = { 0 }, shown = { 0 };
    struct span marker = { 0 };

    if (role == PATCH_HEADER)
        mask_stream_end(&v->mask, &masked);
    if (role >= PATCH_SAME && role <= PATCH_ADDED)
        span_take(&line, 1, &marker);
    mask_stream_write(&v->mask, line, &masked);
    mask_stream_write(&v->mask, span_of("\n"), &masked);
    escape_text(&shown, span_from(masked.data, masked.len ? masked.len - 1 : 0));
    printf("%s%.*s%s%s\n", colors[role] ? print_color(stdout, colors[role]) : "", SPAN_ARG(marker),
           buf_text(&shown), colors[role] ? print_color(stdout, COLOR_NONE) : "");
    return 0;
}

static int write_change(struct view *v, const struct change *c, const struct patch_options *options,
                        struct patch_result *result, struct error *err)
{
    int rc = patch_write(v->tape, c, options, result, err);

    if (rc < 0)
        return error_wrap(err, rc, "%s", c->path);
    v->left_out += result->left_out;
    v->redacted += result->redacted;
    return 0;
}

static int print_patch(struct view *v, struct error *err)
{
    struct patch_options options = { v->binary, true,
                                     print_is_terminal(stdout) ? write_for_people : write_raw, v };
    struct patch_result result;
    int rc = 0;

    for (size_t i = 0; rc == 0 && i < v->changes.count; i++)
        if (is_shown(v, &v->changes.items[i]))
            rc = write_change(v, &v->changes.items[i], &options, &result, err);
    if (v->left_out && !print_is_terminal(stdout))
        files_note("the patch only names %" PRIu64 " file%s%s", v->left_out, plural(v->left_out),
                   v->binary
                       ? " whose content is not on the tape"
                       : "; --binary carries binary and very large ones, if the tape has them");
    if (v->redacted)
        files_note("in %" PRIu64 " file%s a placeholder stands for a declared secret", v->redacted,
                   plural(v->redacted));
    return rc;
}

static void describe_change(const struct change *c, const struct patch_result *r, struct buf *out)
{
    static const char *const forms[] = { [CONTENTS_BINARY] = "binary",
                                         [CONTENTS_TOO_LARGE] = "large",
                                         [CONTENTS_ABSENT] = "content not kept" };
    const struct tree_node *old = c->before, *new = c->after, *node = new ? new : old;
    uint64_t total = r->added + r->removed, scale = MAX(total, BAR_COLUMNS);

    if (r->left_out) {
        buf_printf(out, "%s, %s%s%s", forms[r->form],
                   old ? format_size(old->content.size).text : "", old && new ? " to " : "",
                   new ? format_size(new->content.size).text : "");
    } else if (node->target) {
        buf_printf(out, "link to %s", node->target);
    } else if (!S_ISREG(node->mode) && !total) {
        buf_add_text(out, S_ISDIR(node->mode) ? "folder" : "special file");
    } else {
        for (uint64_t i = 0; i < (r->added * BAR_COLUMNS + scale - 1) / scale; i++)
            buf_add_char(out, '+');
        for (uint64_t i = 0; i < (r->removed * BAR_COLUMNS + scale - 1) / scale; i++)
            buf_add_char(out, '-');
    }
    if (old && new && old->mode != new->mode && (old->mode & S_IFMT) == (new->mode &S_IFMT))
        buf_printf(out, "%smode %04o to %04o", out->len ? " " : "", old->mode & 07777,
                   new->mode & 07777);
}

static void add_row(const struct view *v, struct table *table, const struct change *c,
                    const struct patch_result *r)
{
    AUTO(buf_free) struct buf detail = { 0 };
    enum color color = !c->before ? COLOR_GREEN : (c->after ? COLOR_YELLOW : COLOR_RED);

    if (c->twin)
        buf_printf(&detail, "from %.*s", SPAN_ARG(state_relative(v->tape, span_of(c->twin->path))));
    else
        describe_change(c, r, &detail);
    table_add(table, c->twin ? COLOR_CYAN : color, span_of(c->twin ? "renamed" : change_name(c)));
    table_add(table, COLOR_NONE, state_relative(v->tape, span_of(c->path)));
    table_addf(table, COLOR_GREEN, r->added ? "+%" PRIu64 : "", r->added);
    table_addf(table, COLOR_RED, r->removed ? "-%" PRIu64 : "", r->removed);
    table_add(table, COLOR_DIM, buf_span(&detail));
}

/* A folder that came or went with its files needs no row of its own. */
static bool needs_row(const struct change *c)
{
    if (c->before && c->after)
        return true;
    return c->twin ? c->after != NULL : !c->holds_changes;
}

static int print_stat(struct view *v, struct error *err)
{
    static const struct table_column columns[] = {
        { 0 }, { 0 }, { .right = true }, { .right = true }, { .shrinks = true },
    };
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));
    uint64_t rows = 0, added = 0, removed = 0;

    for (size_t i = 0; i < v->changes.count; i++) {
        const struct change *c = &v->changes.items[i];
        struct patch_result result;

        if (!is_shown(v, c) || !needs_row(c))
            continue;
        int rc = write_change(v, c, &(struct patch_options){ .renames = true }, &result, err);

        if (rc < 0)
            return rc;
        add_row(v, table, c, &result);
        rows++;
        added += result.added;
        removed += result.removed;
    }
    table_print(table, stdout, 0);
    printf("%s file%s changed, %s insertion%s(+), %s deletion%s(-)\n", format_count(rows).text,
           plural(rows), format_count(added).text, plural(added), format_count(removed).text,
           plural(removed));
    return 0;
}

static int write_to_buffer(void *buffer, enum patch_role role, struct span line)
{
    struct buf *text = buffer;

    (void)role;
    if (text->len <= JSON_PATCH_BYTES) {
        buf_add_span(text, line);
        buf_add_char(text, '\n');
    }
    return 0;
}

static void add_side(json_t *object, const char *prefix, const struct tree_node *node)
{
    AUTO(mem_drop) char *mode = mem_printf("%smode", prefix);
    AUTO(mem_drop) char *target = mem_printf("%starget", prefix);

    files_json_content(object, prefix, node && node->has_content, node ? &node->content : NULL);
    files_json_mode(object, mode, node && !node->implied ? node->mode : 0);
    if (node && node->target)
        json_set_masked(object, target, span_of(node->target));
}

static int print_object(struct view *v, const struct change *c, struct error *err)
{
    AUTO(buf_free) struct buf patch = { 0 };
    AUTO(json_drop) json_t *object = json_object();
    struct patch_options options = { v->binary, false, v->stat ? NULL : write_to_buffer, &patch };
    struct patch_result result;
    int rc = write_change(v, c, &options, &result, err);

    if (rc < 0)
        return rc;
    json_set_masked(object, "path", span_of(c->path));
    json_set_bytes(object, "change", span_of(change_name(c)));
    json_set_bytes(object, "type", span_of(change_type_name((c->after ?: c->before)->mode)));
    json_object_set_new(object, "in_workspace", json_boolean(c->place != PLACE_OUTSIDE));
    add_side(object, "", c->after);
    add_side(object, "old_", c->before);
    if (c->twin)
        json_set_masked(object, c->after ? "renamed_from" : "renamed_to", span_of(c->twin->path));
    json_object_set_new(object, "binary", json_boolean(result.form == CONTENTS_BINARY));
    json_object_set_new(object, "redacted", json_boolean(result.redacted));
    json_set_int(object, "added", (int64_t)result.added);
    json_set_int(object, "removed", (int64_t)result.removed);
    if (!v->stat)
        json_set_masked(object, "patch",
                        patch.len <= JSON_PATCH_BYTES ? buf_span(&patch) : (struct span){ 0 });
    print_json(object, false);
    return 0;
}

static int print_changes(struct view *v, bool json, struct error *err)
{
    int rc = 0;

    if (!json)
        pager_start();
    for (size_t i = 0; json && rc == 0 && i < v->changes.count; i++)
        rc = print_object(v, &v->changes.items[i], err);
    if (!json)
        rc = v->stat ? print_stat(v, err) : print_patch(v, err);
    if (rc < 0)
        return rc;
    uint64_t outside = v->hidden[PLACE_OUTSIDE], in_git = v->hidden[PLACE_GIT];

    if (outside)
        files_note("%s change%s outside the workspace; --all shows %s", format_count(outside).text,
                   plural(outside), outside == 1 ? "it" : "them");
    if (in_git)
        files_note("%s change%s in .git, which no patch may touch; --all shows %s",
                   format_count(in_git).text, plural(in_git), in_git == 1 ? "it" : "them");
    if (!json && !v->stat && v->changes.count == 0 && print_is_terminal(stdout))
        puts("No file changed.");
    files_note_incomplete(v->tape);
    return 0;
}

static int run_diff(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(selection_free) struct selection selection = { 0 };
    AUTO(buf_free) struct buf unused = { 0 };
    uint64_t from = 0, to = STATE_END;
    int rc = run_open(args->words[0], &run, err);

    if (rc < 0 || (rc = files_seq(args, "from", run.tape, &from, err)) < 0 ||
        (rc = files_seq(args, "to", run.tape, &to, err)) < 0)
        return rc;
    struct view v = { .tape = run.tape,
                      .everywhere = cli_has(args, "all") || args->word_count > 1,
                      .stat = cli_has(args, "stat"),
                      .binary = cli_has(args, "binary") };

    files_selection(args, run.tape, &selection);
    rc = changes_load(run.tape, from, to, &selection, &v.changes, err);
    if (rc == 0)
        rc = print_changes(&v, cli_has(args, "json"), err);
    mask_stream_end(&v.mask, &unused);
    changes_free(&v.changes);
    return rc;
}

static const struct cli_option options[] = {
    { "stat", NULL, "one line for each file instead of a patch", 0 },
    { "binary", NULL, "carry binary and very large files, instead of naming them", 0 },
    { "all", NULL, "also what changed outside the workspace, and in .git", 'a' },
    { "from", "SEQ", "start just after this event, not at the start of the run", 0 },
    { "to", "SEQ", "end just after this event, not at the end of the run", 0 },
    { "exclude", "GLOB", "leave these paths out; may be repeated", 0 },
    { "json", NULL, "one object for each changed path, wherever it lies", 0 },
    { 0 },
};

static const struct cli_command command = {
    .name = "diff",
    .usage = "RUN [PATH...] [OPTIONS]",
    .summary = "Show what a run changed, as a patch",
    .details = "Names are relative to the workspace, and `git apply` takes the patch.\n\n"
               "  sandtape diff last --stat\n"
               "  sandtape diff last src /tmp/notes.txt\n"
               "  sandtape diff last --binary | git apply\n",
    .group = GROUP_FILES,
    .unverified = true,
    .options = options,
    .min_words = 1,
    .max_words = -1,
    .run = run_diff,
};
CLI_COMMAND(command);
