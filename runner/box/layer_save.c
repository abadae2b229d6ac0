/* Brings the layer up to date with a stopped job's files. It visits only what the overlays hold. */
#include <fcntl.h>

#include <sys/xattr.h>

#include "base/dir.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/units.h"
#include "runner/box/layer_state.h"
#include "runner/namespace/walk.h"
#include "store/store.h"

struct saving {
    struct layer *layer;
    const struct tree *changes;
    const struct recorder_place *place;
    struct buf path;
    struct map copied;    /* device and inode -> number, of files with several names */
    struct strlist stale; /* stand-ins to remove once the index no longer names them */
    bool changed;
    int depth;
    bool too_deep;
};

/* NOLINTBEGIN(misc-no-recursion): no deeper than LAYER_MAX_DEPTH */
static void retire(struct saving *s, struct layer_node *node, bool with_children)
{
    s->changed = true;
    if (node->number) {
        strlist_add(&s->stale, layer_name(node->number).text);
        s->layer->bytes -= S_ISREG(node->stamp.mode) ? (uint64_t)node->stamp.size : 0;
    }
    node->number = 0;
    node->deleted = false;
    for (struct map_iter it = { 0 }; with_children && map_next(&node->children, &it);)
        retire(s, it.value, true);
    if (with_children)
        map_clear(&node->children, layer_node_free);
}

/* Under sudo a stand-in is the user's, so the job would get it back as its own. */
static bool would_open_up(const struct layer *l, int fd, const struct stat *st)
{
    const struct recorder_target *target = l->jobfs.target;
    struct stat shelf;

    return target->has_right && st->st_uid != target->uid && !S_ISLNK(st->st_mode) &&
           (fstat(l->fd, &shelf) < 0 || shelf.st_uid != 0) &&
           !target->has_right(target->context, fd, S_ISDIR(st->st_mode) ? X_OK : R_OK);
}

static int make_stand_in(struct saving *s, int fd, const struct stat *st, uint64_t number)
{
    struct layer_name name = layer_name(number);
    uint64_t identity[] = { st->st_dev, st->st_ino };
    uint64_t twin = (uintptr_t)map_get(&s->copied, MAP_KEY(identity));
    int layer_fd = s->layer->fd;
    AUTO(fd_drop) int source_fd = layer_open_source(fd, st);
    AUTO(store_leave) int rights = store_enter();

    if (twin)
        return linkat(layer_fd, layer_name(twin).text, layer_fd, name.text, 0) < 0 ? -errno : 0;
    if (S_ISREG(st->st_mode) && st->st_nlink > 1)
        map_put(&s->copied, MAP_KEY(identity), (void *)(uintptr_t)number);
    int rc = source_fd < 0 ? source_fd : layer_clone(source_fd, st, layer_fd, name.text);

    if (rc < 0)
        return rc;
    layer_keep_owner(layer_fd, name.text, st);
    return layer_set_attributes(layer_fd, name.text, st);
}

static int save_name(struct saving *s, struct layer_node *node, int fd, const struct stat *st)
{
    const struct tree_node *known = tree_find(s->changes, buf_span(&s->path));
    struct layer_stamp stamp = layer_stamp(st);

    /* A write through a mapping, or within one tick of the clock, may not show in the stamp. */
    if (node->number && memcmp(&stamp, &node->stamp, sizeof(stamp)) == 0 &&
        !(known && known->written))
        return 0;
    if (would_open_up(s->layer, fd, st))
        return -EACCES;
    retire(s, node, !S_ISDIR(st->st_mode));
    node->number = ++s->layer->last_number;
    node->stamp = stamp;
    s->layer->bytes += S_ISREG(st->st_mode) ? (uint64_t)st->st_size : 0;
    return make_stand_in(s, fd, st, node->number);
}

static int save_folder(struct saving *s, struct layer_node *node, int live_fd, int upper_fd);

/* A folder that was renamed shows what its upper part does not hold, so all of it counts. */
static int open_upper(int upper_fd, const char *name)
{
    AUTO(fd_drop) int fd = upper_fd < 0 ? -1 : openat(upper_fd, name, OPEN_FOLDER);

    return fd < 0 || fgetxattr(fd, "trusted.overlay.redirect", NULL, 0) > 0 ? -1 : fd_take(&fd);
}

