/*
 * No link is ever followed by the kernel here: the way to an entry is resolved as text, within the
 * root, and every change is made to one name in a folder that is already open.
 */
#include "runner/image/rootfs.h"

#include <limits.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/units.h"
#include "runner/namespace/identity.h"
#include "runner/namespace/walk.h"
#include "store/json.h"

#define MAX_ENTRIES 4000000
#define MAX_MARKED_BYTES (256 << 20) /* the paths of one layer, with those of their folders */
#define MAX_STEPS 4000 /* on the way to one entry; a link counts as many, so that few can nest */
#define LINK_STEPS 100
#define NOBODY 65534

/* What the present layer did to a path. */
struct mark {
    bool cleared; /* a folder in which nothing of earlier layers is left */
    bool timed;   /* a folder that gets `mtime_ns` once it is full */
    int64_t mtime_ns;
};

/* A name in an open folder. */
struct spot {
    int folder_fd;
    struct buf path; /* as "/a/b", with no link on the way; empty for the root */
    const char *name;
};

struct rootfs {
    const struct image_options *options;
    int fd;
    bool keeps_owners;
    struct map marks; /* by path */
    uint64_t marked_bytes, entries, bytes, left_out;
};

static void spot_free(struct spot *s)
{
    fd_drop(&s->folder_fd);
    buf_free(&s->path);
}

