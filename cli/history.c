/* sandtape history: every version of one file. */
#include "replay/history.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/files.h"
#include "cli/open.h"
#include "cli/table.h"
#include "replay/contents.h"
#include "replay/state.h"
#include "store/json.h"
#include "store/mask.h"

enum {
    SHORT_HASH_BYTES = 6,
    FEW_READS = 10, /* so many are listed for people unasked */
};

static void print_object(struct tape *t, const struct history_entry *e)
{
    AUTO(json_drop) json_t *object = json_object();

    json_object_set_new(object, "version", e->version ? json_integer(e->version) : json_null());
    json_set_bytes(object, "action", span_of(history_action_name(e->action)));
    json_set_int(object, "seq", (int64_t)e->seq);
    json_set_bytes(object, "time", span_of(format_time(e->time_ns).text));
    json_set_masked(object, "path", span_of(e->path));
    if (e->other)
        json_set_masked(object, e->action == HISTORY_MOVED_OUT ? "to" : "from", span_of(e->other));
    json_set_bytes(object, "type", span_of(change_type_name(e->mode)));
    files_json_mode(object, "mode", e->mode);
    if (e->target)
        json_set_masked(object, "target", span_of(e->target));
    files_json_content(object, "", e->has_content, &e->content);
    json_object_set_new(object, "kept",
                        json_boolean(e->has_content && !contents_absence(t, &e->content)));
    json_object_set_new(object, "redacted", json_boolean(e->content.redacted));
    json_object_set_new(object, "unlinked", json_boolean(e->unlinked));
    if (e->process) {
        json_set_int(object, "pid", e->pid);
        json_set_int(object, "process", e->process);
        json_set_masked_list(object, "argv", e->argv);
    }
    print_json(object, false);
}

static void describe(struct tape *t, const char *path, const struct history_entry *e,
                     struct buf *out)
{
    static const char *const verbs[HISTORY_DELETED + 1] = {
        [HISTORY_MOVED_IN] = "renamed from",
        [HISTORY_MOVED_OUT] = "renamed to",
        [HISTORY_LINKED] = "hard link to",
    };

    buf_add_text(out, verbs[e->action] ? verbs[e->action] : history_action_name(e->action));
    if (e->action == HISTORY_MODE)
        buf_printf(out, " %04o", e->mode & 07777);
    if (e->other)
        buf_printf(out, " %.*s", SPAN_ARG(state_relative(t, span_of(e->other))));
    else if (strcmp(e->path, path) != 0)
        buf_printf(out, " as %.*s", SPAN_ARG(state_relative(t, span_of(e->path))));
    if (e->action <= HISTORY_CREATED && e->target)
        buf_printf(out, ", a link to %s", e->target);
    else if (e->action <= HISTORY_CREATED && !S_ISREG(e->mode))
        buf_add_text(out, S_ISDIR(e->mode) ? ", a folder" : ", a special file");
    if (e->unlinked)
        buf_add_text(out, ", without a name");
    if (e->version && contents_absence(t, &e->content))
        buf_add_text(out, e->content.kept == KEEP_TAPE ? " (erased)" : " (hash only)");
    else if (e->version && e->content.redacted)
        buf_add_text(out, " (secret replaced)");
}

static void add_row(struct tape *t, const char *path, const struct history_entry *e,
                    struct table *table)
{
    static const enum color colors[HISTORY_DELETED + 1] = {
        [HISTORY_CREATED] = COLOR_GREEN,    [HISTORY_WRITTEN] = COLOR_YELLOW,
        [HISTORY_MOVED_IN] = COLOR_CYAN,    [HISTORY_MOVED_OUT] = COLOR_CYAN,
        [HISTORY_EXECUTED] = COLOR_MAGENTA, [HISTORY_DELETED] = COLOR_RED,
    };
    AUTO(buf_free) struct buf what = { 0 }, argv = { 0 }, who = { 0 };
    bool shows_content = e->has_content && (e->version || e->action == HISTORY_READ);
    bool is_original = e->action == HISTORY_ORIGINAL;
    char hash[HASH_HEX_SIZE];

