/* sandtape box put. */
#include "cli/box.h"

static const struct cli_option options[] = {
    { "json", NULL, "print the result object", 0 },
    { "quiet", NULL, "print no citation", 'q' },
    { 0 },
};

static int put(const struct cli_args *args, struct error *err)
{
    AUTO(box_caller_close) struct box_caller caller = { 0 };
    AUTO(mem_drop) char *name = box_last_name(args->words[1]);
    struct run_outcome outcome;
    int rc = box_caller_open(false, &caller, err);

    if (rc == 0)
        rc =
            box_put(&caller, args->words[0], args->words[1], args->words[2] ?: name, &outcome, err);
    return rc < 0 ? rc : box_report_copy(args, caller.store, &outcome, err);
}

static const struct cli_command command = {
    .name = "box put",
    .usage = "NAME FILE [PATH]",
    .summary = "Copy a file or folder into a box",
    .details = "PATH is absolute, or from the workspace; by default it is the last name of FILE.\n"
               "The copy is a run, whose citation is printed.\n"
               "\n"
               "Example:\n"
               "  sandtape box put dev ~/data.csv input/data.csv\n",
    .group = GROUP_SERVE,
    .options = options,
    .min_words = 2,
    .max_words = 3,
    .run = put,
};
CLI_COMMAND(command);
