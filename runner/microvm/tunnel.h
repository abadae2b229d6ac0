/*
 * The job's TCP connections, carried in frames between a socket in the guest and one on the host.
 * Each way has a window, so a slow connection holds up no other. A half-close and a reset each
 * arrive as what they were, after the bytes that came before them.
 */
#pragma once

#include "runner/loop.h"
#include "runner/microvm/wire.h"

enum {
    TUNNEL_WINDOW_BYTES = 128 << 10,
    MAX_TUNNELS = 1024,
};

struct tunnels;

typedef void frame_sender(void *context, enum frame_type type, uint32_t id, struct span body);

struct tunnels *tunnels_new(struct loop *loop, frame_sender *send, void *context);
void tunnels_free(struct tunnels *all); /* accepts NULL; resets those that had not ended */

bool tunnels_has(const struct tunnels *all, uint32_t id);
size_t tunnels_count(const struct tunnels *all);
void tunnels_add(struct tunnels *all, uint32_t id, int fd); /* takes `fd`, which must not block */
/* Takes FRAME_DATA, _CREDIT, _CLOSE or _RESET. False if the peer broke the rules. */
bool tunnels_take(struct tunnels *all, const struct frame *f);

bool tunnels_all_read(const struct tunnels *all);    /* each socket, to its end */
bool tunnels_all_written(const struct tunnels *all); /* all that the peer has sent */
