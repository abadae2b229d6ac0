/* The protocol: what each message from the client means, in either generation. */
#pragma once

#include "broker/mcp/calls.h"
#include "broker/mcp/frame.h"

/* A zeroed one with `calls.options` is new. */
struct mcp_session {
    struct mcp_calls calls;
    struct buf outbox;   /* lines for the client */
    const char *version; /* what `initialize` agreed on, or NULL */
    json_t *client;      /* from `initialize` likewise */
};

/* Acts on a whole line. Whatever it holds, the session goes on. */
void mcp_session_receive(struct mcp_session *s, const struct mcp_frame *line);
void mcp_session_free(struct mcp_session *s); /* once no call is left */
