/*
 * A change as a part of a patch that `git apply` takes. What a patch cannot carry is named in a
 * line that starts with '#', which git passes over.
 */
#pragma once

#include "replay/changes.h"
#include "replay/contents.h"

enum patch_role {
    PATCH_HEADER,
    PATCH_NOTE,
    PATCH_HUNK,
    PATCH_SAME,
    PATCH_REMOVED,
    PATCH_ADDED,
    PATCH_DATA, /* of a binary patch, or the remark on a missing newline */
};

/* Gets raw bytes without the newline. Nonzero ends the patch and is its result. */
typedef int patch_line_fn(void *context, enum patch_role role, struct span line);

struct patch_options {
    bool binary;          /* carry binary and very large files too */
    bool renames;         /* write twins as one rename, at the new name */
    patch_line_fn *write; /* NULL only counts */
    void *context;
};

struct patch_result {
    enum contents_form form;
    uint64_t added, removed; /* lines */
    bool left_out;           /* content changed that the patch only names */
    bool redacted;           /* it has a placeholder where the file had a declared secret */
};

int patch_write(struct tape *t, const struct change *c, const struct patch_options *options,
                struct patch_result *out, struct error *err);
