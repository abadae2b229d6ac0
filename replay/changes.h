/* The paths that differ between two moments of a run. */
#pragma once

#include "base/strlist.h"
#include "store/tape.h"
#include "store/tree.h"

/* Which paths to take. A zeroed one takes all. */
struct selection {
    struct strlist paths;   /* absolute; each with all that is below it */
    struct strlist exclude; /* globs, as for path_matches */
};

bool selection_has(const struct selection *s, struct span path);
void selection_free(struct selection *s); /* also serves AUTO */

enum change_place {
    PLACE_WORKSPACE,
    PLACE_GIT, /* in a .git folder of the workspace, which no patch may touch */
    PLACE_OUTSIDE,
};

struct change {
    char *path;
    const struct tree_node *before; /* NULL for a created path */
    const struct tree_node *after;  /* NULL for a deleted one */
    enum change_place place;
    bool holds_changes; /* other changes lie below it */
    /* A deleted and a created path in one place that have the same content point at each other. */
    struct change *twin;
};

/* A zeroed list is empty. */
struct changes {
    struct change *items; /* sorted by path */
    size_t count;
    struct tree *from, *to; /* they own the nodes; `from` is NULL for the start */
};

/* From just after event `from_seq`, or 0 for the start, to just after `to_seq`. */
int changes_load(struct tape *t, uint64_t from_seq, uint64_t to_seq,
                 const struct selection *selection, struct changes *out, struct error *err);
void changes_free(struct changes *c); /* also serves AUTO */

const char *change_name(const struct change *c); /* created, modified, deleted */
const char *change_type_name(uint32_t mode);     /* file, folder, link, other */
/* Whether two files or links are known to hold the same. */
bool change_same_content(const struct tree_node *a, const struct tree_node *b);
