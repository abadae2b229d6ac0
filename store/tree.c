/*
 * Applies events to two tries of names: the files as they are, and as they were. Events are
 * untrusted, so nothing recurses and a path that makes no sense is ignored.
 */
#include "store/tree.h"

#include "base/mem.h"
#include "base/path.h"
#include "store/tree_private.h"

static struct inode *inode_new(struct tree *t, uint32_t mode)
{
    struct inode *inode = arena_take(&t->arena, sizeof(*inode));

    *ARRAY_PUSH(t->inodes, t->inode_count) = inode;
    inode->node.id = t->inode_count;
    inode->node.mode = mode;
    return inode;
}

static void inode_free(struct tree *t, struct inode *inode)
{
    t->inodes[inode->node.id - 1] = NULL;
    free(inode->node.target);
    arena_give(&t->arena, inode, sizeof(*inode));
}

static void drop_name(struct tree *t, struct entry *entry)
{
    struct inode *inode = entry_unbind(entry);

    if (inode && inode->node.links == 0 && !inode->node.linked)
        inode_free(t, inode);
}

/* Leaves `top` in place, with no inode and nothing below it. */
static void clear_entry(struct tree *t, struct entry *top)
{
    drop_name(t, top);
    for (struct entry *at = entry_take_children(top, NULL), *next; at; at = next) {
        next = entry_take_children(at, at->sibling);
        drop_name(t, at);
        entry_free(t, at);
    }
}

static struct inode *implied_folder(struct tree *t, bool original)
{
    struct inode *inode = inode_new(t, S_IFDIR);

    inode->node.implied = true;
    inode->node.original = original;
    inode->node.listed = !original;
    return inode;
}

struct tree *tree_new(void)
{
    struct tree *t = mem_alloc(sizeof(*t));

    t->now = entry_new(t, span_of(""));
    t->before = entry_new(t, span_of(""));
    entry_bind(t, t->now, implied_folder(t, true));
    entry_bind(t, t->before, implied_folder(t, true));
    return t;
}

void tree_free(struct tree *t)
{
    if (!t)
        return;
    clear_entry(t, t->now);
    clear_entry(t, t->before);
    for (struct map_iter it = { 0 }; map_next(&t->linked, &it);)
        inode_free(t, it.value);
    map_clear(&t->linked, NULL);
    entry_free(t, t->now);
    entry_free(t, t->before);
    arena_free(&t->arena);
    free(t->inodes);
    free(t);
}

/* Absolute, below the root, and without empty, "." or ".." names. */
static bool is_sensible(struct span path)
{
    struct span name;

    if (path.len > TREE_MAX_PATH_BYTES || !span_starts(path, "/") || span_ends(path, "/") ||
        memchr(path.data, '\0', path.len))
        return false;
    span_take(&path, 1, &name);
    while (span_split(&path, '/', &name))
        if (name.len == 0 || span_is(name, ".") || span_is(name, ".."))
            return false;
    return true;
}

static bool is_folder(const struct entry *entry)
{
    return entry->inode && S_ISDIR(entry->inode->node.mode);
}

/* The entry for `path`, made if need be, with every ancestor a folder. */
static struct entry *reach(struct tree *t, struct span path)
{
    struct entry *at = t->now, *was = t->before;
    struct span name;

    while (span_split(&path, '/', &name)) {
        if (name.len == 0)
            continue;
        bool unheard_of = !at->inode->node.listed && !entry_child(at, name);

        if (at->inode->node.listed)
            was = NULL;
        at = entry_make_child(t, at, name);
        if (path.len == 0)
            break;
        if (was)
            was = unheard_of ? entry_make_child(t, was, name) : entry_child(was, name);
        if (unheard_of && was && !was->inode)
            entry_bind(t, was, implied_folder(t, true));
        if (!is_folder(at)) {
            clear_entry(t, at);
            entry_bind(t, at, implied_folder(t, unheard_of && was));
        }
    }
    return at;
}

