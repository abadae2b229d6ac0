/*
 * Looks into a root folder for the planner. The folder is untrusted: names are opened without
 * following any link, and links are resolved as text, within it.
 */
#include <dirent.h>

#include "base/io.h"
#include "base/mem.h"
#include "runner/namespace/view.h"
#include "runner/namespace/walk.h"

#define MAX_ACCOUNTS_BYTES (16U << 20)

int root_open(struct view *v, const struct sandbox_root *root, struct error *err)
{
    AUTO(mem_drop) char *real = realpath(root->folder, NULL);
    struct stat st;

    if (!real || (v->root_fd = open(real, OPEN_FOLDER)) < 0 || fstat(v->root_fd, &st) < 0)
        return error_set(err, errno, "open the root folder %s", root->folder);
    v->root = TAKE(real);
    v->root_is_shifted = st.st_uid == SANDBOX_ID_BASE;
    v->verbatim = root->verbatim;
    v->host_system = root->verbatim && root->host_system;
    return 0;
}

mode_t root_type(const struct view *v, const char *path)
{
    AUTO(fd_drop) int fd = io_open_beneath(v->root_fd, path, O_PATH | O_NOFOLLOW, 0);
    struct stat st;

    return fd < 0 || fstat(fd, &st) < 0 ? 0 : st.st_mode & S_IFMT;
}

ssize_t root_readlink(const struct view *v, const char *path, char *target, size_t size)
{
    AUTO(fd_drop) int fd = io_open_beneath(v->root_fd, path, O_PATH | O_NOFOLLOW, 0);

    return fd < 0 ? -1 : readlinkat(fd, "", target, size);
}

bool root_has_entries(const struct view *v, const char *path)
{
    int fd = io_open_beneath(v->root_fd, path, O_RDONLY | O_DIRECTORY, 0);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    int names = 0;

    if (!folder)
        return false;
    while (names < 3 && readdir(folder)) /* two are "." and ".." */
        names++;
    closedir(folder);
    return names == 3;
}

static struct span nth_field(struct span line, int index)
{
    struct span field = { 0 };

    while (index-- >= 0)
        if (!span_split(&line, ':', &field))
            return span_of("");
    return field;
}

/* Both files start their lines with a name, a password and an ID. */
void root_add_account(struct view *v, const char *path, struct span account)
{
    AUTO(buf_free) struct buf old = { 0 }, new = { 0 };
    AUTO(fd_drop)
    int fd = root_type(v, path) == S_IFREG ? io_open_beneath(v->root_fd, path, O_RDONLY, 0) : -1;
    struct span line;

    if (fd >= 0)
        io_read_all(fd, MAX_ACCOUNTS_BYTES, &old);
    for (struct span rest = buf_span(&old); span_split(&rest, '\n', &line);) {
        bool same_name = span_equal(nth_field(line, 0), nth_field(account, 0));
        bool same_id = span_equal(nth_field(line, 2), nth_field(account, 2));

        /* Root's own files stay the image's, so that what it adds to them can be committed. */
        if (same_id && v->id->is_root)
            return;
        if (line.len && !same_name && !same_id)
            buf_printf(&new, "%.*s\n", SPAN_ARG(line));
    }
    buf_printf(&new, "%.*s\n", SPAN_ARG(account));
    view_add(v, S_IFREG, path, buf_span(&new));
}

int root_describe_mount(const struct view *v, struct view_mount *m, bool writable)
{
    AUTO(fd_drop) int fd = io_open_beneath(v->root_fd, m->path, O_PATH, 0);
    const struct identity *id = v->id;
    bool is_top = strcmp(m->path, "/") == 0;

    if (fd < 0 || fstat(fd, &m->st) < 0)
        return fd < 0 ? fd : -errno;
    if (!S_ISDIR(m->st.st_mode) && (writable || !S_ISREG(m->st.st_mode)))
        return -ENOTDIR;
    m->kind = writable ? MOUNT_WORK : S_ISDIR(m->st.st_mode) ? MOUNT_READ : MOUNT_BIND;
    m->from_root = true;
    m->source = mem_printf("%s%s", v->root, is_top ? "" : m->path);
    /* Shifted owners are right as they stand, but a job that is not root needs its places too. */
    m->wants_mapping = id->privileged && m->st.st_uid != id->host_uid &&
                       !(v->root_is_shifted && (id->is_root || !writable));
    if (m->wants_mapping)
        m->mapped_fd = identity_mapped_mount(id, m->source, &m->st);
    return 0;
}
