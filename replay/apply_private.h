/* What the planning and the carrying out of an apply share. */
#pragma once

#include "base/map.h"
#include "replay/apply.h"

/* New files wait in a folder of this name and the run's ID, at the top of the workspace. */
#define APPLY_STAGE_PREFIX ".sandtape-apply-"

/* The private side of the item at the same index. */
struct apply_work {
    const struct tree_node *before, *after;
    struct stat host; /* as planning saw it; st_mode is 0 where there was nothing */
    bool in_place;    /* the host's file has the content, and no other name */
    char *source;     /* a file of the host that has content which the tape lacks, or NULL */
    char *remark;     /* owns the item's reason, where that is not constant */
};

struct apply {
    struct tape *tape;
    struct store *store;
    struct changes changes;
    struct apply_plan plan;
    struct apply_work *work;
    struct map indexes; /* path -> 1 + its index */
    struct map anchors; /* node id -> a name that the host already has for a file of several */
    char *workspace;
    char *stage_name;
    void (*progress)(void *context, uint64_t done, uint64_t total); /* may be NULL */
    void *context;
    int root_fd;
    bool force;
    bool resumed; /* an earlier apply of this run was interrupted */
};

/* Gives each item its state, from what the host holds. */
void apply_inspect(struct apply *a);
/* Fills `st`; returns 0, with st_mode 0 if nothing can be there, or a negative errno. */
int apply_stat(const struct apply *a, const char *path, struct stat *st);
/* The name under which an item waits in the stage. */
void apply_staged_name(const struct apply_item *item, char name[HASH_HEX_SIZE]);
