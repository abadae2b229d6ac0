/* An iterative walk: a job can make a tree deeper than any stack or descriptor table. */
#include "runner/namespace/walk.h"

#include <dirent.h>
#include <fcntl.h>

#include "base/buf.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/mem.h"

struct level {
    struct stat st;
    struct buf names; /* each ends in a NUL */
    size_t next;
    size_t current;
    size_t path_len;
};

struct walk {
    const struct walk_visitor *visitor;
    struct level *levels;
    size_t depth;
    struct buf path;
    int fd;
};

static int read_names(int fd, struct buf *names)
{
    _Alignas(struct dirent64) char block[16384];
    ssize_t got;

    while ((got = getdents64(fd, block, sizeof(block))) > 0) {
        for (ssize_t at = 0; at < got;) {
            const char *name = block + at + offsetof(struct dirent64, d_name);

            if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
                buf_add(names, name, strlen(name) + 1);
            at += ((const struct dirent64 *)(block + at))->d_reclen;
        }
    }
    return got < 0 && errno != ENOENT ? -errno : 0;
}

static bool is_passed_over(int errnum)
{
    return errnum == ENOENT || errnum == EACCES || errnum == ENOTDIR || errnum == ELOOP;
}

/* Returns WALK_SKIP when the folder cannot be entered. */
static int descend(struct walk *w, int dir_fd, const char *name)
{
    AUTO(fd_drop) int fd = openat(dir_fd, name, OPEN_FOLDER);
    struct stat st;

    /* Looking "." up proves that the way back through ".." is open. */
    if (fd < 0 || fstatat(fd, ".", &st, 0) < 0)
        return is_passed_over(errno) ? WALK_SKIP : -errno;
    struct level *level = ARRAY_PUSH(w->levels, w->depth);

    level->st = st;
    level->path_len = w->path.len;
    fd_drop(&w->fd);
    w->fd = fd_take(&fd);
    return read_names(w->fd, &level->names);
}

static int leave(struct walk *w, const struct stat *st)
{
    const struct level *level = &w->levels[w->depth - 1];
    struct walk_entry entry = { w->fd, level->names.data + level->current, w->path.data, *st };

    return w->visitor->leave ? w->visitor->leave(w->visitor->context, &entry) : 0;
}

static int ascend(struct walk *w)
{
    struct level done = w->levels[--w->depth];
    struct stat st;

    buf_free(&done.names);
    if (w->depth == 0)
        return 0;
    int parent = openat(w->fd, "..", OPEN_FOLDER);

    fd_drop(&w->fd);
    w->fd = parent;
    if (parent < 0 || fstat(parent, &st) < 0)
        return -errno;
    const struct stat *expected = &w->levels[w->depth - 1].st;

    if (st.st_ino != expected->st_ino || st.st_dev != expected->st_dev)
        return -ESTALE;
    buf_resize(&w->path, done.path_len);
    return leave(w, &done.st);
}

static int step(struct walk *w)
{
    struct level *level = &w->levels[w->depth - 1];

    if (level->next == level->names.len)
        return ascend(w);
    struct walk_entry entry = { .dir_fd = w->fd, .name = level->names.data + level->next };

    level->current = level->next;
    level->next += strlen(entry.name) + 1;
    if (fstatat(w->fd, entry.name, &entry.st, AT_SYMLINK_NOFOLLOW) < 0)
        return is_passed_over(errno) ? 0 : -errno;
    if (w->path.data)
        buf_resize(&w->path, level->path_len);
    if (w->path.len)
        buf_add_char(&w->path, '/');
    buf_add_text(&w->path, entry.name);
    entry.path = w->path.data;

    int rc = w->visitor->enter(w->visitor->context, &entry);

    if (rc != 0 || !S_ISDIR(entry.st.st_mode))
        return rc;
    rc = descend(w, w->fd, entry.name);
    return rc == WALK_SKIP ? leave(w, &entry.st) : rc;
}

int walk_folder(int top_fd, const struct walk_visitor *visitor)
{
    struct walk w = { .visitor = visitor, .fd = -1 };
    int rc = descend(&w, top_fd, ".");

    while (rc >= 0 && w.depth > 0)
        rc = step(&w);
    while (w.depth > 0)
        buf_free(&w.levels[--w.depth].names);
    free(w.levels);
    buf_free(&w.path);
    fd_drop(&w.fd);
    return MIN(rc, 0);
}

static int remove_entry(void *context, const struct walk_entry *e)
{
    bool folder = S_ISDIR(e->st.st_mode);

    (void)context;
    if (unlinkat(e->dir_fd, e->name, folder ? AT_REMOVEDIR : 0) == 0 || !folder)
        return WALK_SKIP;
    if ((e->st.st_mode & S_IRWXU) != S_IRWXU && fchmodat(e->dir_fd, e->name, S_IRWXU, 0) < 0)
        return WALK_SKIP;
    return 0;
}

static int remove_emptied(void *context, const struct walk_entry *e)
{
    (void)context;
    unlinkat(e->dir_fd, e->name, AT_REMOVEDIR);
    return 0;
}

int walk_remove(int dir_fd, const char *name)
{
    static const struct walk_visitor visitor = { remove_entry, remove_emptied, NULL };
    AUTO(fd_drop) int fd = openat(dir_fd, name, OPEN_FOLDER);
    int rc = fd < 0 ? -errno : walk_folder(fd, &visitor);

    if (rc == 0 && unlinkat(dir_fd, name, AT_REMOVEDIR) < 0)
        rc = -errno;
    return rc;
}

int walk_open_parent(int top_fd, const char *path, bool create)
{
    const char *slash = strrchr(path, '/');
    AUTO(mem_drop) char *parent = mem_dup(path, slash ? slash - path : 0);
    int fd = io_open_beneath(top_fd, parent, O_PATH | O_DIRECTORY, 0);
    struct span rest = span_of(parent), part;

    if (fd != -ENOENT || !create)
        return fd;
    fd = io_open_beneath(top_fd, "", O_PATH, 0);
    while (fd >= 0 && span_split(&rest, '/', &part)) {
        AUTO(mem_drop) char *name = mem_dup(part.data, part.len);
        AUTO(fd_drop) int above = fd;

        if (mkdirat(above, name, 0700) < 0 && errno != EEXIST)
            return -errno;
        fd = io_open_beneath(above, name, O_PATH | O_DIRECTORY, 0);
    }
    return fd;
}

const char *walk_last_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}
