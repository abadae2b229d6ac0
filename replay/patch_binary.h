/* Git's binary patch: blob names, and deflated content in base 85. For patch.c. */
#pragma once

#include "replay/patch.h"

enum {
    BLOB_NAME_SIZE = 41
};

/* The name that git gives this content; all zeros for NULL. */
int patch_blob_name(struct tape *t, const struct content_ref *ref, char name[BLOB_NAME_SIZE],
                    struct error *err);
/* A "literal" hunk with the blank line that ends it. NULL is empty content. */
int patch_literal(struct tape *t, const struct content_ref *ref,
                  const struct patch_options *options, struct error *err);
