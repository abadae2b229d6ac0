/* Chooses a file system that can hold an overlay's upper layer, and keeps it free of leftovers. */
#include "runner/namespace/scratch.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/cleanup.h"
#include "base/dir.h"
#include "base/mem.h"
#include "runner/namespace/walk.h"

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e
#define RUN_PREFIX "run-"

enum medium {
    MEDIUM_UNFIT,
    MEDIUM_MEMORY,
    MEDIUM_DISK,
};

static enum medium medium_of(const char *folder)
{
    struct statfs fs;

    if (!folder || statfs(folder, &fs) < 0 || (fs.f_flags & ST_RDONLY))
        return MEDIUM_UNFIT;
    switch ((uint32_t)fs.f_type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case ZFS_MAGIC:
    case BCACHEFS_MAGIC:
        return MEDIUM_DISK;
    case TMPFS_MAGIC:
        return MEDIUM_MEMORY;
    default:
        return MEDIUM_UNFIT;
    }
}

static int open_locked(int dir_fd, const char *name)
{
    AUTO(fd_drop) int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat st;

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &st) < 0)
        return -errno;
    return st.st_nlink ? fd_take(&fd) : -ENOENT;
}

/* A folder that nobody holds locked belongs to a run that was killed. */
static void sweep(DIR *base)
{
    for (struct dirent *entry; (entry = readdir(base));) {
        if (!span_starts(span_of(entry->d_name), RUN_PREFIX))
            continue;
        AUTO(fd_drop) int lock = open_locked(dirfd(base), entry->d_name);

        if (lock >= 0)
            walk_remove(dirfd(base), entry->d_name);
    }
}

static int create_in(const char *folder, struct scratch *out)
{
    AUTO(mem_drop) char *real = realpath(folder, NULL);
    struct stat st;

    if (!real)
        return -errno;
    AUTO(mem_drop) char *base = mem_printf("%s/sandtape-scratch-%u", real, geteuid());

    if (mkdir(base, 0700) < 0 && errno != EEXIST)
        return -errno;
    if (lstat(base, &st) < 0 || !S_ISDIR(st.st_mode) || st.st_uid != geteuid() ||
        (st.st_mode & 077))
        return -EPERM;
    AUTO(dir_drop) DIR *listing = opendir(base);

    if (!listing)
        return -errno;
    sweep(listing);
    /* Another run's sweep may take a folder between its making and its locking. */
    for (int tries = 0; tries < 100; tries++) {
        AUTO(mem_drop) char *path = mem_printf("%s/" RUN_PREFIX "XXXXXX", base);

        if (!mkdtemp(path))
            return -errno;
        int fd = open_locked(AT_FDCWD, path);

        if (fd >= 0) {
            *out = (struct scratch){ TAKE(base), TAKE(path), fd, medium_of(real) != MEDIUM_DISK };
            return 0;
        }
        if (fd != -ENOENT && fd != -EWOULDBLOCK)
            return fd;
    }
    return -EBUSY;
}

int scratch_create(const char *fallback, struct scratch *out, struct error *err)
{
    const char *chosen = getenv("SANDTAPE_SCRATCH");
    const char *folders[] = { "/var/tmp", "/tmp", fallback, "/dev/shm" };
    int rc = -EOPNOTSUPP;

    if (chosen && *chosen) {
        rc = create_in(chosen, out);
        if (rc < 0)
            error_format(err, -rc, "make scratch space in %s (SANDTAPE_SCRATCH)", chosen);
        return rc;
    }
    for (enum medium wanted = MEDIUM_DISK; wanted != MEDIUM_UNFIT; wanted--)
        for (size_t i = 0; i < COUNT_OF(folders); i++)
            if (medium_of(folders[i]) == wanted && (rc = create_in(folders[i], out)) == 0)
                return 0;
    error_format(err, -rc, "make scratch space in /var/tmp, /tmp or /dev/shm");
    error_remedy(err, "set SANDTAPE_SCRATCH to a folder of yours on a local disk");
    return rc;
}

void scratch_remove(struct scratch *s)
{
    if (s->path) {
        walk_remove(AT_FDCWD, s->path);
        fd_drop(&s->fd);
    }
    free(TAKE(s->path));
    free(TAKE(s->base));
}
