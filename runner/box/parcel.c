/* Packs and unpacks parcels, by descriptors, so that no link among the entries is ever followed. */
#include "runner/box/parcel.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"

enum {
    MAX_DEPTH = 200,
    COPY_BYTES = 64 * 1024,
};

struct carrier {
    int fd;
    char *path; /* of the entry at hand */
    int depth;
};

static int write_all(int fd, const void *data, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, len - done));

        if (n < 0)
            return -errno;
        done += (size_t)n;
    }
    return 0;
}

static int read_all(int fd, void *data, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, len - done));

        if (n <= 0)
            return n < 0 ? -errno : -EPIPE;
        done += (size_t)n;
    }
    return 0;
}

static int copy(int from_fd, int to_fd, uint64_t bytes)
{
    char chunk[COPY_BYTES];
    int rc = 0;

    for (size_t len; rc == 0 && bytes; bytes -= len) {
        len = bytes < sizeof(chunk) ? bytes : sizeof(chunk);
        rc = read_all(from_fd, chunk, len);
        if (rc == 0)
            rc = write_all(to_fd, chunk, len);
    }
    return rc;
}

/* Returns where to cut the path off again. */
static size_t step_into(struct carrier *c, const char *name)
{
    size_t len = strlen(c->path);

    snprintf(c->path + len, PATH_MAX - len, "/%s", name);
    return len;
}

static int send_head(const struct carrier *c, mode_t mode, const char *name, uint64_t bytes)
{
    struct parcel_head head = { mode, (uint32_t)strlen(name), bytes };
    int rc = write_all(c->fd, &head, sizeof(head));

    return rc < 0 ? rc : write_all(c->fd, name, head.name_bytes);
}

static int pack_link(const struct carrier *c, int dir_fd, const char *name)
{
    char target[PATH_MAX];
    ssize_t len = readlinkat(dir_fd, name, target, sizeof(target));
    int rc = len < 0 ? -errno : send_head(c, S_IFLNK, name, (uint64_t)len);

    return rc < 0 || len < 0 ? rc : write_all(c->fd, target, (size_t)len);
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than MAX_DEPTH */
static int pack(struct carrier *c, int dir_fd, const char *name);

static int pack_entries(struct carrier *c, int fd)
{
    DIR *dir = fdopendir(fd);
    int rc = ++c->depth > MAX_DEPTH ? -E2BIG : 0;

    if (!dir)
        return -errno;
    for (const struct dirent *entry; rc == 0 && (entry = readdir(dir));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        size_t len = step_into(c, entry->d_name);

        if ((rc = pack(c, fd, entry->d_name)) == 0)
            c->path[len] = '\0';
    }
    c->depth--;
    closedir(dir);
    return rc < 0 ? rc : send_head(c, 0, "", 0);
}

static int pack(struct carrier *c, int dir_fd, const char *name)
{
    struct stat st;

    if (fstatat(dir_fd, name, &st, c->depth ? AT_SYMLINK_NOFOLLOW : 0) < 0)
        return -errno;
    if (S_ISLNK(st.st_mode))
        return pack_link(c, dir_fd, name);
    if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        return c->depth ? 0 : -ENOTSUP;
    AUTO(fd_drop)
    int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | (c->depth ? O_NOFOLLOW : 0));

    if (fd < 0 || fstat(fd, &st) < 0)
        return -errno;
    uint64_t bytes = S_ISDIR(st.st_mode) ? 0 : (uint64_t)st.st_size;
    int rc = send_head(c, st.st_mode, c->depth ? name : "", bytes);

    if (rc < 0)
        return rc;
    return S_ISDIR(st.st_mode) ? pack_entries(c, fd_take(&fd)) : copy(fd, c->fd, bytes);
}

