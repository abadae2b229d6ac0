/* sandtape reindex */
#include "cli/review.h"
#include "cli/sheet.h"
#include "store/json.h"

static int run_reindex(const struct cli_args *args, struct error *err)
{
    AUTO(review_close) struct review r = { 0 };
    int rc = review_open(&r, "Indexing", true, err);
    int64_t runs = rc < 0 ? rc : catalog_rebuild(r.store, &r.observer, err);

    if (runs < 0)
        return (int)runs;
    progress_end(&r.progress);
    if (cli_has(args, "json")) {
        AUTO(json_drop)
        json_t *result =
            json_pack("{sI sI}", "runs", (json_int_t)runs, "damaged", (json_int_t)r.damaged);

        print_json(result, true);
        return 0;
    }
    printf("Indexed %s", counted((uint64_t)runs, "run", "runs").text);
    if (r.damaged)
        printf(", and left out %s", counted(r.damaged, "damaged tape", "damaged tapes").text);
    puts(".");
    return 0;
}

static const struct cli_command reindex = {
    .name = "reindex",
    .usage = "[--json]",
    .summary = "Build the catalog again from the tapes",
    .details =
        "The catalog serves `ls` and `query`, and keeps itself current. It is not signed, so\n"
        "rebuild it before an audit. Each tape is verified as it is read.",
    .group = GROUP_REVIEW,
    .options =
        (const struct cli_option[]){ { "json", NULL, "print the counts as JSON", 0 }, { 0 } },
    .run = run_reindex,
};
CLI_COMMAND(reindex);
