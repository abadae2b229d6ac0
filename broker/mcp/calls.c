/* Queues calls, gives each a worker in its turn, and reports its progress and its result. */
#include "broker/mcp/calls.h"

#include "base/clock.h"
#include "base/mem.h"
#include "broker/mcp/worker.h"

struct call {
    struct mcp_reply reply;
    const struct tool *tool;
    json_t *params, *client; /* until it starts */
    size_t bytes;            /* likewise */
    json_t *progress_token;  /* or NULL */
    int64_t accepted_ns;
    int64_t reported_s; /* -1 before the first report */
    bool cancelled;     /* by the client */
    struct mcp_worker worker;
};

/* Takes `result`, which may be NULL only for a cancelled call. */
static void finish(struct mcp_calls *c, size_t index, json_t *result)
{
    struct call *call = c->items[index];

    if (call->cancelled)
        json_decref(result);
    else
        mcp_reply_result(&call->reply, result);
    mcp_batch_leave(call->reply.batch, call->reply.outbox);
    json_decref(call->reply.id);
    json_decref(call->params);
    json_decref(call->client);
    json_decref(call->progress_token);
    free(call);
    for (c->count--; index < c->count; index++)
        c->items[index] = c->items[index + 1];
}

static json_t *meta_member(const json_t *params, const char *name)
{
    return json_object_get(json_object_get(params, "_meta"), name);
}

void mcp_calls_add(struct mcp_calls *c, const struct call_request *request)
{
    static const struct error busy = {
        .text = "the server is busy: it holds at most 256 calls, and 64 MiB of waiting ones",
        .remedy = "Send this one again when others have been answered.",
    };
    size_t bytes = request->bytes;

    for (size_t i = 0; i < c->count; i++)
        bytes += c->items[i]->bytes;
    if (c->count == CALLS_MAX || bytes > CALLS_MAX_WAITING_BYTES) {
        mcp_reply_result(&request->reply, tool_result(NULL, NULL, &busy));
        return;
    }
    struct call *call = c->items[c->count++] = mem_alloc(sizeof(*call));

    *call = (struct call){
        .reply = request->reply,
        .tool = request->tool,
        .params = json_incref(request->params),
        .client = json_incref(request->client),
        .bytes = request->bytes,
        .progress_token = json_incref(meta_member(request->params, "progressToken")),
        .accepted_ns = clock_monotonic_ns(),
        .reported_s = -1,
    };
    json_incref(call->reply.id);
    if (call->reply.batch)
        call->reply.batch->holders++;
}

static size_t find(const struct mcp_calls *c, const json_t *id)
{
    size_t i = 0;

    while (i < c->count && (c->items[i]->cancelled || !json_equal(c->items[i]->reply.id, id)))
        i++;
    return i;
}

bool mcp_calls_has(const struct mcp_calls *c, const json_t *id)
{
    return find(c, id) < c->count;
}

void mcp_calls_cancel(struct mcp_calls *c, const json_t *id)
{
    size_t index = find(c, id);

    if (index == c->count)
        return;
    c->items[index]->cancelled = true;
    if (c->items[index]->worker.pid)
        mcp_worker_cancel(&c->items[index]->worker);
    else
        finish(c, index, NULL);
}

void mcp_calls_stop(struct mcp_calls *c)
{
    static const struct error stopping = { .text = "the server stopped before this call's turn" };

    for (size_t i = 0; i < c->count;)
        if (c->items[i]->worker.pid)
            mcp_worker_cancel(&c->items[i++]->worker);
        else
            finish(c, i, tool_result(NULL, NULL, &stopping));
}

static int start(const struct mcp_calls *c, struct call *call, struct error *err)
{
    struct tool_call work = {
        .options = c->options,
        .arguments = json_object_get(call->params, "arguments"),
        .client = call->client,
        .traceparent = json_string_value(meta_member(call->params, "traceparent")),
    };
    int rc = mcp_worker_start(&call->worker, call->tool, &work, err);

    json_decref(TAKE(call->params));
    json_decref(TAKE(call->client));
    call->bytes = 0;
    return rc;
}

/* Nobody knows how long a job will take, so progress is in seconds, and has no total. */
static void report_progress(struct call *call)
{
    int64_t seconds = (clock_monotonic_ns() - call->accepted_ns) / NS_PER_S;

    if (!call->progress_token || call->cancelled || seconds == call->reported_s)
        return;
    call->reported_s = seconds;
    mcp_reply_notify(call->reply.outbox, "notifications/progress",
                     json_pack("{s:O, s:I, s:s*}", "progressToken", call->progress_token,
                               "progress", (json_int_t)seconds, "message",
                               call->worker.pid ? call->worker.state : "waiting for its turn"));
}

void mcp_calls_advance(struct mcp_calls *c, bool report)
{
    /* Readers have places of their own, so that a client can look at a job while it runs. */
    unsigned places[2] = { [false] = CALLS_MAX_READERS, [true] = c->options->jobs };

    for (size_t i = 0; i < c->count; i++)
        places[c->items[i]->tool->starts_job] -= c->items[i]->worker.pid != 0;
    for (size_t i = 0; i < c->count;) {
        struct call *call = c->items[i];
        unsigned *free_places = &places[call->tool->starts_job];
        struct error err = { 0 };

        if (!call->worker.pid && *free_places) {
            if (start(c, call, &err) < 0) {
                finish(c, i, tool_result(NULL, NULL, &err));
                continue;
            }
            --*free_places;
        }
        if (report)
            report_progress(call);
        i++;
    }
}

size_t mcp_calls_watch(const struct mcp_calls *c, struct pollfd *fds)
{
    size_t count = 0;

    for (size_t i = 0; i < c->count; i++)
        if (c->items[i]->worker.pid)
            fds[count++] = (struct pollfd){ .fd = c->items[i]->worker.report_fd, .events = POLLIN };
    return count;
}

void mcp_calls_read(struct mcp_calls *c, int fd)
{
    for (size_t i = 0; i < c->count; i++) {
        struct mcp_worker *w = &c->items[i]->worker;

        if (!w->pid || w->report_fd != fd)
            continue;
        json_t *result = mcp_worker_read(w);

        if (result)
            finish(c, i, result);
        return;
    }
}
