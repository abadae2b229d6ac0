/* sandtape erase */
#include "base/mem.h"
#include "base/units.h"
#include "cli/review.h"
#include "cli/sheet.h"
#include "store/json.h"
#include "store/retention/retention.h"
#include "store/tape.h"

static void print_as_json(const struct erase_report *r, bool dry_run)
{
    json_t *runs = json_array();
    AUTO(json_drop)
    json_t *json =
        json_pack("{sb so sI sI}", "dry_run", dry_run, "runs", runs, "shared_contents",
                  (json_int_t)r->shared_contents, "shared_kept", (json_int_t)r->shared_kept);

    for (const struct erased_run *run = r->runs; run < r->runs + r->count; run++) {
        AUTO(buf_free) struct buf names = { 0 };
        json_t *item = json_pack("{ss sI sI sI}", "id", run->id, "contents",
                                 (json_int_t)run->contents, "bytes", (json_int_t)run->bytes,
                                 "staying_bytes", (json_int_t)run->staying_bytes);

        for (size_t i = 0; i < run->names.count; i++)
            buf_add(&names, run->names.items[i], strlen(run->names.items[i]) + 1);
        json_set_masked_list(item, "names", buf_span(&names));
        json_set_masked(item, "refused", span_of(run->refusal));
        json_array_append_new(runs, item);
    }
    print_json(json, true);
}

static void print_report(const struct erase_report *r, bool dry_run)
{
    for (const struct erased_run *run = r->runs; run < r->runs + r->count; run++) {
        if (run->refusal) {
            fprintf(stderr, "sandtape: not erased from %s: ", run->id);
            print_safe(stderr, span_of(run->refusal));
            fputc('\n', stderr);
            continue;
        }
        printf("%s %s (%s) from %s:\n", dry_run ? "Would erase" : "Erased",
               counted(run->contents, "item", "items").text, format_size(run->bytes).text, run->id);
        for (size_t i = 0; i < run->names.count; i++) {
            fputs("  ", stdout);
            print_safe(stdout, span_of(run->names.items[i]));
            putchar('\n');
        }
        if (run->staying_bytes)
            printf("  Parts of it stay (%s), since other content of this run has the same bytes.\n",
                   format_size(run->staying_bytes).text);
    }
    if (r->shared_contents)
        printf("Of these, the shared store held %s, so every run that used them is listed.\n",
               format_count(r->shared_contents).text);
    if (r->shared_kept)
        printf("The shared store keeps %s, for a run that was refused.\n",
               format_count(r->shared_kept).text);
}

static int read_choice(const struct cli_args *args, struct erase_options *o, struct error *err)
{
    bool all = cli_has(args, "all");
    int rc = review_collect(args, "containing", &o->texts, err);

    if (!all && args->word_count == 0)
        return cli_usage_error(err, "name a RUN, or pass --all");
    if (rc == 0)
        rc = review_collect(args, "path", &o->paths, err);
    o->run = all ? NULL : args->words[0];
    for (size_t i = !all; i < args->word_count; i++)
        strlist_add(&o->paths, args->words[i]);
    for (size_t i = 0; rc == 0 && i < args->flag_count; i++)
        if (strcmp(args->flags[i].name, "hash") == 0)
            rc = review_read_hash(args->flags[i].value, ARRAY_PUSH(o->hashes, o->hash_count), err);
    o->kinds = (cli_has(args, "output") ? EVENT_BIT(EV_IO_STDOUT) | EVENT_BIT(EV_IO_STDERR) : 0) |
               (cli_has(args, "input") ? EVENT_BIT(EV_IO_STDIN) : 0) |
               (cli_has(args, "network") ? EVENT_BIT(EV_NET_CONTENT) : 0) |
               (cli_has(args, "replay") ? EVENT_BIT(EV_REPLAY_INPUTS) : 0);
    if (rc < 0)
        return rc;
    if (strlist_has(&o->paths, ""))
        return cli_usage_error(err, "a PATH cannot be empty");
    if (!o->paths.count && !o->hash_count && !o->texts.count && !o->kinds)
        return cli_usage_error(
            err, "say what to erase: a PATH, --hash, --containing, --output, --input or --network");
    return o->dry_run || retention_check_reason(o->reason, err) == 0 ? 0 : CLI_WRONG_USAGE;
}

static void choice_drop(struct erase_options *o)
{
    strlist_free(&o->paths);
    strlist_free(&o->texts);
    free(o->hashes);
}

static int run_erase(const struct cli_args *args, struct error *err)
{
    AUTO(review_close) struct review r = { 0 };
    AUTO(erase_report_free) struct erase_report report = { 0 };
    AUTO(choice_drop)
    struct erase_options options = {
        .reason = cli_value(args, "reason"),
        .dry_run = cli_has(args, "dry-run"),
        .observer = &r.observer,
    };
    int rc = read_choice(args, &options, err);

    if (rc < 0 || (rc = review_open(&r, "Erasing", true, err)) < 0)
        return rc;
    rc = retention_erase(r.store, &options, &report, err);
    progress_end(&r.progress);
    if (rc == 0 && report.count == 0)
        return error_fail(err, ENOENT, "no stored content matches, so nothing was erased");
    (cli_has(args, "json") ? print_as_json : print_report)(&report, options.dry_run);
    for (size_t i = 0; rc == 0 && i < report.count; i++)
        rc = report.runs[i].refusal != NULL;
    return rc;
}

static const struct cli_command erase = {
    .name = "erase",
    .usage = "RUN|--all [PATH...] --reason TEXT [FLAGS]",
    .summary = "Remove content from tapes, leaving a signed tombstone",
    .details =
        "A PATH is a glob, absolute or from the run's workspace, and stands for every version of\n"
        "the file. The seal stays valid. Names, arguments, URLs and hashes are part of the\n"
        "sealed events, and only `prune` removes those. It exits 1 if nothing matched, or if a\n"
        "run was left alone because it is held, running or damaged.\n\n"
        "  sandtape erase last customers.csv --output --reason 'request 118'\n"
        "  sandtape erase --all --containing 'jo@example.com' --dry-run",
    .group = GROUP_REVIEW,
    .options =
        (const struct cli_option[]){
            { "all", NULL, "in every run", 0 },
            { "path", "GLOB", "the same as a PATH", 0 },
            { "hash", "SHA256|FILE", "this content, under whatever name", 0 },
            { "containing", "TEXT", "every file version or piece of output that has this text", 0 },
            { "output", NULL, "standard output and error", 0 },
            { "input", NULL, "standard input", 0 },
            { "network", NULL, "recorded requests and responses", 0 },
            { "replay", NULL, "the clock readings and random bytes kept for replay", 0 },
            { "reason", "TEXT", "why; it is signed and kept for good", 0 },
            { "dry-run", NULL, "show what would go, and change nothing", 'n' },
            { "json", NULL, "print the result as JSON", 0 },
            { 0 } },
    .max_words = -1,
    .run = run_erase,
};
CLI_COMMAND(erase);
