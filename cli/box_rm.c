/* sandtape box rm. */
#include "cli/box.h"

static const struct cli_option options[] = {
    { "snapshot", NULL, "the names are of snapshots", 0 },
    { 0 },
};

static int rm(const struct cli_args *args, struct error *err)
{
    return box_for_each(args, cli_has(args, "snapshot") ? box_remove_snapshot : box_remove, err);
}

static const struct cli_command command = {
    .name = "box rm",
    .usage = "[--snapshot] NAME...",
    .summary = "End a box and remove its files; its tapes stay",
    .group = GROUP_SERVE,
    .options = options,
    .min_words = 1,
    .max_words = -1,
    .run = rm,
};
CLI_COMMAND(command);
