/* The kernel modules that a guest loads, picked from a distribution's tree. */
#pragma once

#include "base/buf.h"

/* Folders of the guest's first root. In each, the files sort in the order to load them. */
#define MODULES_BASE "modules/base"
#define MODULES_NETWORK "modules/network"

/* Appends them to an initramfs. `folder` is such as /lib/modules/RELEASE. */
int modules_pack(const char *folder, struct buf *archive, struct error *err);
