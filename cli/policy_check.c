/* `sandtape policy check` */
#include "base/mem.h"
#include "cli/command.h"
#include "cli/table.h"
#include "runner/policy/explain.h"
#include "store/json.h"
#include "store/mask.h"

static void print_explanation(const char *path, const struct explanation *e)
{
    static const struct table_column columns[2] = { 0 };
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));

    print_safe(stdout, span_of(path));
    printf(" is %svalid%s.\n\n", print_color(stdout, COLOR_GREEN), print_color(stdout, COLOR_NONE));
    for (size_t i = 0; i < e->line_count; i++) {
        bool repeats = i && strcmp(e->lines[i].topic, e->lines[i - 1].topic) == 0;

        table_add(table, COLOR_BOLD, span_of(repeats ? "" : e->lines[i].topic));
        table_add(table, COLOR_NONE, span_of(e->lines[i].text));
    }
    table_print(table, stdout, 0);
    for (size_t i = 0; i < e->warnings.count; i++) {
        printf("%s%swarning:%s ", i ? "" : "\n", print_color(stdout, COLOR_YELLOW),
               print_color(stdout, COLOR_NONE));
        print_safe(stdout, span_of(e->warnings.items[i]));
        putchar('\n');
    }
}

static void print_as_json(const char *path, struct span canonical, const struct explanation *e)
{
    json_t *lines = json_array(), *warnings = json_array();
    AUTO(json_drop) json_t *object = json_pack("{sb}", "valid", true);
    struct hash digest = hash_of(canonical.data, canonical.len);

    json_set_bytes(object, "file", span_of(path));
    json_set_bytes(object, "policy", canonical);
    json_set_hash(object, "sha256", &digest);
    for (size_t i = 0; i < e->line_count; i++)
        json_array_append_new(lines, json_pack("{ssso}", "topic", e->lines[i].topic, "text",
                                               json_from_bytes(span_of(e->lines[i].text))));
    for (size_t i = 0; i < e->warnings.count; i++)
        json_array_append_new(warnings, json_from_bytes(span_of(e->warnings.items[i])));
    json_object_set_new(object, "explanation", lines);
    json_object_set_new(object, "warnings", warnings);
    mask_json(object);
    print_json(object, true);
}

static int run_check(const struct cli_args *args, struct error *err)
{
    AUTO(policy_free) struct policy policy = { 0 };
    AUTO(explanation_free) struct explanation explanation = { 0 };
    AUTO(buf_free) struct buf canonical = { 0 };
    const char *path = args->words[0];

    policy_init(&policy);
    int rc = policy_load(&policy, path, err);

    if (rc < 0)
        return rc;
    rc = policy_validate(&policy, err);
    if (rc < 0)
        return error_wrap(err, rc, "%s", path);
    policy_format(&policy, &canonical);
    policy_explain(&policy, &explanation);
    if (cli_has(args, "json"))
        print_as_json(path, buf_span(&canonical), &explanation);
    else if (cli_has(args, "canonical"))
        fputs(canonical.data, stdout);
    else
        print_explanation(path, &explanation);
    return 0;
}

static const struct cli_command check_command = {
    .name = "policy check",
    .usage = "FILE",
    .summary = "Check a policy file and explain what it allows",
    .details =
        "A mistake is reported with its line, and the status is 1. Warnings, such as a secret\n"
        "whose variable is unset, are about this machine and leave the status 0.",
    .group = GROUP_RECORD,
    .options =
        (const struct cli_option[]){
            { "canonical", NULL, "print the policy as a tape would seal it", 0 },
            { "json", NULL, "print one JSON object", 0 },
            { 0 },
        },
    .min_words = 1,
    .max_words = 1,
    .run = run_check,
};
CLI_COMMAND(check_command);
