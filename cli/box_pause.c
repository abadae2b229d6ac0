/* sandtape box pause. */
#include "cli/box.h"

static int act(const struct cli_args *args, struct error *err)
{
    return box_for_each(args, box_pause, err);
}

static const struct cli_command command = {
    .name = "box pause",
    .usage = "NAME...",
    .summary = "Hold a box's processes still",
    .group = GROUP_SERVE,
    .min_words = 1,
    .max_words = -1,
    .run = act,
};
CLI_COMMAND(command);
