/* Every message is untrusted. `initialize` selects the older generation, `_meta` the newer. */
#include "broker/mcp/session.h"

#include "base/mem.h"
#include "broker/mcp/instructions.h"

#define MODERN_VERSION "2026-07-28"
#define BATCH_VERSION "2025-03-26"
#define NEWEST_LEGACY_VERSION "2025-11-25"

enum {
    MAX_BATCH = 64,
    MAX_CLIENT_TEXT = 128,
    LIST_TTL_MS = 3600 * 1000,
};

static const char *const versions[] = { MODERN_VERSION, NEWEST_LEGACY_VERSION, "2025-06-18",
                                        BATCH_VERSION, "2024-11-05" };

struct request {
    struct mcp_session *session;
    struct mcp_reply reply;
    json_t *params, *meta; /* either may be NULL */
    size_t bytes;
};

static const char *legacy_version(const json_t *asked)
{
    for (size_t i = 1; i < COUNT_OF(versions); i++)
        if (span_is(json_span(asked), versions[i]))
            return versions[i];
    return NULL;
}

static json_t *version_list(void)
{
    json_t *list = json_array();

    for (size_t i = 0; i < COUNT_OF(versions); i++)
        json_array_append_new(list, json_string(versions[i]));
    return list;
}

static json_t *short_text(const json_t *string)
{
    const char *text = json_string_value(string);

    return text ? json_from_bytes(span_from(text, strnlen(text, MAX_CLIENT_TEXT))) : json_null();
}

static json_t *describe_client(const json_t *info, const char *version)
{
    return json_pack("{s:o, s:o, s:s?}", "name", short_text(json_object_get(info, "name")),
                     "version", short_text(json_object_get(info, "version")), "protocol", version);
}

static json_t *introduction(const struct mcp_session *s)
{
    return json_pack("{s:{s:{}}, s:o}", "capabilities", "tools", "instructions",
                     mcp_instructions(s->calls.options));
}

/* The answer depends on the operator's policy, which lasts as long as this process. */
static void reply_cacheable(const struct request *r, json_t *result)
{
    if (r->reply.modern)
        json_object_update_new(
            result, json_pack("{s:i, s:s}", "ttlMs", LIST_TTL_MS, "cacheScope", "private"));
    mcp_reply_result(&r->reply, result);
}

static void initialize(const struct request *r)
{
    struct mcp_session *s = r->session;
    const json_t *asked = json_object_get(r->params, "protocolVersion");

    if (r->reply.batch)
        return mcp_reply_error(&r->reply, RPC_INVALID_REQUEST, NULL,
                               "initialize may not be batched");
    if (!json_is_string(asked))
        return mcp_reply_error(&r->reply, RPC_INVALID_PARAMS, NULL, "protocolVersion is missing");
    json_t *result = introduction(s);

    s->version = legacy_version(asked) ?: NEWEST_LEGACY_VERSION;
    json_decref(s->client);
    s->client = describe_client(json_object_get(r->params, "clientInfo"), s->version);
    json_object_set_new(result, "protocolVersion", json_string(s->version));
    json_object_set_new(result, "serverInfo", mcp_reply_server_info());
    mcp_reply_result(&r->reply, result);
}

static void discover(const struct request *r)
{
    json_t *result = introduction(r->session);

    json_object_set_new(result, "supportedVersions", version_list());
    reply_cacheable(r, result);
}

static void ping(const struct request *r)
{
    mcp_reply_result(&r->reply, json_object());
}

static void list_tools(const struct request *r)
{
    if (json_string_length(json_object_get(r->params, "cursor")))
        return mcp_reply_error(&r->reply, RPC_INVALID_PARAMS, NULL,
                               "unknown cursor: the tools come on one page");
    reply_cacheable(r, json_pack("{s:o}", "tools", tool_list(r->session->calls.options)));
}

static bool is_id(const json_t *value)
{
    return json_is_integer(value) ||
           (json_is_string(value) && json_string_length(value) <= FRAME_MAX_ID_BYTES);
}

