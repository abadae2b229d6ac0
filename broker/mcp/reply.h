/* JSON-RPC messages to the client, queued as lines. */
#pragma once

#include "store/json.h"

#define MCP_META(name) "io.modelcontextprotocol/" name

enum rpc_code {
    RPC_PARSE = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* Gathers the replies to a batch, and is sent once its last holder has left. */
struct mcp_batch {
    json_t *replies;
    size_t holders;
};

/* Where the answer to one request goes. It borrows all. */
struct mcp_reply {
    struct buf *outbox;
    struct mcp_batch *batch; /* or NULL */
    json_t *id;              /* or NULL, to leave it out */
    bool modern;             /* the generation without a handshake */
};

json_t *mcp_reply_server_info(void);

/* Each takes the JSON that it is given. */
void mcp_reply_result(const struct mcp_reply *r, json_t *result);
PRINTF_LIKE(4, 5)
void mcp_reply_error(const struct mcp_reply *r, enum rpc_code code, json_t *data, const char *fmt,
                     ...);
void mcp_reply_notify(struct buf *outbox, const char *method, json_t *params);

struct mcp_batch *mcp_batch_new(void);                         /* with one holder */
void mcp_batch_leave(struct mcp_batch *b, struct buf *outbox); /* accepts NULL */
