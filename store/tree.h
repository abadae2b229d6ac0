/*
 * The job's files as far as events tell: which names exist, what they hold, and what they held
 * before the run. The recorder and every reader of a tape build it from the same events, which
 * are untrusted. A path that no event mentioned is not in it.
 *
 * The recorder says what a path held before it changes that path, in a file.original event or an
 * event marked `original`; before a folder is renamed, it says so of all that is below it.
 */
#pragma once

#include <sys/stat.h>

#include "base/buf.h"
#include "base/cleanup.h"
#include "store/event.h"

/*
 * A longer path is left out, and walks go no further. Each folder on the way to a file is listed
 * with its whole path, so the cost of a chain of folders is the square of its depth.
 */
enum {
    TREE_MAX_PATH_BYTES = 16 << 10
};

struct tree;

/* One file, folder or link, whatever its names. */
struct tree_node {
    uint64_t id;                /* from 1, never reused within a tree */
    struct content_ref content; /* of a regular file */
    char *target;               /* of a symbolic link */
    int64_t mtime_ns;           /* the original's, or as set by the job since the last version */
    uint32_t links;             /* how many names it has */
    uint16_t mode;     /* st_mode; a folder known only as an ancestor has no permission bits */
    bool implied : 1;  /* such a folder */
    bool original : 1; /* it existed before the run */
    bool written : 1;  /* the run gave it content */
    bool has_content : 1;
    bool listed : 1; /* a folder whose entries are all known */
    bool linked : 1; /* an original with further names, which may yet turn up */
};

struct tree *tree_new(void);
void tree_free(struct tree *t);
DEFINE_DROP(tree_drop, struct tree *, tree_free)

/* Takes in the next event. Failed events, other kinds and senseless paths change nothing. */
void tree_apply(struct tree *t, const struct event *e);

/* Nodes are valid until the next tree_apply. NULL when the path is gone or unknown. */
const struct tree_node *tree_find(const struct tree *t, struct span path);
const struct tree_node *tree_find_id(const struct tree *t, uint64_t id);
/* What the path held before the run; NULL when nothing, or unknown. */
const struct tree_node *tree_find_original(const struct tree *t, struct span path);
/* Whether the events say nothing of this path, so that it is as it was before the run. */
bool tree_is_untouched(const struct tree *t, struct span path);
/* Whether this is a folder from before the run, which may hold names that no event mentioned. */
bool tree_has_unknown_entries(const struct tree *t, struct span path);
/* Appends a present name of the node; false when it has none left. */
bool tree_path_of(const struct tree *t, uint64_t id, struct buf *out);

/* A visitor returns 0 to go on; anything else ends the walk and is its result. */
typedef int tree_visit_fn(void *context, struct span path, const struct tree_node *node);

/* Every known name below `folder`, sorted, each folder before what it holds. */
int tree_walk(const struct tree *t, struct span folder, tree_visit_fn *visit, void *context);

/* `before` is NULL for a created path and `after` for a deleted one. */
typedef int tree_change_fn(void *context, struct span path, const struct tree_node *before,
                           const struct tree_node *after);

/* Every path, folders too, whose type, mode or content is not what it was, sorted bytewise. */
int tree_changes(const struct tree *t, tree_change_fn *visit, void *context);
