/* sandtape trust: whose seals this store accepts, and its own key. */
#include "store/ledger/trust.h"
#include "base/mem.h"
#include "base/path.h"
#include "cli/review.h"
#include "cli/table.h"
#include "store/json.h"

static int run_list(const struct cli_args *args, struct error *err)
{
    static const struct table_column columns[] = {
        { .title = "ROLE" },
        { .title = "NAME" },
        { .title = "SINCE" },
        { .title = "KEY", .shrinks = true },
    };
    AUTO(store_drop) struct store *store = NULL;
    AUTO(trust_list_free) struct trust_list list = { 0 };
    AUTO(table_drop) struct table *table = table_new(columns, COUNT_OF(columns));
    char hex[2 * KEY_BYTES + 1];

    if (args->word_count)
        return cli_usage_error(err, "'%s' is not one of list, add, remove, key and rotate",
                               args->words[0]);
    int rc = store_open(false, &store, err);

    if (rc < 0 || (rc = trust_load(store, &list, err)) < 0)
        return rc;
    for (const struct trusted_key *k = list.items; k < list.items + list.count; k++) {
        AUTO(json_drop)
        json_t *json = json_pack("{ss ss ss ss?}", "key", hex_encode(&k->key, KEY_BYTES, hex),
                                 "role", trust_role_name(k->role), "name", k->name, "since",
                                 *k->since ? k->since : NULL);

        if (cli_has(args, "json"))
            print_json(json, false);
        table_add(table, k->role == TRUST_CURRENT ? COLOR_GREEN : COLOR_NONE,
                  span_of(trust_role_name(k->role)));
        table_add(table, COLOR_NONE, span_of(k->name));
        table_addf(table, COLOR_DIM, "%.10s", k->since);
        table_add(table, COLOR_NONE, span_of(hex));
    }
    if (!cli_has(args, "json") && list.count)
        table_print(table, stdout, 0);
    else if (!cli_has(args, "json"))
        puts("No keys yet: the store makes its own at the first run.");
    return 0;
}

static int say(const char *what, const struct public_key *key)
{
    char hex[2 * KEY_BYTES + 1];

    printf("%s %s\n", what, hex_encode(key, KEY_BYTES, hex));
    return 0;
}

static int run_add(const struct cli_args *args, struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    const char *name = cli_value(args, "name") ?: path_name(span_of(args->words[0])).data;
    struct public_key key;
    int rc = public_key_read(args->words[0], &key, err);

    if (rc < 0 || (rc = store_open(true, &store, err)) < 0 ||
        (rc = trust_add(store, &key, name, err)) < 0)
        return rc;
    return say("Now trusting", &key);
}

static int run_remove(const struct cli_args *args, struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    struct public_key key;
    int rc = store_open(true, &store, err);

    if (rc < 0 || (rc = trust_remove(store, args->words[0], &key, err)) < 0)
        return rc;
    return say("No longer trusting", &key);
}

static int run_key(const struct cli_args *args, struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    AUTO(key_drop) struct key *key = NULL;
    AUTO(buf_free) struct buf pem = { 0 };
    int rc = store_open(true, &store, err);

    (void)args;
    if (rc < 0 || (rc = key_open(store, &key, err)) < 0)
        return rc;
    public_key_pem(key_public(key), &pem);
    fputs(buf_text(&pem), stdout);
    return 0;
}

static int run_rotate(const struct cli_args *args, struct error *err)
{
    AUTO(store_drop) struct store *store = NULL;
    struct public_key retired, current;
    int rc = store_open(true, &store, err);

    (void)args;
    if (rc < 0 || (rc = trust_rotate(store, &retired, &current, err)) < 0)
        return rc;
    say("Retired", &retired);
    say("Current", &current);
    puts("Give `sandtape trust key` to those who verify your tapes, and take a new checkpoint.");
    return 0;
}

static const struct cli_option list_options[] = {
    { "json", NULL, "print a line of JSON for each key", 0 }, { 0 }
};

static const struct cli_command list = {
    .name = "trust",
    .usage = "[list] [--json]",
    .summary = "List the keys whose seals this store accepts",
    .details = "Also: `trust add KEY`, `trust remove NAME`, `trust key` and `trust rotate`.",
    .group = GROUP_REVIEW,
    .options = list_options,
    .max_words = -1,
    .run = run_list,
};
CLI_COMMAND(list);

static const struct cli_command list_by_name = {
    .name = "trust list",
    .usage = "[--json]",
    .summary = "List the keys whose seals this store accepts",
    .group = GROUP_HIDDEN,
    .options = list_options,
    .run = run_list,
};
CLI_COMMAND(list_by_name);

static const struct cli_command add = {
    .name = "trust add",
    .usage = "KEY [--name NAME]",
    .summary = "Accept the seals of another store",
    .details =
        "KEY is a PEM file, such as the output of `sandtape trust key` there, or 64 hex digits.",
    .group = GROUP_REVIEW,
    .options =
        (const struct cli_option[]){
            { "name", "NAME", "what to call the signer (default: the file's name)", 0 }, { 0 } },
    .min_words = 1,
    .max_words = 1,
    .run = run_add,
};
CLI_COMMAND(add);

static const struct cli_command remove_signer = {
    .name = "trust remove",
    .usage = "NAME|KEY",
    .summary = "Stop accepting a signer's seals",
    .details = "Tapes that it signed stay, and verify as intact but not trusted.",
    .group = GROUP_REVIEW,
    .min_words = 1,
    .max_words = 1,
    .run = run_remove,
};
CLI_COMMAND(remove_signer);

static const struct cli_command show_key = {
    .name = "trust key",
    .usage = "",
    .summary = "Print this store's public key, as PEM",
    .group = GROUP_REVIEW,
    .run = run_key,
};
CLI_COMMAND(show_key);

static const struct cli_command rotate = {
    .name = "trust rotate",
    .usage = "",
    .summary = "Replace this store's signing key",
    .details = "The old private key is deleted. Its tapes and checkpoints stay valid.",
    .group = GROUP_REVIEW,
    .run = run_rotate,
};
CLI_COMMAND(rotate);
