/* Lists changes, and pairs those that are renames. */
#include "replay/changes.h"

#include <strings.h>

#include "base/map.h"
#include "base/mem.h"
#include "base/path.h"
#include "replay/state.h"

bool selection_has(const struct selection *s, struct span path)
{
    bool named = s->paths.count == 0;

    for (size_t i = 0; i < s->paths.count; i++)
        named = named || path_within(path, span_of(s->paths.items[i]), NULL);
    for (size_t i = 0; named && i < s->exclude.count; i++)
        named = !path_matches(s->exclude.items[i], path);
    return named;
}

void selection_free(struct selection *s)
{
    strlist_free(&s->paths);
    strlist_free(&s->exclude);
}

bool change_same_content(const struct tree_node *a, const struct tree_node *b)
{
    if ((a->mode & S_IFMT) != (b->mode & S_IFMT))
        return false;
    if (S_ISLNK(a->mode))
        return span_equal(span_of(a->target), span_of(b->target));
    if (a->has_content && b->has_content)
        return hash_equal(&a->content.sha256, &b->content.sha256);
    return !S_ISREG(a->mode) ||
           (!a->written && !b->written && a->original && b->original && a->mtime_ns == b->mtime_ns);
}

static bool is_same(const struct tree_node *a, const struct tree_node *b)
{
    if (!a || !b)
        return a == b;
    return change_same_content(a, b) && (a->mode == b->mode || a->implied || b->implied);
}

struct collector {
    struct changes *changes;
    const struct selection *selection;
    struct span workspace;
};

static enum change_place place_of(struct span path, struct span workspace)
{
    struct span rest, name;

    if (!path_within(path, workspace, &rest))
        return PLACE_OUTSIDE;
    while (span_split(&rest, '/', &name))
        if (name.len == 4 && strncasecmp(name.data, ".git", 4) == 0)
            return PLACE_GIT;
    return PLACE_WORKSPACE;
}

static int collect(void *context, struct span path, const struct tree_node *before,
                   const struct tree_node *after)
{
    const struct collector *c = context;
    struct changes *list = c->changes;

    if (list->from) {
        before = tree_find(list->from, path);
        after = tree_find(list->to, path);
    }
    if (!is_same(before, after) && selection_has(c->selection, path))
        *ARRAY_PUSH(list->items, list->count) = (struct change){
            .path = mem_dup(path.data, path.len),
            .before = before,
            .after = after,
            .place = place_of(path, c->workspace),
        };
    return 0;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

static void sort_unique(struct changes *c)
{
    size_t kept = 0;

    if (c->count)
        qsort(c->items, c->count, sizeof(*c->items), by_path);
    for (size_t i = 0; i < c->count; i++) {
        if (kept && by_path(&c->items[kept - 1], &c->items[i]) == 0)
            free(c->items[i].path);
        else
            c->items[kept++] = c->items[i];
    }
    c->count = kept;
}

/* Of several files with one content, those with the same last name make the likelier pair. */
static void pair_renames(struct changes *c, bool by_name)
{
    AUTO(buf_free) struct buf key = { 0 };
    struct map deleted = { 0 };

    for (int created = 0; created < 2; created++) {
        for (struct change *at = c->items; at && at < c->items + c->count; at++) {
            const struct tree_node *node = created ? at->after : at->before;

            if (at->twin || (created ? at->before : at->after) || !node->has_content ||
                node->content.size == 0)
                continue;
            buf_clear(&key);
            buf_add(&key, &node->content.sha256, sizeof(node->content.sha256));
            buf_add_char(&key, (char)at->place);
            if (by_name)
                buf_add_span(&key, path_name(span_of(at->path)));
            if (!created)
                map_put(&deleted, buf_span(&key), at);
            else if ((at->twin = map_remove(&deleted, buf_span(&key))))
                at->twin->twin = at;
        }
    }
    map_clear(&deleted, NULL);
}

static void mark_holders(struct changes *c)
{
    for (size_t i = 0; i < c->count; i++) {
        struct span folder = path_parent(span_of(c->items[i].path));
        AUTO(mem_drop) char *path = mem_dup(folder.data, folder.len);
        struct change *holder =
            bsearch(&(struct change){ .path = path }, c->items, c->count, sizeof(*holder), by_path);

        if (holder)
            holder->holds_changes = true;
    }
}

int changes_load(struct tape *t, uint64_t from_seq, uint64_t to_seq,
                 const struct selection *selection, struct changes *out, struct error *err)
{
    AUTO(changes_free) struct changes c = { 0 };
    struct collector collector = { &c, selection, state_workspace(t) };
    int rc = state_at(t, to_seq, &c.to, err);

    if (rc < 0 || (from_seq && (rc = state_at(t, from_seq, &c.from, err)) < 0))
        return rc;
    tree_changes(c.to, collect, &collector);
    if (c.from) {
        tree_changes(c.from, collect, &collector);
        sort_unique(&c);
    }
    pair_renames(&c, true);
    pair_renames(&c, false);
    mark_holders(&c);
    *out = c;
    c = (struct changes){ 0 };
    return 0;
}

void changes_free(struct changes *c)
{
    for (size_t i = 0; i < c->count; i++)
        free(c->items[i].path);
    free(c->items);
    tree_free(c->from);
    tree_free(c->to);
    *c = (struct changes){ 0 };
}

const char *change_name(const struct change *c)
{
    if (!c->before)
        return "created";
    return c->after ? "modified" : "deleted";
}

const char *change_type_name(uint32_t mode)
{
    if (S_ISDIR(mode))
        return "folder";
    if (S_ISLNK(mode))
        return "link";
    return S_ISREG(mode) ? "file" : "other";
}
