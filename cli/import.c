/* sandtape import */
#include "cli/review.h"
#include "cli/sheet.h"
#include "store/json.h"
#include "store/retention/retention.h"
#include "store/verify.h"

static void print_result(const char *path, int rc, const struct import_result *result,
                         const struct error *problem, bool as_json)
{
    if (as_json) {
        AUTO(json_drop)
        json_t *json = json_pack("{ss? ss}", "id", *result->id ? result->id : NULL, "result",
                                 rc < 0                 ? "refused"
                                 : result->already_here ? "present"
                                                        : "imported");

        json_set_bytes(json, "file", span_of(path));
        json_set_masked(json, "error", span_of(rc < 0 ? problem->text : NULL));
        print_json(json, false);
    } else if (rc < 0) {
        fputs("sandtape: ", stderr);
        print_safe(stderr, span_of(problem->text));
        fprintf(stderr, *problem->remedy ? "\n%s\n" : "\n", problem->remedy);
    } else if (result->already_here) {
        printf("%s is here already.\n", result->id);
    } else {
        printf("Imported %s", result->id);
        if (result->shared_missing)
            printf(", without %s that a replay needs (`sandtape pack` includes them)",
                   counted(result->shared_missing, "system file", "system files").text);
        puts(".");
    }
}

static int run_import(const struct cli_args *args, struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    int status = 0, rc = store_open(true, &store, err);

    if (rc < 0)
        return rc;
    for (size_t i = 0; i < args->word_count; i++) {
        struct import_result result = { 0 };
        struct error problem = { 0 };

        rc = retention_import(store, args->words[i], &result, &problem);
        print_result(args->words[i], rc, &result, &problem, cli_has(args, "json"));
        if (rc < 0 && status != VERIFY_ALTERED)
            status = rc == -ENOKEY ? VERIFY_UNTRUSTED : VERIFY_ALTERED;
    }
    return status;
}

static const struct cli_command import = {
    .name = "import",
    .usage = "FILE... [--json]",
    .summary = "Verify tapes from elsewhere and take them into the store",
    .details =
        "A tape must be sealed, intact and signed by a trusted key. One that is refused does not\n"
        "stop the others. Exit status: 0, 1 if one was refused, 4 if only for its key.\n\n"
        "  sandtape trust add ci.pub --name ci\n"
        "  sandtape import from-ci/*.tape",
    .group = GROUP_REVIEW,
    .options =
        (const struct cli_option[]){ { "json", NULL, "print a line of JSON for each file", 0 },
                                     { 0 } },
    .min_words = 1,
    .max_words = -1,
    .run = run_import,
};
CLI_COMMAND(import);
