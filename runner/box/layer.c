/* The layer's tree of names, its index, and the answers that it gives the recorder. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/sparse.h"
#include "recorder/record.h"
#include "runner/box/layer_state.h"
#include "store/store.h"

#define MAX_INDEX_BYTES ((size_t)1 << 30)

struct layer_name layer_name(uint64_t number)
{
    struct layer_name name;

    snprintf(name.text, sizeof(name.text), "%" PRIu64, number);
    return name;
}

struct layer_stamp layer_stamp(const struct stat *st)
{
    return (struct layer_stamp){
        (int64_t)st->st_ino,      st->st_mode,          st->st_size, timespec_ns(st->st_mtim),
        timespec_ns(st->st_ctim), (int64_t)st->st_nlink
    };
}

struct layer_node *layer_child(struct layer_node *parent, struct span name)
{
    struct layer_node *node = map_get(&parent->children, name);

    if (!node) {
        node = mem_alloc(sizeof(*node));
        map_put(&parent->children, name, node);
    }
    return node;
}

struct layer_node *layer_reach(struct layer *l, struct span path)
{
    struct layer_node *node = &l->root;

    for (struct span name; span_split(&path, '/', &name);)
        node = name.len ? layer_child(node, name) : node;
    return node;
}

void layer_node_free(void *node)
{
    if (node)
        map_clear(&((struct layer_node *)node)->children, layer_node_free);
    free(node);
}

struct visit {
    layer_visit_fn *enter, *leave;
    void *context;
    struct buf path;
};

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than LAYER_MAX_DEPTH */
static int walk(struct visit *v, struct layer_node *parent)
{
    size_t len = v->path.len;
    int rc = 0;

    for (struct map_iter it = { 0 }; rc == 0 && map_next(&parent->children, &it);) {
        buf_printf(&v->path, "/%s", it.key.data);
        rc = v->enter(v->context, v->path.data, it.value);
        if (rc == 0)
            rc = walk(v, it.value);
        if (rc == 0 && v->leave)
            rc = v->leave(v->context, v->path.data, it.value);
        buf_resize(&v->path, len);
    }
    return rc;
}

int layer_walk(struct layer *l, layer_visit_fn *enter, layer_visit_fn *leave, void *context)
{
    struct visit v = { enter, leave, context, { 0 } };
    int rc = walk(&v, &l->root);

    buf_free(&v.path);
    return rc;
}

static int add_line(void *index, const char *path, struct layer_node *node)
{
    if (node->number || node->deleted)
        buf_printf(index, "%" PRIu64 " %s%c", node->number, path, '\0');
    return 0;
}

int layer_write_index(struct layer *l, int folder_fd)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(buf_free) struct buf index = { 0 };
    AUTO(fd_drop)
    int fd = io_open_beneath(folder_fd, "index.new", O_WRONLY | O_CREAT | O_TRUNC, 0600);

    layer_walk(l, add_line, NULL, &index);
    int rc = fd < 0 ? fd : io_write_all(fd, index.data, index.len);

    return rc == 0 && renameat(folder_fd, "index.new", folder_fd, "index") < 0 ? -errno : rc;
}

static bool is_sound(const char *path)
{
    struct span rest = span_of(path), name;
    int depth = 0;

    while (span_split(&rest, '/', &name))
        if (span_is(name, ".") || span_is(name, "..") || ++depth > 2 * LAYER_MAX_DEPTH)
            return false;
    return path[0] == '/';
}

