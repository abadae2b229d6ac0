/* Reads a tar archive with two libarchive readers: one decompresses, so that we can hash between.
 */
#include <archive.h>
#include <archive_entry.h>
#include <locale.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/library.h"
#include "base/mem.h"
#include "runner/image/sources.h"

#define BLOCK_BYTES (128 * 1024)
#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

#define CALLS(X) \
    X(archive_read_new) \
    X(archive_read_free) \
    X(archive_read_open) \
    X(archive_read_support_filter_gzip) \
    X(archive_read_support_filter_zstd) \
    X(archive_read_support_filter_xz) \
    X(archive_read_support_filter_bzip2) \
    X(archive_read_support_format_raw) \
    X(archive_read_support_format_empty) \
    X(archive_read_support_format_tar) \
    X(archive_read_next_header) \
    X(archive_read_data) \
    X(archive_read_data_block) \
    X(archive_error_string) \
    X(archive_entry_pathname) \
    X(archive_entry_hardlink) \
    X(archive_entry_symlink) \
    X(archive_entry_mode) \
    X(archive_entry_uid) \
    X(archive_entry_gid) \
    X(archive_entry_size) \
    X(archive_entry_mtime) \
    X(archive_entry_mtime_nsec)

static struct {
    CALLS(LIBRARY_POINTER)
} lib;

#define AS_SYMBOL(name) { #name, &lib.name },
static const struct library_symbol symbols[] = { CALLS(AS_SYMBOL) };

struct unpacker {
    struct rootfs *rootfs;
    int fd;
    struct archive *decompressor, *tar;
    bool is_empty;
    struct hasher stored, unpacked;
    uint64_t unpacked_bytes;
    uint64_t entry_bytes;
    int failure; /* of a callback, which has filled `cause` */
    struct error cause;
    char stored_block[BLOCK_BYTES], unpacked_block[BLOCK_BYTES];
};

/* Keeps the first cause, which is the innermost. */
static int fail(struct unpacker *u, struct archive *from, struct error *err)
{
    const char *why = lib.archive_error_string(from);

    if (!u->failure && why && strstr(why, "Unrecognized archive format"))
        u->failure = error_fail(&u->cause, EBADMSG,
                                "it is not a tar archive, plain or with gzip, zstd, xz or bzip2");
    else if (!u->failure)
        u->failure = error_fail(&u->cause, EBADMSG, "the archive is damaged or cut short (%s)",
                                why ? why : "it ends too soon");
    if (err)
        *err = u->cause;
    return u->failure;
}

static la_ssize_t read_stored(struct archive *unused, void *context, const void **block)
{
    struct unpacker *u = context;
    ssize_t len = io_read_full(u->fd, u->stored_block, BLOCK_BYTES);

    (void)unused;
    if (len < 0) {
        u->failure = error_set(&u->cause, (int)len, "read the archive");
        return -1;
    }
    hasher_add(&u->stored, u->stored_block, len);
    *block = u->stored_block;
    return len;
}

static la_ssize_t read_unpacked(struct archive *unused, void *context, const void **block)
{
    struct unpacker *u = context;
    la_ssize_t len =
        u->is_empty ? 0 : lib.archive_read_data(u->decompressor, u->unpacked_block, BLOCK_BYTES);

    (void)unused;
    if (len < 0 || u->failure) {
        fail(u, u->decompressor, NULL);
        return -1;
    }
    u->unpacked_bytes += len;
    if ((u->failure = rootfs_check_size(u->rootfs, u->unpacked_bytes, &u->cause)) < 0)
        return -1;
    hasher_add(&u->unpacked, u->unpacked_block, len);
    *block = u->unpacked_block;
    return len;
}

static int open_readers(struct unpacker *u, struct error *err)
{
    struct archive_entry *entry;

    if (!(u->decompressor = lib.archive_read_new()) || !(u->tar = lib.archive_read_new()))
        return error_set(err, ENOMEM, "start libarchive");
    lib.archive_read_support_filter_gzip(u->decompressor);
    lib.archive_read_support_filter_zstd(u->decompressor);
    lib.archive_read_support_filter_xz(u->decompressor);
    lib.archive_read_support_filter_bzip2(u->decompressor);
    lib.archive_read_support_format_raw(u->decompressor);
    lib.archive_read_support_format_empty(u->decompressor);
    int rc = lib.archive_read_open(u->decompressor, u, NULL, read_stored, NULL);

    if (rc < ARCHIVE_OK ||
        (rc = lib.archive_read_next_header(u->decompressor, &entry)) < ARCHIVE_OK)
        return fail(u, u->decompressor, err);
    u->is_empty = rc == ARCHIVE_EOF;
    lib.archive_read_support_format_tar(u->tar);
    lib.archive_read_support_format_empty(u->tar);
    if (lib.archive_read_open(u->tar, u, NULL, read_unpacked, NULL) < ARCHIVE_OK)
        return fail(u, u->tar, err);
    return 0;
}

