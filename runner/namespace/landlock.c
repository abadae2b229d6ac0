/* The second wall: should a mount be wrong or a descriptor leak, the job still writes only here. */
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/syscall.h>

#include "runner/namespace/init.h"

/* Rights and fields that the oldest supported headers lack. */
#define ACCESS_TRUNCATE (1ULL << 14)
#define ACCESS_IOCTL_DEV (1ULL << 15)
#define SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS 3ULL

struct ruleset {
    uint64_t handled_fs;
    uint64_t handled_net;
    uint64_t scoped;
};

#define ACCESS_READ \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_WRITE (LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE | ACCESS_IOCTL_DEV)
#define ACCESS_PLACE (~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK))

int landlock_version(void)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    return version >= 2 ? (int)version : 0;
}

static int allow(int ruleset_fd, const char *path, uint64_t access, struct error *err)
{
    AUTO(fd_drop) int fd = open(path, O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = { .allowed_access = access, .parent_fd = fd };

    if (fd < 0 || syscall(SYS_landlock_add_rule, ruleset_fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0))
        return error_fail(err, errno, "add a Landlock rule for %s", path);
    return 0;
}

int landlock_confine(const struct view *v, int version, struct error *err)
{
    struct ruleset ruleset = {
        .handled_fs = (ACCESS_TRUNCATE - 1) | (version >= 3 ? ACCESS_TRUNCATE : 0) |
                      (version >= 5 ? ACCESS_IOCTL_DEV : 0),
        .scoped = version >= 6 ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0,
    };
    AUTO(fd_drop) int fd = (int)syscall(SYS_landlock_create_ruleset, &ruleset, sizeof(ruleset), 0);

    if (fd < 0)
        return error_fail(err, errno, "create a Landlock ruleset");
    int rc = allow(fd, "/", ACCESS_READ, err);

    if (rc == 0)
        rc = allow(fd, "/dev", ACCESS_WRITE & ruleset.handled_fs, err);
    if (rc == 0)
        rc = allow(fd, "/proc", ACCESS_WRITE & ruleset.handled_fs, err);
    for (size_t i = 0; rc == 0 && i < v->mount_count; i++)
        if (view_is_place(&v->mounts[i]))
            rc = allow(fd, v->mounts[i].path, ACCESS_PLACE & ruleset.handled_fs, err);
    if (rc == 0 && syscall(SYS_landlock_restrict_self, fd, 0) < 0)
        return error_fail(err, errno, "apply the Landlock rules");
    return rc;
}
