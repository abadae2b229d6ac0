/* sandtape box resume. */
#include "cli/box.h"

static int act(const struct cli_args *args, struct error *err)
{
    return box_for_each(args, box_resume, err);
}

static const struct cli_command command = {
    .name = "box resume",
    .usage = "NAME...",
    .summary = "Let a paused box go on, or start a stopped one",
    .group = GROUP_SERVE,
    .min_words = 1,
    .max_words = -1,
    .run = act,
};
CLI_COMMAND(command);
