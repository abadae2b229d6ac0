/* sandtape events: lists a run's events, or follows a run that is going on. */
#include <inttypes.h>

#include "base/clock.h"
#include "cli/command.h"
#include "cli/open.h"
#include "cli/print.h"
#include "store/describe.h"
#include "store/json.h"

enum {
    FOLLOW_INTERVAL_US = 100 * 1000
};

struct listing {
    struct tape *tape;
    struct event_filter filter;
    int64_t from, to;
    bool json, fold;
    uint64_t shown, folded;
    int seq_width;
    struct buf line;
};

static void listing_free(struct listing *l)
{
    event_filter_free(&l->filter);
    buf_free(&l->line);
}

static int read_flag(struct listing *l, struct cli_flag flag, struct error *err)
{
    int64_t number = 0;
    int rc = 0;

    if (strcmp(flag.name, "kind") == 0) {
        rc = event_filter_add_kinds(&l->filter, flag.value, err);
    } else if (strcmp(flag.name, "pid") == 0) {
        rc = parse_integer(flag.value, 1, UINT32_MAX, &number, err);
        l->filter.pid = (uint32_t)number;
    } else if (strcmp(flag.name, "process") == 0) {
        rc = parse_integer(flag.value, 1, UINT32_MAX, &number, err);
        l->filter.process = (uint32_t)number;
    } else if (strcmp(flag.name, "from") == 0) {
        rc = parse_integer(flag.value, 0, INT64_MAX, &l->from, err);
    } else if (strcmp(flag.name, "to") == 0) {
        rc = parse_integer(flag.value, 0, INT64_MAX, &l->to, err);
    }
    if (rc < 0)
        error_prepend(err, "--%s", flag.name);
    return rc < 0 ? CLI_WRONG_USAGE : 0;
}

static enum color color_of(const struct event *e)
{
    if (event_is_failure(e))
        return COLOR_RED;
    if (e->kind <= EV_PROGRAM_INFO)
        return COLOR_CYAN;
    if (e->kind > EV_FILE_READ && e->kind <= EV_DIR_DELETE && e->kind != EV_FILE_ORIGINAL)
        return COLOR_YELLOW;
    return e->kind >= EV_NET_DNS && e->kind <= EV_SECRET_USE ? COLOR_MAGENTA : COLOR_DIM;
}

static void format_line(struct listing *l, const struct event *e)
{
    const struct run_start *start = tape_start(l->tape);
    const char *plain = print_color(stdout, COLOR_NONE);
    int64_t ns = e->time_ns - start->started_ns;

    if (l->shown == 0)
        printf("%s%*s  %11s  %5s  %-16s  DETAILS%s\n", print_color(stdout, COLOR_BOLD),
               l->seq_width, "SEQ", "SECONDS", "PID", "KIND", plain);
    buf_printf(&l->line, "%*" PRIu64 "  %4" PRId64 ".%06" PRId64 "  %5.0" PRIu32 "  %s%-16s%s  ",
               l->seq_width, e->seq, ns / NS_PER_S, ns % NS_PER_S / 1000, e->pid,
               print_color(stdout, color_of(e)), event_kind_text(e->kind).text, plain);
    describe_event(&l->line, e, start->workspace);
    if (e->result)
        buf_printf(&l->line, "  %s%s%s", print_color(stdout, COLOR_RED),
                   format_errno(e->result).text, plain);
}

/* Returns 1 once it is past --to, and 0 at the end of the events so far. */
static int list_events(struct listing *l, struct tape_cursor *cursor, struct error *err)
{
    struct event e;
    int rc;

    while ((rc = tape_next(cursor, &e, err)) > 0 && e.seq <= (uint64_t)l->to) {
        if (!event_filter_passes(&l->filter, &e))
            continue;
        if (l->fold && event_is_routine(&e, tape_start(l->tape)->workspace)) {
            l->folded++;
            continue;
        }
        buf_clear(&l->line);
        if (l->json)
            event_write_json(&l->line, &e);
        else
            format_line(l, &e);
        buf_add_char(&l->line, '\n');
        l->shown++;
        if (fwrite(l->line.data, l->line.len, 1, stdout) != 1)
            return error_set(err, errno, "write to standard output");
    }
    return rc;
}

