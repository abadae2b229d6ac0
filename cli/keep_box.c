/* The hidden command behind the background process that keeps a box. */
#include "cli/command.h"
#include "runner/box/keeper.h"

static int keep_box(const struct cli_args *args, struct error *err)
{
    return box_keeper_main(args->words[0], args->words[1], err);
}

static const struct cli_command command = {
    .name = BOX_KEEPER_COMMAND,
    .usage = "NAME [SCOPE]",
    .summary = "Keep a box running; the `box` commands start this by themselves",
    .group = GROUP_HIDDEN,
    .min_words = 1,
    .max_words = 2,
    .run = keep_box,
};
CLI_COMMAND(command);
