/* sandtape prune */
#include "base/clock.h"
#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/review.h"
#include "cli/sheet.h"
#include "cli/table.h"
#include "store/json.h"
#include "store/retention/retention.h"

static void print_as_json(const struct prune_report *r, bool dry_run)
{
    json_t *removed = json_array(), *kept = json_array();
    AUTO(json_drop)
    json_t *json = json_pack("{sb so so sI sI sI}", "dry_run", dry_run, "removed", removed, "kept",
                             kept, "freed_bytes", (json_int_t)r->freed_bytes, "remaining_bytes",
                             (json_int_t)r->remaining_bytes, "shared_freed_bytes",
                             (json_int_t)r->shared_freed_bytes);

    for (const struct pruned_run *run = r->runs; run < r->runs + r->count; run++)
        json_array_append_new(run->kept ? kept : removed,
                              json_pack("{ss ss? sI ss*}", "id", run->id, "started",
                                        run->started_ns ? format_time(run->started_ns).text : NULL,
                                        "bytes", (json_int_t)run->bytes, "because", run->kept));
    json_set_masked(json, "not_collected", span_of(r->not_collected));
    print_json(json, true);
}

static void print_report(const struct prune_report *r, bool dry_run)
{
    static const struct table_column columns[] = {
        { 0 }, { 0 }, { 0 }, { .right = true }, { .shrinks = true }
    };
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));

    for (const struct pruned_run *run = r->runs; run < r->runs + r->count; run++) {
        AUTO(buf_free) struct buf command = { 0 };

        escape_argv(&command, buf_span(&run->argv));
        if (run->kept)
            table_addf(table, COLOR_YELLOW, "kept, %s", run->kept);
        else
            table_add(table, COLOR_NONE, span_of(dry_run ? "would remove" : "removed"));
        table_add(table, COLOR_NONE, span_of(run->id));
        table_add(table, COLOR_DIM,
                  span_of(run->started_ns ? format_date(run->started_ns).text : ""));
        table_add(table, COLOR_DIM, span_of(run->started_ns ? format_size(run->bytes).text : ""));
        table_add(table, COLOR_NONE,
                  run->started_ns ? buf_span(&command) : span_of("(damaged or missing)"));
    }
    table_print(table, stdout, 0);
    printf("%s%s %s (%s) and %s of shared content, leaving %s of tapes.\n", r->count ? "\n" : "",
           dry_run ? "Would remove" : "Removed", counted(r->removed, "run", "runs").text,
           format_size(r->freed_bytes).text, format_size(r->shared_freed_bytes).text,
           format_size(r->remaining_bytes).text);
    if (r->not_collected) {
        fputs("sandtape: warning: shared content was not collected: ", stderr);
        print_safe(stderr, span_of(r->not_collected));
        fputc('\n', stderr);
    }
}

/* Without a reason of the user's, the rule is the reason. */
static int read_rules(const struct cli_args *args, struct prune_options *o, struct buf *reason,
                      struct error *err)
{
    const char *age = cli_value(args, "older-than"), *size = cli_value(args, "max-size");

    if (!age && !size && !args->word_count && !cli_has(args, "unused"))
        return cli_usage_error(err,
                               "say what to remove: --older-than, --max-size, --unused or a RUN");
    if ((age && parse_time(age, clock_wall_ns(), &o->before_ns, err) < 0) ||
        (size && parse_size(size, &o->max_bytes, err) < 0))
        return CLI_WRONG_USAGE;
    o->by_size = size != NULL;
    if (cli_has(args, "reason") || (args->word_count && !o->dry_run))
        buf_add_text(reason, cli_value(args, "reason") ?: "");
    else
        buf_printf(reason, "prune%s%s%s%s", age ? " --older-than " : "", age ?: "",
                   size ? " --max-size " : "", size ?: "");
    o->reason = buf_text(reason);
    return retention_check_reason(o->reason, err) < 0 ? CLI_WRONG_USAGE : 0;
}

static int run_prune(const struct cli_args *args, struct error *err)
{
    AUTO(review_close) struct review r = { 0 };
    AUTO(prune_report_free) struct prune_report report = { 0 };
    AUTO(buf_free) struct buf reason = { 0 };
    struct prune_options options = { .runs = args->words,
                                     .dry_run = cli_has(args, "dry-run"),
                                     .observer = &r.observer };
    int rc = read_rules(args, &options, &reason, err);

    if (rc < 0 || (rc = review_open(&r, "Pruning", true, err)) < 0 ||
        (rc = retention_prune(r.store, &options, &report, err)) < 0)
        return rc;
    progress_end(&r.progress);
    (cli_has(args, "json") ? print_as_json : print_report)(&report, options.dry_run);
    return 0;
}

static const struct cli_command prune = {
    .name = "prune",
    .usage = "[--older-than AGE] [--max-size SIZE] [RUN...] [--dry-run]",
    .summary = "Remove old runs, leaving a signed tombstone for each",
    .details = "Runs that are held or running stay. Shared content that no tape needs goes too.\n\n"
               "  sandtape prune --older-than 90d --dry-run\n"
               "  sandtape prune --max-size 20G --reason 'retention policy, section 4'",
    .group = GROUP_REVIEW,
    .options =
        (const struct cli_option[]){
            { "older-than", "AGE", "runs that started before this: 90d, 2026-09-30", 0 },
            { "max-size", "SIZE", "the oldest runs, until the tapes take at most this", 0 },
            { "unused", NULL, "only shared content that no tape needs", 0 },
            { "reason", "TEXT", "why (default: the rule); needed for a RUN", 0 },
            { "dry-run", NULL, "show what would go, and change nothing", 'n' },
            { "json", NULL, "print the result as JSON", 0 },
            { 0 } },
    .max_words = -1,
    .run = run_prune,
};
CLI_COMMAND(prune);
