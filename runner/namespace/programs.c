/* Finds programs in the job's tree: the one to run, and those that may not be. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/path.h"
#include "runner/namespace/init.h"

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static bool join(char *out, size_t size, struct span folder, const char *name)
{
    if (folder.len == 0)
        folder = span_of(".");
    return (size_t)snprintf(out, size, "%.*s/%s", SPAN_ARG(folder), name) < size;
}

int programs_find(const char *command, char *const *envp, char *path, size_t size)
{
    const char *variable = view_variable(envp, "PATH");
    struct span folders = span_of(variable ? variable : USUAL_PATH), folder;
    struct stat st;
    int rc = -ENOENT;

    if (strchr(command, '/'))
        return (size_t)snprintf(path, size, "%s", command) < size ? 0 : -ENAMETOOLONG;
    /* One that may not be run is the answer only if no other follows, and then its exec fails. */
    for (char candidate[PATH_MAX]; span_split(&folders, ':', &folder);) {
        if (!join(candidate, sizeof(candidate), folder, command) || stat(candidate, &st) < 0 ||
            !S_ISREG(st.st_mode))
            continue;
        bool runnable = access(candidate, X_OK) == 0;

        if (runnable || rc < 0)
            snprintf(path, size, "%s", candidate);
        rc = 0;
        if (runnable)
            break;
    }
    return rc;
}

static int open_in_job(int root_fd, const char *path, int flags)
{
    struct open_how how = { .flags = flags | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
    int fd;

    /* EAGAIN: a rename or a mount, anywhere on the host, raced with a "..". */
    do
        fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
    while (fd < 0 && errno == EAGAIN);
    return fd;
}

/* Covers each name that `program` has in one folder. */
static int cover_hard_links(int root_fd, struct span folder, const struct stat *program)
{
    _Alignas(struct dirent64) char block[8192];
    char path[PATH_MAX];
    AUTO(fd_drop)
    int dir_fd = join(path, sizeof(path), folder, ".")
                     ? open_in_job(root_fd, path, O_RDONLY | O_DIRECTORY)
                     : -1;

    for (ssize_t got; dir_fd >= 0 && (got = getdents64(dir_fd, block, sizeof(block))) > 0;) {
        for (ssize_t at = 0; at < got; at += ((struct dirent64 *)(block + at))->d_reclen) {
            const char *name = block + at + offsetof(struct dirent64, d_name);
            struct stat st;

            if (fstatat(dir_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
                st.st_ino != program->st_ino || st.st_dev != program->st_dev)
                continue;
            AUTO(fd_drop) int fd = openat(dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
            int rc = fd < 0 ? -errno : mounts_cover(fd);

            if (rc < 0)
                return rc;
        }
    }
    return 0;
}

static int cover_program(int root_fd, const char *path, struct span folders)
{
    AUTO(fd_drop) int fd = open_in_job(root_fd, path, O_PATH);
    struct span folder;
    struct stat st;

    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ELOOP ? 0
                                                                                        : -errno;
    if (fstat(fd, &st) < 0)
        return -errno;
    /* The latter is covered already. */
    if (!S_ISREG(st.st_mode) || (st.st_mode == (S_IFREG | COVER_MODE) && st.st_size == 0))
        return 0;
    int rc = mounts_cover(fd);

    if (rc == 0 && st.st_nlink > 1)
        rc = cover_hard_links(root_fd, path_parent(span_of(path)), &st);
    while (rc == 0 && st.st_nlink > 1 && span_split(&folders, ':', &folder))
        rc = cover_hard_links(root_fd, folder, &st);
    return rc;
}

static int cover_in_folders(int root_fd, const char *name, struct span folders)
{
    struct span rest = folders, folder;
    char path[PATH_MAX];
    int rc = 0;

    if (name[0] == '/')
        return cover_program(root_fd, name, folders);
    while (rc == 0 && span_split(&rest, ':', &folder))
        if (span_starts(folder, "/") && join(path, sizeof(path), folder, name))
            rc = cover_program(root_fd, path, folders);
    return rc;
}

int programs_forbid(const struct launch *l, int root_fd, struct error *err)
{
    const struct strlist *names = &l->spec->policy->no_exec;
    struct span path = span_of(view_variable(l->spec->envp, "PATH"));

    for (size_t i = 0; i < names->count; i++) {
        int rc = cover_in_folders(root_fd, names->items[i], path);

        if (rc == 0)
            rc = cover_in_folders(root_fd, names->items[i], span_of(USUAL_PATH));
        if (rc < 0)
            return error_fail(err, rc, "forbid the program %s", names->items[i]);
    }
    return 0;
}
