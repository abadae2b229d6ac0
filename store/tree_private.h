/* The tree's insides. A job may make millions of files, so each byte of these counts. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "store/tree.h"

struct inode {
    struct tree_node node;
    struct entry *names; /* linked by next_name */
};

/* A hash table, chained through `sibling`. A rename hands it to another entry as a whole. */
struct children {
    struct entry *owner;
    struct entry **buckets;
    size_t size, count;
};

/* What only a folder needs, or a file with several names. */
struct entry_extra {
    struct children *children; /* or NULL */
    struct entry *next_name, *previous_name;
};

struct entry {
    struct children *home; /* NULL for a root */
    struct entry *sibling;
    struct inode *inode;       /* NULL where an original is gone */
    struct entry_extra *extra; /* NULL until it is needed */
    uint32_t name_len;
    char name[];
};

struct tree {
    struct entry *now;
    struct entry *before;
    struct inode **inodes; /* by id - 1; NULL once it has no name */
    size_t inode_count;
    struct map linked; /* FIELD_INODE -> struct inode */
    struct arena arena;
};

static inline struct span entry_name(const struct entry *entry)
{
    return span_from(entry->name, entry->name_len);
}

static inline struct entry *entry_parent(const struct entry *entry)
{
    return entry->home ? entry->home->owner : NULL;
}

static inline struct children *entry_children(const struct entry *entry)
{
    return entry && entry->extra ? entry->extra->children : NULL;
}

static inline size_t entry_child_count(const struct entry *entry)
{
    return entry_children(entry) ? entry_children(entry)->count : 0;
}

struct entry *entry_new(struct tree *t, struct span name);
void entry_free(struct tree *t, struct entry *entry); /* it has no parent, inode or children */

/* NULL if there is none, or no `parent`. */
struct entry *entry_child(const struct entry *parent, struct span name);
struct entry *entry_make_child(struct tree *t, struct entry *parent, struct span name);
/* The entry at `path` below `root`, or NULL. */
struct entry *tree_entry_at(struct entry *root, struct span path);
/* The first child for a NULL `previous`, and NULL after the last. The order is arbitrary. */
struct entry *entry_next_child(const struct entry *parent, const struct entry *previous);
void entry_leave_parent(struct entry *entry);
/* Takes all children from `parent`, and puts them before `list`, linked by `sibling`. */
struct entry *entry_take_children(struct entry *parent, struct entry *list);
void entry_swap_children(struct tree *t, struct entry *a, struct entry *b);

void entry_bind(struct tree *t, struct entry *entry, struct inode *inode);
/* Takes the inode from its entry, without freeing it. */
struct inode *entry_unbind(struct entry *entry);