    describe(t, path, e, &what);
    mask_append(&argv, e->argv);
    escape_argv(&who, buf_span(&argv));
    table_addf(table, COLOR_BOLD, e->version ? "%u" : "", e->version);
    table_addf(table, COLOR_NONE, is_original && e->here ? "0" : "%" PRIu64, e->seq);
    table_addf(table, COLOR_DIM, is_original ? "" : "%s",
               format_duration(e->time_ns - tape_start(t)->started_ns).text);
    table_add(table, colors[e->action], buf_span(&what));
    table_addf(table, COLOR_NONE, shows_content ? "%s" : "", format_size(e->content.size).text);
    table_addf(table, COLOR_DIM, shows_content ? "%s" : "",
               hex_encode(e->content.sha256.bytes, SHORT_HASH_BYTES, hash));
    table_addf(table, COLOR_DIM, e->process ? "%" PRIu32 : "", e->pid);
    table_add(table, COLOR_NONE, buf_span(&who));
}

static void print_table(struct tape *t, const char *path, const struct history *h, bool reads)
{
    static const struct table_column columns[] = {
        { .title = "VERSION", .right = true }, { .title = "EVENT", .right = true },
        { .title = "AFTER", .right = true },   { .title = "WHAT" },
        { .title = "SIZE", .right = true },    { .title = "SHA-256" },
        { .title = "PID", .right = true },     { .title = "COMMAND", .shrinks = true },
    };
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));
    AUTO(buf_free) struct buf word = { 0 };
    size_t read_count = 0;

    for (size_t i = 0; i < h->count; i++)
        read_count += h->entries[i].action == HISTORY_READ;
    reads = reads || read_count <= FEW_READS;
    for (size_t i = 0; i < h->count; i++)
        if (reads || h->entries[i].action != HISTORY_READ)
            add_row(t, path, &h->entries[i], table);
    pager_start();
    table_print(table, stdout, 0);
    if (!reads)
        printf("It was also read %s times; --reads lists them.\n", format_count(read_count).text);
    escape_word(&word, state_relative(t, span_of(path)));
    if (h->versions && print_is_terminal(stdout)) {
        printf("\n%sTo see one: sandtape cat %s ", print_color(stdout, COLOR_DIM),
               tape_start(t)->id);
        print_safe(stdout, buf_span(&word));
        printf(" --version %u%s\n", h->versions, print_color(stdout, COLOR_NONE));
    }
}

/* The tape has paths with the links among their folders resolved. */
static int load(struct tape *t, char **path, struct history *h, struct error *err)
{
    AUTO(tree_drop) struct tree *tree = NULL;
    AUTO(buf_free) struct buf real = { 0 };
    int rc = history_load(t, span_of(*path), h, err);

    if (rc < 0 || h->count || (rc = state_at(t, STATE_END, &tree, err)) < 0 ||
        (rc = state_follow(tree, span_of(*path), &real, err)) < 0 ||
        span_is(buf_span(&real), *path))
        return rc;
    history_free(h);
    free(*path);
    *path = buf_take(&real);
    return history_load(t, span_of(*path), h, err);
}

static int run_history(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(history_free) struct history h = { 0 };
    int rc = run_open(args->words[0], &run, err);

    if (rc < 0)
        return rc;
    AUTO(mem_drop) char *path = state_absolute(run.tape, args->words[1]);

    if ((rc = load(run.tape, &path, &h, err)) < 0)
        return rc;
    if (h.count == 0)
        return files_unknown_path(run.tape, path, err);
    bool reads = cli_has(args, "reads") || h.versions == 0;

    for (size_t i = 0; cli_has(args, "json") && i < h.count; i++)
        if (reads || h.entries[i].action != HISTORY_READ)
            print_object(run.tape, &h.entries[i]);
    if (!cli_has(args, "json"))
        print_table(run.tape, path, &h, reads);
    files_note_incomplete(run.tape);
    return 0;
}

static const struct cli_option options[] = {
    { "reads", NULL, "list each open for reading, also when there are many", 0 },
    { "json", NULL, "one object for each entry", 0 },
    { 0 },
};

static const struct cli_command command = {
    .name = "history",
    .usage = "RUN PATH [OPTIONS]",
    .summary = "List every version of one file, and who wrote it",
    .details = "A file that was renamed into place brings the versions that it had before.\n\n"
               "  sandtape history last config.ini\n"
               "  sandtape cat last config.ini --version 1\n",
    .group = GROUP_FILES,
    .unverified = true,
    .options = options,
    .min_words = 2,
    .max_words = 2,
    .run = run_history,
};
CLI_COMMAND(command);
