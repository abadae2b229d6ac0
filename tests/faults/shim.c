/*
 * Linked into a copy of sandtape, this makes one write or sync in the store go wrong. An SQLite VFS
 * covers the databases, and the linker's --wrap the ledger and the other plain files.
 *
 *   FAULT_AT    "FILE OPERATION N": the Nth such operation, from 1. Unset, every one is logged.
 *   FAULT_KIND  error: it fails with EIO
 *               full:  half is written, and it and all later ones fail with ENOSPC
 *               kill:  half is written, and the process is killed
 *   FAULT_LOG   gets a line with the operation and the time
 */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/span.h"

enum outcome {
    WORKS,
    FAILS,
    TEARS,
};

static struct {
    pthread_mutex_t lock;
    pid_t pid;
    const char *store, *at, *kind;
    int log_fd;
    bool full;
    struct {
        char name[64];
        int count;
    } tallies[64];
} plan = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* A file's name without the run's ID. */
static const char *name_file(const char *path)
{
    const char *name = strrchr(path, '/') + 1, *dot = strchr(name, '.');

    return dot && strstr(path + strlen(plan.store), "/tapes/") ? dot + 1 : name;
}

static int count(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(plan.tallies); i++) {
        if (!plan.tallies[i].count)
            snprintf(plan.tallies[i].name, sizeof(plan.tallies[i].name), "%s", name);
        if (strcmp(plan.tallies[i].name, name) == 0)
            return ++plan.tallies[i].count;
    }
    abort();
}

static enum outcome decide(const char *path, const char *operation)
{
    char name[64], place[80];

    if (plan.pid != getpid() || !path || !span_starts(span_of(path), plan.store))
        return WORKS;
    snprintf(name, sizeof(name), "%s %s", name_file(path), operation);
    pthread_mutex_lock(&plan.lock);
    snprintf(place, sizeof(place), "%s %d", name, count(name));
    bool due = plan.at && strcmp(place, plan.at) == 0, was_full = plan.full;

    if (due || !plan.at)
        dprintf(plan.log_fd, "%s %f\n", place, (double)clock_wall_ns() / NS_PER_S);
    plan.full |= due && strcmp(plan.kind, "full") == 0;
    pthread_mutex_unlock(&plan.lock);
    return was_full ? FAILS : !due ? WORKS : strcmp(plan.kind, "error") == 0 ? FAILS : TEARS;
}

static enum outcome decide_fd(int fd, const char *operation)
{
    char link[32], path[PATH_MAX] = "";

    if (plan.pid != getpid())
        return WORKS;
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof(path) - 1) < 0 ? WORKS : decide(path, operation);
}

static int fail(void)
{
    if (strcmp(plan.kind, "kill") == 0)
        kill(getpid(), SIGKILL);
    errno = strcmp(plan.kind, "full") == 0 ? ENOSPC : EIO;
    return -1;
}

#define WRAP(type, name, ...) \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name); \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
    type wrap_##name(__VA_ARGS__)

/* The kernel ends a write early only between pages. */
static size_t torn_length(size_t len, off_t offset)
{
    off_t end = (offset + (off_t)len / 2) / 4096 * 4096;

    return end > offset ? (size_t)(end - offset) : 0;
}

WRAP(ssize_t, write, int fd, const void *data, size_t len)
{
    enum outcome outcome = decide_fd(fd, "write");

    if (outcome == TEARS)
        real_write(fd, data, len / 2);
    return outcome == WORKS ? real_write(fd, data, len) : fail();
}

WRAP(ssize_t, pwrite, int fd, const void *data, size_t len, off_t offset)
{
    enum outcome outcome = decide_fd(fd, "write");

    if (outcome == TEARS)
        real_pwrite(fd, data, offset < lseek(fd, 0, SEEK_END) ? torn_length(len, offset) : len / 2,
                    offset);
    return outcome == WORKS ? real_pwrite(fd, data, len, offset) : fail();
}

WRAP(int, fsync, int fd)
{
    return decide_fd(fd, "sync") == WORKS ? real_fsync(fd) : fail();
}

WRAP(int, fdatasync, int fd)
{
    return decide_fd(fd, "sync") == WORKS ? real_fdatasync(fd) : fail();
}

/* Follows the file of the VFS below, whose own methods serve for all but four. */
struct shim_file {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *real;
    const char *path;
};

static sqlite3_vfs *below;

static struct shim_file *shim_of(sqlite3_file *file)
{
    return (struct shim_file *)((char *)file + below->szOsFile);
}

static int vfs_write(sqlite3_file *file, const void *data, int len, sqlite3_int64 offset)
{
    struct shim_file *s = shim_of(file);
    enum outcome outcome = decide(s->path, "write");
    int torn = (int)torn_length((size_t)len, offset);

    if (outcome == WORKS)
        return s->real->xWrite(file, data, len, offset);
    if (outcome == TEARS && torn)
        s->real->xWrite(file, data, torn, offset);
    fail();
    return errno == ENOSPC ? SQLITE_FULL : SQLITE_IOERR_WRITE;
}

static int vfs_sync(sqlite3_file *file, int flags)
{
    if (decide(shim_of(file)->path, "sync") == WORKS)
        return shim_of(file)->real->xSync(file, flags);
    fail();
    return SQLITE_IOERR_FSYNC;
}

static int vfs_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    if (decide(shim_of(file)->path, "truncate") == WORKS)
        return shim_of(file)->real->xTruncate(file, size);
    fail();
    return SQLITE_IOERR_TRUNCATE;
}

static int vfs_map(sqlite3_file *file, int region, int size, int extend, void volatile **out)
{
    if (!extend || decide(shim_of(file)->path, "extend-shm") == WORKS)
        return shim_of(file)->real->xShmMap(file, region, size, extend, out);
    fail();
    return SQLITE_IOERR_SHMSIZE;
}

static int vfs_open(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags, int *out)
{
    struct shim_file *s = shim_of(file);
    int rc = below->xOpen(below, path, file, flags, out);

    (void)vfs;
    if (!file->pMethods)
        return rc;
    *s = (struct shim_file){ *file->pMethods, file->pMethods, path };
    s->methods.xWrite = vfs_write;
    s->methods.xSync = vfs_sync;
    s->methods.xTruncate = vfs_truncate;
    s->methods.xShmMap = vfs_map;
    file->pMethods = &s->methods;
    return rc;
}

__attribute__((constructor)) static void install(void)
{
    static sqlite3_vfs vfs;
    const char *log = getenv("FAULT_LOG");

    if (!log)
        return;
    plan.store = getenv("SANDTAPE_HOME");
    plan.at = getenv("FAULT_AT");
    plan.kind = getenv("FAULT_KIND");
    plan.log_fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    below = sqlite3_vfs_find(NULL);
    if (!plan.store || (plan.at && !plan.kind) || plan.log_fd < 0 || !below)
        abort();
    plan.pid = getpid();
    vfs = *below;
    vfs.zName = "faults";
    vfs.szOsFile += sizeof(struct shim_file);
    vfs.xOpen = vfs_open;
    sqlite3_vfs_register(&vfs, 1);
}
