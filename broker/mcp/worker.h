/*
 * One call of a tool, in a forked process. The server stays free to answer and to cancel, a job
 * has a process to itself as under `sandtape run`, and a crash ends one call alone.
 */
#pragma once

#include "broker/mcp/tool.h"

enum {
    WORKER_STATE_SIZE = 128
};

struct mcp_worker {
    pid_t pid;     /* 0 when there is none */
    int report_fd; /* call mcp_worker_read when it is readable */
    int cancel_fd;
    bool killable;
    char state[WORKER_STATE_SIZE]; /* its latest word on what it is doing */
    struct buf report;
};

/* `call` needs its options, arguments, client and traceparent. */
int mcp_worker_start(struct mcp_worker *w, const struct tool *tool, struct tool_call *call,
                     struct error *err);
/* A job is asked to end and is sealed; a reader is killed. Go on calling mcp_worker_read. */
void mcp_worker_cancel(struct mcp_worker *w);
/* NULL while it lives. Then the result of tools/call, and nothing is left to release. */
json_t *mcp_worker_read(struct mcp_worker *w);

/* From within a tool: says in a few words what it is doing. */
PRINTF_LIKE(2, 3) void mcp_worker_say(const struct tool_call *call, const char *fmt, ...);