static int fill_file(void *context, int fd, struct error *err)
{
    struct unpacker *u = context;
    const void *data;
    la_int64_t offset;
    size_t len;

    for (int got;
         (got = lib.archive_read_data_block(u->tar, &data, &len, &offset)) != ARCHIVE_EOF;) {
        if (got != ARCHIVE_OK)
            return fail(u, u->tar, err);
        if (offset < 0 || (uint64_t)offset + len > u->entry_bytes)
            return error_fail(err, EBADMSG, "it is longer than its header says");
        int rc = rootfs_write(fd, data, len, offset, err);

        if (rc < 0)
            return rc;
    }
    return 0;
}

/* `mark` is where a name in `path` starts with the prefix. */
static int apply_whiteout(struct rootfs *r, const char *path, const char *mark, struct error *err)
{
    const char *name = mark + strlen(WHITEOUT);
    bool opaque = strcmp(mark, OPAQUE) == 0;
    AUTO(mem_drop)
    char *hidden = mem_printf("%.*s%s", (int)(mark - path), path, opaque ? "" : name);

    /* AUFS kept its own books under such names. */
    if (!opaque && (span_starts(span_of(name), WHITEOUT) || strchr(name, '/')))
        return 0;
    if (!*name || strcmp(name, ".") == 0)
        return error_fail(err, EBADMSG, "the whiteout %s names nothing", path);
    return rootfs_hide(r, hidden, opaque, err);
}

static int add_entry(struct unpacker *u, struct archive_entry *entry, struct error *err)
{
    int64_t seconds = MIN(MAX(lib.archive_entry_mtime(entry), 0), INT64_MAX / NS_PER_S - 1);
    struct rootfs_entry e = {
        .path = lib.archive_entry_pathname(entry),
        .mode = lib.archive_entry_mode(entry),
        .uid = lib.archive_entry_uid(entry),
        .gid = lib.archive_entry_gid(entry),
        .mtime_ns = seconds * NS_PER_S + lib.archive_entry_mtime_nsec(entry) % NS_PER_S,
        .size = lib.archive_entry_size(entry),
        .target = lib.archive_entry_symlink(entry),
        .same_as = lib.archive_entry_hardlink(entry),
        .fill = fill_file,
        .context = u,
    };

    if (!e.path)
        return error_fail(err, EBADMSG, "an entry has no name");
    if (span_starts(span_of(e.path), WHITEOUT))
        return apply_whiteout(u->rootfs, e.path, e.path, err);
    const char *mark = strstr(e.path, "/" WHITEOUT);

    u->entry_bytes = e.size;
    return mark ? apply_whiteout(u->rootfs, e.path, mark + 1, err) : rootfs_add(u->rootfs, &e, err);
}

static int unpack(struct unpacker *u, struct error *err)
{
    struct archive_entry *entry;
    const void *block;
    int rc = open_readers(u, err);

    while (rc == 0) {
        int got = lib.archive_read_next_header(u->tar, &entry);

        if (got == ARCHIVE_EOF)
            break;
        /* It warns of each name that is not ASCII, and gives its bytes. */
        rc = got == ARCHIVE_OK || got == ARCHIVE_WARN ? add_entry(u, entry, err)
                                                      : fail(u, u->tar, err);
    }
    if (rc < 0)
        return rc;
    /* The digests cover the padding too. */
    while (read_unpacked(NULL, u, &block) > 0)
        continue;
    for (uint64_t blocks = 1; !u->failure && read_stored(NULL, u, &block) > 0; blocks++)
        u->failure = rootfs_check_size(u->rootfs, (blocks - 1) * BLOCK_BYTES, &u->cause);
    return u->failure ? fail(u, u->tar, err) : rootfs_end_layer(u->rootfs, err);
}

int tar_unpack(struct rootfs *r, int fd, struct tar_digests *out, struct error *err)
{
    int rc = library_load("libarchive.so.13", "libarchive13", symbols, COUNT_OF(symbols), err);

    if (rc < 0)
        return rc;
    /* In a UTF-8 locale, libarchive would normalise names. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), before = uselocale(plain);
    struct unpacker *u = mem_alloc(sizeof(*u));

    u->rootfs = r;
    u->fd = fd;
    hasher_start(&u->stored);
    hasher_start(&u->unpacked);
    rc = unpack(u, err);
    *out = (struct tar_digests){ hasher_finish(&u->stored), hasher_finish(&u->unpacked) };
    lib.archive_read_free(u->tar);
    lib.archive_read_free(u->decompressor);
    free(u);
    uselocale(before);
    if (plain)
        freelocale(plain);
    return rc;
}
