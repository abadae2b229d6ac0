/* sandtape tenant add, set and ls. */
#include <strings.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "broker/tenant_view.h"
#include "cli/command.h"
#include "cli/serve_state.h"
#include "cli/table.h"

#define DAY_NS (86400 * NS_PER_S)

static int read_amount(const char *text, bool is_size, bool may_be_none, int64_t *out,
                       struct error *err)
{
    uint64_t bytes = 0;

    *out = 0;
    if (may_be_none && strcasecmp(text, "none") == 0)
        return 0;
    int rc = is_size ? parse_size(text, &bytes, err) : parse_duration(text, out, err);

    if (is_size)
        *out = (int64_t)MIN(bytes, (uint64_t)INT64_MAX / 2);
    if (rc == 0 && (is_size ? *out == 0 : *out < NS_PER_MS || *out > 36500 * DAY_NS))
        return error_fail(err, ERANGE, "'%s' is out of range%s", text,
                          may_be_none ? "; `none` lifts the limit" : "");
    return rc;
}

static int read_flag(struct tenant *t, const struct cli_flag *flag, struct error *err)
{
    int rc = 0;

    if (strcmp(flag->name, "concurrency") == 0) {
        rc = parse_integer(flag->value, 1, 100000, &t->concurrency, err);
    } else if (strcmp(flag->name, "queue") == 0) {
        rc = parse_integer(flag->value, 1, 1000000, &t->queue, err);
    } else if (strcmp(flag->name, "cpu-budget") == 0) {
        rc = read_amount(flag->value, false, true, &t->cpu_budget_ms, err);
        t->cpu_budget_ms /= NS_PER_MS;
    } else if (strcmp(flag->name, "cpu-period") == 0) {
        rc = read_amount(flag->value, false, false, &t->cpu_period_ns, err);
    } else if (strcmp(flag->name, "storage") == 0) {
        rc = read_amount(flag->value, true, true, &t->storage_quota, err);
    } else {
        t->disabled = strcmp(flag->name, "disable") == 0;
    }
    return rc < 0 ? error_wrap(err, CLI_WRONG_USAGE, "--%s", flag->name) : 0;
}

static int put_with_flags(struct broker_db *db, struct tenant *t, const struct cli_args *args,
                          struct error *err)
{
    int rc = 0;

    for (size_t i = 0; i < args->flag_count && rc == 0; i++)
        rc = read_flag(t, &args->flags[i], err);
    return rc < 0 ? rc : tenant_put(db, t, err);
}

static int add(const struct cli_args *args, struct error *err)
{
    AUTO(serve_state_close) struct serve_state state = { 0 };
    struct tenant t = {
        .concurrency = 4, .queue = 100, .cpu_period_ns = DAY_NS, .storage_quota = INT64_C(10) << 30
    };
    const char *name = args->words[0];

    if (strchr(name, '@'))
        return cli_usage_error(err, "a tenant's name cannot have an '@'");
    if (account_check_name("tenant", name, err) < 0)
        return CLI_WRONG_USAGE;
    int rc = serve_state_open(&state, err);

    if (rc < 0 || (rc = tenant_find(state.db, name, &t, err)) < 0)
        return rc;
    if (rc > 0) {
        error_format(err, 0, "the tenant '%s' exists already", name);
        error_remedy(err, "`sandtape tenant set` changes it.");
        return -EEXIST;
    }
    snprintf(t.name, sizeof(t.name), "%s", name);
    return put_with_flags(state.db, &t, args, err);
}

static int set(const struct cli_args *args, struct error *err)
{
    AUTO(serve_state_close) struct serve_state state = { 0 };
    struct tenant t;

    if (args->flag_count == 0)
        return cli_usage_error(err, "give a flag that says what to change");
    int rc = serve_state_open(&state, err);

    if (rc < 0 || (rc = tenant_get(state.db, args->words[0], &t, err)) < 0)
        return rc;
    return put_with_flags(state.db, &t, args, err);
}

static void add_row(struct table *table, const struct tenant *t)
{
    table_addf(table, t->disabled ? COLOR_DIM : COLOR_NONE, "%s%s", t->name,
               t->disabled ? " (disabled)" : "");
    table_addf(table, COLOR_NONE, "%jd of %jd", (intmax_t)t->running, (intmax_t)t->concurrency);
    table_addf(table, COLOR_NONE, "%jd of %jd", (intmax_t)(t->awaiting + t->queued),
               (intmax_t)t->queue);
    table_addf(table, COLOR_NONE, "%s%s%s in %s",
               format_duration(t->period_cpu_ms * NS_PER_MS).text, t->cpu_budget_ms ? " of " : "",
               t->cpu_budget_ms ? format_duration(t->cpu_budget_ms * NS_PER_MS).text : "",
               format_duration(t->cpu_period_ns).text);
    table_addf(table, COLOR_NONE, "%s%s%s", format_size(t->storage_bytes).text,
               t->storage_quota ? " of " : "",
               t->storage_quota ? format_size(t->storage_quota).text : "");
}

static int list(const struct cli_args *args, struct error *err)
{
    static const struct table_column columns[] = {
        { .title = "TENANT" }, { .title = "RUNNING" }, { .title = "WAITING" },
        { .title = "CPU" },    { .title = "STORAGE" },
    };
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));
    AUTO(serve_state_close) struct serve_state state = { 0 };
    AUTO(tenant_list_free) struct tenant_list tenants = { 0 };
    int rc = serve_state_open(&state, err);

    if (rc < 0 || (rc = tenant_list(state.db, &tenants, err)) < 0)
        return rc;
    for (size_t i = 0; i < tenants.count; i++) {
        add_row(table, &tenants.items[i]);
        serve_print_json(args, tenant_view(&tenants.items[i]));
    }
    serve_print_table(args, table, tenants.count, "tenant add NAME");
    return 0;
}

static const struct cli_option limit_options[] = {
    { "concurrency", "N", "jobs at once; 4 at first", 0 },
    { "queue", "N", "jobs that may wait; 100 at first", 0 },
    { "cpu-budget", "TIME", "CPU time in each period, or none, as at first", 0 },
    { "cpu-period", "TIME", "how often the budget is renewed; 1d at first", 0 },
    { "storage", "SIZE", "space for inputs and tapes, or none; 10G at first", 0 },
    { "disable", NULL, "refuse its tokens, cancel its running jobs and start no more", 0 },
    { "enable", NULL, "undo that", 0 },
    { 0 },
};

static const struct cli_command add_command = {
    .name = "tenant add",
    .usage = "NAME [LIMITS]",
    .summary = "Add a tenant of the broker",
    .group = GROUP_SERVE,
    .options = limit_options,
    .min_words = 1,
    .max_words = 1,
    .run = add,
};
CLI_COMMAND(add_command);

static const struct cli_command set_command = {
    .name = "tenant set",
    .usage = "NAME LIMITS",
    .summary = "Change a tenant's limits, or disable it",
    .group = GROUP_SERVE,
    .options = limit_options,
    .min_words = 1,
    .max_words = 1,
    .run = set,
};
CLI_COMMAND(set_command);

static const struct cli_command list_command = {
    .name = "tenant ls",
    .usage = "[--json]",
    .summary = "List tenants, with what they use",
    .group = GROUP_SERVE,
    .options = serve_list_options,
    .run = list,
};
CLI_COMMAND(list_command);
