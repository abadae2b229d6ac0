/* A guest's first process: it takes one order from the host, and runs it on the namespace backend.
 */
#pragma once

#include "runner/microvm/order.h"
#include "runner/microvm/uplink.h"

/* Returns only if this is no guest, or if the host cannot be reached. */
int guest_main(struct error *err);

/* Its first step: greets the host, takes the order and settles in. */
int guest_take_order(struct uplink *uplink, struct order *out, struct error *err);
