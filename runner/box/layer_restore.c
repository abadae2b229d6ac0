/* Writes a layer into a fresh sandbox, before anything runs in it. */
#include <fcntl.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "runner/box/layer_state.h"
#include "runner/namespace/walk.h"
#include "store/store.h"

struct restoring {
    struct layer *layer;
    struct map written; /* inode of a stand-in with several names -> the first path */
    struct error *err;
};

/* The name's folder and last part; for a place itself, that place and ".". */
struct spot {
    int dir_fd;
    const char *name;
};

static struct spot find_spot(const struct layer *l, const char *path)
{
    struct span rest;
    const struct recorder_place *place = jobfs_place(&l->jobfs, span_of(path), &rest);

    if (!place)
        return (struct spot){ -EROFS, "" };
    if (!rest.len)
        return (struct spot){ jobfs_open_live(&l->jobfs, span_of(path)), "." };
    return (struct spot){ jobfs_open_live(&l->jobfs, path_parent(span_of(path))),
                          path_name(span_of(path)).data };
}

static void spot_free(struct spot *spot)
{
    fd_drop(&spot->dir_fd);
}

static int remove_name(const struct spot *at)
{
    if (unlinkat(at->dir_fd, at->name, 0) == 0)
        return 0;
    return errno == EISDIR ? walk_remove(at->dir_fd, at->name) : -errno;
}

static int open_stand_in(const struct layer *l, const struct layer_node *node, struct stat *st)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(fd_drop)
    int fd = io_open_beneath(l->fd, layer_name(node->number).text, O_PATH | O_NOFOLLOW, 0);

    return fd < 0 ? fd : fstat(fd, st) < 0 ? -errno : layer_open_source(fd, st);
}

static int write_name(struct restoring *r, const char *path, const struct spot *at, int fd,
                      const struct stat *st)
{
    const char *twin = S_ISREG(st->st_mode) ? map_get(&r->written, MAP_KEY(st->st_ino)) : NULL;
    struct stat old;

    if (fstatat(at->dir_fd, at->name, &old, AT_SYMLINK_NOFOLLOW) == 0) {
        /* Its mode is set once it is filled. */
        if (S_ISDIR(old.st_mode) && S_ISDIR(st->st_mode))
            return fchmodat(at->dir_fd, at->name, 0700, 0) < 0 ? -errno : 0;
        int rc = remove_name(at);

        if (rc < 0)
            return rc;
    }
    if (twin) {
        AUTO(spot_free) struct spot first = find_spot(r->layer, twin);

        return linkat(first.dir_fd, first.name, at->dir_fd, at->name, 0) < 0 ? -errno : 0;
    }
    if (S_ISREG(st->st_mode) && st->st_nlink > 1)
        map_put(&r->written, MAP_KEY(st->st_ino), mem_strdup(path));
    return layer_clone(fd, st, at->dir_fd, at->name);
}

static int enter(void *context, const char *path, struct layer_node *node)
{
    struct restoring *r = context;
    struct stat st = { 0 };

    if (!node->number && !node->deleted)
        return 0;
    AUTO(spot_free) struct spot at = find_spot(r->layer, path);
    AUTO(fd_drop) int fd = node->deleted ? -1 : open_stand_in(r->layer, node, &st);
    int rc = at.dir_fd < 0   ? at.dir_fd
             : node->deleted ? remove_name(&at)
             : fd < 0        ? fd
                             : write_name(r, path, &at, fd, &st);

    return rc < 0 && !(node->deleted && rc == -ENOENT)
               ? error_fail(r->err, EIO, "restore %.200s: %s", path, strerror(-rc))
               : 0;
}

static int leave(void *context, const char *path, struct layer_node *node)
{
    struct restoring *r = context;
    struct stat st = { 0 };

    if (!node->number)
        return 0;
    AUTO(spot_free) struct spot at = find_spot(r->layer, path);
    AUTO(fd_drop) int fd = open_stand_in(r->layer, node, &st);
    int rc = MIN(MIN(fd, at.dir_fd), 0);

    if (rc == 0 && geteuid() == 0 &&
        fchownat(at.dir_fd, at.name, st.st_uid, st.st_gid, AT_SYMLINK_NOFOLLOW) < 0)
        rc = -errno;
    if (rc == 0)
        rc = layer_set_attributes(at.dir_fd, at.name, &st);
    if (rc < 0)
        return error_fail(r->err, EIO, "restore %.200s: %s", path, strerror(-rc));
    return 0;
}

/* Last of all, since a second name for a file changes the status of the first. */
static int take_stamp(void *layer, const char *path, struct layer_node *node)
{
    AUTO(fd_drop) int fd = jobfs_open_live(&((struct layer *)layer)->jobfs, span_of(path));
    struct stat st;

    if (node->number && fd >= 0 && fstat(fd, &st) == 0)
        node->stamp = layer_stamp(&st);
    return 0;
}

int layer_restore(struct layer *l, const struct recorder_target *target, struct error *err)
{
    struct restoring r = { .layer = l, .err = err };

    l->jobfs.target = target;
    int rc = layer_walk(l, enter, leave, &r);

    map_clear(&r.written, free);
    return rc < 0 ? rc : layer_walk(l, take_stamp, NULL, l);
}
