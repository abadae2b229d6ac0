/* The first steps of a guest's first process. */
#pragma once

#include "runner/microvm/order.h"

/* Where the share is when it is the job's root folder, and not the guest's own. */
#define GUEST_SHARE "/dev/share"

/* Loads the drivers, and returns the port to the host. */
int guest_boot(struct error *err);
/* Sets the clock and seeds the random numbers; mounts the share, the disk and the kernel's folders.
 */
int guest_settle(const struct order *order, struct error *err);
