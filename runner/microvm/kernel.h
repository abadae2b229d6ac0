/* A guest's kernel and modules, made on first use and cached for each user. */
#pragma once

#include "base/hash.h"
#include "store/store.h"

struct kernel {
    int image_fd;
    int modules_fd; /* an initramfs that holds them */
    char release[128];
    char sha256[HASH_HEX_SIZE]; /* of the image */
};

#define KERNEL_INIT \
    { \
        .image_fd = -1, .modules_fd = -1 \
    }

/* The folder of the cache, which may not exist yet; NULL if this user has no home. */
char *kernel_cache(const struct store_owner *owner);

/*
 * `source` is a Debian package, a folder that one was unpacked to, or a vmlinuz whose modules lie
 * in ../lib/modules. With NULL, the distribution's package is downloaded.
 */
int kernel_open(const char *cache, const char *source, struct kernel *out, struct error *err);
void kernel_close(struct kernel *k); /* also serves AUTO */
