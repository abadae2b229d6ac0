/* Stand-ins, in the guest, for the caller's standard streams and terminal. */
#pragma once

#include "runner/loop.h"
#include "runner/microvm/order.h"
#include "runner/microvm/uplink.h"

struct guest_streams;

/* Fills `stdio` with what the namespace backend is to take for the caller's descriptors. */
int guest_streams_open(const struct order_facts *facts, struct loop *loop, struct uplink *uplink,
                       int stdio[3], struct guest_streams **out, struct error *err);

/* Takes FRAME_INPUT, FRAME_FLOW or FRAME_RESIZE. */
void guest_streams_take(struct guest_streams *s, const struct frame *f);
/* Tells the host once the job has taken the terminal over. Call it every so often. */
void guest_streams_follow(struct guest_streams *s);
/* Once the job is gone: tells the host how much input it read, and then no more. */
void guest_streams_finish(struct guest_streams *s);
