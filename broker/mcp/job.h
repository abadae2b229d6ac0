/* A call of the `run` tool, on its way to a fresh sandbox or to a box. */
#pragma once

#include "broker/mcp/tool.h"
#include "runner/run.h"

struct job_file {
    const char *path; /* borrowed; relative, and without fault */
    struct buf bytes;
    mode_t mode;
};

struct mcp_job {
    const struct tool_call *call;
    struct job_file *files;
    size_t file_count;
    struct run_request request; /* complete, but for the files and the workspace */
    struct run_outcome outcome;
};

/* Makes the box if there is none of that name; refuses one that allows more than the policy. */
int mcp_job_run_in_box(struct mcp_job *job, const char *name, struct error *err);
