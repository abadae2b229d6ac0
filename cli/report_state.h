/* What the parts of report.h share. */
#pragma once

#include "cli/report.h"
#include "cli/sheet.h"

enum {
    SHORT_LIST = 5
};

struct report {
    struct sheet sheet;
    const struct summary *s;
    const struct run_start *start;
    const struct run_end *end;
    bool all;
};

/* How many of a list to show: a line that says "1 more" might as well be that one. */
size_t report_shown(const struct report *r, size_t count, size_t most);
/* Names the command that shows what was left out, if anything was. */
void report_more(struct report *r, uint64_t hidden, const char *command, const char *flags);
void report_add_part(struct buf *list, const char *text); /* after a comma, if need be */

void report_network(struct report *r);
void report_denials(struct report *r);