static int read_line(struct layer *l, const char *line, struct map *used)
{
    char *path;
    uint64_t number = strtoull(line, &path, 10);
    struct stat st = { 0 };

    if (*path++ != ' ' || !is_sound(path))
        return -EBADMSG;
    if (number && fstatat(l->fd, layer_name(number).text, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    struct layer_node *node = layer_reach(l, span_of(path));

    node->number = number;
    node->deleted = number == 0;
    node->stamp = layer_stamp(&st);
    l->last_number = MAX(l->last_number, number);
    l->bytes += S_ISREG(st.st_mode) ? (uint64_t)st.st_size : 0;
    map_put(used, span_of(layer_name(number).text), l);
    return 0;
}

/* Also removes what a keeper that was killed in the midst of a save has left. */
static int read_index(struct layer *l)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(buf_free) struct buf index = { 0 };
    AUTO(strlist_free) struct strlist names = { 0 };
    struct map used = { 0 };
    int rc = io_read_file(l->fd, "index", MAX_INDEX_BYTES, &index);

    rc = rc == -ENOENT ? 0 : rc;
    for (size_t at = 0; rc == 0 && at < index.len; at += strlen(index.data + at) + 1)
        rc = read_line(l, index.data + at, &used);
    if (rc == 0)
        rc = dir_list(l->fd, &names);
    for (size_t i = 0; rc == 0 && i < names.count; i++)
        if (strcmp(names.items[i], "index") != 0 && !map_get(&used, span_of(names.items[i])) &&
            unlinkat(l->fd, names.items[i], 0) < 0)
            unlinkat(l->fd, names.items[i], AT_REMOVEDIR);
    map_clear(&used, NULL);
    return rc;
}

/* NULL for a path that is unchanged; `gone` if it, or a folder above it, is no longer there. */
static const struct layer_node *find(const struct layer *l, struct span path, bool *gone)
{
    const struct layer_node *node = &l->root;

    *gone = false;
    for (struct span name; node && !*gone && span_split(&path, '/', &name);) {
        if (!name.len)
            continue;
        *gone = node->number && !S_ISDIR(node->stamp.mode);
        node = map_get(&node->children, name);
        *gone |= node && node->deleted;
    }
    return node;
}

static int open_original(void *layer, struct span path)
{
    const struct layer *l = layer;
    bool gone;
    const struct layer_node *node = find(l, path, &gone);

    if (gone || !node || !node->number)
        return gone ? -ENOENT : SERIES_UNCHANGED;
    return io_open_beneath(l->fd, layer_name(node->number).text, O_PATH | O_NOFOLLOW, 0);
}

static void add_path(struct strlist *paths, struct span folder, const char *name)
{
    AUTO(mem_drop) char *path = mem_printf("%.*s/%s", SPAN_ARG(folder), name);

    strlist_add(paths, path);
}

static bool list_original(void *layer, struct span folder, struct strlist *paths)
{
    const struct layer *l = layer;
    AUTO(strlist_free) struct strlist names = { 0 };
    bool gone;
    const struct layer_node *node = find(l, folder, &gone);

    if (gone || !node)
        return gone;
    AUTO(fd_drop) int fd = jobfs_open_original(&l->jobfs, folder);

    dir_list(fd, &names);
    for (size_t i = 0; i < names.count; i++)
        if (!map_get(&node->children, span_of(names.items[i])))
            add_path(paths, folder, names.items[i]);
    for (struct map_iter it = { 0 }; map_next(&node->children, &it);)
        if (!((struct layer_node *)it.value)->deleted)
            add_path(paths, folder, it.key.data);
    return true;
}

int layer_open(int folder_fd, struct layer **out, struct error *err)
{
    struct layer *l = mem_alloc(sizeof(*l));

    l->fd = folder_fd;
    l->series = (struct recorder_series){ open_original, list_original, l };
    int rc = read_index(l);

    if (rc < 0) {
        layer_free(l);
        return error_fail(err, EIO, "the saved files are damaged: %s", strerror(-rc));
    }
    *out = l;
    return 0;
}

void layer_free(struct layer *l)
{
    if (!l)
        return;
    map_clear(&l->root.children, layer_node_free);
    fd_drop(&l->fd);
    free(l);
}

const struct recorder_series *layer_series(struct layer *l)
{
    return &l->series;
}

uint64_t layer_bytes(const struct layer *l)
{
    return l->bytes;
}

int layer_open_source(int path_fd, const struct stat *st)
{
    int fd = S_ISREG(st->st_mode) ? record_reopen(path_fd) : fcntl(path_fd, F_DUPFD_CLOEXEC, 0);

    return fd == -1 ? -errno : fd;
}

int layer_clone(int from_fd, const struct stat *st, int dir_fd, const char *name)
{
    char target[PATH_MAX] = "";

    if (S_ISDIR(st->st_mode))
        return mkdirat(dir_fd, name, 0700) < 0 ? -errno : 0;
    if (S_ISLNK(st->st_mode))
        return readlinkat(from_fd, "", target, sizeof(target) - 1) < 0 ||
                       symlinkat(target, dir_fd, name) < 0
                   ? -errno
                   : 0;
    if (S_ISFIFO(st->st_mode) || S_ISSOCK(st->st_mode))
        return mknodat(dir_fd, name, (st->st_mode & S_IFMT) | 0600, 0) < 0 ? -errno : 0;
    if (!S_ISREG(st->st_mode))
        return -ENOTSUP;
    AUTO(fd_drop) int fd = io_open_beneath(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL, 0600);

    return fd < 0 ? fd : sparse_copy(from_fd, fd, st->st_size, NULL);
}

int layer_set_attributes(int dir_fd, const char *name, const struct stat *st)
{
    const struct timespec times[] = { st->st_mtim, st->st_mtim };

    if (utimensat(dir_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0 ||
        (!S_ISLNK(st->st_mode) && fchmodat(dir_fd, name, st->st_mode & 07777, 0) < 0))
        return -errno;
    return 0;
}

void layer_keep_owner(int dir_fd, const char *name, const struct stat *st)
{
    (void)!fchownat(dir_fd, name, st->st_uid, st->st_gid, AT_SYMLINK_NOFOLLOW);
}

struct copying {
    int from_fd, to_fd;
};

static int share(void *context, const char *path, struct layer_node *node)
{
    const struct copying *c = context;
    struct layer_name name = layer_name(node->number);
    struct stat st;

    (void)path;
    if (!node->number)
        return 0;
    if (!S_ISDIR(node->stamp.mode))
        return linkat(c->from_fd, name.text, c->to_fd, name.text, 0) < 0 ? -errno : 0;
    if (fstatat(c->from_fd, name.text, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
        mkdirat(c->to_fd, name.text, 0700) < 0)
        return -errno;
    layer_keep_owner(c->to_fd, name.text, &st);
    return layer_set_attributes(c->to_fd, name.text, &st);
}

int layer_copy(struct layer *l, int to_fd, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    int rc = layer_walk(l, share, NULL, &(struct copying){ l->fd, to_fd });

    if (rc == 0)
        rc = layer_write_index(l, to_fd);
    return rc < 0 ? error_set(err, rc, "copy the saved files") : 0;
}
