/*
 * The cache has a folder for each source, which appears whole or not at all:
 *     vmlinuz, modules.cpio, and sha256 with the digest of vmlinuz
 */
#include "runner/microvm/kernel.h"

#include <glob.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "runner/microvm/helper.h"
#include "runner/microvm/modules.h"
#include "runner/namespace/walk.h"

#define LAYOUT "1" /* changes with what a folder of the cache holds */
#define UNFINISHED "unfinished"
#define KERNEL_PACKAGE "linux-image-cloud-amd64"
#define GIVE_A_KERNEL \
    "Run `sudo apt-get update`, or name a kernel package or a vmlinuz with --kernel."

/* Of the x86 boot protocol. */
enum {
    MAGIC_AT = 0x202,
    VERSION_POINTER_AT = 0x20e,
    VERSION_BASE = 0x200,
    MAX_IMAGE_BYTES = 256 << 20,
};

char *kernel_cache(const struct store_owner *owner)
{
    /* Under sudo these variables may be the invoking user's, and root writes only to its own. */
    const char *cache = owner->through_sudo ? NULL : getenv("XDG_CACHE_HOME");
    const char *home = owner->through_sudo ? NULL : getenv("HOME");

    if (cache && cache[0] == '/')
        return mem_printf("%s/sandtape", cache);
    if (!home || home[0] != '/') {
        const struct passwd *user = getpwuid(geteuid());

        home = user ? user->pw_dir : NULL;
    }
    return home ? mem_printf("%s/.cache/sandtape", home) : NULL;
}

static bool read_release(int image_fd, char *release, size_t size)
{
    char magic[4];
    uint16_t pointer;

    memset(release, 0, size);
    if (pread(image_fd, magic, sizeof(magic), MAGIC_AT) != sizeof(magic) ||
        memcmp(magic, "HdrS", sizeof(magic)) != 0 ||
        pread(image_fd, &pointer, sizeof(pointer), VERSION_POINTER_AT) != sizeof(pointer) ||
        pread(image_fd, release, size - 1, VERSION_BASE + pointer) <= 0)
        return false;
    release[strspn(release,
                   "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.+-_~")] = '\0';
    return release[0] >= '0' && release[0] <= '9';
}

/* The last by name of what matches below a folder, or NULL. */
static char *find_last(const char *folder, const char *pattern)
{
    AUTO(buf_free) struct buf whole = { 0 };
    glob_t found;

    for (; *folder; folder++)
        buf_printf(&whole, "%s%c", strchr("*?[\\", *folder) ? "\\" : "", *folder);
    buf_printf(&whole, "/%s", pattern);
    if (glob(whole.data, 0, NULL, &found) != 0)
        return NULL;
    char *last = mem_strdup(found.gl_pathv[found.gl_pathc - 1]);

    globfree(&found);
    return last;
}

static int put_file(const char *folder, const char *name, struct span bytes, struct error *err)
{
    AUTO(mem_drop) char *path = mem_printf("%s/%s", folder, name);
    AUTO(fd_drop) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    int rc = fd < 0 ? -errno : io_write_all(fd, bytes.data, bytes.len);

    /* QEMU opens the kernel afresh, and for root it does so as another user. */
    if (rc == 0 && (fchmod(fd, 0644) < 0 || fsync(fd) < 0))
        rc = -errno;
    return rc < 0 ? error_set(err, rc, "write %s", path) : 0;
}

