/* The share is read-only, so the guest's own mount points are all in /dev. */
#include "runner/microvm/guest_boot.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/random.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/microvm/machine.h"
#include "runner/microvm/modules.h"
#include "runner/microvm/wire.h"
#include "runner/policy/network.h"

#define SCRATCH "/dev/scratch"
#define NEW_ROOT "/new"

enum {
    DEVICE_WAIT_MS = 30000,
    MAX_FILES = 1 << 20,
};

static int mount_on(const char *source, const char *target, const char *type, unsigned long flags,
                    const char *options, struct error *err)
{
    mkdir(target, 0755);
    return mount(source, target, type, flags, options) < 0
               ? error_set(err, errno, "mount %s on %s", source, target)
               : 0;
}

static int load_modules(const char *pattern, struct error *err)
{
    glob_t found = { 0 };
    int rc = 0;

    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; rc == 0 && i < found.gl_pathc; i++) {
        AUTO(fd_drop) int fd = open(found.gl_pathv[i], O_RDONLY | O_CLOEXEC);

        if (fd < 0 || syscall(SYS_finit_module, fd, "", 0) < 0)
            rc = error_set(err, errno, "load %s", found.gl_pathv[i]);
    }
    globfree(&found);
    return rc;
}

/* The port appears a moment after its driver, and nothing says when. */
static int open_port(struct error *err)
{
    for (int waited_ms = 0; waited_ms < DEVICE_WAIT_MS; waited_ms++) {
        glob_t found = { 0 };
        int fd = glob("/dev/vport*p1", 0, NULL, &found) == 0
                     ? open(found.gl_pathv[0], O_RDWR | O_CLOEXEC)
                     : -1;

        globfree(&found);
        if (fd >= 0)
            return fd;
        usleep(1000);
    }
    return error_fail(err, ENODEV, "the port to the host did not appear");
}

int guest_boot(struct error *err)
{
    int rc = mount_on("devtmpfs", "/dev", "devtmpfs", MS_NOSUID, NULL, err);

    if (rc == 0)
        rc = load_modules("/" MODULES_BASE "/*", err);
    setsid();
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ MAX_FILES / 64, MAX_FILES });
    return rc < 0 ? rc : open_port(err);
}

static int take_facts(const struct order_facts *facts, struct error *err)
{
    struct {
        int bits, size;
        uint8_t bytes[sizeof(facts->seed)];
    } entropy = { 8 * sizeof(facts->seed), sizeof(facts->seed), { 0 } };
    struct timespec now = { facts->wall_ns / NS_PER_S, facts->wall_ns % NS_PER_S };
    AUTO(fd_drop) int fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC);

    memcpy(entropy.bytes, facts->seed, sizeof(entropy.bytes));
    if (clock_settime(CLOCK_REALTIME, &now) < 0)
        return error_set(err, errno, "set the clock");
    if (fd < 0 || ioctl(fd, RNDADDENTROPY, &entropy) < 0 || ioctl(fd, RNDRESEEDCRNG) < 0)
        return error_set(err, errno, "seed the random numbers");
    return 0;
}

/*
 * The host's own system becomes the guest's, so that the sandbox finds all where it expects it. An
 * image does not: it is untrusted, and the guest would load libraries from it.
 */
static int change_root(bool to_share, struct error *err)
{
    const struct {
        const char *source, *target, *type;
        unsigned long flags;
        const char *options;
    } mounts[] = {
        { SHARE_TAG, GUEST_SHARE, "virtiofs", MS_RDONLY, NULL },
        { "/dev/vda", SCRATCH, "ext4", MS_NOATIME, "noinit_itable,nobarrier" },
        { "devpts", "/dev/pts", "devpts", 0, "ptmxmode=666" },
        { GUEST_SHARE "/dev/shm", "/dev/shm", NULL, MS_BIND, NULL },
        { to_share ? GUEST_SHARE : "/", NEW_ROOT, NULL, MS_BIND, NULL },
        { "/dev", NEW_ROOT "/dev", NULL, MS_MOVE, NULL },
        { "proc", NEW_ROOT "/proc", "proc", 0, NULL },
        { "sysfs", NEW_ROOT "/sys", "sysfs", 0, NULL },
        { "cgroup2", NEW_ROOT "/sys/fs/cgroup", "cgroup2", 0, NULL },
    };
    int rc = 0;

    for (size_t i = 0; rc == 0 && i < COUNT_OF(mounts); i++)
        rc = mount_on(mounts[i].source, mounts[i].target, mounts[i].type, mounts[i].flags,
                      mounts[i].options, err);
    if (rc == 0 && (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 ||
                    chroot(".") < 0 || chdir("/") < 0))
        rc = error_set(err, errno, "change to the new root");
    return rc;
}

int guest_settle(const struct order *order, struct error *err)
{
    int rc = take_facts(&order->facts, err);

    if (rc == 0 && !network_rules_offline(order->policy.network))
        rc = load_modules("/" MODULES_NETWORK "/*", err);
    if (rc == 0)
        rc = change_root(!order->facts.has_root, err);
    umask(order->facts.umask);
    setenv("SANDTAPE_SCRATCH", SCRATCH, 1);
    return rc;
}
