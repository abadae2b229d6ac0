/* Copies files by cloning, or else extent by extent. */
#include "base/sparse.h"

#include <errno.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/error.h"

int sparse_copy(int from_fd, int to_fd, off_t size, uint64_t *room_bytes)
{
    if (size == 0 || ioctl(to_fd, FICLONE, from_fd) == 0)
        return 0;
    for (off_t at = 0; at < size;) {
        if ((at = lseek(from_fd, at, SEEK_DATA)) < 0 && errno != ENXIO)
            return error_code(errno);
        if (at < 0)
            break;
        off_t end = lseek(from_fd, at, SEEK_HOLE);

        if (end <= at || lseek(to_fd, at, SEEK_SET) < 0)
            return -EIO;
        if (room_bytes && __builtin_sub_overflow(*room_bytes, end - at, room_bytes))
            return -ENOSPC;
        for (ssize_t sent = 1; at < end && sent > 0;)
            if ((sent = sendfile(to_fd, from_fd, &at, (size_t)(end - at))) < 0)
                return error_code(errno);
        at = end;
    }
    return ftruncate(to_fd, size) < 0 ? error_code(errno) : 0;
}
