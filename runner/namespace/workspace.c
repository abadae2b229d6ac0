/* Copies of the workspace, whole or in part. Blocks are shared where the file system can. */
#include "runner/namespace/workspace.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/sparse.h"
#include "runner/namespace/layers.h"
#include "runner/namespace/walk.h"

struct inode_key {
    dev_t dev;
    ino_t ino;
};

/* The first name seen of a file that has several. */
struct first_name {
    bool copied;
    char path[];
};

struct copier {
    const struct view_mount *mount;
    const struct identity *id;
    bool everything;
    int from_fd;
    int to_fd;
    struct map linked; /* struct inode_key -> struct first_name */
    size_t files;
    uint64_t room_bytes;
    struct error *err;
};

static int set_attributes(const struct copier *c, int dir_fd, const char *name,
                          const struct stat *st)
{
    const struct timespec times[2] = { st->st_atim, st->st_mtim };
    const struct view_mount *m = c->mount;
    /* As under a mapped mount, the job gets only what the folder's owner has. */
    uid_t uid = m->wants_mapping && st->st_uid == m->st.st_uid ? c->id->host_uid : st->st_uid;
    gid_t gid = m->wants_mapping && st->st_gid == m->st.st_gid ? c->id->host_gid : st->st_gid;
    mode_t mode = st->st_mode & (S_ISDIR(st->st_mode) ? 07777 : 0777);

    if ((c->id->privileged && fchownat(dir_fd, name, uid, gid, AT_SYMLINK_NOFOLLOW) < 0) ||
        (!S_ISLNK(st->st_mode) && fchmodat(dir_fd, name, mode, 0) < 0) ||
        utimensat(dir_fd, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return 0;
}

/* Returns 1 for a file that we may not read, which is left out. */
static int copy_entry(struct copier *c, const char *path, const struct stat *st)
{
    AUTO(fd_drop) int from_dir = walk_open_parent(c->from_fd, path, false);
    AUTO(fd_drop) int to_dir = walk_open_parent(c->to_fd, path, true);
    const char *name = walk_last_name(path);
    char target[PATH_MAX] = "";
    int rc = 0;

    if (from_dir < 0 || to_dir < 0)
        return MIN(from_dir, to_dir);
    if (S_ISREG(st->st_mode)) {
        AUTO(fd_drop) int from = io_open_beneath(from_dir, name, O_RDONLY | O_NONBLOCK, 0);

        if (from < 0)
            return from == -EACCES || from == -ENOENT ? 1 : from;
        AUTO(fd_drop) int to = io_open_beneath(to_dir, name, O_WRONLY | O_CREAT | O_EXCL, 0600);

        rc = to < 0 ? to : sparse_copy(from, to, st->st_size, &c->room_bytes);
    } else if (S_ISLNK(st->st_mode)) {
        if (readlinkat(from_dir, name, target, sizeof(target) - 1) < 0 ||
            symlinkat(target, to_dir, name) < 0)
            rc = -errno;
    } else if (!S_ISFIFO(st->st_mode)) {
        return 1;
    } else if (mkfifoat(to_dir, name, 0600) < 0) {
        rc = -errno;
    }
    c->files++;
    return rc < 0 ? rc : set_attributes(c, to_dir, name, st);
}

/* An overlay cannot copy up what has an ID that is not mapped, however the modes stand. */
static bool must_copy(const struct copier *c, const struct walk_entry *e)
{
    bool is_ours = e->st.st_uid == c->id->host_uid;

    if (c->everything || (is_ours && e->st.st_gid == c->id->host_gid))
        return c->everything;
    /* A file that the user could neither change nor rename stays where it is. */
    return is_ours || S_ISDIR(e->st.st_mode) || faccessat(e->dir_fd, ".", W_OK, AT_EACCESS) == 0 ||
           (S_ISREG(e->st.st_mode) && faccessat(e->dir_fd, e->name, W_OK, AT_EACCESS) == 0);
}

/* A file with several names needs copying only once a second name turns up in the workspace. */
static int copy_linked(struct copier *c, const struct walk_entry *e)
{
    struct inode_key key = { e->st.st_dev, e->st.st_ino };
    struct first_name *first = map_get(&c->linked, MAP_KEY(key));
    bool is_first = !first;

    if (is_first) {
        first = mem_alloc(sizeof(*first) + strlen(e->path) + 1);
        memcpy(first->path, e->path, strlen(e->path));
        map_put(&c->linked, MAP_KEY(key), first);
        if (!must_copy(c, e))
            return 0;
    }
    int rc = first->copied ? 0 : copy_entry(c, first->path, &e->st);

    first->copied = rc == 0;
    if (rc != 0 || is_first)
        return rc;
    AUTO(fd_drop) int old_dir = walk_open_parent(c->to_fd, first->path, false);
    AUTO(fd_drop) int new_dir = walk_open_parent(c->to_fd, e->path, true);

    if (old_dir < 0 || new_dir < 0)
        return MIN(old_dir, new_dir);
    return linkat(old_dir, walk_last_name(first->path), new_dir, e->name, 0) < 0 ? -errno : 0;
}

static int visit_source(void *context, const struct walk_entry *e)
{
    struct copier *c = context;
    int rc = 0;

    if (strlist_has(&c->mount->masks, e->path))
        return WALK_SKIP;
    if (S_ISDIR(e->st.st_mode)) {
        if (faccessat(e->dir_fd, e->name, R_OK | X_OK, AT_EACCESS) < 0)
            return WALK_SKIP;
        if (!must_copy(c, e))
            return 0;
        AUTO(fd_drop) int parent = walk_open_parent(c->to_fd, e->path, true);

        rc = parent < 0 ? parent : (mkdirat(parent, e->name, 0700) < 0 ? -errno : 0);
    } else if (S_ISREG(e->st.st_mode) && e->st.st_nlink > 1) {
        rc = copy_linked(c, e);
    } else if (must_copy(c, e)) {
        rc = copy_entry(c, e->path, &e->st);
    }
    return rc < 0 ? error_set(c->err, rc, "copy %s/%s", c->mount->path, e->path) : 0;
}

static int enter_folders(void *context, const struct walk_entry *e)
{
    (void)context;
    (void)e;
    return 0;
}

/* Folders of the copy get their attributes once nothing more is put into any. */
static int finish_folder(void *context, const struct walk_entry *e)
{
    struct copier *c = context;
    AUTO(fd_drop) int original = io_open_beneath(c->from_fd, e->path, O_PATH, 0);
    struct stat st;

    if (original < 0 || fstat(original, &st) < 0)
        return 0;
    int rc = set_attributes(c, e->dir_fd, e->name, &st);

    return rc < 0 ? error_set(c->err, rc, "copy %s/%s", c->mount->path, e->path) : 0;
}

static int copy_tree(struct copier *c, const struct scratch *scratch, const char *name)
{
    AUTO(fd_drop) int from = open(c->mount->source, OPEN_FOLDER);

    if (from < 0)
        return error_set(c->err, errno, "open %s", c->mount->source);
    if (fchmodat(scratch->fd, name, 0700, 0) < 0)
        return error_set(c->err, errno, "write to %s/%s", scratch->path, name);
    AUTO(fd_drop) int to = openat(scratch->fd, name, OPEN_FOLDER);
    struct statvfs fs;

    if (to < 0 || fstatvfs(to, &fs) < 0)
        return error_set(c->err, errno, "open %s/%s", scratch->path, name);
    c->room_bytes = (uint64_t)fs.f_bavail * fs.f_frsize / 2; /* the rest is for the job and host */
    c->from_fd = from;
    c->to_fd = to;
    error_format(c->err, 0, "%s changed or could not be read while it was copied", c->mount->path);
    int rc = walk_folder(from, &(struct walk_visitor){ visit_source, NULL, c });

    if (rc == 0)
        rc = walk_folder(to, &(struct walk_visitor){ enter_folders, finish_folder, c });
    if (rc == 0 && (rc = set_attributes(c, scratch->fd, name, &c->mount->st)) < 0)
        error_format(c->err, -rc, "copy %s", c->mount->path);
    if (rc == -ENOSPC || rc == -EDQUOT)
        error_remedy(c->err, "leave large folders out with --hide, or set SANDTAPE_SCRATCH to a "
                             "folder with more room");
    map_clear(&c->linked, free);
    return rc;
}

static const char *why_copy(const struct view_mount *m, bool forced)
{
    if (m->has_submounts)
        return "an ordinary user cannot lay an overlay over the mounts inside it";
    if (m->wants_mapping && m->mapped_fd < 0)
        return "its file system cannot show it as the job's own";
    return forced ? "its file system cannot lie under an overlay" : NULL;
}

int workspace_copy_sources(struct view *v, const struct scratch *scratch, bool forced,
                           struct strlist *notes, struct error *err)
{
    for (size_t i = 0; i < v->mount_count; i++) {
        struct view_mount *m = &v->mounts[i];
        struct copier c = { .mount = m, .id = v->id, .everything = true, .err = err };
        const char *why = why_copy(m, forced && !m->from_root);
        char name[LAYER_NAME_SIZE];

        if (m->kind != MOUNT_WORK || !why)
            continue;
        if (mkdirat(scratch->fd, layers_name(name, 'c', v, i), 0700) < 0)
            return error_set(err, errno, "make room for a copy of %s", m->path);
        int rc = copy_tree(&c, scratch, name);

        if (rc < 0)
            return rc;
        AUTO(mem_drop)
        char *note =
            mem_printf("The job has a private copy of %s (%zu files): %s.", m->path, c.files, why);

        strlist_add(notes, note);
        free(m->source);
        m->source = mem_printf("%s/%s", scratch->path, name);
        m->is_copy = true;
        fd_drop(&m->mapped_fd);
        strlist_free(&m->masks);
    }
    return 0;
}

int workspace_copy_ahead(const struct view *v, const struct scratch *scratch, struct strlist *notes,
                         struct error *err)
{
    for (size_t i = 0; !v->id->privileged && i < v->mount_count; i++) {
        const struct view_mount *m = &v->mounts[i];
        struct copier c = { .mount = m, .id = v->id, .err = err };
        char name[LAYER_NAME_SIZE];
        int rc = m->kind == MOUNT_WORK ? copy_tree(&c, scratch, layers_name(name, 'u', v, i)) : 0;

        if (rc < 0)
            return rc;
        if (c.files == 0 || m->is_copy || m->from_root)
            continue;
        AUTO(mem_drop)
        char *note = mem_printf(
            "The job has a private copy of %zu file%s with hard links or of another user or group, "
            "which an ordinary user's overlay cannot change.",
            c.files, c.files == 1 ? "" : "s");

        strlist_add(notes, note);
    }
    return 0;
}
