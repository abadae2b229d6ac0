/* Locks on files of the store. */
#include "store/ledger/lock.h"

#include <fcntl.h>

int lock_take(const struct store *store, const char *name, int operation, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(store, name);
    AUTO(fd_drop) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

    if (fd < 0 && (operation & LOCK_SH) && (errno == EROFS || errno == EACCES))
        fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return error_set(err, errno, "open %s", path);
    while (flock(fd, operation) < 0)
        if (errno != EINTR)
            return error_set(err, errno, "lock %s", path);
    return fd_take(&fd);
}

void lock_drop(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        flock(*fd, LOCK_UN);
    fd_drop(fd);
    errno = saved;
}
