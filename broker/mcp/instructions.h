/* What a model is told of the server, and of the policy that its jobs run under. */
#pragma once

#include "broker/mcp/mcp.h"

json_t *mcp_instructions(const struct mcp_options *options); /* a string */
