/* The hidden command that a microVM's kernel starts. */
#include "cli/command.h"
#include "runner/microvm/guest.h"
#include "runner/microvm/machine.h"

static int guest_init(const struct cli_args *args, struct error *err)
{
    (void)args;
    return guest_main(err);
}

static const struct cli_command guest_init_command = {
    .name = GUEST_COMMAND,
    .usage = "",
    .summary = "Be the first process of a microVM; `run` starts this by itself",
    .group = GROUP_HIDDEN,
    .run = guest_init,
};
CLI_COMMAND(guest_init_command);
