/* sandtape runtime add, grant, revoke, rm and ls. */
#include "broker/runtime.h"

#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "cli/serve_state.h"
#include "runner/policy/values.h"
#include "store/json.h"

#define DEFAULT_ARTIFACT_BYTES (64 << 20)

static int add_types(const char *text, struct strlist *types, struct error *err)
{
    AUTO(strlist_free) struct strlist words = { 0 };
    int rc = value_split(text, VALUE_WORDS, &words, err);

    for (size_t i = 0; i < words.count; i++)
        strlist_add(types, words.items[i] + strspn(words.items[i], "*."));
    return rc;
}

static int read_flag(struct runtime_options *o, struct strlist *tenants,
                     const struct cli_flag *flag, struct error *err)
{
    int rc = 0;

    if (strcmp(flag->name, "with") == 0)
        strlist_add(&o->run.files, flag->value);
    else if (strcmp(flag->name, "check-with") == 0)
        strlist_add(&o->check.files, flag->value);
    else if (strcmp(flag->name, "artifact") == 0)
        strlist_add(&o->artifacts, flag->value);
    else if (strcmp(flag->name, "artifact-types") == 0)
        rc = add_types(flag->value, &o->artifact_types, err);
    else if (strcmp(flag->name, "artifact-size") == 0)
        rc = parse_size(flag->value, &o->artifact_bytes, err);
    else if (strcmp(flag->name, "grant") == 0)
        rc = value_split(flag->value, VALUE_WORDS, tenants, err);
    return rc < 0 ? error_wrap(err, CLI_WRONG_USAGE, "--%s", flag->name) : 0;
}

static int define(const struct cli_args *args, struct strlist *tenants, json_t **out,
                  struct error *err)
{
    char *check[] = { "sh", "-c", (char *)cli_value(args, "check"), NULL };
    AUTO(runtime_options_free)
    struct runtime_options o = {
        .file = cli_value(args, "file"),
        .run = { .argv = args->words + 1, .policy = cli_value(args, "policy") },
        .check = { .argv = check[2] ? check : NULL, .policy = cli_value(args, "check-policy") },
        .approval = cli_has(args, "approval"),
        .boxes = cli_has(args, "boxes"),
        .artifact_bytes = DEFAULT_ARTIFACT_BYTES,
    };

    for (size_t i = 0; i < args->flag_count; i++)
        if (read_flag(&o, tenants, &args->flags[i], err) < 0)
            return CLI_WRONG_USAGE;
    if (account_check_name("runtime", args->words[0], err) < 0)
        return CLI_WRONG_USAGE;
    if (!o.file)
        return cli_usage_error(err, "--file must name the file that a job's code is put in");
    if (!o.check.argv && (o.check.policy || o.check.files.count))
        return cli_usage_error(err, "--check-with and --check-policy need --check");
    if (o.boxes && (o.approval || o.check.argv))
        return cli_usage_error(err, "--boxes would be a way around --approval and --check");
    if (check[2] && !check[2][strspn(check[2], " \t\n")])
        return cli_usage_error(err, "--check is empty, and would pass every job");
    return runtime_define(&o, out, err);
}

static int add(const struct cli_args *args, struct error *err)
{
    AUTO(serve_state_close) struct serve_state state = { 0 };
    AUTO(strlist_free) struct strlist tenants = { 0 };
    AUTO(json_drop) json_t *definition = NULL;
    struct tenant known;
    int rc = define(args, &tenants, &definition, err);

    if (rc == 0)
        rc = serve_state_open(&state, err);
    for (size_t i = 0; i < tenants.count && rc == 0; i++)
        rc = tenant_get(state.db, tenants.items[i], &known, err);
    if (rc == 0)
        rc = runtime_put(state.db, args->words[0], definition, err);
    for (size_t i = 0; i < tenants.count && rc == 0; i++)
        rc = runtime_grant(state.db, args->words[0], tenants.items[i], true, err);
    return rc;
}

static int set_grants(const struct cli_args *args, struct error *err)
{
    AUTO(serve_state_close) struct serve_state state = { 0 };
    bool granted = strcmp(args->command->name, "runtime grant") == 0;
    int rc = serve_state_open(&state, err);

    for (size_t i = 1; i < args->word_count && rc == 0; i++)
        rc = runtime_grant(state.db, args->words[0], args->words[i], granted, err);
    return rc;
}

static int remove_runtime(const struct cli_args *args, struct error *err)
{
    AUTO(serve_state_close) struct serve_state state = { 0 };
    int rc = serve_state_open(&state, err);

    return rc < 0 ? rc : runtime_remove(state.db, args->words[0], err);
}

