/* sandtape box ls. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/box.h"
#include "cli/table.h"
#include "store/json.h"

static const struct cli_option options[] = {
    { "json", NULL, "print one object a line", 0 },
    { 0 },
};

static const struct table_column columns[] = {
    { "NAME", false, false }, { "STATE", false, false },    { "RUNS", true, false },
    { "FILES", true, false }, { "USED", false, false },     { "EXPIRES", false, false },
    { "FROM", false, false }, { "WORKSPACE", false, true },
};

static struct span text_of(const json_t *box, const char *key)
{
    return span_of(json_string_value(json_object_get(box, key)) ?: "-");
}

static void add_row(struct table *table, const json_t *box)
{
    struct span state = text_of(box, "state");
    int64_t now_ns = clock_wall_ns(), used_ns = now_ns, expires_ns;

    parse_time(text_of(box, "used").data, now_ns, &used_ns, NULL);
    table_add(table, COLOR_BOLD, text_of(box, "name"));
    table_add(table,
              span_is(state, "running")  ? COLOR_GREEN
              : span_is(state, "paused") ? COLOR_YELLOW
                                         : COLOR_DIM,
              state);
    table_addf(table, COLOR_NONE, "%s",
               format_count(json_integer_value(json_object_get(box, "runs"))).text);
    table_addf(table, COLOR_NONE, "%s",
               format_size(json_integer_value(json_object_get(box, "bytes"))).text);
    table_addf(table, COLOR_NONE, "%s", format_age(now_ns - used_ns).text);
    if (parse_time(text_of(box, "expires").data, now_ns, &expires_ns, NULL) < 0)
        table_addf(table, COLOR_DIM, "never");
    else
        table_addf(table, COLOR_NONE, "in %s", format_duration(MAX(expires_ns - now_ns, 0)).text);
    table_add(table, COLOR_NONE, text_of(box, "from"));
    table_add(table, COLOR_NONE, text_of(box, "workspace"));
}

static int ls(const struct cli_args *args, struct error *err)
{
    AUTO(box_caller_close) struct box_caller caller = { 0 };
    AUTO(json_drop) json_t *boxes = NULL, *snapshots = NULL;
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));
    bool json = cli_has(args, "json");
    int rc = box_caller_open(false, &caller, err);

    if (rc < 0 || (rc = box_list(&caller, &boxes, err)) < 0 ||
        (rc = box_list_snapshots(&caller, &snapshots, err)) < 0)
        return rc;
    json_array_extend(boxes, snapshots);
    for (size_t i = 0; i < json_array_size(boxes); i++) {
        if (json)
            print_json(json_array_get(boxes, i), false);
        else
            add_row(table, json_array_get(boxes, i));
    }
    if (!json && json_array_size(boxes))
        table_print(table, stdout, 0);
    else if (!json)
        fputs("There are no boxes. `sandtape box create NAME` makes one.\n", stderr);
    return 0;
}

static const struct cli_command command = {
    .name = "box ls",
    .usage = "[--json]",
    .summary = "List boxes and snapshots",
    .group = GROUP_SERVE,
    .options = options,
    .run = ls,
};
CLI_COMMAND(command);
