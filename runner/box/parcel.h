/*
 * A file, link or folder as a stream, for `put` and `get`. Each entry is a head, its name and its
 * bytes; a folder's entries follow it, up to a head of mode 0. The first entry's name is ignored.
 * This needs only the C library, since the helper in the box uses it too.
 */
#pragma once

#include <limits.h>
#include <stdint.h>

struct parcel_head {
    uint32_t mode;
    uint32_t name_bytes;
    uint64_t bytes;
};

/* Both return 0 or a negative errno, and then leave in `failed` the path that was the cause. */

/* Follows a link only at `path` itself. Sockets, pipes and devices within a folder are left out. */
int parcel_pack(const char *path, int out_fd, char failed[PATH_MAX]);
/*
 * The stream is untrusted: nothing is written outside `path`, or with set-ID bits. A file that is
 * sent to a folder lands in it as `name`. -EPIPE if the stream ends early.
 */
int parcel_unpack(int in_fd, const char *path, const char *name, char failed[PATH_MAX]);

const char *parcel_cause(int rc); /* of a failure of either, in words */
