/* Lines of text beside a column of labels. The text is untrusted: it is masked and escaped here. */
#pragma once

#include "cli/print.h"

/* Start from { .out = FILE }. */
struct sheet {
    FILE *out;
    const char *label; /* goes beside the next line */
};

/* A sentence, which is wrapped to fit a terminal. */
PRINTF_LIKE(3, 4) void sheet_line(struct sheet *s, enum color color, const char *fmt, ...);
/* An item of a list, which is cut to fit; `note` follows it, dimmed, and may be NULL. */
void sheet_item(struct sheet *s, enum color color, const char *text, const char *note);

/* "1 file", "2,000 files". */
struct counted {
    char text[80];
};

struct counted counted(uint64_t count, const char *one, const char *many);