static struct inode *replace(struct tree *t, struct span path, uint32_t mode)
{
    struct entry *entry = reach(t, path);

    clear_entry(t, entry);
    entry_bind(t, entry, inode_new(t, mode));
    entry->inode->node.listed = true;
    return entry->inode;
}

/* An empty entry stays only where it hides an original. */
static void remove_entry(struct tree *t, struct entry *entry, struct span path)
{
    clear_entry(t, entry);
    if (entry_parent(entry)->inode->node.listed || !tree_entry_at(t->before, path)) {
        entry_leave_parent(entry);
        entry_free(t, entry);
    }
}

static uint32_t mode_of(const struct event *e, uint32_t type, uint32_t usual)
{
    uint32_t mode = event_has(e, FIELD_MODE) ? (uint32_t)event_int(e, FIELD_MODE) : usual;

    return (mode & 07777) | ((mode & S_IFMT) ? mode & S_IFMT : type);
}

static char *target_of(const struct event *e)
{
    struct span to = event_bytes(e, FIELD_TO);

    return mem_dup(to.data, to.len);
}

static void describe_original(struct tree *t, struct entry *entry, const struct event *e)
{
    uint32_t mode = mode_of(e, S_IFREG, 0644);

    if (entry->inode && !S_ISDIR(mode))
        clear_entry(t, entry);
    if (!entry->inode)
        entry_bind(t, entry, inode_new(t, mode));
    struct tree_node *node = &entry->inode->node;

    node->mode = mode;
    node->implied = false;
    node->original = true;
    node->mtime_ns = event_int(e, FIELD_MTIME_NS);
    node->has_content = S_ISREG(mode) && event_content(e, &node->content);
    if (S_ISLNK(mode))
        node->target = target_of(e);
}

static void apply_original(struct tree *t, const struct event *e, struct span path)
{
    if (!tree_is_untouched(t, path))
        return;
    struct entry *now = reach(t, path);
    struct entry *folder = tree_entry_at(t->before, path_parent(path));

    int64_t number = event_int(e, FIELD_INODE);
    bool has_links = number && S_ISREG(mode_of(e, S_IFREG, 0644)) && !now->inode;
    struct inode *shared = has_links ? map_get(&t->linked, MAP_KEY(number)) : NULL;

    if (shared)
        entry_bind(t, now, shared);
    else
        describe_original(t, now, e);
    if (has_links && now->inode) {
        now->inode->node.linked = true;
        map_put(&t->linked, MAP_KEY(number), now->inode);
    }
    if (folder)
        describe_original(t, entry_make_child(t, folder, path_name(path)), e);
}

static void make_empty_file(struct tree_node *node)
{
    node->written = node->has_content = S_ISREG(node->mode);
    node->content = (struct content_ref){ .sha256 = hash_of("", 0), .kept = KEEP_TAPE };
}

static void apply_write(struct tree *t, const struct event *e, struct span path)
{
    struct entry *entry = tree_entry_at(t->now, path);
    struct inode *inode = entry ? entry->inode : NULL;

    if (!inode || !S_ISREG(inode->node.mode))
        inode = replace(t, path, S_IFREG | 0644);
    inode->node.mode = S_IFREG | (mode_of(e, S_IFREG, inode->node.mode) & 07777);
    inode->node.written = true;
    inode->node.mtime_ns = event_int(e, FIELD_MTIME_NS);
    inode->node.has_content = event_content(e, &inode->node.content);
}

static void apply_attr(struct tree *t, const struct event *e, struct span path)
{
    struct entry *entry = tree_entry_at(t->now, path);

    if (!entry || !entry->inode)
        return;
    struct tree_node *node = &entry->inode->node;

    if (event_has(e, FIELD_MODE) && !S_ISLNK(node->mode)) {
        node->mode = (node->mode & S_IFMT) | (event_int(e, FIELD_MODE) & 07777);
        node->implied = false;
    }
    if (event_has(e, FIELD_MTIME_NS))
        node->mtime_ns = event_int(e, FIELD_MTIME_NS);
}

