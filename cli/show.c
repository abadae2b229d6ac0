/* sandtape show: one run on one screen. */
#include "cli/command.h"
#include "cli/open.h"
#include "cli/report.h"
#include "store/json.h"

static int show_json(const struct summary *s, struct error *err)
{
    AUTO(json_drop) json_t *object = NULL;
    int rc = summary_details(s, &object, err);

    if (rc == 0)
        print_json(object, true);
    return rc;
}

static int run_show(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(summary_free) struct summary s = { 0 };
    AUTO(process_list_free) struct process_list processes = { 0 };
    bool all = cli_has(args, "all");
    int rc = run_open(args->words[0], &run, err);

    if (rc < 0 || (rc = summary_load(run.tape, &s, err)) < 0)
        return rc;
    if (cli_has(args, "json"))
        return show_json(&s, err);
    if ((rc = summary_load_inputs(&s, err)) < 0 || (rc = summary_load_scripts(&s, err)) < 0 ||
        (rc = summary_processes(run.tape, &processes, err)) < 0)
        return rc;
    if (all)
        pager_start();
    report_full(stdout, &s, all);
    report_processes(stdout, &processes, all);
    return 0;
}

static const struct cli_option options[] = {
    { "all", NULL, "every process, and up to 1,000 of each other list", 'a' },
    { "json", NULL, "the result object, with the run's fields and these lists", 0 },
    { 0 },
};

static const struct cli_command show_command = {
    .name = "show",
    .usage = "RUN [--all] [--json]",
    .summary = "Sum up a run: what ran, what changed, what was blocked",
    .details = "The process tree names the last program that each process ran. A command in\n"
               "brackets is a fork that ran none of its own.\n",
    .group = GROUP_INSPECT,
    .unverified = true,
    .options = options,
    .min_words = 1,
    .max_words = 1,
    .run = run_show,
};

CLI_COMMAND(show_command);
