/* Nothing here is freed or taken down: the guest ends once the host has the result. */
#include "runner/microvm/guest_job.h"

#include "base/mem.h"
#include "runner/microvm/claims.h"

int guest_job_fetch(struct uplink *uplink, struct order *out, struct error *err)
{
    AUTO(buf_free) struct buf text = { 0 };

    uplink_send(uplink, FRAME_HELLO, WIRE_VERSION, WIRE_EMPTY);
    for (struct frame f = { 0 }; !f.id; buf_add_span(&text, f.body))
        while (!uplink_next(uplink, &f))
            uplink_receive(uplink);
    return order_parse(buf_span(&text), out, err);
}

/* The host has recorded the input already. */
static int divert_io(void *uplink, enum event_kind kind, struct span bytes)
{
    for (struct span piece; kind != EV_IO_STDIN && bytes.len > 0;) {
        span_take(&bytes, MIN(bytes.len, WIRE_PIECE_BYTES), &piece);
        uplink_send(uplink, FRAME_OUTPUT, kind == EV_IO_STDOUT ? STDOUT_FILENO : STDERR_FILENO,
                    piece);
    }
    return 0;
}

static void suspend(void *uplink)
{
    struct wire_content unused;

    uplink_ask(uplink, FRAME_SUSPEND, 0, WIRE_EMPTY, &unused);
}

int guest_job_open(struct guest_job *g, struct error *err)
{
    struct backend_job *job = &g->order.job;
    int rc = relay_start(g->uplink, g->port_fd, &g->order.facts, job->stdio, &g->relay, err);

    if (rc == 0)
        rc = gateway_open(&(struct gateway_options){ .rules = job->policy->network,
                                                     .forward = relay_forward,
                                                     .forward_context = g->relay },
                          &g->gateway, err);
    if (rc < 0)
        return rc;
    job->allow_terminal = true;
    job->route = gateway_route;
    job->route_context = g->gateway;
    return namespace_backend.open(job, &g->backend, err);
}

/* Returns, with the pipe for signals, once the host has a tape. */
static int get_ready(struct guest_job *g)
{
    AUTO(run_start_free) struct run_start start = { .details = json_object() };
    AUTO(buf_free) struct buf claims = { 0 };

    namespace_backend.describe(g->backend, &start);
    claims_format_start(&start, &claims);
    uplink_send(g->uplink, FRAME_READY, 0, buf_span(&claims));
    return relay_await_start(g->relay);
}

static int start_recording(struct guest_job *g, struct error *err)
{
    const struct gateway_job job = { .make_socket = namespace_backend.make_socket,
                                     .attribute = namespace_backend.attribute,
                                     .context = g->backend,
                                     .sink = uplink_sink(g->uplink) };

    g->redactor = redactor_new(NULL, job.sink);
    redactor_divert_io(g->redactor, divert_io, g->uplink);
    int rc = namespace_backend.record(g->backend, g->redactor, err);

    return rc < 0 ? rc : gateway_start(g->gateway, &job, err);
}

int guest_job_run(struct guest_job *g, struct error *err)
{
    const struct backend_control control = { .signal_fd = get_ready(g),
                                             .cancel_fd = -1,
                                             .failure_fd = -1,
                                             .suspend = suspend,
                                             .context = g->uplink };
    AUTO(run_end_free) struct run_end end = { 0 };
    AUTO(buf_free) struct buf claims = { 0 };
    struct job_ending ending = { 0 };
    int rc = start_recording(g, err);

    if (rc < 0)
        return rc;
    rc = namespace_backend.run(g->backend, &control, &ending, err);
    gateway_finish(g->gateway);
    relay_finish(g->relay);
    uplink_send(g->uplink, FRAME_ENDED, 0, WIRE_EMPTY);
    if (rc < 0 || (rc = namespace_backend.finish(g->backend, &end, &ending, err)) < 0)
        return rc;
    claims_format_end(&end, &ending, g->order.job.answers, &claims);
    g->finished = true;
    uplink_send(g->uplink, FRAME_RESULT, 0, buf_span(&claims));
    return 0;
}
