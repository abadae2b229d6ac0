/* Builds a root folder in a draft, layer by layer, from entries that are untrusted. */
#pragma once

#include <sys/stat.h>

#include "runner/image/shelf.h"

struct rootfs;

struct rootfs_entry {
    const char *path;
    mode_t mode; /* with its type */
    uint64_t uid, gid;
    int64_t mtime_ns;
    uint64_t size;
    const char *target;  /* of a symbolic link */
    const char *same_as; /* for a hard link, an earlier path; the rest is then ignored */
    /* Writes a regular file's content, up to `size`. The file is empty; what is skipped is a hole.
     */
    int (*fill)(void *context, int fd, struct error *err);
    void *context;
};

/* Makes the folder `name` in the draft. The draft and the options must outlive it. */
int rootfs_new(const struct draft *d, const char *name, const struct image_options *options,
               struct rootfs **out, struct error *err);
void rootfs_free(struct rootfs *r); /* accepts NULL; the files stay */
DEFINE_DROP(rootfs_drop, struct rootfs *, rootfs_free)

/* Replaces what is at the path, unless both are folders. Devices and sockets are only counted. */
int rootfs_add(struct rootfs *r, const struct rootfs_entry *e, struct error *err);
/* Removes what earlier layers left at `path`, or with `only_below`, inside it. */
int rootfs_hide(struct rootfs *r, const char *path, bool only_below, struct error *err);
int rootfs_end_layer(struct rootfs *r, struct error *err);

/* Fails if so many bytes, as of an archive being unpacked, are more than an image may have. */
int rootfs_check_size(const struct rootfs *r, uint64_t bytes, struct error *err);
int rootfs_fd(const struct rootfs *r);
/* Sets `bytes`, `files` and `left_out`. */
int rootfs_describe(const struct rootfs *r, json_t *facts, struct error *err);

/* For `fill`: writes at an offset, unless all of it is zeros. */
int rootfs_write(int fd, const void *data, size_t len, uint64_t offset, struct error *err);