/* The entry of a source that must exist; one that no event described is a file of unknown content.
 */
static struct entry *source_at(struct tree *t, struct span path)
{
    struct entry *entry = reach(t, path);

    if (!entry->inode)
        entry_bind(t, entry, inode_new(t, S_IFREG | 0644));
    return entry;
}

/* A folder that moves no longer stands over the originals of its path, and nor does any below. */
static void mark_listed(struct entry *top)
{
    struct entry **stack = NULL;
    size_t depth = 0;

    *ARRAY_PUSH(stack, depth) = top;
    while (depth) {
        struct entry *at = stack[--depth];

        if (!is_folder(at) || at->inode->node.listed)
            continue;
        at->inode->node.listed = true;
        for (struct entry *child = NULL; (child = entry_next_child(at, child));)
            *ARRAY_PUSH(stack, depth) = child;
    }
    free(stack);
}

static void adopt(struct tree *t, struct entry *entry, struct inode *inode)
{
    if (inode)
        entry_bind(t, entry, inode);
    mark_listed(entry);
}

static void apply_rename(struct tree *t, struct span path, struct span to, bool swap)
{
    if (path_within(to, path, NULL) || path_within(path, to, NULL))
        return;
    struct entry *source = source_at(t, path);
    struct entry *target = swap ? source_at(t, to) : reach(t, to);

    /* Renaming one name of a file onto another of its names does nothing. */
    if (source->inode == target->inode)
        return;
    struct inode *source_inode = entry_unbind(source), *target_inode = entry_unbind(target);

    entry_swap_children(t, source, target);
    adopt(t, target, source_inode);
    adopt(t, source, target_inode);
    if (!swap)
        remove_entry(t, source, path);
}

static void apply_link(struct tree *t, struct span path, struct span to)
{
    if (path_within(to, path, NULL) || path_within(path, to, NULL))
        return;
    struct entry *source = source_at(t, path);

    if (is_folder(source))
        return;
    struct entry *target = reach(t, to);

    clear_entry(t, target);
    entry_bind(t, target, source->inode);
}

void tree_apply(struct tree *t, const struct event *e)
{
    struct span path = event_bytes(e, FIELD_PATH), to = event_bytes(e, FIELD_TO);

    if (e->result != 0 || !path.data)
        return;
    if (event_int(e, FIELD_UNLINKED)) {
        /* The content of a file that gains its first name follows, as a version. */
        if (e->kind == EV_FILE_LINK && is_sensible(to))
            replace(t, to, S_IFREG | 0600)->node.written = true;
        return;
    }
    if (!is_sensible(path))
        return;
    if (e->kind == EV_FILE_ORIGINAL || event_int(e, FIELD_ORIGINAL))
        apply_original(t, e, path);
    else if (e->kind == EV_FILE_CREATE)
        make_empty_file(&replace(t, path, mode_of(e, S_IFREG, 0644))->node);
    else if (e->kind == EV_DIR_CREATE)
        replace(t, path, S_IFDIR | (mode_of(e, S_IFDIR, 0755) & 07777));
    else if (e->kind == EV_FILE_SYMLINK)
        replace(t, path, S_IFLNK | 0777)->node.target = target_of(e);
    else if (e->kind == EV_FILE_WRITE)
        apply_write(t, e, path);
    else if (e->kind == EV_FILE_ATTR)
        apply_attr(t, e, path);
    else if (e->kind == EV_FILE_DELETE || e->kind == EV_DIR_DELETE)
        remove_entry(t, reach(t, path), path);
    else if (e->kind == EV_FILE_RENAME && is_sensible(to))
        apply_rename(t, path, to, event_int(e, FIELD_SWAP));
    else if (e->kind == EV_FILE_LINK && is_sensible(to))
        apply_link(t, path, to);
}
