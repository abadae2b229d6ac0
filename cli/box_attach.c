/* sandtape box attach. */
#include "cli/box.h"

static const struct cli_option options[] = {
    { "label", "K=V", "seal a label into the tape", 0 },
    { "quiet", NULL, "print no summary", 'q' },
    { 0 },
};

static int attach(const struct cli_args *args, struct error *err)
{
    static char *const shell[] = { "/bin/sh", "-c", "test -x /bin/bash && exec bash; exec sh",
                                   NULL };

    return box_run_command(args, shell, err);
}

static const struct cli_command command = {
    .name = "box attach",
    .usage = "NAME",
    .summary = "Open a recorded shell in a box",
    .details =
        "The session is a run like any other, with your keys and the screen on its tape, and\n"
        "`sandtape play` shows it again. Other commands wait until you leave with `exit`.\n",
    .group = GROUP_SERVE,
    .options = options,
    .min_words = 1,
    .max_words = 1,
    .failure_status = RUN_EXIT_FAILURE,
    .usage_status = RUN_EXIT_FAILURE,
    .run = attach,
};
CLI_COMMAND(command);
