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
/* Prints a run's result object with --json, and otherwise its summary. */
int box_report(const struct cli_args *args, struct store *store, const char *id, struct error *err);
