/* A Model Context Protocol server on standard input and output. */
#pragma once

#include <jansson.h>

#include "runner/policy/policy.h"

enum {
    MCP_MAX_JOBS = 64
};

/* What the operator decides. All is borrowed. */
struct mcp_options {
    struct policy *policy; /* validated; without a workspace, each job gets an empty one */
    json_t *labels;        /* sealed into every run */
    unsigned jobs;         /* runs and replays at once, from 1 to MCP_MAX_JOBS */
};

/*
 * Serves until the input ends, the output has no reader or a signal asks to stop, and returns once
 * every job has been sealed. The process must have one thread: each call of a tool forks.
 */
int mcp_serve(const struct mcp_options *options, struct error *err);
