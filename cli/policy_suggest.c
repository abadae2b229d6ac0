/* `sandtape policy suggest` */
#include "cli/command.h"
#include "cli/open.h"
#include "cli/print.h"
#include "runner/policy/suggest.h"
#include "store/json.h"

static int run_suggest(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(buf_free) struct buf text = { 0 };
    int rc = run_open(args->words[0], &run, err);

    if (rc == 0)
        rc = policy_suggest(run.tape, cli_has(args, "include-denied"), &text, err);
    if (rc < 0)
        return rc;
    if (cli_has(args, "json")) {
        AUTO(json_drop) json_t *object = json_pack("{ss}", "id", tape_start(run.tape)->id);

        json_set_bytes(object, "policy", buf_span(&text));
        print_json(object, true);
    } else {
        fputs(text.data, stdout);
    }
    return 0;
}

static const struct cli_command suggest_command = {
    .name = "policy suggest",
    .usage = "RUN",
    .summary = "Write the tightest policy under which a run would have worked",
    .details =
        "Narrows the run's own policy to the hosts, requests, paths and secrets that it used,\n"
        "and sets limits a little above what it took. Read the result before you rely on it.\n\n"
        "  sandtape run --allow '*.example.com' -- ./job\n"
        "  sandtape policy suggest last > job.ini\n"
        "  sandtape run --policy job.ini -- ./job",
    .group = GROUP_RECORD,
    .options =
        (const struct cli_option[]){
            { "include-denied", NULL, "also allow the hosts that the run was refused", 0 },
            { "json", NULL, "print one JSON object", 0 },
            { 0 },
        },
    .min_words = 1,
    .max_words = 1,
    .run = run_suggest,
};
CLI_COMMAND(suggest_command);
