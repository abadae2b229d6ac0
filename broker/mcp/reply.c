/* Messages may quote a client's words, which need be neither short nor whole characters. */
#include "broker/mcp/reply.h"

#include <stdarg.h>

#include "base/mem.h"

json_t *mcp_reply_server_info(void)
{
    return json_pack("{s:s, s:s}", "name", "sandtape", "version", SANDTAPE_VERSION);
}

static void queue(struct buf *outbox, json_t *message)
{
    json_write(outbox, message, false);
    buf_add_char(outbox, '\n');
    json_decref(message);
}

static void respond(const struct mcp_reply *r, const char *key, json_t *value)
{
    json_t *message = json_pack("{s:s, s:O*, s:o}", "jsonrpc", "2.0", "id", r->id, key, value);

    if (r->batch)
        json_array_append_new(r->batch->replies, message);
    else
        queue(r->outbox, message);
}

void mcp_reply_result(const struct mcp_reply *r, json_t *result)
{
    if (r->modern)
        json_object_update_new(result,
                               json_pack("{s:s, s:{s:o}}", "resultType", "complete", "_meta",
                                         MCP_META("serverInfo"), mcp_reply_server_info()));
    respond(r, "result", result);
}

void mcp_reply_error(const struct mcp_reply *r, enum rpc_code code, json_t *data, const char *fmt,
                     ...)
{
    char text[512];
    va_list args;

    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    respond(r, "error",
            json_pack("{s:i, s:o, s:o*}", "code", code, "message", json_from_bytes(span_of(text)),
                      "data", data));
}

void mcp_reply_notify(struct buf *outbox, const char *method, json_t *params)
{
    queue(outbox,
          json_pack("{s:s, s:s, s:o}", "jsonrpc", "2.0", "method", method, "params", params));
}

struct mcp_batch *mcp_batch_new(void)
{
    struct mcp_batch *b = mem_alloc(sizeof(*b));

    *b = (struct mcp_batch){ json_array(), 1 };
    return b;
}

void mcp_batch_leave(struct mcp_batch *b, struct buf *outbox)
{
    if (!b || --b->holders)
        return;
    if (json_array_size(b->replies))
        queue(outbox, b->replies);
    else
        json_decref(b->replies);
    free(b);
}
