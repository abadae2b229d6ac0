/* sandtape hold */
#include "base/mem.h"
#include "cli/review.h"
#include "cli/table.h"
#include "store/json.h"
#include "store/ledger/chronicle.h"
#include "store/retention/retention.h"

static int list_holds(struct store *store, bool as_json, struct error *err)
{
    static const struct table_column columns[] = {
        { .title = "RUN" },
        { .title = "SINCE" },
        { .title = "BY" },
        { .title = "REASON" },
    };
    AUTO(chronicle_free) struct chronicle chronicle = { 0 };
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));
    bool any = false;
    int rc = chronicle_load(store, &(struct chronicle_options){ 0 }, &chronicle, err);

    for (struct map_iter it = { 0 }; rc == 0 && map_next(&chronicle.runs, &it);) {
        const struct chronicle_run *run = it.value;
        const char *since = ledger_text(run->hold, "time"), *by = ledger_text(run->hold, "by");
        const char *reason = ledger_text(run->hold, "reason");

        if (!run->hold)
            continue;
        AUTO(json_drop)
        json_t *json =
            json_pack("{ss ss ss ss}", "id", run->id, "since", since, "by", by, "reason", reason);

        if (as_json)
            print_json(json, false);
        table_add(table, COLOR_NONE, span_of(run->id));
        table_addf(table, COLOR_DIM, "%.10s", since);
        table_add(table, COLOR_NONE, span_of(by));
        table_add(table, COLOR_NONE, span_of(reason));
        any = true;
    }
    if (rc == 0 && !as_json && any)
        table_print(table, stdout, 0);
    else if (rc == 0 && !as_json)
        puts("No run is held.");
    return rc;
}

static int run_hold(const struct cli_args *args, struct error *err)
{
    static const char *const outcomes[2][2] = { { "was not held", "is no longer held" },
                                                { "is held already", "is held" } };
    AUTO(store_drop) struct store *store = NULL;
    const char *reason = cli_value(args, "reason");
    bool hold = !cli_has(args, "release");

    if (args->word_count == 0 && (reason || !hold))
        return cli_usage_error(err, "name the RUN to %s", hold ? "hold" : "release");
    if (args->word_count && retention_check_reason(reason, err) < 0)
        return CLI_WRONG_USAGE;
    int rc = store_open(args->word_count > 0, &store, err);

    if (rc == 0 && args->word_count == 0)
        return list_holds(store, cli_has(args, "json"), err);
    for (size_t i = 0; rc >= 0 && i < args->word_count; i++) {
        char id[RUN_ID_LEN + 1];

        if ((rc = retention_hold(store, args->words[i], hold, reason, id, err)) < 0)
            break;
        AUTO(json_drop)
        json_t *json = json_pack("{ss sb sb}", "id", id, "held", hold, "changed", rc);

        if (cli_has(args, "json"))
            print_json(json, false);
        else
            printf("%s %s.\n", id, outcomes[hold][rc > 0]);
    }
    return MIN(rc, 0);
}

static const struct cli_command hold = {
    .name = "hold",
    .usage = "[RUN... --reason TEXT [--release]]",
    .summary = "Protect runs from prune and erase, or list those that are",
    .details = "  sandtape hold last --reason 'incident 42'\n"
               "  sandtape hold last --release --reason 'inquiry closed'",
    .group = GROUP_REVIEW,
    .options =
        (const struct cli_option[]){
            { "reason", "TEXT", "why; it is signed and kept in the ledger", 0 },
            { "release", NULL, "end the hold", 0 },
            { "json", NULL, "print a line of JSON for each run", 0 },
            { 0 } },
    .max_words = -1,
    .run = run_hold,
};
CLI_COMMAND(hold);