static int list_or_follow(struct listing *l, bool follow, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    int rc = tape_events(l->tape, (uint64_t)l->from, &cursor, err);

    if (rc == 0 && l->filter.kinds)
        tape_cursor_only(cursor, l->filter.kinds);
    while (rc >= 0 && (rc = list_events(l, cursor, err)) == 0 && follow &&
           tape_end(l->tape)->status == RUN_RUNNING) {
        fflush(stdout);
        usleep(FOLLOW_INTERVAL_US);
        rc = tape_refresh(l->tape, err);
    }
    return rc < 0 ? rc : 0;
}

static int run_events(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(listing_free) struct listing l = { .json = cli_has(args, "json"), .to = INT64_MAX };
    int rc = 0;

    for (size_t i = 0; i < args->flag_count && rc == 0; i++)
        rc = read_flag(&l, args->flags[i], err);
    if (rc < 0 || (rc = run_open(args->words[0], &run, err)) < 0)
        return rc;
    for (size_t i = 0; i < args->flag_count; i++)
        if (strcmp(args->flags[i].name, "path") == 0)
            event_filter_add_path(&l.filter, args->flags[i].value, tape_start(run.tape)->workspace);
    bool follow = cli_has(args, "follow") && tape_end(run.tape)->status == RUN_RUNNING;

    l.tape = run.tape;
    l.filter.failed = cli_has(args, "failed");
    l.fold = !l.json && !cli_has(args, "all") && !l.filter.kinds && !l.filter.paths.count &&
             !l.filter.failed;
    l.seq_width = follow ? 6 : snprintf(NULL, 0, "%3" PRIu64, tape_event_count(run.tape));
    if (!follow)
        pager_start();
    if ((rc = list_or_follow(&l, follow, err)) < 0)
        return rc;
    if (l.folded)
        printf("%s(%s routine events, such as library reads, are folded: --all shows them)%s\n",
               print_color(stdout, COLOR_DIM), format_count(l.folded).text,
               print_color(stdout, COLOR_NONE));
    else if (!l.shown && !l.json)
        fputs("No event matches.\n", stderr);
    return 0;
}

static const struct cli_option options[] = {
    { "kind", "KIND", "only this kind, or those with this prefix: file, net.dns", 'k' },
    { "path", "GLOB", "only events on matching paths; ./ is the workspace", 0 },
    { "pid", "PID", "only what this process did, by the ID that the job saw", 0 },
    { "process", "N", "the same, by its number within the run", 0 },
    { "failed", NULL, "only failures, denials, crashes, limits and gaps", 0 },
    { "from", "SEQ", "start at this event", 0 },
    { "to", "SEQ", "stop after this event", 0 },
    { "follow", NULL, "go on until the run ends", 'f' },
    { "all", NULL, "do not fold routine events, such as library reads", 'a' },
    { "json", NULL, "one object a line, with every field; nothing is folded", 0 },
    { 0 },
};

static const struct cli_command events_command = {
    .name = "events",
    .usage = "RUN [OPTIONS]",
    .summary = "List what a run did, in order",
    .details = "--kind and --path may be repeated. With either, or --failed, nothing is folded.\n\n"
               "  sandtape events last --kind process.exec\n"
               "  sandtape events last --kind file.write --path '*.csv'\n"
               "  sandtape events last --follow --json | jq .kind\n",
    .group = GROUP_INSPECT,
    .unverified = true,
    .options = options,
    .min_words = 1,
    .max_words = 1,
    .run = run_events,
};

CLI_COMMAND(events_command);
