/* The broker's state, for the commands with which an operator changes it. */
#pragma once

#include "cli/command.h"
#include "cli/table.h"
#include "store/broker/accounts.h"

struct serve_state {
    struct store *store;
    struct broker_db *db;
};

int serve_state_open(struct serve_state *out, struct error *err);
void serve_state_close(struct serve_state *s); /* accepts a zeroed one; also serves AUTO */

/* A list prints each item with the first, which takes it, and then calls the second. */
extern const struct cli_option serve_list_options[];
void serve_print_json(const struct cli_args *args, json_t *item);
/* `adding` is the command to suggest when there is nothing to list. */
void serve_print_table(const struct cli_args *args, const struct table *table, size_t rows,
                       const char *adding);
