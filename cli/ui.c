/* sandtape ui */
#include "cli/command.h"
#include "tui/tui.h"

static int run(const struct cli_args *args, struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;

    if (!tui_has_terminal()) {
        int rc = error_fail(err, ENOTTY, "ui needs a terminal");

        error_remedy(err,
                     args->word_count
                         ? "Use `sandtape show RUN` and `sandtape events RUN`; both take --json."
                         : "Use `sandtape ls` and `sandtape show RUN`; both take --json.");
        return rc;
    }
    int rc = store_open(false, &store, err);

    return rc < 0 ? rc : tui_browse(store, args->word_count ? args->words[0] : NULL, err);
}

static const struct cli_command command = {
    .name = "ui",
    .usage = "[RUN]",
    .summary = "Browse runs in the terminal",
    .details = "Without RUN it starts at the list of runs. Press ? for the keys, and q to go back.",
    .group = GROUP_INSPECT,
    .max_words = 1,
    .run = run,
};
CLI_COMMAND(command);
