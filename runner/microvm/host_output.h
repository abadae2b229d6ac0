/* Passes a guest's output to the caller: the very bytes that went to the tape, at the reader's
 * pace. */
#pragma once

#include "runner/microvm/tunnel.h"

struct host_output;

/* `caller` holds three descriptors, of which any may be -1. */
struct host_output *host_output_new(const int caller[3], struct loop *loop, frame_sender *send,
                                    void *context);
void host_output_free(struct host_output *out); /* accepts NULL */

/* `number` is 1 or 2. False if the guest has long been told to pause, and will not. */
bool host_output_add(struct host_output *out, unsigned number, struct span bytes);

/* As the functions of runner/streams.h. */
bool host_output_mid_line(const struct host_output *out);
size_t host_output_pending_bytes(const struct host_output *out);
int host_output_check(const struct host_output *out, struct error *err);
struct span host_output_tail(const struct host_output *out);
