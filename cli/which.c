/* sandtape which: the runs that produced a file on disk. */
#include "replay/which.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/escape.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/units.h"
#include "cli/files.h"
#include "cli/table.h"
#include "replay/contents.h"
#include "store/json.h"
#include "store/mask.h"

enum {
    DEFAULT_LIMIT = 20
};

struct listing {
    struct table *table; /* NULL for JSON */
    struct hash sha256;
    size_t count, sound;
};

static void print_object(const struct listing *l, const struct which_match *m)
{
    AUTO(json_drop) json_t *object = json_object();

    json_set_bytes(object, "id", span_of(m->run->id));
    json_set_bytes(object, "citation", span_of(m->run->citation));
    json_set_bytes(object, "started", span_of(format_time(m->run->started_ns).text));
    json_set_masked(object, "principal", span_of(m->run->principal));
    json_set_masked_list(object, "argv", m->run->argv);
    json_set_hash(object, "sha256", &l->sha256);
    json_set_masked(object, "path", span_of(m->report->file_path));
    json_set_int(object, "seq", (int64_t)m->report->file_seq);
    json_object_set_new(object, "final", json_boolean(m->report->file_final));
    json_set_bytes(object, "verdict", span_of(verify_verdict_name(m->report->verdict)));
    print_json(object, false);
}

static int add_match(void *listing, const struct which_match *m)
{
    struct listing *l = listing;
    const struct verify_report *report = m->report;
    AUTO(buf_free) struct buf argv = { 0 }, command = { 0 };
    struct span path = span_of(report->file_path);

    l->count++;
    l->sound += report->verdict != VERIFY_ALTERED;
    if (!l->table) {
        print_object(l, m);
        return 0;
    }
    if (m->run->workspace)
        path_within(path, span_of(m->run->workspace), &path);
    mask_append(&argv, m->run->argv);
    escape_argv(&command, buf_span(&argv));
    table_add(l->table, COLOR_BOLD, span_of(m->run->id));
    table_add(l->table, COLOR_NONE, span_of(format_date(m->run->started_ns).text));
    table_add(l->table, COLOR_NONE, span_of(m->run->principal));
    table_add(l->table, report->verdict == VERIFY_COMPLETE ? COLOR_GREEN : COLOR_RED,
              span_of(verify_verdict_name(report->verdict)));
    table_addf(l->table, COLOR_CYAN, "%.*s%s", SPAN_ARG(path),
               report->file_final || !path.len ? "" : " (not kept to the end)");
    table_add(l->table, COLOR_NONE, buf_span(&command));
    return 0;
}

static void report_damage(void *context, const char *id, const char *problem)
{
    (void)context;
    files_note("run %s cannot be read: %s", id, problem);
}

static int hash_file(const char *path, struct content_ref *out, struct error *err)
{
    AUTO(fd_drop)
    int fd =
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    int rc = fd < 0 ? error_code(errno) : contents_hash_file(fd, out);

    return rc < 0 ? error_set(err, rc, "read %s", path) : 0;
}

static int found_none(struct store *store, const char *path, struct error *err)
{
    AUTO(mem_drop) char *real = realpath(path, NULL);
    int rc =
        error_fail(err, ENOENT, "no run in %s wrote the content of %s", store_path(store), path);
    char id[RUN_ID_LEN + 1];

    if (real && which_wrote_path(store, real, id))
        error_remedy(err,
                     "Run %s wrote other content under that name: see `sandtape history %s %s`.",
                     id, id, real);
    return rc;
}

static int run_which(const struct cli_args *args, struct error *err)
{
    static const struct table_column columns[] = {
        { .title = "RUN" },  { .title = "STARTED" },     { .title = "BY" },
        { .title = "TAPE" }, { .title = "WROTE IT AS" }, { .title = "COMMAND", .shrinks = true },
    };
    AUTO(store_drop) struct store *store = NULL;
    AUTO(progress_end) struct progress progress = { .label = "Indexing" };
    AUTO(table_drop)
    struct table *table = cli_has(args, "json") ? NULL : table_new(columns, COUNT_OF(columns));
    struct store_observer observer = { progress_update, report_damage, &progress };
    struct content_ref file = { 0 };
    int64_t limit = DEFAULT_LIMIT;

    if (cli_has(args, "limit") &&
        parse_integer(cli_value(args, "limit"), 0, INT32_MAX, &limit, err) < 0)
        return CLI_WRONG_USAGE;
    int rc = hash_file(args->words[0], &file, err);

    if (rc < 0 || (rc = store_open(false, &store, err)) < 0)
        return rc;
    struct listing l = { .table = table, .sha256 = file.sha256 };

    rc = which_find(
        store, &(struct which_search){ file.sha256, (size_t)limit, &observer, add_match, &l }, err);
    progress_end(&progress);
    if (rc < 0 || l.count == 0)
        return rc < 0 ? rc : found_none(store, args->words[0], err);
    if (table)
        table_print(table, stdout, 0);
    if (l.count == (size_t)limit && !cli_has(args, "limit"))
        files_note("these are the newest %d; --limit 0 lists all", DEFAULT_LIMIT);
    if (file.size == 0)
        files_note("the file is empty, so every run that wrote an empty file matches");
    return l.sound ? 0 : 1;
}

static const struct cli_option options[] = {
    { "limit", "N", "list the newest N runs (default 20; 0 for all)", 'n' },
    { "json", NULL, "one object for each run", 0 },
    { 0 },
};

static const struct cli_command command = {
    .name = "which",
    .usage = "FILE [OPTIONS]",
    .summary = "Find the runs that produced a file",
    .details = "It goes by content, so the file may have been renamed, copied or sent on; `-`\n"
               "reads standard input. Each tape is verified before it is listed. Exits 1 when\n"
               "no intact tape has the content.\n\n"
               "  sandtape which ~/Downloads/report.csv\n",
    .group = GROUP_FILES,
    .options = options,
    .min_words = 1,
    .max_words = 1,
    .run = run_which,
};
CLI_COMMAND(command);
