/* A job's workspace on its way to a pod: folders and plain files, as FRAME_FILE and FRAME_WRITE. */
#pragma once

#include "runner/microvm/uplink.h"

int64_t cargo_bytes(const char *workspace);
/* `put` sends bytes whole, or returns a negative errno, which ends it. */
int cargo_send(const char *workspace, int (*put)(void *context, struct span bytes), void *context,
               struct error *err);
/* Fills an empty folder, up to the last frame of the cargo. */
int cargo_receive(struct uplink *from, int folder_fd, struct error *err);