static bool is_object_or_absent(const json_t *value)
{
    return !value || json_is_null(value) || json_is_object(value);
}

static void call_tool(const struct request *r)
{
    const json_t *name = json_object_get(r->params, "name");
    const json_t *token = json_object_get(r->meta, "progressToken");
    json_t *arguments = json_object_get(r->params, "arguments");
    const struct tool *tool = tool_find(json_span(name));
    struct error err = { 0 };

    if (!json_is_string(name) || !is_object_or_absent(arguments))
        return mcp_reply_error(&r->reply, RPC_INVALID_PARAMS, NULL,
                               "tools/call takes a string `name` and an object `arguments`");
    if (!tool)
        return mcp_reply_error(&r->reply, RPC_INVALID_PARAMS, NULL, "unknown tool '%.128s'",
                               json_string_value(name));
    if (token && !is_id(token))
        return mcp_reply_error(&r->reply, RPC_INVALID_PARAMS, NULL,
                               "progressToken must be an integer or a string of at most 256 bytes");
    if (tool_check(tool, arguments, &err) < 0)
        return mcp_reply_result(&r->reply, tool_result(NULL, NULL, &err));
    AUTO(json_drop)
    json_t *client =
        r->reply.modern
            ? describe_client(json_object_get(r->meta, MCP_META("clientInfo")), MODERN_VERSION)
            : json_incref(r->session->client);

    mcp_calls_add(&r->session->calls,
                  &(struct call_request){ r->reply, tool, r->params, client, r->bytes });
}

static const struct method {
    const char *name;
    void (*answer)(const struct request *r);
    bool legacy, modern;
    bool early; /* it may come before `initialize` */
} methods[] = {
    { "initialize", initialize, .legacy = true, .early = true },
    { "ping", ping, .legacy = true, .early = true },
    { "server/discover", discover, .modern = true },
    { "tools/list", list_tools, .legacy = true, .modern = true },
    { "tools/call", call_tool, .legacy = true, .modern = true },
};

/* Answers a request that does not meet what the newer generation demands of each. */
static bool refuse_modern(const struct request *r)
{
    const json_t *version = json_object_get(r->meta, MCP_META("protocolVersion"));

    if (json_is_string(version) && !span_is(json_span(version), MODERN_VERSION))
        mcp_reply_error(
            &r->reply, RPC_UNSUPPORTED_VERSION,
            json_pack("{s:o, s:o}", "supported", version_list(), "requested", short_text(version)),
            legacy_version(version) ? "this protocol version starts with initialize"
                                    : "unsupported protocol version");
    else if (!json_is_string(version) ||
             !json_is_object(json_object_get(r->meta, MCP_META("clientCapabilities"))))
        mcp_reply_error(&r->reply, RPC_INVALID_PARAMS, NULL,
                        "params._meta needs %s and %s; a client of an older version starts with "
                        "initialize",
                        MCP_META("protocolVersion"), MCP_META("clientCapabilities"));
    else
        return false;
    return true;
}

static void dispatch(struct request *r, const json_t *name)
{
    const json_t *version = json_object_get(r->meta, MCP_META("protocolVersion"));
    bool greeted = r->session->version != NULL;
    const struct method *m = NULL;

    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (span_is(json_span(name), methods[i].name))
            m = &methods[i];
    if (m && m->answer == initialize)
        r->reply.modern = false;
    else if (version)
        r->reply.modern = !(greeted && legacy_version(version) && m && m->legacy);
    else
        r->reply.modern = m && (!m->legacy || (!greeted && !m->early));
    if (r->reply.modern && refuse_modern(r))
        return;
    if (m && (r->reply.modern ? m->modern : m->legacy))
        m->answer(r);
    else
        mcp_reply_error(&r->reply, RPC_NO_METHOD, NULL, "unknown method '%.128s'",
                        json_string_value(name));
}

