/*
 * Images: root folders, unpacked in the store and named by a digest.
 *     images/HEX/root, images/HEX/image.json
 *     images/names/NAME   a link whose text is HEX
 */
#pragma once

#include <jansson.h>

#include "store/tape.h"

#define IMAGE_DIGEST_SIZE (sizeof("sha256:") - 1 + HASH_HEX_SIZE)
#define IMAGE_DEFAULT_MAX_BYTES (UINT64_C(32) << 30)

/* A zeroed one is empty. Its text came from an archive, and is untrusted. */
struct image {
    char digest[IMAGE_DIGEST_SIZE];
    char *root; /* the folder; while this is set, the image cannot be removed */
    int lock_fd;
    struct strlist environment; /* NAME=VALUE */
    /*
     * digest, names, format, source, created, bytes, files, left_out and environment; also manifest
     * for an OCI image, and base, run and redacted for a commit.
     */
    json_t *facts;
};

/* `name` may also be a digest, or the start of one. */
int image_open(struct store *store, const char *name, struct image *out, struct error *err);
void image_close(struct image *image); /* also serves AUTO */

/* Gives a new array of each image's facts, the newest first. */
int image_list(struct store *store, json_t **out, struct error *err);

/*
 * Removes a name, and the image with its last name; or given a digest, the image and all its names.
 * Returns 1 if the image is gone, 0 if it has other names, and -EBUSY while a run uses it.
 */
int image_remove(struct store *store, const char *name, struct error *err);

struct image_options {
    const char *name;   /* NULL to take the source's own */
    const char *tag;    /* which of the source's images, or NULL if it has only one */
    const char *digest; /* what it must be, or NULL */
    uint64_t max_bytes; /* unpacked */
    void (*progress)(void *context, uint64_t files, uint64_t total); /* may be NULL */
    void *context;
};

/*
 * These two add a whole image or nothing, and give its facts as a new object, with `name`, and with
 * `replaced` if another image had that name. `source` is a path, or "-" for standard input.
 */
int image_import(struct store *store, const char *source, const struct image_options *options,
                 json_t **facts, struct error *err);
int image_commit(struct tape *tape, const struct image_options *options, json_t **facts,
                 struct error *err);
