/* A name in a tree, and its ties to its folder and its inode. */
#include "base/mem.h"
#include "store/tree_private.h"

enum {
    MAX_LOAD = 2 /* children for each bucket */
};

struct entry *entry_new(struct tree *t, struct span name)
{
    struct entry *entry = arena_take(&t->arena, offsetof(struct entry, name) + name.len);

    entry->name_len = (uint32_t)name.len;
    memcpy(entry->name, name.data, name.len);
    return entry;
}

void entry_free(struct tree *t, struct entry *entry)
{
    if (entry_children(entry))
        arena_give(&t->arena, entry_children(entry), sizeof(struct children));
    if (entry->extra)
        arena_give(&t->arena, entry->extra, sizeof(*entry->extra));
    arena_give(&t->arena, entry, offsetof(struct entry, name) + entry->name_len);
}

static struct entry_extra *extra_of(struct tree *t, struct entry *entry)
{
    if (!entry->extra)
        entry->extra = arena_take(&t->arena, sizeof(*entry->extra));
    return entry->extra;
}

static struct children *children_of(struct tree *t, struct entry *entry)
{
    if (!extra_of(t, entry)->children) {
        entry->extra->children = arena_take(&t->arena, sizeof(struct children));
        entry->extra->children->owner = entry;
    }
    return entry->extra->children;
}

static struct entry **bucket_of(const struct children *c, struct span name)
{
    return &c->buckets[map_hash(name) & (c->size - 1)];
}

struct entry *entry_child(const struct entry *parent, struct span name)
{
    struct entry *at = entry_child_count(parent) ? *bucket_of(entry_children(parent), name) : NULL;

    while (at && !span_equal(entry_name(at), name))
        at = at->sibling;
    return at;
}

struct entry *tree_entry_at(struct entry *root, struct span path)
{
    struct span name;

    if (!span_starts(path, "/"))
        return NULL;
    while (root && span_split(&path, '/', &name))
        if (name.len)
            root = entry_child(root, name);
    return root;
}

struct entry *entry_take_children(struct entry *parent, struct entry *list)
{
    if (!entry_children(parent))
        return list;
    struct children *c = entry_children(parent);

    for (size_t i = 0; i < c->size; i++) {
        for (struct entry *at = c->buckets[i], *next; at; at = next) {
            next = at->sibling;
            at->sibling = list;
            list = at;
        }
    }
    free(c->buckets);
    *c = (struct children){ .owner = parent };
    return list;
}

static void insert(struct children *c, struct entry *child)
{
    struct entry **bucket = bucket_of(c, entry_name(child));

    child->sibling = *bucket;
    *bucket = child;
    c->count++;
}

static void resize(struct entry *parent, size_t size)
{
    struct children *c = entry_children(parent);
    struct entry *list = entry_take_children(parent, NULL);

    c->size = size;
    c->buckets = mem_alloc(size * sizeof(struct entry *));
    for (struct entry *next; list; list = next) {
        next = list->sibling;
        insert(c, list);
    }
}

struct entry *entry_make_child(struct tree *t, struct entry *parent, struct span name)
{
    struct entry *child = entry_child(parent, name);
    struct children *c = children_of(t, parent);

    if (child)
        return child;
    if (c->count >= MAX_LOAD * c->size)
        resize(parent, MAX(2 * c->size, 2));
    child = entry_new(t, name);
    child->home = c;
    insert(c, child);
    return child;
}

struct entry *entry_next_child(const struct entry *parent, const struct entry *previous)
{
    if (!entry_child_count(parent))
        return NULL;
    if (previous && previous->sibling)
        return previous->sibling;
    const struct children *c = entry_children(parent);
    struct entry **bucket = previous ? bucket_of(c, entry_name(previous)) + 1 : c->buckets;

    for (; bucket < c->buckets + c->size; bucket++)
        if (*bucket)
            return *bucket;
    return NULL;
}

void entry_leave_parent(struct entry *entry)
{
    struct children *c = entry->home;
    struct entry **link = bucket_of(c, entry_name(entry));

    while (*link != entry)
        link = &(*link)->sibling;
    *link = entry->sibling;
    /* Going through a folder must cost what it holds, and not what it once held. */
    if (--c->count < c->size / 8)
        resize(c->owner, c->size / 4);
}

void entry_swap_children(struct tree *t, struct entry *a, struct entry *b)
{
    if (!entry_children(a) && !entry_children(b))
        return;
    struct children *of_a = children_of(t, a), *of_b = children_of(t, b);

    a->extra->children = of_b;
    b->extra->children = of_a;
    of_a->owner = b;
    of_b->owner = a;
}

void entry_bind(struct tree *t, struct entry *entry, struct inode *inode)
{
    entry->inode = inode;
    if (inode->names) {
        extra_of(t, entry)->next_name = inode->names;
        extra_of(t, inode->names)->previous_name = entry;
    }
    inode->names = entry;
    inode->node.links++;
}

struct inode *entry_unbind(struct entry *entry)
{
    struct inode *inode = TAKE(entry->inode);
    struct entry *next = entry->extra ? TAKE(entry->extra->next_name) : NULL;
    struct entry *previous = entry->extra ? TAKE(entry->extra->previous_name) : NULL;

    if (!inode)
        return NULL;
    if (previous)
        previous->extra->next_name = next;
    else
        inode->names = next;
    if (next)
        next->extra->previous_name = previous;
    inode->node.links--;
    return inode;
}