static int read_head(const struct carrier *c, struct parcel_head *head, char name[NAME_MAX + 1])
{
    int rc = read_all(c->fd, head, sizeof(*head));

    if (rc < 0 || head->name_bytes > NAME_MAX)
        return rc < 0 ? rc : -EBADMSG;
    name[head->name_bytes] = '\0';
    rc = read_all(c->fd, name, head->name_bytes);
    if (rc == 0 && (strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0))
        return -EBADMSG;
    return rc;
}

static int unpack_link(const struct carrier *c, int dir_fd, const char *name, uint64_t bytes)
{
    char target[PATH_MAX] = "";
    int rc = bytes >= sizeof(target) ? -EBADMSG : read_all(c->fd, target, bytes);

    if (rc < 0)
        return rc;
    unlinkat(dir_fd, name, 0);
    return symlinkat(target, dir_fd, name) < 0 ? -errno : 0;
}

static int unpack_file(const struct carrier *c, int dir_fd, const char *name,
                       const struct parcel_head *head)
{
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | (c->depth ? O_NOFOLLOW | O_NONBLOCK : 0);
    AUTO(fd_drop) int fd = openat(dir_fd, name, flags, head->mode & 0777);

    /* A link, or a read-only file such as Git's objects. */
    if (fd < 0 && c->depth && (errno == ELOOP || errno == EACCES) && unlinkat(dir_fd, name, 0) == 0)
        fd = openat(dir_fd, name, flags, head->mode & 0777);
    int rc = fd < 0 ? -errno : copy(c->fd, fd, head->bytes);

    return rc == 0 && close(fd_take(&fd)) < 0 ? -errno : rc;
}

static int unpack(struct carrier *c, int dir_fd, const char *name, const struct parcel_head *head)
{
    struct parcel_head inner;
    char inner_name[NAME_MAX + 1];

    if (S_ISREG(head->mode))
        return unpack_file(c, dir_fd, name, head);
    if (S_ISLNK(head->mode) && c->depth)
        return unpack_link(c, dir_fd, name, head->bytes);
    if (!S_ISDIR(head->mode))
        return -EBADMSG;
    if (c->depth >= MAX_DEPTH)
        return -E2BIG;
    if (mkdirat(dir_fd, name, (head->mode & 0777) | 0700) < 0 && errno != EEXIST)
        return -errno;
    AUTO(fd_drop)
    int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC | (c->depth ? O_NOFOLLOW : 0));
    int rc = fd < 0 ? -errno : 0;

    c->depth++;
    while (rc == 0 && (rc = read_head(c, &inner, inner_name)) == 0 && inner.mode) {
        size_t len = step_into(c, inner_name);

        if ((rc = unpack(c, fd, inner_name, &inner)) == 0)
            c->path[len] = '\0';
    }
    c->depth--;
    return rc;
}
/* NOLINTEND(misc-no-recursion) */

int parcel_pack(const char *path, int out_fd, char failed[PATH_MAX])
{
    snprintf(failed, PATH_MAX, "%s", path);
    return pack(&(struct carrier){ out_fd, failed, 0 }, AT_FDCWD, path);
}

/* A folder that cannot be made shows when something is put in it. */
static void make_way(char *path)
{
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
}

int parcel_unpack(int in_fd, const char *path, const char *name, char failed[PATH_MAX])
{
    struct carrier c = { in_fd, failed, 0 };
    struct parcel_head head;
    char top[PATH_MAX], ignored[NAME_MAX + 1];
    struct stat st;

    if (snprintf(failed, PATH_MAX, "%s", path) >= PATH_MAX)
        return -ENAMETOOLONG;
    int rc = read_head(&c, &head, ignored);

    if (rc < 0)
        return rc;
    make_way(failed);
    if (S_ISREG(head.mode) && *name && stat(path, &st) == 0 && S_ISDIR(st.st_mode))
        step_into(&c, name);
    memcpy(top, failed, strlen(failed) + 1);
    return unpack(&c, AT_FDCWD, top, &head);
}

const char *parcel_cause(int rc)
{
    return rc == -E2BIG ? "It lies more than 200 folders deep" : strerror(-rc);
}