static char *find_modules(const char *image, const char *release)
{
    static const char *const places[] = { "../lib/modules", "../usr/lib/modules", ".." };

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        AUTO(mem_drop)
        char *path =
            mem_printf("%.*s/%s/%s", SPAN_ARG(path_parent(span_of(image))), places[i], release);

        if (access(path, F_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

static int make_from_image(const char *image, const char *folder, struct error *err)
{
    AUTO(fd_drop) int fd = open(image, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    AUTO(buf_free) struct buf bytes = { 0 }, archive = { 0 };
    char release[sizeof(((struct kernel *)NULL)->release)], hex[HASH_HEX_SIZE];

    if (fd < 0)
        return error_set(err, errno, "open %s", image);
    if (!read_release(fd, release, sizeof(release)))
        return error_fail(err, ENOEXEC, "%s is neither a Debian package nor a vmlinuz for x86",
                          image);
    AUTO(mem_drop) char *modules = find_modules(image, release);
    int rc = io_read_all(fd, MAX_IMAGE_BYTES, &bytes);

    if (rc < 0)
        return error_set(err, rc, "read %s", image);
    if (!modules)
        return error_fail(err, ENOENT, "there is no ../lib/modules/%s beside %s", release, image);
    struct hash digest = hash_of(bytes.data, bytes.len);

    if ((rc = modules_pack(modules, &archive, err)) < 0 ||
        (rc = put_file(folder, "vmlinuz", buf_span(&bytes), err)) < 0 ||
        (rc = put_file(folder, "modules.cpio", buf_span(&archive), err)) < 0)
        return rc;
    return put_file(folder, "sha256", span_of(hex_encode(digest.bytes, HASH_BYTES, hex)), err);
}

static int make_from_tree(const char *tree, const char *folder, struct error *err)
{
    AUTO(mem_drop) char *image = find_last(tree, "boot/vmlinuz-*");

    if (!image)
        return error_fail(err, ENOENT, "it holds no boot/vmlinuz-*");
    return make_from_image(image, folder, err);
}

static int make_from_package(const char *package, const char *folder, struct error *err)
{
    AUTO(mem_drop) char *tree = mem_printf("%s/tree", folder);
    const char *argv[] = { "dpkg-deb", "-x", package, tree, NULL };
    int rc = helper_run(&(struct helper_call){ .argv = argv, .package = "dpkg" }, NULL, err);

    if (rc == 0)
        rc = make_from_tree(tree, folder, err);
    walk_remove(AT_FDCWD, tree);
    return rc;
}

/* The package of that name is empty, and depends on the current kernel's. */
static int download(const char *folder, struct error *err)
{
    const char *ask[] = { "apt-cache", "depends", "--important", KERNEL_PACKAGE, NULL };
    AUTO(buf_free) struct buf answer = { 0 };
    int rc = helper_run(&(struct helper_call){ .argv = ask }, &answer, err);
    const char *found = strstr(buf_text(&answer), "Depends: linux-image-");

    if (rc < 0)
        return rc;
    if (!found)
        return error_fail(err, ENOENT, "apt knows no package " KERNEL_PACKAGE);
    found += strlen("Depends: ");
    AUTO(mem_drop) char *name = mem_dup(found, strcspn(found, " \n"));
    const char *fetch[] = { "apt-get", "download", name, NULL };

    return helper_run(&(struct helper_call){ .argv = fetch, .folder = folder }, NULL, err);
}

static int make_from_distribution(const char *folder, struct error *err)
{
    int rc = download(folder, err);
    AUTO(mem_drop) char *package = rc < 0 ? NULL : find_last(folder, "*.deb");

    if (!package) {
        if (rc == 0)
            rc = error_fail(err, ENOENT, "apt-get left no package");
        error_remedy(err, GIVE_A_KERNEL);
        return rc;
    }
    rc = make_from_package(package, folder, err);
    unlink(package);
    return rc;
}

static int make(const char *source, const char *folder, struct error *err)
{
    struct stat st;

    if (!source)
        return make_from_distribution(folder, err);
    if (stat(source, &st) == 0 && S_ISDIR(st.st_mode))
        return make_from_tree(source, folder, err);
    if (span_ends(span_of(source), ".deb"))
        return make_from_package(source, folder, err);
    AUTO(mem_drop) char *image = realpath(source, NULL);

    return make_from_image(image ? image : source, folder, err);
}

/* Of several first runs at once, one does the work and the others wait for it. */
static int fill_cache(const char *cache, const char *source, const char *folder, struct error *err)
{
    AUTO(mem_drop) char *unfinished = mem_printf("%s/" UNFINISHED, cache);
    int rc = dir_make_all(cache);
    AUTO(fd_drop) int lock = rc < 0 ? -1 : open(cache, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (lock >= 0 && flock(lock, LOCK_EX) == 0) {
        if (access(folder, F_OK) == 0)
            return 0;
        walk_remove(lock, UNFINISHED);
    }
    if (lock < 0 || mkdir(unfinished, 0700) < 0) {
        rc = error_set(err, rc < 0 ? rc : errno, "write to the cache %s", cache);
        error_remedy(err, "Set XDG_CACHE_HOME to a folder of yours.");
        return rc;
    }
    rc = make(source, unfinished, err);
    if (rc == 0 && rename(unfinished, folder) < 0)
        rc = error_set(err, errno, "make %s", folder);
    walk_remove(lock, UNFINISHED);
    return rc;
}

/* A source that changes gets a folder of its own. */
static char *name_folder(const char *cache, const char *source)
{
    AUTO(mem_drop) char *image = source ? find_last(source, "boot/vmlinuz-*") : NULL;
    char hex[HASH_HEX_SIZE];
    struct stat st;

    if (!source)
        return mem_printf("%s/guest" LAYOUT "-distribution", cache);
    if (stat(image ? image : source, &st) < 0)
        return NULL;
    int64_t state[] = { (int64_t)st.st_dev, (int64_t)st.st_ino, st.st_size,
                        timespec_ns(st.st_ctim) };
    struct hash digest = hash_of(state, sizeof(state));

    return mem_printf("%s/guest" LAYOUT "-%s", cache, hex_encode(digest.bytes, 8, hex));
}

static bool open_folder(const char *folder, struct kernel *out)
{
    AUTO(fd_drop) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO(buf_free) struct buf digest = { 0 };
    struct hash unused;

    out->image_fd = openat(fd, "vmlinuz", O_RDONLY | O_CLOEXEC);
    out->modules_fd = openat(fd, "modules.cpio", O_RDONLY | O_CLOEXEC);
    io_read_file(fd, "sha256", HASH_HEX_SIZE, &digest);
    snprintf(out->sha256, sizeof(out->sha256), "%s", buf_text(&digest));
    return out->modules_fd >= 0 && hex_decode(buf_span(&digest), unused.bytes, HASH_BYTES) &&
           read_release(out->image_fd, out->release, sizeof(out->release));
}

int kernel_open(const char *cache, const char *source, struct kernel *out, struct error *err)
{
    AUTO(mem_drop) char *folder = name_folder(cache, source);

    if (!folder)
        return error_set(err, errno, "--kernel %s", source);
    int rc = access(folder, F_OK) == 0 ? 0 : fill_cache(cache, source, folder, err);

    if (rc < 0)
        return error_wrap(err, rc, "make a guest from %s",
                          source ? source : "the distribution's kernel");
    if (open_folder(folder, out))
        return 0;
    kernel_close(out);
    rc = error_fail(err, EBADMSG, "the cached guest %s is damaged", folder);
    error_remedy(err, "Remove that folder, and the next run makes it again.");
    return rc;
}

void kernel_close(struct kernel *k)
{
    fd_drop(&k->image_fd);
    fd_drop(&k->modules_fd);
}
