/* The first place at which two contents part, as a line from each. */
#pragma once

#include "base/buf.h"

/* A zeroed one is empty. The text is raw, and masked. */
struct excerpt {
    size_t offset;
    char where[48]; /* "line 3", or for binary content "byte 1,024" */
    struct buf sides[2];
};

/* False if the two are equal. */
bool excerpt_find(struct span a, struct span b, struct excerpt *out);
void excerpt_free(struct excerpt *x); /* also serves AUTO */

/* Whether both hold the same lines, each as often, in whatever order. */
bool excerpt_same_lines(struct span a, struct span b);
/* The same for single bytes. */
bool excerpt_same_bytes(struct span a, struct span b);
