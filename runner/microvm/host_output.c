/* A slow reader pauses the job's stream in the guest, and never the frames that record the job. */
#include "runner/microvm/host_output.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/endpoint.h"
#include "runner/streams.h"

enum {
    PAUSE_BYTES = 256 << 10,
    MAX_PENDING_BYTES = 64 << 20,
    TAIL_BYTES = 4096,
};

struct way {
    struct host_output *out;
    unsigned number;
    struct endpoint destination;
    struct watch *writable; /* NULL when the output is only recorded */
    struct buf pending;
    uint32_t flow;
    bool shares_stderr;
    int failure;
};

struct host_output {
    frame_sender *send;
    void *context;
    struct way ways[2];
    struct buf tail;
    bool mid_line;
};

static void set_flow(struct way *w, uint32_t flow)
{
    if (flow != w->flow)
        w->out->send(w->out->context, FRAME_FLOW, w->number, WIRE_BODY(flow));
    w->flow = flow;
}

static void deliver(void *way)
{
    struct way *w = way;
    size_t sent = 0;
    ssize_t len = 0;

    while (sent < w->pending.len && (len = endpoint_write(&w->destination, w->pending.data + sent,
                                                          w->pending.len - sent)) >= 0)
        sent += (size_t)len;
    bool lost = len < 0 && len != -EAGAIN;
    bool hung_up = len == -EIO && w->destination.kind == ENDPOINT_TERMINAL;

    if (lost && len != -EPIPE && len != -ECONNRESET && !hung_up)
        w->failure = (int)-len;
    wire_consume(&w->pending, lost ? w->pending.len : sent);
    watch_set(w->writable, w->pending.len > 0);
    set_flow(w, lost ? FLOW_CLOSED : w->pending.len > PAUSE_BYTES ? FLOW_PAUSED : FLOW_OPEN);
}

struct host_output *host_output_new(const int caller[3], struct loop *loop, frame_sender *send,
                                    void *context)
{
    struct host_output *out = mem_alloc(sizeof(*out));

    out->send = send;
    out->context = context;
    for (unsigned number = STDOUT_FILENO; number <= STDERR_FILENO; number++) {
        struct way *w = &out->ways[number - 1];

        *w = (struct way){ .out = out, .number = number };
        if (caller[number] < 0)
            continue;
        w->destination = endpoint_open(caller[number], O_WRONLY);
        w->writable = watch_writable(loop, w->destination.fd, deliver, w);
        w->shares_stderr = streams_same_file(caller[number], caller[STDERR_FILENO]);
    }
    return out;
}

void host_output_free(struct host_output *out)
{
    if (!out)
        return;
    for (struct way *w = out->ways; w < out->ways + COUNT_OF(out->ways); w++) {
        watch_free(w->writable);
        endpoint_close(&w->destination);
        buf_free(&w->pending);
    }
    buf_free(&out->tail);
    free(out);
}

bool host_output_add(struct host_output *out, unsigned number, struct span bytes)
{
    struct way *w = &out->ways[number - 1];
    size_t last = MIN(bytes.len, TAIL_BYTES);

    buf_add(&out->tail, bytes.data + bytes.len - last, last);
    wire_consume(&out->tail, out->tail.len - MIN(out->tail.len, TAIL_BYTES));
    if (!w->writable || w->flow == FLOW_CLOSED)
        return true;
    if (w->shares_stderr)
        out->mid_line = !span_ends(bytes, "\n") && !span_ends(bytes, "\r");
    buf_add_span(&w->pending, bytes);
    deliver(w);
    return w->pending.len <= MAX_PENDING_BYTES;
}

bool host_output_mid_line(const struct host_output *out)
{
    return out->mid_line;
}

size_t host_output_pending_bytes(const struct host_output *out)
{
    return out->ways[0].pending.len + out->ways[1].pending.len;
}

int host_output_check(const struct host_output *out, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(out->ways); i++)
        if (out->ways[i].failure)
            return error_set(err, out->ways[i].failure, "write to standard %s",
                             i ? "error" : "output");
    return 0;
}

struct span host_output_tail(const struct host_output *out)
{
    return buf_span(&out->tail);
}
