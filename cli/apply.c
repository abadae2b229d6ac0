/* sandtape apply: brings a run's changes into the real workspace. */
#include "replay/apply.h"

#include <strings.h>

#include "base/mem.h"
#include "base/units.h"
#include "cli/files.h"
#include "cli/open.h"
#include "cli/table.h"
#include "store/json.h"

enum {
    PREVIEW_ROWS = 40 /* of ordinary changes; --dry-run lists all */
};

static void print_object(const struct apply_plan *plan, bool applied)
{
    AUTO(json_drop) json_t *object = json_object();
    json_t *items = json_array();

    json_set_bytes(object, "workspace", span_of(plan->workspace));
    json_object_set_new(object, "applied", json_boolean(applied));
    for (int state = 0; state < APPLY_STATES; state++)
        json_set_int(object, apply_state_name(state), (int64_t)plan->totals[state]);
    json_set_int(object, "outside", (int64_t)plan->outside);
    for (size_t i = 0; i < plan->count; i++) {
        const struct apply_item *item = &plan->items[i];
        json_t *entry = json_object();

        json_set_masked(entry, "path", span_of(item->path));
        json_set_bytes(entry, "type", span_of(change_type_name(item->mode)));
        json_set_bytes(entry, "action", span_of(apply_action_name(item->action)));
        json_set_bytes(entry, "state", span_of(apply_state_name(item->state)));
        json_set_masked(entry, "reason", span_of(item->reason));
        json_array_append_new(items, entry);
    }
    json_object_set_new(object, "changes", items);
    print_json(object, true);
}

static void add_row(struct table *table, const struct apply_item *item)
{
    static const enum color colors[] = { [APPLY_CREATE] = COLOR_GREEN,
                                         [APPLY_MODIFY] = COLOR_YELLOW,
                                         [APPLY_DELETE] = COLOR_RED,
                                         [APPLY_TOUCH] = COLOR_DIM };
    bool pending = item->state == APPLY_PENDING;
    enum color alarm = pending || item->state == APPLY_SKIPPED ? COLOR_YELLOW : COLOR_RED;

    table_add(table, pending ? colors[item->action] : alarm,
              span_of(pending ? apply_action_name(item->action) : apply_state_name(item->state)));
    table_addf(table, COLOR_NONE, "%s%s", item->path, S_ISDIR(item->mode) ? "/" : "");
    table_add(table, alarm, span_of(item->reason));
}

/* A row with a reason is never left out. */
static void print_preview(const struct apply_plan *plan, bool whole)
{
    static const struct table_column columns[3] = { 0 };
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));
    size_t ordinary = 0;

    for (size_t i = 0; i < plan->count; i++) {
        const struct apply_item *item = &plan->items[i];

        if (item->state != APPLY_DONE && (item->reason || whole || ++ordinary <= PREVIEW_ROWS))
            add_row(table, item);
    }
    table_print(table, stdout, 2);
    if (ordinary > PREVIEW_ROWS)
        printf("  and %s more; --dry-run lists all\n", format_count(ordinary - PREVIEW_ROWS).text);
}

static void print_count(FILE *out, const char *verb, const struct apply_plan *plan, const char *end)
{
    size_t count = plan->totals[APPLY_PENDING];

    fprintf(out, "%s %s change%s to ", verb, format_count(count).text, plural(count));
    print_safe(out, span_of(plan->workspace));
    fputs(end, out);
}

static bool is_confirmed(const struct apply_plan *plan)
{
    char line[64], answer[8] = "";

    print_count(stdout, "Apply", plan, "? [y/N] ");
    fflush(stdout);
    return fgets(line, sizeof(line), stdin) && sscanf(line, "%7s", answer) == 1 &&
           (strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0);
}

static void print_outcome(const struct apply_plan *plan, bool dry)
{
    if (plan->totals[APPLY_PENDING])
        print_count(stdout, dry ? "Would apply" : "Applied", plan, ".\n");
    else if (plan->totals[APPLY_DONE])
        puts("Nothing to apply: the workspace already has the run's changes.");
    else
        puts("Nothing to apply.");
    if (plan->outside)
        printf("%s change%s outside the workspace stay%s on the tape.\n",
               format_count(plan->outside).text, plural(plan->outside),
               plan->outside == 1 ? "s" : "");
}

static int carry_out(const struct cli_args *args, struct apply *a, struct progress *progress,
                     struct error *err)
{
    const struct apply_plan *plan = apply_plan(a);
    bool json = cli_has(args, "json"), dry = cli_has(args, "dry-run");
    bool refused = plan->totals[APPLY_CONFLICT] || plan->totals[APPLY_BLOCKED];
    bool asks = !json && !dry && !refused && plan->totals[APPLY_PENDING] && !cli_has(args, "yes") &&
                isatty(STDIN_FILENO) && print_is_terminal(stdout);

    if (!json && dry)
        pager_start();
    if (!json)
        print_preview(plan, dry);
    if (asks && !is_confirmed(plan))
        return error_fail(err, ECANCELED, "nothing was applied");
    *progress = (struct progress){ .label = "Writing" };
    int rc = dry && !refused ? 0 : apply_commit(a, err);

    progress_end(progress);
    if (json)
        print_object(plan, rc == 0 && !dry);
    else if (rc == 0)
        print_outcome(plan, dry);
    return rc;
}

static int run_apply(const struct cli_args *args, struct error *err)
{
    AUTO(run_close) struct opened_run run = { 0 };
    AUTO(apply_drop) struct apply *a = NULL;
    struct progress progress = { .label = "Checking" };
    struct apply_options options = { .progress = progress_update,
                                     .context = &progress,
                                     .workspace = cli_value(args, "workspace"),
                                     .force = cli_has(args, "force"),
                                     .incomplete = cli_has(args, "incomplete") };
    int rc = run_open(args->words[0], &run, err);

    if (rc < 0)
        return rc;
    files_selection(args, run.tape, &options.selection);
    rc = apply_prepare(run.store, run.tape, &options, &a, err);
    progress_end(&progress);
    selection_free(&options.selection);
    return rc < 0 ? rc : carry_out(args, a, &progress, err);
}

static const struct cli_option options[] = {
    { "dry-run", NULL, "list what would change, and change nothing", 'n' },
    { "yes", NULL, "do not ask first; it asks only on a terminal", 'y' },
    { "force", NULL, "overwrite files that changed on the host since the run", 0 },
    { "exclude", "GLOB", "leave these paths out; may be repeated", 0 },
    { "workspace", "DIR", "change this folder instead of the run's own workspace", 0 },
    { "incomplete", NULL, "accept a tape that was interrupted or has gaps", 0 },
    { "json", NULL, "one object with every change and its state", 0 },
    { 0 },
};

static const struct cli_command command = {
    .name = "apply",
    .usage = "RUN [PATH...] [OPTIONS]",
    .summary = "Bring a run's changes into the real workspace",
    .details = "It changes nothing if a file changed on the host since the run. After an\n"
               "interruption, run it again.\n\n"
               "  sandtape apply last --dry-run\n"
               "  sandtape apply last src --exclude '*.o'\n",
    .group = GROUP_FILES,
    .options = options,
    .min_words = 1,
    .max_words = -1,
    .run = run_apply,
};
CLI_COMMAND(command);
