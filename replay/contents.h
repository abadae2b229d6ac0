/* Stored content put to use: written to a descriptor, or set against other content. */
#pragma once

#include "base/diff.h"
#include "store/tape.h"

/* With `sparse`, `fd` is a new regular file and runs of zeros become holes. */
int contents_write(struct tape *t, const struct content_ref *ref, int fd, bool sparse,
                   struct error *err);
/* As tape_content, but holes come as zeros, and no piece is longer than 64 KiB. */
int contents_stream(struct tape *t, const struct content_ref *ref, tape_piece_fn *piece,
                    void *context, struct error *err);

enum contents_form {
    CONTENTS_TEXT,
    CONTENTS_BINARY,
    CONTENTS_TOO_LARGE, /* text beyond the limits of base/diff.h */
    CONTENTS_ABSENT,    /* only the hash was kept, or it was erased */
};

/* Says what the content is, and appends it to `out` if it is text. A NULL `ref` is empty text. */
int contents_load_text(struct tape *t, const struct content_ref *ref, struct buf *out,
                       enum contents_form *form, struct error *err);

/* Compares any two contents; NULL is an empty file. Visits lines only if `*form` is text. */
int contents_diff(struct tape *t, const struct content_ref *before, const struct content_ref *after,
                  diff_line_fn *visit, void *context, enum contents_form *form, struct error *err);

/* Empty content needs no storage: it can always be had. */
bool contents_is_empty(const struct content_ref *ref);
/* The size and hash of the rest of a real file. Returns 0 or a negative errno. */
int contents_hash_file(int fd, struct content_ref *out);
/* The same, while copying it to a new file with its runs of zeros as holes. */
int contents_copy_file(int fd, int copy_fd, struct content_ref *out);
/* Why the bytes cannot be had, as "only its hash was kept"; NULL when they can. */
const char *contents_absence(struct tape *t, const struct content_ref *ref);
