/* What the `box` commands share. */
#pragma once

#include "cli/command.h"
#include "runner/box/box.h"

/* The store owner's own boxes. */
int box_caller_open(bool create, struct box_caller *out, struct error *err);
void box_caller_close(struct box_caller *caller); /* also serves AUTO */

typedef int box_action_fn(const struct box_caller *caller, const char *name, struct error *err);

/* Acts on each name that was typed, up to the first failure. */
int box_for_each(const struct cli_args *args, box_action_fn *act, struct error *err);
/* Runs a command with this process's streams, reports as `run` does, and returns its status. */
int box_run_command(const struct cli_args *args, char *const *argv, struct error *err);
/* Says how a `put` or `get` went: its citation, or with --json its result object. */
int box_report_copy(const struct cli_args *args, struct store *store,
                    const struct run_outcome *outcome, struct error *err);
/* The last name in a path, with or without slashes after it; "." for none. The caller frees it. */
char *box_last_name(const char *path);
