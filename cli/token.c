/* sandtape token create, revoke and ls. */
#include <strings.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "broker/tenant_view.h"
#include "cli/serve_state.h"
#include "store/json.h"

static int read_token(const struct cli_args *args, struct token *t, struct error *err)
{
    const char *role = cli_value(args, "role") ?: "run", *lifetime = cli_value(args, "expires");
    const char *principal = args->words[args->word_count - 1];

    while (t->role < ROLE_COUNT && strcasecmp(role_name(t->role), role) != 0)
        t->role++;
    if (t->role == ROLE_COUNT)
        return error_fail(err, EINVAL, "--role: '%s' is not read, run, approve or monitor", role);
    if (args->word_count != (t->role == ROLE_MONITOR ? 1 : 2))
        return error_fail(err, EINVAL,
                          t->role == ROLE_MONITOR ? "a monitor has no tenant: give only its name"
                                                  : "give a TENANT and a PRINCIPAL");
    if (lifetime && parse_duration(lifetime, &t->expires_ns, err) < 0)
        return error_wrap(err, EINVAL, "--expires");
    if (lifetime)
        t->expires_ns = MIN(t->expires_ns, INT64_MAX / 2) + clock_wall_ns();
    snprintf(t->principal, sizeof(t->principal), "%s", principal);
    return account_check_name("principal", principal, err);
}

static int create(const struct cli_args *args, struct error *err)
{
    AUTO(serve_state_close) struct serve_state state = { 0 };
    char secret[TOKEN_SECRET_SIZE];
    struct tenant tenant = { 0 };
    struct token t = { 0 };

    if (read_token(args, &t, err) < 0)
        return CLI_WRONG_USAGE;
    int rc = serve_state_open(&state, err);

    if (rc == 0 && t.role != ROLE_MONITOR)
        rc = tenant_get(state.db, args->words[0], &tenant, err);
    memcpy(t.tenant, tenant.name, NAME_SIZE);
    if (rc < 0 || (rc = token_create(state.db, &t, secret, err)) < 0)
        return rc;
    json_t *view = token_view(&t);

    json_set_bytes(view, "token", span_of(secret));
    serve_print_json(args, view);
    if (cli_has(args, "json"))
        return 0;
    puts(secret);
    if (print_is_terminal(stdout))
        fprintf(stderr, "It is shown only this once. `sandtape token revoke %s` ends it.\n", t.id);
    return 0;
}

static int revoke_token(const struct cli_args *args, struct error *err)
{
    AUTO(serve_state_close) struct serve_state state = { 0 };
    const char *word = args->words[0];
    /* A whole token, as found where it leaked, starts with its ID. */
    AUTO(mem_drop)
    char *id = span_starts(span_of(word), TOKEN_PREFIX)
                   ? mem_printf("%.*s", TOKEN_ID_SIZE - 1, word + strlen(TOKEN_PREFIX))
                   : mem_strdup(word);
    int rc = serve_state_open(&state, err);

    return rc < 0 ? rc : token_revoke(state.db, id, err);
}

static void add_row(struct table *table, const struct token *t)
{
    table_add(table, COLOR_NONE, span_of(t->id));
    table_add(table, COLOR_NONE, span_of(t->tenant[0] ? t->tenant : "-"));
    table_add(table, COLOR_NONE, span_of(t->principal));
    table_add(table, COLOR_NONE, span_of(role_name(t->role)));
    table_addf(table, COLOR_DIM, "%.10s", format_date(t->created_ns).text);
    if (t->revoked_ns)
        table_addf(table, COLOR_RED, "revoked %.16s", format_date(t->revoked_ns).text);
    else if (t->expires_ns && t->expires_ns <= clock_wall_ns())
        table_addf(table, COLOR_RED, "expired %.16s", format_date(t->expires_ns).text);
    else if (t->expires_ns)
        table_addf(table, COLOR_GREEN, "valid until %.16s", format_date(t->expires_ns).text);
    else
        table_addf(table, COLOR_GREEN, "valid");
}

static int list(const struct cli_args *args, struct error *err)
{
    static const struct table_column columns[] = {
        { .title = "ID" },   { .title = "TENANT" },  { .title = "PRINCIPAL" },
        { .title = "ROLE" }, { .title = "CREATED" }, { .title = "STATE" },
    };
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));
    AUTO(serve_state_close) struct serve_state state = { 0 };
    AUTO(token_list_free) struct token_list tokens = { 0 };
    int rc = serve_state_open(&state, err);

    if (rc < 0 || (rc = token_list(state.db, &tokens, err)) < 0)
        return rc;
    for (size_t i = 0; i < tokens.count; i++) {
        add_row(table, &tokens.items[i]);
        serve_print_json(args, token_view(&tokens.items[i]));
    }
    serve_print_table(args, table, tokens.count, "token create TENANT PRINCIPAL");
    return 0;
}

static const struct cli_option create_options[] = {
    { "role", "ROLE", "read, run (the default), approve or monitor", 0 },
    { "expires", "TIME", "how long it lasts, as in 90d; by default until it is revoked", 0 },
    { "json", NULL, "print an object, with the secret in `token`", 0 },
    { 0 },
};

static const struct cli_command create_command = {
    .name = "token create",
    .usage = "TENANT PRINCIPAL [--role ROLE]",
    .summary = "Print a new bearer token for the broker",
    .details = "Only its hash is kept. Its jobs are sealed as run by TENANT/PRINCIPAL.\n"
               "\n"
               "  read      sees the tenant's jobs, inputs and results\n"
               "  run       also uploads, submits and cancels\n"
               "  approve   also decides on jobs that other principals submitted\n"
               "  monitor   takes no TENANT, and sees only the metrics, of all\n",
    .group = GROUP_SERVE,
    .options = create_options,
    .min_words = 1,
    .max_words = 2,
    .run = create,
};
CLI_COMMAND(create_command);

static const struct cli_command revoke_command = {
    .name = "token revoke",
    .usage = "ID",
    .summary = "End a token at once",
    .group = GROUP_SERVE,
    .min_words = 1,
    .max_words = 1,
    .run = revoke_token,
};
CLI_COMMAND(revoke_command);

static const struct cli_command list_command = {
    .name = "token ls",
    .usage = "[--json]",
    .summary = "List tokens",
    .group = GROUP_SERVE,
    .options = serve_list_options,
    .run = list,
};
CLI_COMMAND(list_command);
