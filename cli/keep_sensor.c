/* The hidden command behind the background process that keeps the eBPF sensor loaded. */
#include "cli/command.h"
#include "recorder/keeper.h"

static int keep_sensor(const struct cli_args *args, struct error *err)
{
    (void)args;
    return keeper_main(err);
}

static const struct cli_command keep_sensor_command = {
    .name = KEEPER_COMMAND,
    .usage = "",
    .summary = "Keep the eBPF sensor loaded between runs; `run` starts this by itself",
    .group = GROUP_HIDDEN,
    .run = keep_sensor,
};
CLI_COMMAND(keep_sensor_command);
