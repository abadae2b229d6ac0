/* An MCP client's messages, up to the queue of calls. No tool is started. */
#include "broker/mcp/session.h"
#include "store/json.h"
#include "tests/fuzz/fuzz.h"

#define REQUEST(id, method) "{\"jsonrpc\":\"2.0\",\"id\":" id ",\"method\":\"" method "\""
#define GREETING(version) \
    REQUEST("0", "initialize") \
    ",\"params\":{\"protocolVersion\":\"" version "\",\"clientInfo\":{\"name\":\"a\"}}}\n"

static struct policy policy;

/* Returns whether it is a result. */
static bool check_reply(const json_t *reply)
{
    REQUIRE(span_is(json_span(json_object_get(reply, "jsonrpc")), "2.0"));
    REQUIRE(!json_object_get(reply, "result") != !json_object_get(reply, "error"));
    return json_object_get(reply, "result");
}

static bool check_replies(struct span lines)
{
    bool fine = lines.len > 0;

    REQUIRE(fuzz_is_safe(lines, "\n"));
    for (struct span line; span_split(&lines, '\n', &line);) {
        AUTO(json_drop) json_t *reply = json_loadb(line.data, line.len, JSON_ALLOW_NUL, NULL);

        if (json_array_size(reply) == 0)
            fine &= check_reply(reply);
        for (size_t i = 0; i < json_array_size(reply); i++)
            fine &= check_reply(json_array_get(reply, i));
    }
    return fine;
}

static bool run_mcp(struct span input)
{
    const struct mcp_options options = { .policy = &policy, .jobs = 1 };
    AUTO(mcp_session_free) struct mcp_session session = { .calls.options = &options };
    AUTO(mcp_frame_reset) struct mcp_frame frame = { 0 };

    while (input.len)
        for (struct span piece = fuzz_piece(&input); piece.len;)
            if (mcp_frame_feed(&frame, &piece)) {
                mcp_session_receive(&session, &frame);
                mcp_frame_reset(&frame);
            }
    mcp_calls_stop(&session.calls);
    REQUIRE(session.calls.count == 0);
    return check_replies(buf_span(&session.outbox));
}

static void prepare_mcp(void)
{
    policy_init(&policy);
    SEED(GREETING("2025-11-25") REQUEST("\"a\\\"\"", "tools/call") //
         ",\"params\":{\"name\":\"run\",\"_meta\":{\"progressToken\":1},\"arguments\":"
         "{\"command\":\"ls\",\"files\":[{\"path\":\"a\",\"text\":\"b\"}],\"labels\":{\"k\":\"v\"}}"
         "}}\r\n{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\","
         "\"params\":{\"requestId\":\"a\\\"\"}}\n");
    SEED(GREETING("2025-03-26") "[" REQUEST("1", "ping") "}," REQUEST("2", "tools/call") //
         ",\"params\":{\"name\":\"search_events\",\"arguments\":"
         "{\"run\":\"x\",\"limit\":5.0,\"failed\":true}}}]\n");
    SEED(REQUEST("1", "tools/list") //
         ",\"params\":{\"_meta\":{\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\","
         "\"io.modelcontextprotocol/clientCapabilities\":{}}}}\n");
}

FUZZ_TARGET(mcp, 1000);
