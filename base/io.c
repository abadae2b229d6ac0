/* Whole reads and writes, and confined opens. */
#include "base/io.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

int io_write_all(int fd, const void *data, size_t len)
{
    for (const char *at = data; len > 0;) {
        ssize_t n = write(fd, at, len);

        if (n < 0 && errno == EINTR)
            continue;
        if (n < 0)
            return error_code(errno);
        at += n;
        len -= (size_t)n;
    }
    return 0;
}

ssize_t io_read_full(int fd, void *data, size_t len)
{
    size_t done = 0;

    while (done < len) {
        ssize_t n = read(fd, (char *)data + done, len - done);

        if (n < 0 && errno == EINTR)
            continue;
        if (n < 0)
            return error_code(errno);
        if (n == 0)
            break;
        done += (size_t)n;
    }
    return (ssize_t)done;
}

int io_read_all(int fd, size_t max_bytes, struct buf *out)
{
    enum {
        STEP = 16384
    };

    for (size_t total = 0;;) {
        ssize_t n = io_read_full(fd, buf_reserve(out, STEP), STEP);

        if (n < 0)
            return (int)n;
        buf_resize(out, out->len + (size_t)n);
        total += (size_t)n;
        if (total > max_bytes)
            return -EFBIG;
        if (n < STEP)
            return 0;
    }
}

int io_read_file(int dir_fd, const char *path, size_t max_bytes, struct buf *out)
{
    AUTO(fd_drop) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 ? error_code(errno) : io_read_all(fd, max_bytes, out);
}

int io_write_file(int dir_fd, const char *path, const char *text)
{
    AUTO(fd_drop) int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);

    return fd < 0 ? error_code(errno) : io_write_all(fd, text, strlen(text));
}

static int open_short(int dir_fd, const char *path, int flags, mode_t mode)
{
    struct open_how how = {
        .flags = (unsigned)flags | O_CLOEXEC,
        .mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? mode : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    long fd = syscall(SYS_openat2, dir_fd, *path ? path : ".", &how, sizeof(how));

    return fd < 0 ? error_code(errno) : (int)fd;
}

int io_open_beneath(int dir_fd, const char *path, int flags, mode_t mode)
{
    AUTO(fd_drop) int step_fd = -1;

    path += strspn(path, "/");
    while (strnlen(path, PATH_MAX) == PATH_MAX) {
        const char *slash = memrchr(path, '/', PATH_MAX);
        char head[PATH_MAX];

        if (!slash)
            return -ENAMETOOLONG;
        snprintf(head, sizeof(head), "%.*s", (int)(slash - path), path);
        int next = open_short(dir_fd, head, O_PATH | O_DIRECTORY, 0);

        if (next < 0)
            return next;
        fd_drop(&step_fd);
        dir_fd = step_fd = next;
        path = slash + strspn(slash, "/");
    }
    return open_short(dir_fd, path, flags, mode);
}

int io_reopen(int fd, int flags)
{
    char path[40];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    int copy = open(path, flags | O_CLOEXEC);

    return copy < 0 ? error_code(errno) : copy;
}
