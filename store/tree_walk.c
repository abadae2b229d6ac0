/* Looks things up in a tree and walks it. Nothing recurses: a job chooses the depth. */
#include "base/mem.h"
#include "store/tree_private.h"

static const struct tree_node *node_of(const struct entry *entry)
{
    return entry && entry->inode ? &entry->inode->node : NULL;
}

const struct tree_node *tree_find(const struct tree *t, struct span path)
{
    return node_of(tree_entry_at(t->now, path));
}

const struct tree_node *tree_find_original(const struct tree *t, struct span path)
{
    return node_of(tree_entry_at(t->before, path));
}

static const struct inode *inode_by_id(const struct tree *t, uint64_t id)
{
    const struct inode *inode = id >= 1 && id <= t->inode_count ? t->inodes[id - 1] : NULL;

    return inode && inode->names ? inode : NULL;
}

const struct tree_node *tree_find_id(const struct tree *t, uint64_t id)
{
    const struct inode *inode = inode_by_id(t, id);

    return inode ? &inode->node : NULL;
}

bool tree_is_untouched(const struct tree *t, struct span path)
{
    const struct entry *at = t->now;
    struct span name;

    while (span_split(&path, '/', &name)) {
        if (name.len == 0)
            continue;
        if (!at->inode || at->inode->node.listed || !S_ISDIR(at->inode->node.mode))
            return false;
        at = entry_child(at, name);
        if (!at)
            return true;
    }
    return at->inode && at->inode->node.implied && !at->inode->node.listed;
}

bool tree_path_of(const struct tree *t, uint64_t id, struct buf *out)
{
    const struct inode *inode = inode_by_id(t, id);
    size_t len = 0;

    if (!inode)
        return false;
    for (const struct entry *at = inode->names; at->home; at = entry_parent(at))
        len += 1 + at->name_len;
    if (len == 0)
        buf_add_char(out, '/');
    char *end = buf_reserve(out, len) + len;

    for (const struct entry *at = inode->names; at->home; at = entry_parent(at)) {
        end -= at->name_len;
        memcpy(end, at->name, at->name_len);
        *--end = '/';
    }
    buf_resize(out, out->len + len);
    return true;
}

/*
 * A step is the address of an entry. A folder gives a second one, a byte further, that stands for
 * "name/", so that sorting the steps of each folder sorts whole paths bytewise.
 */
static bool descends(const char *step)
{
    return (uintptr_t)step & 1;
}

static const struct entry *named(const char *step)
{
    return (const struct entry *)(step - descends(step));
}

static int byte_at(const char *step, size_t index)
{
    if (index < named(step)->name_len)
        return (unsigned char)named(step)->name[index];
    return descends(step) && index == named(step)->name_len ? '/' : -1;
}

static int later_first(const void *left, const void *right)
{
    const char *a = *(const char *const *)left, *b = *(const char *const *)right;
    size_t shared = MIN(named(a)->name_len, named(b)->name_len);
    int order = memcmp(named(b)->name, named(a)->name, shared);

    return order ? order : byte_at(b, shared) - byte_at(a, shared);
}

/* One folder in both tries. */
struct level {
    const struct entry *before, *now;
    size_t path_len, first_step;
};

struct walk {
    struct level *levels;
    size_t depth;
    const char **steps;
    size_t step_count;
    struct buf path;
};

static void push_name(struct walk *w, const struct entry *entry, const struct entry *twin)
{
    *ARRAY_PUSH(w->steps, w->step_count) = (const char *)entry;
    if (entry_child_count(entry) || entry_child_count(twin))
        *ARRAY_PUSH(w->steps, w->step_count) = (const char *)entry + 1;
}

static void push_children(struct walk *w, const struct entry *before, const struct entry *now)
{
    size_t first = w->step_count;

    *ARRAY_PUSH(w->levels, w->depth) = (struct level){ before, now, w->path.len, first };
    for (const struct entry *child = NULL; (child = entry_next_child(now, child));)
        push_name(w, child, entry_child(before, entry_name(child)));
    for (const struct entry *child = NULL; (child = entry_next_child(before, child));)
        if (!entry_child(now, entry_name(child)))
            push_name(w, child, NULL);
    if (w->step_count > first)
        qsort(w->steps + first, w->step_count - first, sizeof(*w->steps), later_first);
}

static int take_step(struct walk *w, tree_change_fn *visit, void *context)
{
    const struct level *level = &w->levels[w->depth - 1];
    const char *step = w->steps[--w->step_count];
    const struct entry *entry = named(step);
    const struct entry *now = entry_parent(entry) == level->now ? entry : NULL;
    const struct entry *before = now ? entry_child(level->before, entry_name(now)) : entry;

    /* Renames can make a path longer than any that an event names. */
    if (level->path_len + 1 + entry->name_len > TREE_MAX_PATH_BYTES)
        return 0;
    buf_resize(&w->path, level->path_len);
    buf_add_char(&w->path, '/');
    buf_add_span(&w->path, entry_name(entry));
    if (!descends(step))
        return visit(context, buf_span(&w->path), node_of(before), node_of(now));
    push_children(w, before, now);
    return 0;
}

static int walk_both(const struct entry *before, const struct entry *now, struct span folder,
                     tree_change_fn *visit, void *context)
{
    struct walk w = { 0 };
    int rc = 0;

    buf_add(&w.path, folder.data, folder.len - span_ends(folder, "/"));
    push_children(&w, before, now);
    while (w.step_count && rc == 0) {
        if (w.step_count > w.levels[w.depth - 1].first_step)
            rc = take_step(&w, visit, context);
        else
            w.depth--;
    }
    free(w.levels);
    free(w.steps);
    buf_free(&w.path);
    return rc;
}

struct visitor {
    tree_visit_fn *name;
    tree_change_fn *change;
    void *context;
};

static int visit_name(void *context, struct span path, const struct tree_node *before,
                      const struct tree_node *after)
{
    const struct visitor *v = context;

    (void)before;
    return after ? v->name(v->context, path, after) : 0;
}

int tree_walk(const struct tree *t, struct span folder, tree_visit_fn *visit, void *context)
{
    struct visitor v = { .name = visit, .context = context };

    return walk_both(NULL, tree_entry_at(t->now, folder), folder, visit_name, &v);
}

static bool is_same(const struct tree_node *a, const struct tree_node *b)
{
    if (!a || !b)
        return a == b;
    if (S_ISDIR(a->mode) && S_ISDIR(b->mode))
        return a->implied || b->implied || a->mode == b->mode;
    if (a->mode != b->mode)
        return false;
    if (S_ISLNK(a->mode))
        return span_equal(span_of(a->target), span_of(b->target));
    if (a->has_content && b->has_content)
        return hash_equal(&a->content.sha256, &b->content.sha256);
    return !S_ISREG(a->mode) || (b->original && !b->written && a->mtime_ns == b->mtime_ns);
}

static int visit_change(void *context, struct span path, const struct tree_node *before,
                        const struct tree_node *after)
{
    const struct visitor *v = context;

    return is_same(before, after) ? 0 : v->change(v->context, path, before, after);
}

int tree_changes(const struct tree *t, tree_change_fn *visit, void *context)
{
    struct visitor v = { .change = visit, .context = context };

    return walk_both(t->before, t->now, span_of("/"), visit_change, &v);
}

bool tree_has_unknown_entries(const struct tree *t, struct span path)
{
    const struct entry *entry = tree_entry_at(t->now, path);

    return entry && entry->inode && S_ISDIR(entry->inode->node.mode) && !entry->inode->node.listed;
}
