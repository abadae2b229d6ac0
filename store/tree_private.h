/* The tree's insides, shared by the file that changes it and the file that walks it. */
#pragma once

#include "base/map.h"
#include "store/tree.h"

struct inode {
    struct tree_node node;
    bool listed;         /* a folder whose entries are all known */
    bool linked;         /* an original with further names, which may yet turn up */
    struct entry *names; /* linked by next_name */
};

struct entry {
    struct entry *parent;
    struct inode *inode; /* NULL where an original is gone */
    struct entry *next_name, *previous_name;
    struct map children; /* name -> struct entry */
    size_t name_len;
    char name[];
};

struct tree {
    struct entry *now;
    struct entry *before;
    struct inode **inodes; /* by id - 1; NULL once it has no name */
    size_t inode_count;
    struct map linked; /* FIELD_INODE -> struct inode */
};

/* The entry at `path` below `root`, or NULL. */
struct entry *tree_entry_at(struct entry *root, struct span path);
