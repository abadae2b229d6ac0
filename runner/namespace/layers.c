/* Writes the layers that init then mounts. */
#include "runner/namespace/layers.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"

/* Folders get their modes and times last, since filling them needs the one and moves the other. */
struct folder {
    char *path;
    struct stat st;
};

struct builder {
    const struct view *view;
    int fd;
    struct folder *folders;
    size_t folder_count;
};

const char *layers_name(char name[LAYER_NAME_SIZE], char layer, const struct view *v, size_t mount)
{
    snprintf(name, LAYER_NAME_SIZE, "%c%s%u", layer,
             v->mounts[mount].kind == MOUNT_SCRATCH ? "x/" : "", (unsigned)mount);
    return name;
}

/* What the job should see of the folder `rest` in a mount: the host's own, where there is one. */
static struct stat folder_attributes(const struct view *v, const struct view_mount *m,
                                     const char *rest)
{
    struct stat st = { .st_mode = S_IFDIR | 0755, .st_mtim.tv_nsec = UTIME_OMIT }, host;

    if (m->from_root) {
        AUTO(fd_drop)
        int top = m->mapped_fd >= 0 ? fcntl(m->mapped_fd, F_DUPFD_CLOEXEC, 0)
                                    : open(m->source, O_PATH | O_CLOEXEC);
        AUTO(fd_drop) int fd = io_open_beneath(top, rest, O_PATH | O_DIRECTORY, 0);

        /* Whatever the folder says, the job must get through to what is added below. */
        if (fd >= 0 && fstat(fd, &host) == 0) {
            host.st_mode |= host.st_uid == v->id->host_uid || v->id->is_root ? 0 : 0111;
            return host;
        }
    } else if (m->source) {
        AUTO(mem_drop) char *path = mem_printf("%s/%s", m->mapped_fd >= 0 ? "." : m->source, rest);

        if (fstatat(m->mapped_fd >= 0 ? m->mapped_fd : AT_FDCWD, path, &host,
                    AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(host.st_mode)) {
            AUTO(mem_drop) char *seen = mem_printf("%s/%s", m->path, rest);

            if (view_shows_host(v, seen))
                return host;
        }
    }
    if (view_is_place(m)) {
        st.st_uid = v->id->host_uid;
        st.st_gid = v->id->host_gid;
    }
    if (!*rest && view_is_place(m) && m->reason != RULE_WORKSPACE && strcmp(m->path, "/run") != 0)
        st.st_mode = S_IFDIR | (v->home && strcmp(m->path, v->home) == 0 ? 0700 : 01777);
    return st;
}

static int make_folder(struct builder *b, const char *path, const struct view_mount *m,
                       const char *rest)
{
    if (mkdirat(b->fd, path, 0700) < 0)
        return errno == EEXIST ? 0 : -errno;
    *ARRAY_PUSH(b->folders, b->folder_count) =
        (struct folder){ mem_strdup(path), folder_attributes(b->view, m, rest) };
    return 0;
}

static int finish_folders(struct builder *b, int rc)
{
    while (b->folder_count > 0) {
        struct folder *f = &b->folders[--b->folder_count];
        struct timespec times[2] = { f->st.st_mtim, f->st.st_mtim };

        if (rc == 0 && ((b->view->id->privileged &&
                         fchownat(b->fd, f->path, f->st.st_uid, f->st.st_gid, 0) < 0) ||
                        utimensat(b->fd, f->path, times, 0) < 0 ||
                        fchmodat(b->fd, f->path, f->st.st_mode & 07777, 0) < 0))
            rc = -errno;
        free(f->path);
    }
    free(b->folders);
    return rc;
}

static int write_file(const struct builder *b, const char *path, struct span content, bool owned)
{
    AUTO(fd_drop) int fd = openat(b->fd, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    const struct identity *id = b->view->id;

    if (fd < 0 || fchmod(fd, 0644) < 0 || (owned && fchown(fd, id->host_uid, id->host_gid) < 0))
        return -errno;
    return io_write_all(fd, content.data, content.len);
}

/* Makes `rest`, with the folders above it, in one layer of a mount. S_IFCHR is a mask. */
static int add_entry(struct builder *b, char layer, size_t mount, const char *rest, mode_t type,
                     struct span content)
{
    const struct view_mount *m = &b->view->mounts[mount];
    char name[LAYER_NAME_SIZE];
    AUTO(mem_drop) char *path = mem_printf("%s/%s", layers_name(name, layer, b->view, mount), rest);
    char *inside = path + strlen(name) + 1;
    int rc = make_folder(b, name, m, "");

    for (char *slash = inside; rc == 0 && (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        rc = make_folder(b, path, m, inside);
    }
    if (rc < 0 || !*rest)
        return rc;
    if (type == S_IFDIR)
        return make_folder(b, path, m, inside);
    if (type == S_IFREG)
        return write_file(b, path, content, view_is_place(m));
    rc = type == S_IFLNK ? symlinkat(content.data, b->fd, path) : mknodat(b->fd, path, S_IFCHR, 0);
    return rc < 0 && errno != EEXIST ? -errno : 0;
}

static int add_additions(struct builder *b, struct error *err)
{
    const struct view *v = b->view;

    /* Links come last, so that nothing is made through one. */
    for (int links = 0; links < 2; links++) {
        for (size_t i = 0; i < v->addition_count; i++) {
            const struct view_addition *a = &v->additions[i];
            struct span rest;

            if (a->mount < 0 || (a->type == S_IFLNK) != links ||
                !path_within(span_of(a->path), span_of(v->mounts[a->mount].path), &rest))
                continue;
            int rc = add_entry(b, 't', a->mount, rest.data, a->type, buf_span(&a->content));

            if (rc < 0)
                return error_set(err, rc, "add %s", a->path);
        }
    }
    return 0;
}

int layers_fill_stage(const struct view *v, int stage_fd, struct error *err)
{
    struct builder b = { .view = v, .fd = stage_fd };
    int rc = mkdirat(stage_fd, "tx", 0755) < 0 ? -errno : 0;

    for (size_t i = 0; rc == 0 && i < v->mount_count; i++) {
        const struct view_mount *m = &v->mounts[i];

        if (m->kind != MOUNT_BIND)
            rc = add_entry(&b, 't', i, "", S_IFDIR, span_of(NULL));
        for (size_t k = 0; rc == 0 && k < m->masks.count; k++)
            rc = add_entry(&b, 'm', i, m->masks.items[k], S_IFCHR, span_of(NULL));
    }
    if (rc == 0 && (rc = add_additions(&b, err)) < 0)
        return finish_folders(&b, rc);
    rc = finish_folders(&b, rc);
    return rc < 0 ? error_set(err, rc, "write the job's masks") : 0;
}

int layers_fill_scratch(const struct view *v, int scratch_fd, struct error *err)
{
    struct builder b = { .view = v, .fd = scratch_fd };
    char name[LAYER_NAME_SIZE];
    int rc = 0;

    if (mkdirat(scratch_fd, "ux", 0700) < 0 || mkdirat(scratch_fd, "wx", 0700) < 0)
        rc = -errno;
    for (size_t i = 0; rc == 0 && i < v->mount_count; i++) {
        enum mount_kind kind = v->mounts[i].kind;

        if (kind == MOUNT_WORK || kind == MOUNT_SCRATCH)
            rc = add_entry(&b, 'u', i, "", S_IFDIR, span_of(NULL));
        if (rc == 0 && kind == MOUNT_WORK &&
            mkdirat(scratch_fd, layers_name(name, 'w', v, i), 0700))
            rc = -errno;
    }
    rc = finish_folders(&b, rc);
    return rc < 0 ? error_set(err, rc, "prepare scratch space") : 0;
}
