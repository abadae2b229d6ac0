/* The guest's end of the port, and a sink that writes to it. Any thread may send. */
#pragma once

#include "runner/microvm/wire.h"
#include "store/sink.h"

struct uplink;

/* Lasts as long as the guest, which ends at once if the host is gone. */
struct uplink *uplink_new(int port_fd);
struct sink *uplink_sink(struct uplink *u);

/* Events may wait in a buffer until the next frame of another kind, or the next flush. */
void uplink_send(void *uplink, enum frame_type type, uint32_t id, struct span body);
void uplink_flush(struct uplink *u);
void uplink_send_error(struct uplink *u, int rc, const struct error *err);

/* Sends a frame, and waits until the reading thread passes the answer to uplink_answer. */
bool uplink_ask(struct uplink *u, enum frame_type type, uint32_t id, struct span body,
                struct wire_content *answer);
void uplink_answer(struct uplink *u, const struct frame *f);

/* For one thread at a time. Waits for more bytes; then the next gives frames until it says false.
 */
void uplink_receive(struct uplink *u);
bool uplink_next(struct uplink *u, struct frame *out);
