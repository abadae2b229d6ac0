/* What an image can be made of. Each adds to a root folder, and trusts nothing that it reads. */
#pragma once

#include "runner/image/rootfs.h"

struct tar_digests {
    struct hash stored;   /* of the bytes read */
    struct hash unpacked; /* of the tar stream, after any decompression */
};

/* Adds a tar archive as one layer, with its whiteouts. It is read once, so `fd` may be a pipe. */
int tar_unpack(struct rootfs *r, int fd, struct tar_digests *out, struct error *err);

/*
 * Adds a folder as one layer, without what is mounted in it and without `left_out`, a folder that
 * it may hold. The digest covers every name, mode, owner and content, and no time.
 */
int folder_copy(struct rootfs *r, int fd, const char *left_out, struct hash *digest,
                struct error *err);

/* Whether a folder is an OCI layout, or what `docker save` writes. */
bool layout_is_present(int fd);
/* Adds each layer, and sets `format`, `digest`, `environment`, and if known `manifest` and `tag`.
 */
int layout_unpack(struct rootfs *r, int fd, const char *tag, json_t *facts, struct error *err);