/* Without owners of their own, files must stay within the user's reach, and lend nobody its ID. */
static int set_owner_and_mode(const struct rootfs *r, int folder_fd, const char *name,
                              const struct rootfs_entry *e)
{
    mode_t mode = e->mode & 07777;

    if (!r->keeps_owners)
        mode = S_ISDIR(e->mode) ? mode | S_IRWXU : (mode & 0777) | S_IRUSR;
    else if (fchownat(folder_fd, name,
                      SANDBOX_ID_BASE + (e->uid < SANDBOX_ID_COUNT ? e->uid : NOBODY),
                      SANDBOX_ID_BASE + (e->gid < SANDBOX_ID_COUNT ? e->gid : NOBODY),
                      AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return !S_ISLNK(e->mode) && fchmodat(folder_fd, name, mode, 0) < 0 ? -errno : 0;
}

static int make_plain_folder(const struct rootfs *r, int folder_fd, const char *name)
{
    if (mkdirat(folder_fd, name, 0700) < 0)
        return -errno;
    return set_owner_and_mode(r, folder_fd, name, &(struct rootfs_entry){ .mode = S_IFDIR | 0755 });
}

int rootfs_new(const struct draft *d, const char *name, const struct image_options *options,
               struct rootfs **out, struct error *err)
{
    struct rootfs r = {
        .options = options,
        .keeps_owners = identity_is_privileged() && store_owner(d->store)->uid == 0,
    };
    AUTO(store_leave) int rights = store_enter();
    int rc = make_plain_folder(&r, d->fd, name);

    if (rc < 0 || (r.fd = openat(d->fd, name, OPEN_FOLDER)) < 0)
        return store_error(d->store, rc < 0 ? rc : errno, err);
    *out = mem_alloc(sizeof(r));
    **out = r;
    return 0;
}

void rootfs_free(struct rootfs *r)
{
    if (!r)
        return;
    close(r->fd);
    map_clear(&r->marks, free);
    free(r);
}

int rootfs_fd(const struct rootfs *r)
{
    return r->fd;
}

int rootfs_check_size(const struct rootfs *r, uint64_t bytes, struct error *err)
{
    if (bytes <= r->options->max_bytes)
        return 0;
    error_format(err, 0, "it unpacks to more than the size limit of %s",
                 format_size(r->options->max_bytes).text);
    error_remedy(err, "If that is as it should be, raise --max-size.");
    return -EFBIG;
}

static int count_entry(struct rootfs *r, struct error *err)
{
    if (r->options->progress)
        r->options->progress(r->options->context, r->entries, 0);
    if (++r->entries > MAX_ENTRIES)
        return error_fail(err, EFBIG, "it has more than %s files", format_count(MAX_ENTRIES).text);
    if (r->marked_bytes > MAX_MARKED_BYTES)
        return error_fail(err, EFBIG, "the paths of one layer take more than %d MiB",
                          MAX_MARKED_BYTES >> 20);
    return 0;
}

/* Goes from `s` into the folder `name`. If that is a link, returns its length and `target`. */
static int step_into(struct rootfs *r, struct spot *s, struct span name, bool create, char *target)
{
    AUTO(mem_drop) char *text = mem_dup(name.data, name.len);
    int fd = openat(s->folder_fd, text, O_PATH | OPEN_FOLDER), rc;

    if (fd < 0 && errno == ENOENT && create) {
        r->entries++;
        if ((rc = make_plain_folder(r, s->folder_fd, text)) < 0)
            return rc;
        fd = openat(s->folder_fd, text, O_PATH | OPEN_FOLDER);
    }
    if (fd < 0 && errno != ENOTDIR && errno != ELOOP)
        return -errno;
    if (fd < 0) {
        ssize_t len = readlinkat(s->folder_fd, text, target, PATH_MAX);

        return len > 0 ? (int)len : -ENOTDIR;
    }
    fd_drop(&s->folder_fd);
    s->folder_fd = fd;
    buf_printf(&s->path, "/%s", text);
    return 0;
}

static int reopen(const struct rootfs *r, struct spot *s, size_t path_len)
{
    fd_drop(&s->folder_fd);
    buf_resize(&s->path, path_len);
    s->folder_fd = io_open_beneath(r->fd, s->path.data, O_PATH | O_DIRECTORY, 0);
    return MIN(s->folder_fd, 0);
}

/* -EXDEV if the way leaves the root, or a link on it leads to nothing in the image. */
static int descend(struct rootfs *r, struct spot *s, struct span way, bool create, int *steps)
{
    struct span name;
    int rc = 0;

    while (rc == 0 && span_split(&way, '/', &name)) {
        char target[PATH_MAX] = "";

        if (name.len == 0 || span_is(name, "."))
            continue;
        if (++*steps > MAX_STEPS)
            return -ELOOP;
        if (span_is(name, "..")) {
            rc = s->path.len ? reopen(r, s, strrchr(s->path.data, '/') - s->path.data) : -EXDEV;
            continue;
        }
        int len = step_into(r, s, name, create, target);

        if (len <= 0)
            rc = len;
        else if ((*steps += LINK_STEPS) > MAX_STEPS)
            rc = -ELOOP;
        else if (target[0] != '/' || (rc = reopen(r, s, 0)) == 0)
            rc = descend(r, s, span_from(target, len), false, steps);
        if (len > 0 && rc == -ENOENT && create)
            rc = -EXDEV;
    }
    return rc;
}

static int explain(int rc, const char *path, struct error *err)
{
    if (rc == -EXDEV)
        return error_fail(err, rc, "the entry %s leads outside the image's root", path);
    return error_set(err, rc, "the entry %s", path);
}

static int find_spot(struct rootfs *r, const char *path, bool create, struct spot *s)
{
    struct span rest = span_of(path), name, last = { 0 };
    int steps = 0;

    if (rest.len >= PATH_MAX)
        return -ENAMETOOLONG;
    while (span_split(&rest, '/', &name)) {
        if (span_is(name, ".."))
            return -EXDEV;
        if (name.len && !span_is(name, "."))
            last = name;
    }
    buf_add(&s->path, "", 0);
    int rc = reopen(r, s, 0);

    s->name = ".";
    if (rc < 0 || !last.data ||
        (rc = descend(r, s, span_from(path, last.data - path), create, &steps)) < 0)
        return rc;
    buf_printf(&s->path, "/%.*s", SPAN_ARG(last));
    s->name = s->path.data + s->path.len - last.len;
    return s->path.len < PATH_MAX ? 0 : -ENAMETOOLONG;
}

/* Marks the folders above it too. */
static struct mark *mark_path(struct rootfs *r, struct span path)
{
    for (struct span at = path; !map_get(&r->marks, at);) {
        map_put(&r->marks, at, mem_alloc(sizeof(struct mark)));
        r->marked_bytes += at.len;
        while (at.len && at.data[--at.len] != '/')
            continue;
    }
    return map_get(&r->marks, path);
}

static int remove_name(int folder_fd, const char *name)
{
    if (unlinkat(folder_fd, name, 0) == 0 || errno == ENOENT)
        return 0;
    return errno == EISDIR ? walk_remove(folder_fd, name) : -errno;
}

static int set_time(int folder_fd, const char *name, int64_t ns)
{
    struct timespec time = { MAX(ns, 0) / NS_PER_S, MAX(ns, 0) % NS_PER_S };
    const struct timespec times[2] = { time, time };

    return utimensat(folder_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static int add_folder(struct rootfs *r, const struct spot *s, const struct rootfs_entry *e)
{
    struct rootfs_entry folder = *e;
    struct stat st;

    if (fstatat(s->folder_fd, s->name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(st.st_mode)) {
        int rc = remove_name(s->folder_fd, s->name);

        if (rc < 0 || mkdirat(s->folder_fd, s->name, 0700) < 0)
            return rc < 0 ? rc : -errno;
    }
    /* The sandbox tells by the root's owner whether owners were kept. */
    if (s->path.len == 0)
        folder = (struct rootfs_entry){ .mode = S_IFDIR | 0755 };
    struct mark *mark = mark_path(r, buf_span(&s->path));

    mark->timed = true;
    mark->mtime_ns = e->mtime_ns;
    return set_owner_and_mode(r, s->folder_fd, s->name, &folder);
}

static int add_hard_link(struct rootfs *r, const struct spot *s, const struct rootfs_entry *e,
                         struct error *err)
{
    AUTO(spot_free) struct spot first = { .folder_fd = -1 };
    int rc = find_spot(r, e->same_as, false, &first);

    if (rc == 0 && span_equal(buf_span(&first.path), buf_span(&s->path)))
        return 0;
    if (rc == 0 && (rc = remove_name(s->folder_fd, s->name)) == 0 &&
        linkat(first.folder_fd, first.name, s->folder_fd, s->name, 0) < 0)
        rc = -errno;
    if (rc == 0)
        return 0;
    AUTO(mem_drop) char *both = mem_printf("%s (a hard link to %s)", e->path, e->same_as);

    return explain(rc, both, err);
}

int rootfs_write(int fd, const void *data, size_t len, uint64_t offset, struct error *err)
{
    const char *bytes = data;

    if (len == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, len - 1) == 0))
        return 0;
    int rc = lseek(fd, (off_t)offset, SEEK_SET) < 0 ? -errno : io_write_all(fd, data, len);

    return rc < 0 ? error_set(err, rc, "write to the store") : 0;
}

static int add_file(struct rootfs *r, const struct spot *s, const struct rootfs_entry *e,
                    struct error *err)
{
    if (__builtin_add_overflow(r->bytes, e->size, &r->bytes))
        r->bytes = UINT64_MAX;
    int rc = rootfs_check_size(r, r->bytes, err);

    if (rc < 0)
        return rc;
    AUTO(fd_drop)
    int fd = io_open_beneath(s->folder_fd, s->name, O_WRONLY | O_CREAT | O_EXCL, 0600);

    if (fd < 0)
        return explain(fd, e->path, err);
    if ((rc = e->fill(e->context, fd, err)) < 0)
        return rc == -EFBIG ? rc : error_wrap(err, rc, "the entry %s", e->path);
    return ftruncate(fd, (off_t)e->size) < 0 ? explain(-errno, e->path, err) : 0;
}

int rootfs_add(struct rootfs *r, const struct rootfs_entry *e, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(spot_free) struct spot s = { .folder_fd = -1 };
    int rc = count_entry(r, err);

    if (rc < 0)
        return rc;
    if ((rc = find_spot(r, e->path, true, &s)) < 0)
        return explain(rc, e->path, err);
    if (S_ISDIR(e->mode) && !e->same_as)
        return (rc = add_folder(r, &s, e)) < 0 ? explain(rc, e->path, err) : 0;
    if (s.path.len == 0)
        return error_fail(err, EINVAL, "the entry \"%s\" would replace the image's root", e->path);
    mark_path(r, buf_span(&s.path))->timed = false;
    if (e->same_as)
        return add_hard_link(r, &s, e, err);
    if ((rc = remove_name(s.folder_fd, s.name)) < 0)
        return explain(rc, e->path, err);
    if (S_ISREG(e->mode)) {
        if ((rc = add_file(r, &s, e, err)) < 0)
            return rc;
    } else if (S_ISLNK(e->mode)) {
        rc = symlinkat(e->target ? e->target : "", s.folder_fd, s.name) < 0 ? -errno : 0;
    } else if (S_ISFIFO(e->mode)) {
        rc = mkfifoat(s.folder_fd, s.name, 0600) < 0 ? -errno : 0;
    } else {
        r->left_out++;
        return 0;
    }
    if (rc == 0 && (rc = set_owner_and_mode(r, s.folder_fd, s.name, e)) == 0)
        rc = set_time(s.folder_fd, s.name, e->mtime_ns);
    return rc < 0 ? explain(rc, e->path, err) : 0;
}

struct clearing {
    struct rootfs *rootfs;
    const char *folder;
};

static int clear_entry(void *context, const struct walk_entry *e)
{
    const struct clearing *c = context;
    AUTO(mem_drop) char *path = mem_printf("%s/%s", c->folder, e->path);
    struct mark *mark = map_get(&c->rootfs->marks, span_of(path));
    int rc = mark ? 0 : remove_name(e->dir_fd, e->name);

    if (rc < 0 || !mark || mark->cleared)
        return rc < 0 ? rc : WALK_SKIP;
    mark->cleared = true;
    return 0;
}

static int clear_folder(struct rootfs *r, const struct spot *s)
{
    AUTO(fd_drop) int fd = openat(s->folder_fd, s->name, OPEN_FOLDER);
    struct clearing c = { r, buf_text(&s->path) };

    if (fd < 0)
        return errno == ELOOP ? 0 : -errno;
    struct mark *mark = mark_path(r, buf_span(&s->path));

    if (mark->cleared)
        return 0;
    mark->cleared = true;
    return walk_folder(fd, &(struct walk_visitor){ clear_entry, NULL, &c });
}

int rootfs_hide(struct rootfs *r, const char *path, bool only_below, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(spot_free) struct spot s = { .folder_fd = -1 };
    int rc = count_entry(r, err);

    if (rc < 0)
        return rc;
    rc = find_spot(r, path, false, &s);
    if (rc == 0 && (only_below || !s.path.len || map_get(&r->marks, buf_span(&s.path))))
        rc = clear_folder(r, &s);
    else if (rc == 0)
        rc = remove_name(s.folder_fd, s.name);
    return rc < 0 && rc != -ENOENT && rc != -ENOTDIR ? explain(rc, path, err) : 0;
}

int rootfs_end_layer(struct rootfs *r, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();

    for (struct map_iter it = { 0 }; map_next(&r->marks, &it);) {
        const struct mark *mark = it.value;
        AUTO(fd_drop)
        int fd = mark->timed ? io_open_beneath(r->fd, it.key.data, O_PATH | O_DIRECTORY, 0) : -1;
        int rc = fd < 0 ? 0 : set_time(fd, ".", mark->mtime_ns);

        if (rc < 0)
            return explain(rc, it.key.data, err);
    }
    map_clear(&r->marks, free);
    r->marked_bytes = 0;
    return 0;
}

struct tally {
    struct map linked; /* inode numbers */
    int64_t files, bytes;
};

static int tally_entry(void *context, const struct walk_entry *e)
{
    struct tally *t = context;

    t->files += !S_ISDIR(e->st.st_mode);
    if (S_ISREG(e->st.st_mode) &&
        (e->st.st_nlink == 1 || !map_put(&t->linked, MAP_KEY(e->st.st_ino), t)))
        t->bytes += e->st.st_size;
    return 0;
}

int rootfs_describe(const struct rootfs *r, json_t *facts, struct error *err)
{
    struct tally t = { 0 };
    int rc = walk_folder(r->fd, &(struct walk_visitor){ tally_entry, NULL, &t });

    map_clear(&t.linked, NULL);
    if (rc < 0)
        return error_set(err, rc, "count the image's files");
    if (t.files == 0)
        return error_fail(err, EINVAL, "it holds no files");
    json_set_int(facts, "bytes", t.bytes);
    json_set_int(facts, "files", t.files);
    json_set_int(facts, "left_out", (int64_t)r->left_out);
    return 0;
}
