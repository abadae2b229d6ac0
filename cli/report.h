/* A run's summary for people. */
#pragma once

#include <stdio.h>

#include "store/summary.h"

/* The few lines that follow a run: its end, changes, denials, limits, gaps and citation. */
void report_brief(FILE *out, const struct summary *s);
/* The screen of `show`, but for the process tree. With `all`, no list is shortened. */
void report_full(FILE *out, const struct summary *s, bool all);