static void add_row(struct table *table, const struct runtime_record *r)
{
    AUTO(buf_free) struct buf argv = { 0 };
    AUTO(buf_free) struct buf line = { 0 };

    json_get_list(json_object_get(r->definition, "run"), "argv", &argv);
    escape_argv(&line, buf_span(&argv));
    table_add(table, COLOR_NONE, span_of(r->name));
    table_addf(table, COLOR_DIM, "%.12s", r->sha256);
    table_addf(table, COLOR_NONE,
               json_is_true(json_object_get(r->definition, "approval")) ? "yes" : "no");
    table_addf(table, COLOR_NONE, json_object_get(r->definition, "check") ? "yes" : "no");
    table_add(table, COLOR_NONE, span_of(r->tenants ? r->tenants : "-"));
    table_add(table, COLOR_NONE, buf_span(&line));
}

static int list(const struct cli_args *args, struct error *err)
{
    static const struct table_column columns[] = {
        { .title = "RUNTIME" }, { .title = "SHA256" },  { .title = "APPROVAL" },
        { .title = "CHECK" },   { .title = "TENANTS" }, { .title = "COMMAND", .shrinks = true },
    };
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));
    AUTO(serve_state_close) struct serve_state state = { 0 };
    AUTO(runtime_list_free) struct runtime_list runtimes = { 0 };
    int rc = serve_state_open(&state, err);

    if (rc < 0 || (rc = runtime_list(state.db, NULL, NULL, &runtimes, err)) < 0)
        return rc;
    for (size_t i = 0; i < runtimes.count; i++) {
        const struct runtime_record *r = &runtimes.items[i];
        struct span rest = span_of(r->tenants), name;
        json_t *tenants = json_array();

        while (span_split(&rest, ',', &name))
            json_array_append_new(tenants, json_from_bytes(name));
        add_row(table, r);
        serve_print_json(args, json_pack("{ss ss so sO}", "name", r->name, "sha256", r->sha256,
                                         "tenants", tenants, "definition", r->definition));
    }
    serve_print_table(args, table, runtimes.count, "runtime add");
    return 0;
}

static const struct cli_option add_options[] = {
    { "file", "NAME", "what a job's code is called in its workspace", 0 },
    { "policy", "FILE", "what a job may do and use; by default no network, and 10 minutes", 0 },
    { "with", "FILE", "a further file for each job's workspace", 0 },
    { "artifact", "GLOB", "only such files are artifacts; by default all that a job writes", 0 },
    { "artifact-types", "LIST", "only these types, by name and content: json,csv,png", 0 },
    { "artifact-size", "SIZE", "the most that one may have; by default 64M", 0 },
    { "check", "COMMAND", "a shell line that accepts a job's result by exiting with 0", 0 },
    { "check-with", "FILE", "a file for the check's workspace, which no job sees", 0 },
    { "check-policy", "FILE", "what the check may do; by default no network, and 1 minute", 0 },
    { "approval", NULL, "a job starts only once another principal has approved it", 0 },
    { "boxes", NULL, "tenants may also make boxes with its policy, and run any command there", 0 },
    { "grant", "TENANTS", "let these tenants use it", 0 },
    { 0 },
};

static const struct cli_command add_command = {
    .name = "runtime add",
    .usage = "NAME --file NAME [FLAGS] -- COMMAND...",
    .summary = "Define, or replace, what the broker does with a job's code",
    .details = "Policies and files are copied in: add the runtime again after editing them.\n"
               "A check finds the job's inputs in inputs/, its artifacts in outputs/, and its\n"
               "output in the files stdout and stderr.\n"
               "\n"
               "Example:\n"
               "  sandtape runtime add reconcile --file main.py --policy offline.ini \\\n"
               "      --check 'python3 check.py' --check-with check.py --grant acme \\\n"
               "      -- python3 main.py\n",
    .group = GROUP_SERVE,
    .options = add_options,
    .min_words = 2,
    .max_words = -1,
    .run = add,
};
CLI_COMMAND(add_command);

static const struct cli_command grant_command = {
    .name = "runtime grant",
    .usage = "NAME TENANT...",
    .summary = "Let tenants use a runtime",
    .group = GROUP_SERVE,
    .min_words = 2,
    .max_words = -1,
    .run = set_grants,
};
CLI_COMMAND(grant_command);

static const struct cli_command revoke_command = {
    .name = "runtime revoke",
    .usage = "NAME TENANT...",
    .summary = "Take a runtime from tenants",
    .group = GROUP_SERVE,
    .min_words = 2,
    .max_words = -1,
    .run = set_grants,
};
CLI_COMMAND(revoke_command);

static const struct cli_command remove_command = {
    .name = "runtime rm",
    .usage = "NAME",
    .summary = "Remove a runtime",
    .group = GROUP_SERVE,
    .min_words = 1,
    .max_words = 1,
    .run = remove_runtime,
};
CLI_COMMAND(remove_command);

static const struct cli_command list_command = {
    .name = "runtime ls",
    .usage = "[--json]",
    .summary = "List runtimes",
    .group = GROUP_SERVE,
    .options = serve_list_options,
    .run = list,
};
CLI_COMMAND(list_command);
