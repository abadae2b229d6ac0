/* A run's summary for people. */
#pragma once

#include <stdio.h>

#include "cli/print.h"
#include "store/summary.h"

/*
 * The few lines that follow a run: its end, changes, denials, limits, gaps and citation. `applied`
 * says that the changes have reached the real workspace.
 */
void report_brief(FILE *out, const struct summary *s, bool applied);
/* The screen of `show`, but for the process tree. With `all`, lists are not shortened. */
void report_full(FILE *out, const struct summary *s, bool all);
/* Without `all`, a large tree is folded, keeping the branches in which something failed. */
void report_processes(FILE *out, const struct process_list *list, bool all);

/* "exit 0", "SIGSEGV", "timeout" and the like, and the colour for it. */
void report_status(struct buf *out, const struct run_end *end);
enum color report_status_color(const struct run_end *end);
