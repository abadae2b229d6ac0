/*
 * Cuts a client's bytes into messages, one a line, and refuses those beyond the limits before a
 * parser sees them. It finds the ID of a refused request, so that the client is not left waiting.
 */
#pragma once

#include <jansson.h>

#include "base/buf.h"

enum {
    FRAME_MAX_BYTES = 16 << 20,
    FRAME_MAX_DEPTH = 64,
    FRAME_MAX_VALUES = 100 * 1000,
    FRAME_MAX_ID_BYTES = 256, /* as written */
};

/* A zeroed one is at the start of a line. */
struct mcp_frame {
    struct buf line;   /* empty once there is a fault */
    const char *fault; /* the limit that the line broke, or NULL */
    size_t depth, values;
    bool in_string, escaped;
    struct buf member; /* the start of the outermost object's current member */
    struct buf id;     /* the value of its member "id" */
};

/* Takes bytes off `input` up to the next newline. True if there was one: the line is then whole. */
bool mcp_frame_feed(struct mcp_frame *f, struct span *input);
json_t *mcp_frame_id(const struct mcp_frame *f); /* a string, an integer or NULL */
void mcp_frame_reset(struct mcp_frame *f); /* for the next line; releases all, so it serves AUTO */