/* Where an ID cannot be told, JSON-RPC has null; from 2025-11-25 the protocol leaves it out. */
static struct mcp_reply reply_to(struct mcp_session *s, json_t *id, struct mcp_batch *batch)
{
    bool has_null = s->version && strcmp(s->version, NEWEST_LEGACY_VERSION) < 0;

    return (struct mcp_reply){ &s->outbox, batch,
                               is_id(id)  ? id
                               : has_null ? json_null()
                                          : NULL,
                               false };
}

static void receive(struct mcp_session *s, json_t *message, struct mcp_batch *batch, size_t bytes)
{
    json_t *id = json_object_get(message, "id"), *method = json_object_get(message, "method");
    json_t *params = json_object_get(message, "params");
    struct request r = { s, reply_to(s, id, batch), params, json_object_get(params, "_meta"),
                         bytes };

    /* This server asks nothing, and to answer a response could start an endless exchange. */
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return;
    if (!span_is(json_span(json_object_get(message, "jsonrpc")), "2.0") || !json_is_string(method))
        mcp_reply_error(&r.reply, RPC_INVALID_REQUEST, NULL,
                        "a message must be an object with \"jsonrpc\": \"2.0\" and a method");
    else if (!id && span_is(json_span(method), "notifications/cancelled"))
        mcp_calls_cancel(&s->calls, json_object_get(params, "requestId"));
    else if (!id)
        return;
    else if (!is_id(id))
        mcp_reply_error(&r.reply, RPC_INVALID_REQUEST, NULL,
                        "an ID must be an integer or a string of at most 256 bytes");
    else if (mcp_calls_has(&s->calls, id))
        mcp_reply_error(&r.reply, RPC_INVALID_REQUEST, NULL, "an unanswered request has this ID");
    else if (!is_object_or_absent(params) || !is_object_or_absent(r.meta))
        mcp_reply_error(&r.reply, RPC_INVALID_PARAMS, NULL, "params and its _meta must be objects");
    else
        dispatch(&r, method);
}

static void receive_batch(struct mcp_session *s, json_t *list, size_t bytes)
{
    struct mcp_reply whole = reply_to(s, NULL, NULL);
    size_t count = json_array_size(list);

    if (!span_is(span_of(s->version), BATCH_VERSION))
        return mcp_reply_error(&whole, RPC_INVALID_REQUEST, NULL,
                               "only protocol version " BATCH_VERSION " has batches");
    if (count == 0 || count > MAX_BATCH)
        return mcp_reply_error(&whole, RPC_INVALID_REQUEST, NULL,
                               "a batch has from 1 to %d messages", MAX_BATCH);
    struct mcp_batch *batch = mcp_batch_new();

    for (size_t i = 0; i < count; i++)
        receive(s, json_array_get(list, i), batch, bytes / count);
    mcp_batch_leave(batch, &s->outbox);
}

void mcp_session_receive(struct mcp_session *s, const struct mcp_frame *line)
{
    AUTO(json_drop) json_t *id = mcp_frame_id(line);
    struct mcp_reply refusal = reply_to(s, id, NULL);
    struct span text = buf_span(&line->line), mark;
    json_error_t error;

    if (line->fault)
        return mcp_reply_error(&refusal, RPC_INVALID_REQUEST, NULL, "the message is refused: %s",
                               line->fault);
    if (span_starts(text, "\xef\xbb\xbf"))
        span_take(&text, 3, &mark);
    if (strspn(text.data, " \t\r") == text.len)
        return;
    AUTO(json_drop)
    json_t *message = json_loadb(text.data, text.len,
                                 JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);

    if (!message)
        mcp_reply_error(&refusal, RPC_PARSE, NULL, "the message is not JSON: %s, at byte %d",
                        error.text, error.position);
    else if (json_is_array(message))
        receive_batch(s, message, text.len);
    else
        receive(s, message, NULL, text.len);
}

void mcp_session_free(struct mcp_session *s)
{
    buf_free(&s->outbox);
    json_decref(TAKE(s->client));
}
