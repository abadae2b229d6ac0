/* The archive that a guest's kernel unpacks as its first root: cpio, in the "newc" form. */
#pragma once

#include "base/buf.h"

/* Appends a file, and the folders that lead to it. `path` has no leading slash. */
void initramfs_add(struct buf *archive, const char *path, struct span content);

/*
 * A new file in memory: `modules_fd`, an archive, then `program` as /init with the libraries that
 * it needs in /libraries. Returns its descriptor.
 */
int initramfs_make(int modules_fd, const char *program, struct error *err);
