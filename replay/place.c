/* Paths come from a tape, and the folder may hold links that a job made: neither is trusted. */
#include "replay/place.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "replay/contents.h"

int place_open_parent(int root_fd, const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    AUTO(mem_drop) char *folder = mem_dup(path, slash ? (size_t)(slash - path) : 0);

    *name = slash ? slash + 1 : path;
    return io_open_beneath(root_fd, folder, O_PATH | O_DIRECTORY, 0);
}

int place_make_parents(int root_fd, const char *path)
{
    AUTO(fd_drop) int fd = io_open_beneath(root_fd, "", O_PATH | O_DIRECTORY, 0);
    struct span rest = span_of(path), part;

    while (fd >= 0 && span_split(&rest, '/', &part) && rest.len) {
        AUTO(mem_drop) char *name = mem_dup(part.data, part.len);

        if (mkdirat(fd, name, 0777) < 0 && errno != EEXIST)
            return error_code(errno);
        int next = io_open_beneath(fd, name, O_PATH | O_DIRECTORY, 0);

        fd_drop(&fd);
        fd = next;
    }
    return MIN(fd, 0);
}

int place_link(int root_fd, const char *from, int folder_fd, const char *to)
{
    const char *name;
    AUTO(fd_drop) int fd = place_open_parent(root_fd, from, &name);

    if (fd < 0)
        return fd;
    return linkat(fd, name, folder_fd, to, 0) < 0 ? error_code(errno) : 0;
}

int place_set_folder_mode(int root_fd, const char *path, uint32_t mode)
{
    AUTO(fd_drop) int fd = io_open_beneath(root_fd, path, O_PATH | O_DIRECTORY, 0);
    struct stat st;
    char link[40];

    if (fd < 0)
        return fd;
    if (fstat(fd, &st) < 0)
        return error_code(errno);
    /* The folder may be one that we cannot open for reading. */
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    mode |= st.st_mode & S_ISGID;
    return (st.st_mode & 07777) != mode && chmod(link, mode) < 0 ? error_code(errno) : 0;
}

bool place_can_make(const struct tree_node *node)
{
    return S_ISREG(node->mode) || S_ISDIR(node->mode) || S_ISLNK(node->mode) ||
           S_ISFIFO(node->mode);
}

uint32_t place_mode(const struct tree_node *node)
{
    return node->implied ? 0755 : node->mode & 01777;
}

struct timespec place_time(int64_t ns)
{
    int64_t below = ns % NS_PER_S < 0;

    return (struct timespec){ ns / NS_PER_S - below, ns % NS_PER_S + below * NS_PER_S };
}

int place_finish(int fd, const struct tree_node *node)
{
    struct timespec times[2] = { { .tv_nsec = UTIME_OMIT }, place_time(node->mtime_ns) };

    return fchmod(fd, place_mode(node)) < 0 || futimens(fd, times) < 0 ? error_code(errno) : 0;
}

static bool has_true_hash(const struct tree_node *node)
{
    return node->has_content && !node->content.redacted;
}

static int copy_source(int source_fd, int fd, const struct tree_node *node, struct error *err)
{
    struct content_ref copied;
    int rc = lseek(source_fd, 0, SEEK_SET) < 0 ? error_code(errno)
                                               : contents_copy_file(source_fd, fd, &copied);

    if (rc < 0)
        return error_set(err, rc, "copy");
    if (has_true_hash(node) ? !hash_equal(&copied.sha256, &node->content.sha256)
                            : !place_holds(source_fd, node))
        return error_fail(err, ESTALE, "the file that it comes from has changed");
    return 0;
}

static int make_file(struct tape *t, int folder_fd, const char *name, const struct tree_node *node,
                     int source_fd, struct error *err)
{
    AUTO(fd_drop) int fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return error_set(err, errno, "create");
    int rc = source_fd >= 0 ? copy_source(source_fd, fd, node, err)
                            : contents_write(t, &node->content, fd, true, err);

    if (rc == 0 && (rc = place_finish(fd, node)) < 0)
        rc = error_set(err, rc, "set its mode and time");
    if (close(fd_take(&fd)) < 0 && rc == 0)
        rc = error_set(err, errno, "write");
    if (rc < 0)
        unlinkat(folder_fd, name, 0);
    return rc;
}

int place_node(struct tape *t, int folder_fd, const char *name, const struct tree_node *node,
               int source_fd, struct error *err)
{
    if (S_ISREG(node->mode))
        return make_file(t, folder_fd, name, node, source_fd, err);
    if (S_ISLNK(node->mode) && symlinkat(node->target, folder_fd, name) < 0)
        return error_set(err, errno, "make a symbolic link");
    if (!S_ISLNK(node->mode) &&
        (mkfifoat(folder_fd, name, 0600) < 0 ||
         fchmodat(folder_fd, name, place_mode(node), AT_SYMLINK_NOFOLLOW) < 0))
        return error_set(err, errno, "make a named pipe");
    return 0;
}

bool place_holds(int fd, const struct tree_node *node)
{
    struct content_ref real;
    struct stat st;

    if (!S_ISREG(node->mode) || fstat(fd, &st) < 0 ||
        (node->has_content && (uint64_t)st.st_size != node->content.size))
        return false;
    /* A descriptor that cannot seek is an O_PATH one, of a file that we may not read. */
    if (!has_true_hash(node) || lseek(fd, 0, SEEK_SET) < 0)
        return timespec_ns(st.st_mtim) == node->mtime_ns;
    return contents_hash_file(fd, &real) == 0 && hash_equal(&real.sha256, &node->content.sha256);
}

int place_open_file(int root_fd, const char *path)
{
    AUTO(fd_drop) int fd = io_open_beneath(root_fd, path, O_PATH | O_NOFOLLOW, 0);
    struct stat st;

    if (fd < 0)
        return fd;
    return fstat(fd, &st) == 0 && S_ISREG(st.st_mode) ? io_reopen(fd, O_RDONLY) : -EINVAL;
}
