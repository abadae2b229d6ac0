/* The calls of tools that have been accepted and not yet answered, in order of arrival. */
#pragma once

#include <poll.h>

#include "broker/mcp/reply.h"
#include "broker/mcp/tool.h"

enum {
    CALLS_MAX = 256,
    CALLS_MAX_WAITING_BYTES = 64 << 20,
    CALLS_MAX_READERS = 4, /* at once, beside the jobs */
    CALLS_MAX_WORKERS = MCP_MAX_JOBS + CALLS_MAX_READERS,
};

/* A zeroed one with its `options` is empty. */
struct mcp_calls {
    const struct mcp_options *options;
    struct call *items[CALLS_MAX];
    size_t count;
};

/* All is borrowed. */
struct call_request {
    struct mcp_reply reply;
    const struct tool *tool;
    json_t *params; /* with checked arguments */
    json_t *client;
    size_t bytes; /* of its message */
};

void mcp_calls_add(struct mcp_calls *c, const struct call_request *request); /* or refuses it */
bool mcp_calls_has(const struct mcp_calls *c, const json_t *id);
void mcp_calls_cancel(struct mcp_calls *c, const json_t *id); /* it will get no reply */
void mcp_calls_stop(struct mcp_calls *c); /* cancels all, and each gets its reply */

/* Starts what can start, and reports progress if asked to. Call it at least once a second. */
void mcp_calls_advance(struct mcp_calls *c, bool report);
/* Fills up to CALLS_MAX_WORKERS entries, and returns how many. */
size_t mcp_calls_watch(const struct mcp_calls *c, struct pollfd *fds);
void mcp_calls_read(struct mcp_calls *c, int fd); /* for one of those that is ready */
