/* The guest's thread that hears the host: for answers, input, signals and connections. */
#pragma once

#include "runner/gateway/gateway.h"
#include "runner/microvm/guest_streams.h"

struct relay;

/* Lasts as long as the guest. Fills `stdio` as guest_streams_open does. */
int relay_start(struct uplink *uplink, int port_fd, const struct order_facts *facts, int stdio[3],
                struct relay **out, struct error *err);

/* Waits for the host's word to let the job run; returns the pipe that its signals come through. */
int relay_await_start(struct relay *r);
/* The `forward` of gateway_options. */
void relay_forward(void *relay, int fd, const struct gateway_call *call);
/* Once the job is gone: sends on what it left in its connections, and returns when that is done. */
void relay_finish(struct relay *r);
