/* The line-by-line difference of two byte strings, by libgit2, which is loaded on first use. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/span.h"

enum {
    DIFF_CONTEXT_LINES = 3,
    DIFF_MAX_BYTES = 64 << 20,    /* of each side */
    DIFF_MAX_LINES = 1000 * 1000, /* likewise, unless the other is empty */
    DIFF_SNIFF_BYTES = 8000,      /* what diff_is_binary looks at */
};

/* Each kind is the character that starts its line in a patch. */
enum diff_kind {
    DIFF_HUNK = '@', /* the text is the whole "@@ -1,2 +1,3 @@" line */
    DIFF_SAME = ' ',
    DIFF_REMOVED = '-',
    DIFF_ADDED = '+',
};

struct diff_line {
    enum diff_kind kind;
    struct span text;       /* raw bytes without the newline, valid during the call */
    bool unterminated;      /* the last line of a file that does not end in a newline */
    uint32_t before_number; /* from 1; 0 when the line is not on that side */
    uint32_t after_number;
};

/* Returns 0 to go on; anything else ends the comparison and is its result. */
typedef int diff_line_fn(void *context, const struct diff_line *line);

/* Git's rule: a NUL near the start. */
bool diff_is_binary(struct span content);

/* The search takes about 100 bytes for each line, however short. */
bool diff_has_too_many_lines(struct span before, struct span after);

/* Treats both sides as text. Visits nothing when they are equal; -EFBIG past either limit. */
int diff_lines(struct span before, struct span after, unsigned context_lines, diff_line_fn *visit,
               void *context, struct error *err);
