/* The host's end of a guest's port. It never blocks, and notices a guest that is gone or silent. */
#pragma once

#include "runner/microvm/peer.h"
#include "runner/microvm/tunnel.h"

struct link;

/* Returns NULL, or what is wrong with the frame. */
typedef const char *frame_taker(void *context, const struct frame *f);

struct link *link_new(struct peer *peer, struct loop *loop, frame_taker *take, void *context);
void link_free(struct link *l); /* accepts NULL */

void link_send(void *link, enum frame_type type, uint32_t id, struct span body);

/* Hears no more, and sends no more. The first cause stands; NULL when the guest has done its part.
 */
void link_close(struct link *l, const char *fault);
/* The fault if the peer's deadline ends the port. With NULL, the peer says the job was late. */
void link_name_deadline(struct link *l, const char *fault);
bool link_is_open(const struct link *l);
const char *link_fault(const struct link *l); /* a phrase such as "the guest hung", or NULL */
