/* `sandtape unwind`: the recorder starts this for each crash. It is not for people. */
#include "cli/command.h"
#include "recorder/inspect_unwind.h"

static int run_unwind(const struct cli_args *args, struct error *err)
{
    (void)args;
    (void)err;
    unwind_main();
}

static const struct cli_command unwind_command = {
    .name = UNWIND_COMMAND,
    .usage = "< REQUEST",
    .summary = "Write the backtrace of a crash, for the recorder",
    .group = GROUP_HIDDEN,
    .run = run_unwind,
};
CLI_COMMAND(unwind_command);
