/* Tells what kind of source it was given, and makes an image of it. */
#include <stdio.h>

#include "base/mem.h"
#include "base/path.h"
#include "runner/image/sources.h"
#include "runner/namespace/walk.h"
#include "store/json.h"

struct import {
    const struct image_options *options;
    struct draft draft;
    struct rootfs *rootfs;
    json_t *facts;
};

static void import_free(struct import *im)
{
    rootfs_free(im->rootfs);
    draft_discard(&im->draft);
    json_decref(im->facts);
}

static int take_as_is(struct import *im, const char *format, const struct hash *digest,
                      struct error *err)
{
    if (im->options->tag)
        return error_fail(err, EINVAL, "it is a plain root file system, which has no tags");
    json_object_set_new(im->facts, "format", json_string(format));
    shelf_set_digest(im->facts, "digest", digest);
    return 0;
}

static int import_folder(struct import *im, int fd, struct error *err)
{
    const char *store = store_path(im->draft.store);
    struct hash digest;

    if (layout_is_present(fd))
        return layout_unpack(im->rootfs, fd, im->options->tag, im->facts, err);
    int rc = folder_copy(im->rootfs, fd, store, &digest, err);

    return rc < 0 ? rc : take_as_is(im, "folder", &digest, err);
}

/* Only once it is unpacked does it show whether the archive is the root, or holds its layers. */
static int import_archive(struct import *im, int fd, struct hash *file_digest, struct error *err)
{
    struct tar_digests digests;
    int rc = tar_unpack(im->rootfs, fd, &digests, err);

    if (rc < 0)
        return rc;
    *file_digest = digests.stored;
    if (!layout_is_present(rootfs_fd(im->rootfs)))
        return take_as_is(im, "tar", &digests.stored, err);
    AUTO(rootfs_drop) struct rootfs *layout = TAKE(im->rootfs);

    if (renameat(im->draft.fd, "root", im->draft.fd, "layout") < 0)
        return store_error(im->draft.store, errno, err);
    if ((rc = rootfs_new(&im->draft, "root", im->options, &im->rootfs, err)) < 0 ||
        (rc = layout_unpack(im->rootfs, rootfs_fd(layout), im->options->tag, im->facts, err)) < 0)
        return rc;
    rc = walk_remove(im->draft.fd, "layout");
    return rc < 0 ? store_error(im->draft.store, rc, err) : 0;
}

/* Any of the three digests that people are given for an image pins all that it holds. */
static int check_expected(const struct import *im, const struct hash *expected,
                          const struct hash *file_digest, struct error *err)
{
    static const char *const keys[] = { "digest", "manifest" };
    struct hash actual;

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (shelf_parse_digest(shelf_text(im->facts, keys[i]), &actual) &&
            hash_equal(&actual, expected))
            return 0;
    if (file_digest && hash_equal(file_digest, expected))
        return 0;
    return error_fail(err, EBADMSG, "it has the wrong digest: %s instead of %s",
                      shelf_text(im->facts, "digest"), im->options->digest);
}

/* A full reference such as debian:12 is a name; a bare tag goes after the file's own name. */
static char *default_name(const json_t *facts)
{
    const char *tag = shelf_text(facts, "tag");
    struct span file = path_name(span_of(shelf_text(facts, "source")));
    AUTO(mem_drop) char *stem = mem_dup(file.data, file.len);
    char *end = strstr(stem, ".tar") ? strstr(stem, ".tar") : strstr(stem, ".tgz");

    if (end)
        *end = '\0';
    if (strpbrk(tag, ":/"))
        return mem_strdup(tag);
    return mem_printf("%s%s%s", stem, *tag ? ":" : "", tag);
}

static int import_from(struct import *im, struct store *store, int fd, struct error *err)
{
    const struct image_options *options = im->options;
    struct hash expected, file_digest;
    struct stat st;
    int rc;

    if (options->digest && !shelf_parse_digest(options->digest, &expected))
        return error_fail(err, EINVAL, "\"%s\" is not a SHA-256 digest", options->digest);
    if (fstat(fd, &st) < 0)
        return error_set(err, errno, "look at it");
    bool is_folder = S_ISDIR(st.st_mode);

    if ((options->name && (rc = shelf_check_name(options->name, err)) < 0) ||
        (rc = draft_open(store, &im->draft, err)) < 0 ||
        (rc = rootfs_new(&im->draft, "root", options, &im->rootfs, err)) < 0 ||
        (S_ISREG(st.st_mode) && (rc = rootfs_check_size(im->rootfs, st.st_size, err)) < 0))
        return rc;
    rc = is_folder ? import_folder(im, fd, err) : import_archive(im, fd, &file_digest, err);
    if (rc == 0 && options->digest)
        rc = check_expected(im, &expected, is_folder ? NULL : &file_digest, err);
    if (rc < 0 || (rc = rootfs_describe(im->rootfs, im->facts, err)) < 0)
        return rc;
    AUTO(mem_drop) char *name = options->name ? mem_strdup(options->name) : default_name(im->facts);

    if (!options->name && shelf_check_name(name, NULL) < 0) {
        rc = error_fail(err, EINVAL, "it has no tag or file name that can serve as its name");
        error_remedy(err, "Give it one: sandtape image import SOURCE NAME");
        return rc;
    }
    return draft_publish(&im->draft, name, im->facts, err);
}

int image_import(struct store *store, const char *source, const struct image_options *options,
                 json_t **facts, struct error *err)
{
    bool piped = strcmp(source, "-") == 0;

    if (piped && isatty(STDIN_FILENO))
        return error_fail(err, EINVAL, "standard input is a terminal: pipe an archive in");
    AUTO(fd_drop)
    int fd = piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(source, O_RDONLY | O_CLOEXEC);

    if (fd < 0) {
        int rc = error_set(err, errno, "open %s", source);

        if (rc == -ENOENT && (strchr(source, ':') || !strpbrk(source, "./")))
            error_remedy(err, "sandtape pulls nothing from a registry. Pipe the image in: "
                              "docker save IMAGE | sandtape image import -");
        return rc;
    }
    AUTO(mem_drop) char *real = piped ? NULL : realpath(source, NULL);
    AUTO(import_free)
    struct import im = { .options = options, .facts = json_pack("{s:[]}", "environment") };

    json_set_bytes(im.facts, "source", span_of(real ? real : source));
    int rc = import_from(&im, store, fd, err);

    if (rc < 0)
        return error_wrap(err, rc, "import %s", piped ? "standard input" : source);
    *facts = TAKE(im.facts);
    return 0;
}
