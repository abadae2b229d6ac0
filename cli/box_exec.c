/* sandtape box exec. */
#include "base/mem.h"
#include "cli/box.h"

static const struct cli_option options[] = {
    { "timeout", "DURATION", "end the command after this long, if the box allows as much", 0 },
    { "label", "K=V", "seal a label into the tape", 0 },
    { "json", NULL, "print only the result object, with the command's output in it", 0 },
    { "quiet", NULL, "print no summary", 'q' },
    { 0 },
};

/* Flags may stand on either side of the name, so the rest is read as a command line of its own. */
static int exec(const struct cli_args *args, struct error *err)
{
    AUTO(cli_args_free) struct cli_args rest = { 0 };
    int rc = cli_parse(args->command, (int)args->word_count, args->words, &rest, err);

    if (rc < 0)
        return rc;
    struct cli_args all = *args;
    AUTO(mem_drop) struct cli_flag *flags = NULL;

    all.flag_count = 0;
    for (size_t i = 0; i < args->flag_count + rest.flag_count; i++)
        *ARRAY_PUSH(flags, all.flag_count) =
            i < args->flag_count ? args->flags[i] : rest.flags[i - args->flag_count];
    all.flags = flags;
    if (!rest.word_count)
        return cli_usage_error(err, "there is no command to run");
    return box_run_command(&all, rest.words, err);
}

static const struct cli_command command = {
    .name = "box exec",
    .usage = "NAME [FLAGS] -- COMMAND...",
    .summary = "Run a command in a box, on a tape of its own",
    .details = "What it leaves running lives on, and is still recorded. A box runs one command at\n"
               "a time; others wait their turn. The exit status is as for `run`.\n"
               "\n"
               "Examples:\n"
               "  sandtape box exec dev -- sh -c 'python3 -m http.server 8000 &'\n"
               "  sandtape box exec dev --json -- curl -s localhost:8000\n",
    .group = GROUP_SERVE,
    .options = options,
    .min_words = 1,
    .max_words = -1,
    .takes_command = true,
    .failure_status = RUN_EXIT_FAILURE,
    .usage_status = RUN_EXIT_FAILURE,
    .run = exec,
};
CLI_COMMAND(command);
