/* sandtape ls: lists the runs of the store, newest first. */
#include "base/clock.h"
#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/command.h"
#include "cli/report.h"
#include "cli/table.h"
#include "store/json.h"
#include "store/mask.h"

struct found {
    int64_t started_ns;
    const char *id;
};

static bool has_label(const json_t *labels, const char *wanted)
{
    AUTO(mem_drop) char *key = mem_dup(wanted, strcspn(wanted, "="));
    const char *value = json_string_value(json_object_get(labels, key));
    const char *equals = strchr(wanted, '=');

    return value && (!equals || strcmp(value, equals + 1) == 0);
}

static bool passes(const struct cli_args *args, const struct tape *t, int64_t since_ns)
{
    for (size_t i = 0; i < args->flag_count; i++)
        if (strcmp(args->flags[i].name, "label") == 0 &&
            !has_label(tape_start(t)->labels, args->flags[i].value))
            return false;
    return tape_start(t)->started_ns >= since_ns &&
           (!cli_has(args, "failed") || run_failed(tape_end(t)));
}

static void warn(const struct error *err)
{
    fputs("sandtape: ", stderr);
    print_safe(stderr, span_of(err->text));
    fputc('\n', stderr);
}

static int newest_first(const void *a, const void *b)
{
    int64_t x = ((const struct found *)a)->started_ns, y = ((const struct found *)b)->started_ns;

    return (x < y) - (x > y);
}

static void add_row(struct table *table, struct tape *t, const struct summary_counts *counts)
{
    const struct run_start *start = tape_start(t);
    AUTO(buf_free) struct buf status = { 0 };
    AUTO(buf_free) struct buf argv = { 0 };
    AUTO(buf_free) struct buf command = { 0 };

    report_status(&status, tape_end(t));
    mask_append(&argv, buf_span(&start->argv));
    escape_argv(&command, buf_span(&argv));
    text_fit(&command, 200);
    table_add(table, COLOR_NONE, span_of(start->id));
    table_addf(table, COLOR_NONE, "%s", format_age(clock_wall_ns() - start->started_ns).text);
    table_add(table, report_status_color(tape_end(t)), buf_span(&status));
    table_addf(table, COLOR_NONE, "%s", format_duration(tape_end(t)->duration_ns).text);
    table_addf(table, COLOR_NONE, "%s",
               format_count(counts->created + counts->modified + counts->deleted).text);
    table_add(table, COLOR_NONE, span_of(start->principal));
    table_add(table, COLOR_NONE, buf_span(&command));
}

static void list_run(struct store *store, const char *id, struct table *table)
{
    AUTO(tape_drop) struct tape *t = NULL;
    struct summary_counts counts;
    struct error err;

    if (tape_open(store, id, &t, &err) < 0 || summary_counts(t, &counts, &err) < 0) {
        warn(&err);
    } else if (table) {
        add_row(table, t, &counts);
    } else {
        AUTO(json_drop) json_t *object = summary_listing(t, &counts);

        print_json(object, false);
    }
}

static int run_ls(const struct cli_args *args, struct error *err)
{
    static const struct table_column columns[] = {
        { .title = "RUN" },
        { .title = "STARTED" },
        { .title = "STATUS" },
        { "TOOK", .right = true },
        { "CHANGES", .right = true },
        { "BY", .shrinks = true },
        { "COMMAND", .shrinks = true },
    };
    AUTO(table_drop)
    struct table *table = cli_has(args, "json") ? NULL : table_new(columns, COUNT_OF(columns));
    AUTO(store_drop) struct store *store = NULL;
    AUTO(strlist_free) struct strlist ids = { 0 };
    AUTO(mem_drop) struct found *runs = NULL;
    int64_t since_ns = 0;
    size_t count = 0;
    int rc;

    if (cli_has(args, "since") &&
        parse_time(cli_value(args, "since"), clock_wall_ns(), &since_ns, err) < 0)
        return CLI_WRONG_USAGE;
    if ((rc = store_open(false, &store, err)) < 0 || (rc = store_list(store, &ids, err)) < 0)
        return rc;
    for (size_t i = 0; i < ids.count; i++) {
        AUTO(tape_drop) struct tape *t = NULL;

        if (tape_open(store, ids.items[i], &t, err) < 0)
            warn(err);
        else if (passes(args, t, since_ns))
            *ARRAY_PUSH(runs, count) = (struct found){ tape_start(t)->started_ns, ids.items[i] };
    }
    if (count)
        qsort(runs, count, sizeof(*runs), newest_first);
    for (size_t i = 0; i < count; i++)
        list_run(store, runs[i].id, table);
    if (table && count) {
        pager_start();
        table_print(table, stdout, 0);
    } else if (table) {
        fputs(ids.count ? "No run matches.\n"
                        : "No runs yet: record one with `sandtape run -- COMMAND`.\n",
              stderr);
    }
    return 0;
}

static const struct cli_option options[] = {
    { "since", "TIME", "only runs started since then: 2h, 2026-12-25 or RFC 3339", 0 },
    { "label", "K[=V]", "only runs with this label; repeatable", 0 },
    { "failed", NULL, "only runs that did not end with status 0", 0 },
    { "json", NULL, "one object a line", 0 },
    { 0 },
};

static const struct cli_command ls_command = {
    .name = "ls",
    .usage = "[OPTIONS]",
    .summary = "List runs, newest first",
    .group = GROUP_INSPECT,
    .options = options,
    .run = run_ls,
};

CLI_COMMAND(ls_command);
