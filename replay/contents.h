/* Stored content put to use: written to a descriptor, or set against other content. */
#pragma once

#include "base/diff.h"
#include "store/tape.h"

/* With `sparse`, `fd` is a new regular file and runs of zeros become holes. */
int contents_write(struct tape *t, const struct content_ref *ref, int fd, bool sparse,
                   struct error *err);

enum contents_form {
    CONTENTS_TEXT,
    CONTENTS_BINARY,
    CONTENTS_TOO_LARGE, /* text beyond DIFF_MAX_BYTES */
    CONTENTS_ABSENT,    /* only the hash was kept, or it was erased */
};

/* Says what the content is, and appends it to `out` if it is text. A NULL `ref` is empty text. */
int contents_load_text(struct tape *t, const struct content_ref *ref, struct buf *out,
                       enum contents_form *form, struct error *err);

/* Compares any two contents; NULL is an empty file. Visits lines only if `*form` is text. */
int contents_diff(struct tape *t, const struct content_ref *before, const struct content_ref *after,
                  diff_line_fn *visit, void *context, enum contents_form *form, struct error *err);
