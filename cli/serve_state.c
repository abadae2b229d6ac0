/* Opens the store and the broker's state in it. */
#include "cli/serve_state.h"

int serve_state_open(struct serve_state *out, struct error *err)
{
    int rc = store_open(true, &out->store, err);

    return rc < 0 ? rc : broker_db_open(out->store, &out->db, err);
}

void serve_state_close(struct serve_state *s)
{
    broker_db_free(s->db);
    store_free(s->store);
}

const struct cli_option serve_list_options[] = {
    { "json", NULL, "one object a line", 0 },
    { 0 },
};

void serve_print_json(const struct cli_args *args, json_t *item)
{
    if (cli_has(args, "json"))
        print_json(item, false);
    json_decref(item);
}

void serve_print_table(const struct cli_args *args, const struct table *table, size_t rows,
                       const char *adding)
{
    if (cli_has(args, "json"))
        return;
    if (rows)
        table_print(table, stdout, 0);
    else
        printf("There is none yet; `sandtape %s` makes one.\n", adding);
}
