/* sandtape box stop. */
#include "cli/box.h"

static int act(const struct cli_args *args, struct error *err)
{
    return box_for_each(args, box_stop, err);
}

static const struct cli_command command = {
    .name = "box stop",
    .usage = "NAME...",
    .summary = "End a box's processes and keep its files",
    .group = GROUP_SERVE,
    .min_words = 1,
    .max_words = -1,
    .run = act,
};
CLI_COMMAND(command);
