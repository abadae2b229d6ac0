/* Copies a folder into an image. It may change meanwhile, but what cannot be read is an error. */
#include <limits.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"
#include "runner/image/sources.h"
#include "runner/namespace/sandbox.h"
#include "runner/namespace/walk.h"

#define BLOCK_BYTES (64 * 1024)

/* The first name seen of a file that has several. */
struct first_name {
    struct hash content;
    char path[];
};

struct copier {
    struct rootfs *rootfs;
    struct stat top, left_out;
    struct map linked;    /* inode number -> struct first_name */
    struct hash *digests; /* one for each entry */
    size_t digest_count;
    struct error *err;
};

struct content {
    int fd;
    uint64_t size;
    struct hash digest;
};

static int fill_file(void *context, int fd, struct error *err)
{
    struct content *c = context;
    char block[BLOCK_BYTES];
    struct hasher hasher;

    hasher_start(&hasher);
    for (uint64_t at = 0; at < c->size; at += sizeof(block)) {
        size_t wanted = MIN(sizeof(block), c->size - at);
        ssize_t len = io_read_full(c->fd, block, wanted);

        if (len < 0)
            return error_set(err, (int)len, "read");
        if ((size_t)len < wanted)
            return error_fail(err, ESTALE, "it changed while it was copied");
        int rc = rootfs_write(fd, block, wanted, at, err);

        if (rc < 0)
            return rc;
        hasher_add(&hasher, block, wanted);
    }
    c->digest = hasher_finish(&hasher);
    return 0;
}

/* Whoever owns the folder stands for root, as when an ordinary user unpacked it. */
static uint64_t image_id(unsigned id, unsigned top)
{
    return id == top ? 0 : top == SANDBOX_ID_BASE ? id - top : id;
}

static void note_entry(struct copier *c, const struct rootfs_entry *e, const struct hash *content)
{
    AUTO(buf_free) struct buf line = { 0 };

    buf_printf(&line, "%o %llu %llu %s%c", e->mode, (unsigned long long)e->uid,
               (unsigned long long)e->gid, e->path, 0);
    buf_add(&line, content, sizeof(*content));
    *ARRAY_PUSH(c->digests, c->digest_count) = hash_of(line.data, line.len);
}

static int unreadable(const struct copier *c, int errnum, const char *path)
{
    int rc = error_set(c->err, errnum, "read %s", path);

    if (rc == -EACCES)
        error_remedy(c->err, "Import it with sudo, or from an archive that its owner made.");
    return rc;
}

static int copy_entry(void *context, const struct walk_entry *w)
{
    struct copier *c = context;
    const struct stat *st = &w->st;
    bool is_linked = S_ISREG(st->st_mode) && st->st_nlink > 1 && st->st_dev == c->top.st_dev;
    struct first_name *first = is_linked ? map_get(&c->linked, MAP_KEY(st->st_ino)) : NULL;
    bool skip = st->st_dev != c->top.st_dev ||
                (st->st_dev == c->left_out.st_dev && st->st_ino == c->left_out.st_ino);
    AUTO(fd_drop) int fd = -1;
    char target[PATH_MAX] = "";

    if (S_ISREG(st->st_mode) &&
        (fd = io_open_beneath(w->dir_fd, w->name, O_RDONLY | O_NONBLOCK, 0)) < 0)
        return unreadable(c, fd, w->path);
    if ((S_ISLNK(st->st_mode) && readlinkat(w->dir_fd, w->name, target, sizeof(target) - 1) < 0) ||
        (S_ISDIR(st->st_mode) && !skip &&
         faccessat(w->dir_fd, w->name, R_OK | X_OK, AT_EACCESS) < 0))
        return unreadable(c, errno, w->path);
    struct content content = { fd, st->st_size, hash_of(target, strlen(target)) };
    struct rootfs_entry e = {
        .path = w->path,
        .mode = st->st_mode,
        .uid = image_id(st->st_uid, c->top.st_uid),
        .gid = image_id(st->st_gid, c->top.st_gid),
        .mtime_ns = timespec_ns(st->st_mtim),
        .size = st->st_size,
        .target = target,
        .same_as = first ? first->path : NULL,
        .fill = fill_file,
        .context = &content,
    };
    int rc = rootfs_add(c->rootfs, &e, c->err);

    if (rc < 0)
        return rc;
    note_entry(c, &e, first ? &first->content : &content.digest);
    if (is_linked && !first) {
        first = mem_alloc(sizeof(*first) + strlen(w->path) + 1);
        first->content = content.digest;
        memcpy(first->path, w->path, strlen(w->path));
        map_put(&c->linked, MAP_KEY(st->st_ino), first);
    }
    return skip ? WALK_SKIP : 0;
}

static int compare_digests(const void *a, const void *b)
{
    return memcmp(a, b, HASH_BYTES);
}

int folder_copy(struct rootfs *r, int fd, const char *left_out, struct hash *digest,
                struct error *err)
{
    struct copier c = { .rootfs = r, .err = err };

    if (fstat(fd, &c.top) < 0 || stat(left_out, &c.left_out) < 0)
        return error_set(err, errno, "look at the folder");
    error_format(err, 0, "the folder changed or could not be read while it was copied");
    int rc = walk_folder(fd, &(struct walk_visitor){ copy_entry, NULL, &c });

    if (c.digest_count)
        qsort(c.digests, c.digest_count, sizeof(*c.digests), compare_digests);
    *digest = hash_of(c.digests, c.digest_count * sizeof(*c.digests));
    map_clear(&c.linked, free);
    free(c.digests);
    return rc < 0 ? rc : rootfs_end_layer(r, err);
}