static int save_entry(struct saving *s, struct layer_node *parent, int live_fd, int upper_fd,
                      const char *name)
{
    struct stat st;

    if (jobfs_place(&s->layer->jobfs, buf_span(&s->path), NULL) != s->place)
        return 0;
    AUTO(fd_drop) int fd = openat(live_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    if (fd < 0 || fstat(fd, &st) < 0)
        return errno == ENOENT ? 0 : -errno;
    struct layer_node *node = layer_child(parent, span_of(name));
    int rc = save_name(s, node, fd, &st);

    node->visited = true;
    if (rc < 0 || !S_ISDIR(st.st_mode))
        return rc;
    AUTO(fd_drop) int inner_fd = open_upper(upper_fd, name);

    return save_folder(s, node, fd, inner_fd);
}

/* Marks what the folder held at the start and no longer does. */
static void note_deletions(struct saving *s, struct layer_node *node, const struct strlist *live)
{
    AUTO(strlist_free) struct strlist first = { 0 };
    AUTO(fd_drop)
    int fd = jobfs_open_original(&s->layer->jobfs, s->path.len ? buf_span(&s->path) : span_of("/"));
    struct map present = { 0 };

    dir_list(fd, &first);
    for (size_t i = 0; first.count && i < live->count; i++)
        map_put(&present, span_of(live->items[i]), s);
    for (size_t i = 0; i < first.count; i++) {
        if (map_get(&present, span_of(first.items[i])))
            continue;
        struct layer_node *gone = layer_child(node, span_of(first.items[i]));

        if (!gone->deleted)
            retire(s, gone, true);
        gone->deleted = gone->visited = true;
    }
    map_clear(&present, NULL);
}

/* Whether another place lies at or below the path, and so has the say over its node. */
static bool leads_to_place(const struct saving *s)
{
    const struct recorder_target *target = s->layer->jobfs.target;

    for (size_t i = 0; i < target->place_count; i++)
        if (path_within(span_of(target->places[i].path), buf_span(&s->path), NULL))
            return true;
    return false;
}

static void drop_unvisited(struct saving *s, struct layer_node *node)
{
    size_t len = s->path.len;

    for (struct map_iter it = { 0 }; map_next(&node->children, &it);) {
        struct layer_node *child = it.value;
        bool visited = child->visited;

        child->visited = false;
        if (visited)
            continue;
        buf_printf(&s->path, "/%s", it.key.data);
        if (!leads_to_place(s)) {
            retire(s, child, true);
            layer_node_free(map_remove(&node->children, it.key));
        }
        buf_resize(&s->path, len);
    }
}

/* Without `upper_fd`, every name in the folder counts as changed. */
static int save_folder(struct saving *s, struct layer_node *node, int live_fd, int upper_fd)
{
    AUTO(strlist_free) struct strlist live = { 0 }, upper = { 0 };
    const struct strlist *names = upper_fd < 0 ? &live : &upper;
    size_t len = s->path.len;

    s->too_deep = s->depth >= LAYER_MAX_DEPTH;
    int rc = s->too_deep ? -ENAMETOOLONG : dir_list(live_fd, &live);

    if (rc == 0 && upper_fd >= 0)
        rc = dir_list(upper_fd, &upper);
    s->depth++;
    for (size_t i = 0; rc == 0 && i < names->count; i++) {
        buf_printf(&s->path, "/%s", names->items[i]);
        if ((rc = save_entry(s, node, live_fd, upper_fd, names->items[i])) == 0)
            buf_resize(&s->path, len);
    }
    s->depth--;
    if (rc < 0)
        return rc;
    note_deletions(s, node, &live);
    drop_unvisited(s, node);
    return 0;
}
/* NOLINTEND(misc-no-recursion) */

static int save_place(struct saving *s, const struct recorder_place *place)
{
    struct layer_node *node = layer_reach(s->layer, span_of(place->path));
    struct stat st;

    s->place = place;
    buf_clear(&s->path);
    buf_add_text(&s->path, strcmp(place->path, "/") == 0 ? "" : place->path);
    if (fstat(place->live_fd, &st) < 0)
        return -errno;
    int rc = s->path.len ? save_name(s, node, place->live_fd, &st) : 0;

    return rc < 0 ? rc : save_folder(s, node, place->live_fd, place->upper_fd);
}

int layer_save(struct layer *l, const struct tree *changes, struct error *err)
{
    struct saving s = { .layer = l, .changes = changes };
    int rc = 0;

    for (size_t i = 0; rc == 0 && i < l->jobfs.target->place_count; i++)
        rc = save_place(&s, &l->jobfs.target->places[i]);
    if (rc == 0 && s.changed)
        rc = layer_write_index(l, l->fd);
    for (size_t i = 0; rc == 0 && i < s.stale.count; i++)
        if (unlinkat(l->fd, s.stale.items[i], 0) < 0)
            unlinkat(l->fd, s.stale.items[i], AT_REMOVEDIR);
    if (s.too_deep)
        rc = error_fail(err, rc, "folders are more than %s deep below %.60s",
                        format_count(LAYER_MAX_DEPTH).text, buf_text(&s.path));
    else if (rc < 0)
        rc = error_set(err, rc, "save %.200s", buf_text(&s.path));
    buf_free(&s.path);
    map_clear(&s.copied, NULL);
    strlist_free(&s.stale);
    return rc;
}
