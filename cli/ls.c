/* sandtape ls: lists the runs of the store, newest first, from its catalog. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/report.h"
#include "cli/review.h"
#include "cli/table.h"
#include "store/export/exporter.h"
#include "store/json.h"

#define NS_PER_DAY (86400 * NS_PER_S)

struct listing {
    struct store *store;
    struct table *table; /* NULL for JSON */
    int64_t now_ns;
    size_t count;
    struct buf text;
};

static int add_row(void *context, const struct catalog_run *run)
{
    struct listing *l = context;
    struct run_end end = { .status = run->status,
                           .exit_code = run->exit_code,
                           .signal = run->signal };
    bool recent = run->started_ns > l->now_ns - NS_PER_DAY && run->started_ns <= l->now_ns;

    table_add(l->table, COLOR_NONE, span_of(run->id));
    table_add(
        l->table, COLOR_NONE,
        span_of((recent ? format_age(l->now_ns - run->started_ns) : format_date(run->started_ns))
                    .text));
    buf_clear(&l->text);
    report_status(&l->text, &end);
    buf_add_text(&l->text, run->held ? ", held" : "");
    table_add(l->table, report_status_color(&end), buf_span(&l->text));
    table_add(l->table, COLOR_NONE, span_of(format_duration(run->duration_ns).text));
    table_add(l->table, COLOR_NONE, span_of(format_count(run->changes).text));
    table_add(l->table, COLOR_NONE, span_of(run->principal));
    buf_clear(&l->text);
    exporter_command(&l->text, run->argv);
    text_fit(&l->text, 200);
    table_add(l->table, COLOR_NONE, buf_span(&l->text));
    l->count++;
    return 0;
}

static int print_line(void *context, const struct catalog_run *run)
{
    struct listing *l = context;
    AUTO(mem_drop) char *path = store_tape_path(l->store, run->id);

    buf_clear(&l->text);
    buf_add(&l->text, run->json, strlen(run->json) - span_ends(span_of(run->json), "}"));
    exporter_member(&l->text, "tape", span_of(path));
    buf_add_text(&l->text, run->held ? ",\"held\":true}" : ",\"held\":false}");
    return puts(l->text.data) < 0;
}

static int read_times(const struct cli_args *args, struct catalog_filter *f, struct error *err)
{
    const char *since = cli_value(args, "since"), *until = cli_value(args, "until");

    if ((since && parse_time(since, clock_wall_ns(), &f->since_ns, err) < 0) ||
        (until && parse_time(until, clock_wall_ns(), &f->until_ns, err) < 0))
        return CLI_WRONG_USAGE;
    /* Whoever asks for runs until a day means that day too. */
    if (until && strchr(until, '-') && !strchr(until, ':') && f->until_ns < INT64_MAX - NS_PER_DAY)
        f->until_ns += NS_PER_DAY - 1;
    if (since && until && f->since_ns > f->until_ns)
        return cli_usage_error(err, "--since %s is later than --until %s", since, until);
    return 0;
}

static int read_filter(const struct cli_args *args, struct catalog_filter *f, struct hash *hash,
                       struct error *err)
{
    const struct {
        const char *name;
        struct strlist *list;
    } lists[] = { { "read", &f->read },       { "wrote", &f->wrote }, { "exec", &f->executed },
                  { "touched", &f->touched }, { "host", &f->hosts },  { "label", &f->labels } };
    int64_t limit = 0;
    int rc = read_times(args, f, err);

    for (size_t i = 0; rc == 0 && i < COUNT_OF(lists); i++)
        rc = review_collect(args, lists[i].name, lists[i].list, err);
    if (rc == 0 && cli_has(args, "hash")) {
        rc = review_read_hash(cli_value(args, "hash"), hash, err);
        f->hash = hash;
    }
    if (rc == 0 && cli_has(args, "limit") &&
        parse_integer(cli_value(args, "limit"), 1, INT32_MAX, &limit, err) < 0)
        return CLI_WRONG_USAGE;
    f->limit = (size_t)limit;
    f->principal = cli_value(args, "principal");
    f->denied = cli_has(args, "denied");
    f->failed = cli_has(args, "failed");
    f->held = cli_has(args, "held");
    return rc;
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
    AUTO(review_close) struct review r = { 0 };
    AUTO(catalog_drop) struct catalog *catalog = NULL;
    AUTO(catalog_filter_free) struct catalog_filter filter = { 0 };
    struct hash hash;
    int rc = read_filter(args, &filter, &hash, err);

    if (rc < 0 || (rc = review_open(&r, "Indexing", false, err)) < 0 ||
        (rc = catalog_open(r.store, &r.observer, &catalog, err)) < 0)
        return rc;
    struct listing listing = { .store = r.store, .table = table, .now_ns = clock_wall_ns() };

    rc = catalog_list(catalog, &filter, table ? add_row : print_line, &listing, err);
    buf_free(&listing.text);
    progress_end(&r.progress);
    if (rc < 0 || !table)
        return MIN(rc, 0);
    if (listing.count == 0) {
        fputs(args->flag_count || r.damaged
                  ? "No run matches.\n"
                  : "No runs yet: record one with `sandtape run -- COMMAND`.\n",
              stderr);
        return 0;
    }
    pager_start();
    table_print(table, stdout, 0);
    return 0;
}

static const struct cli_option options[] = {
    { "read", "GLOB", "runs that read such a file", 0 },
    { "wrote", "GLOB", "runs that created, changed, renamed or deleted one", 0 },
    { "exec", "GLOB", "runs that executed such a program", 0 },
    { "touched", "GLOB", "runs that did any of these three", 0 },
    { "hash", "SHA256|FILE", "runs that read or wrote this content, under any name", 0 },
    { "host", "GLOB", "runs that tried to reach such a host or address", 0 },
    { "denied", NULL, "runs that were refused a call, a host or a file", 0 },
    { "principal", "GLOB", "runs that this user or client started", 0 },
    { "label", "K[=V]", "runs with this label", 0 },
    { "since", "TIME", "runs started since then: 2h, 2026-12-25 or RFC 3339", 0 },
    { "until", "TIME", "runs started until then; a date includes that day", 0 },
    { "failed", NULL, "runs that did not end with status 0", 0 },
    { "held", NULL, "runs that are protected from removal", 0 },
    { "limit", "N", "only the newest N", 'n' },
    { "json", NULL, "one object a line", 0 },
    { 0 },
};

static const struct cli_command ls_command = {
    .name = "ls",
    .usage = "[OPTIONS]",
    .summary = "List and search runs, newest first",
    .details =
        "A run must pass every option; --label and those that take a path or a host can be\n"
        "repeated. A GLOB without a leading slash matches in any folder, and one that matches\n"
        "a folder covers all below it.\n\n"
        "  sandtape ls --read payments.csv --since 2026-07-01 --until 2026-09-30\n"
        "  sandtape ls --host '*.example.com' --denied",
    .group = GROUP_INSPECT,
    .options = options,
    .run = run_ls,
};

CLI_COMMAND(ls_command);
