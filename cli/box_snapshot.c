/* sandtape box snapshot. */
#include "cli/box.h"

static int snapshot(const struct cli_args *args, struct error *err)
{
    AUTO(box_caller_close) struct box_caller caller = { 0 };
    int rc = box_caller_open(false, &caller, err);

    return rc < 0 ? rc : box_snapshot(&caller, args->words[0], args->words[1], err);
}

static const struct cli_command command = {
    .name = "box snapshot",
    .usage = "NAME SNAPSHOT",
    .summary = "Freeze a box's files, for `box create --from`",
    .group = GROUP_SERVE,
    .min_words = 2,
    .max_words = 2,
    .run = snapshot,
};
CLI_COMMAND(command);
