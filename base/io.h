/* Whole reads and writes, and opens that stay inside a folder. Failures are negative errnos. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

int io_write_all(int fd, const void *data, size_t len);
/* Reads until `len` bytes or the end; returns how many. */
ssize_t io_read_full(int fd, void *data, size_t len);
/* Appends the rest of `fd` to `out`; -EFBIG past `max_bytes`. */
int io_read_all(int fd, size_t max_bytes, struct buf *out);
int io_read_file(int dir_fd, const char *path, size_t max_bytes, struct buf *out);
/* One write to a file that exists, as /proc and cgroup files want. */
int io_write_file(int dir_fd, const char *path, const char *text);

/*
 * Opens `path` below `dir_fd`, close-on-exec, following no symbolic link. Leading slashes are
 * skipped and "" is the folder itself. With O_PATH | O_NOFOLLOW the last name may be a link.
 * The path may be longer than PATH_MAX.
 */
int io_open_beneath(int dir_fd, const char *path, int flags, mode_t mode);
/* Opens the file behind a descriptor, such as an O_PATH one, afresh. */
int io_reopen(int fd, int flags);
