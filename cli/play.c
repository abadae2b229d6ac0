/* sandtape play */
#include <string.h>

#include "base/units.h"
#include "cli/command.h"
#include "tui/tui.h"

static const struct cli_option options[] = {
    { "speed", "FACTOR", "play this many times as fast (default 1)", 0 },
    { "idle", "DURATION", "cut longer pauses to this; 0 keeps them (default 2s)", 0 },
    { "at", "SEQ", "start just after this event", 0 },
    { "paused", NULL, "start paused", 0 },
    { 0 },
};

static int parse_speed(const char *text, double *speed, struct error *err)
{
    char *end;

    *speed = strtod(text, &end);
    if (end == text || end[strspn(end, "xX ")] ||
        !(*speed >= TUI_MIN_SPEED && *speed <= TUI_MAX_SPEED))
        return error_fail(err, EINVAL, "'%s' is not a number from %g to %g", text, TUI_MIN_SPEED,
                          TUI_MAX_SPEED);
    return 0;
}

static int read_options(const struct cli_args *args, struct tui_play *play, struct error *err)
{
    const char *speed = cli_value(args, "speed"), *idle = cli_value(args, "idle");
    const char *at = cli_value(args, "at");
    int64_t seq = 0;

    if (speed && parse_speed(speed, &play->speed, err) < 0)
        return error_wrap(err, CLI_WRONG_USAGE, "--speed");
    if (idle && parse_duration(idle, &play->idle_ns, err) < 0)
        return error_wrap(err, CLI_WRONG_USAGE, "--idle");
    if (at && parse_integer(at, 0, UINT32_MAX, &seq, err) < 0)
        return error_wrap(err, CLI_WRONG_USAGE, "--at");
    play->from_seq = (uint32_t)seq;
    play->paused = cli_has(args, "paused");
    return 0;
}

static int run(const struct cli_args *args, struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    struct tui_play play = TUI_PLAY_DEFAULTS;
    int rc = read_options(args, &play, err);

    if (rc == 0 && !tui_has_terminal()) {
        rc = error_fail(err, ENOTTY, "play needs a terminal");
        error_remedy(err, "`sandtape output RUN` gives the job's output.");
    }
    if (rc == 0)
        rc = store_open(false, &store, err);
    return rc < 0 ? rc : tui_play(store, args->words[0], &play, err);
}

static const struct cli_command command = {
    .name = "play",
    .usage = "RUN",
    .summary = "Watch a run's terminal again, with its timing",
    .details =
        "Space pauses, the arrow keys seek, + and - change the speed, ? lists the keys and q\n"
        "quits. The output goes through a terminal emulator, so no control sequence that the\n"
        "job wrote reaches your terminal.",
    .group = GROUP_REPLAY,
    .options = options,
    .min_words = 1,
    .max_words = 1,
    .run = run,
};
CLI_COMMAND(command);
