/* The job is told to start only once its tape exists; from then on the tape is sealed in any case.
 */
#include "runner/pod/backend.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/mem.h"
#include "runner/box/letter.h"
#include "runner/microvm/session.h"
#include "runner/pod/cargo.h"
#include "runner/pod/place.h"
#include "store/json.h"

enum {
    GRACE_MS = 10000,
    CAUSE_MS = 10000, /* for a pod's status to catch up with the end of its connection */
};

struct pod_run {
    struct peer peer;
    struct backend backend;
    struct pod_request *request;
    struct policy policy; /* these two as the worker gets them; they borrow all */
    struct backend_job job;
    uint64_t millicpus;
    struct session session;
    struct redactor *redactor;
    int letters_fd;
    json_t *facts, *place;
    struct watch *deadline;
    bool passed_deadline, cancelled, silent, out_of_memory;
    char cause[sizeof(((struct pod_request *)NULL)->refusal)];
};

static struct pod_run *self(struct backend *b)
{
    return (struct pod_run *)((char *)b - offsetof(struct pod_run, backend));
}

/* What `fd` is ready for; 0 after the time (-1 for none); or -ECANCELED. */
static int await(struct pod_run *p, int fd, short events, int64_t timeout_ms)
{
    struct pollfd fds[] = { { fd, events, 0 }, { p->request->cancel_fd, POLLIN, 0 } };

    if (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), (int)MIN(timeout_ms, INT32_MAX))) < 0)
        return error_code(errno);
    p->cancelled |= fds[1].revents != 0;
    return p->cancelled ? -ECANCELED : fds[0].revents;
}

static void take_letter(struct pod_run *p, int64_t timeout_ms)
{
    AUTO(letter_free) struct letter letter = LETTER_INIT;

    if (await(p, p->letters_fd, POLLIN, timeout_ms) <= 0)
        return;
    const char *fault = letter_receive(p->letters_fd, 0, &letter) == -EPIPE
                            ? "the broker stopped while it ran"
                            : json_string_value(json_object_get(letter.body, "fault"));

    if (fault) {
        snprintf(p->cause, sizeof(p->cause), "%s", fault);
        p->out_of_memory = json_is_true(json_object_get(letter.body, "out_of_memory"));
    } else if (!p->facts) {
        p->facts = json_incref(json_object_get(letter.body, "pod"));
        p->peer.port_fd = fd_take(&letter.stdio[0]);
    }
}

static const char *explain(struct peer *peer, bool silent)
{
    struct pod_run *p = (struct pod_run *)peer;

    if (p->passed_deadline)
        return "its worker did not end the job in time";
    if (!p->cause[0])
        take_letter(p, silent ? 0 : CAUSE_MS);
    if (p->cause[0])
        return p->cause;
    return silent ? "its worker fell silent: the node or the network was lost"
                  : "the connection to its worker was lost";
}

/* What the worker has sent already can still be read, but the port's end follows. */
static void stop(struct peer *peer)
{
    shutdown(peer->port_fd, SHUT_RDWR);
}

static void on_deadline(void *pod_run)
{
    struct pod_run *p = pod_run;

    p->passed_deadline = true;
    stop(&p->peer);
}

static void set_deadline(struct peer *peer, int64_t deadline_ns)
{
    struct pod_run *p = (struct pod_run *)peer;

    if (deadline_ns)
        watch_after(p->deadline, MAX(deadline_ns - clock_monotonic_ns(), 0) / NS_PER_MS);
    else
        watch_set(p->deadline, false);
}

static bool passed_deadline(struct peer *peer)
{
    return ((struct pod_run *)peer)->passed_deadline;
}

static int tcp_socket(struct peer *peer)
{
    (void)peer;
    return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

static bool take_place(struct peer *peer, struct span body)
{
    struct pod_run *p = (struct pod_run *)peer;

    return !p->place && (p->place = place_read(body));
}

static int ask_for_pod(struct pod_run *p, struct error *err)
{
    const struct limit *limits = p->policy.limits;
    json_t *wish = json_pack("{ss ss}", "run", p->request->run, "job", p->request->job);
    int ends[2] = { -1, -1 };

    json_set_int(wish, "timeout_ms", (int64_t)MIN(limits[LIMIT_TIMEOUT].value, INT64_MAX));
    json_set_int(wish, "memory_bytes", (int64_t)MIN(limits[LIMIT_MEMORY].value, INT64_MAX));
    json_set_int(wish, "disk_bytes", (int64_t)MIN(limits[LIMIT_DISK].value, INT64_MAX));
    json_set_int(wish, "millicpus", (int64_t)p->millicpus);
    json_set_int(wish, "workspace_bytes", cargo_bytes(p->job.workspace));
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        json_decref(wish);
        return error_set(err, errno, "make a channel to the broker");
    }
    int rc = letter_send(p->request->desk_fd, wish, (int[]){ ends[1], -1, -1 });

    p->letters_fd = ends[0];
    close(ends[1]);
    if (rc < 0)
        return error_set(err, rc, "ask the broker for a pod");
    take_letter(p, -1);
    if (p->peer.port_fd >= 0)
        return 0;
    return error_fail(err, EHOSTDOWN, "%s", *p->cause ? p->cause : "the broker gave it no pod");
}

static int put_bytes(void *pod_run, struct span bytes)
{
    struct pod_run *p = pod_run;

    for (struct span sent; bytes.len > 0;) {
        int rc = await(p, p->peer.port_fd, POLLIN | POLLOUT, p->peer.silence_ms);

        p->silent = rc == 0;
        if (rc != POLLOUT)
            return rc < 0 ? rc : -EPIPE;
        ssize_t len = send(p->peer.port_fd, bytes.data, bytes.len, MSG_NOSIGNAL);

        if (len < 0 && errno != EAGAIN && errno != EINTR)
            return -EPIPE;
        span_take(&bytes, (size_t)MAX(len, 0), &sent);
    }
    return 0;
}

static void on_cancelled(void *pod_run)
{
    struct pod_run *p = pod_run;

    p->cancelled = true;
    link_close(p->session.link, "it was cancelled");
}

static int boot(struct pod_run *p, struct error *err)
{
    struct session *s = &p->session;
    AUTO(buf_free) struct buf hello = { 0 };

    wire_add(&hello, FRAME_HELLO, WIRE_VERSION, span_of(SANDTAPE_VERSION));
    int rc = put_bytes(p, buf_span(&hello)) ?: cargo_send(s->job->workspace, put_bytes, p, err);

    /* A worker that speaks or hangs up before it has all is failing, and may say why. */
    if (rc < 0 && rc != -EPIPE)
        return rc;
    if (p->silent)
        return error_fail(err, EHOSTDOWN, "%s", explain(&p->peer, true));
    struct watch *cancel = watch_readable(s->loop, p->request->cancel_fd, on_cancelled, p);

    watch_set(cancel, true);
    rc = session_boot(s, err);
    watch_free(cancel);
    if (rc < 0 || (link_is_open(s->link) && p->place))
        return rc;
    if (s->refusal) {
        *err = s->refusal_error;
        snprintf(p->request->refusal, sizeof(p->request->refusal),
                 "its worker could not set the job up; the broker's log has the cause");
        return s->refusal;
    }
    return error_fail(err, EHOSTDOWN, "%s",
                      link_fault(s->link) ?: "its worker did not describe its sandbox");
}

static void free_run(struct backend *b)
{
    struct pod_run *p = self(b);

    session_free(&p->session);
    loop_free(p->session.loop);
    fd_drop(&p->peer.port_fd);
    fd_drop(&p->letters_fd);
    json_decref(p->facts);
    json_decref(p->place);
    free(p);
}

static int open_run(const struct backend_job *job, struct backend **out, struct error *err)
{
    static const struct peer_ops ops = {
        .explain = explain,
        .set_deadline = set_deadline,
        .passed_deadline = passed_deadline,
        .stop = stop,
        .tcp_socket = tcp_socket,
        .take_place = take_place,
    };
    struct pod_request *request = job->backend_context;
    struct pod_run *p = mem_alloc(sizeof(*p));

    *p = (struct pod_run){
        .peer = { &ops, -1, -1, -1, 0, GRACE_MS, request->silence_ms },
        .backend.ops = &pod_backend,
        .request = request,
        .policy = *job->policy,
        .job = *job,
        .millicpus = job->policy->limits[LIMIT_CPUS].value,
        .session = { .job = &p->job, .peer = &p->peer, .loop = loop_new(), .facts.apart = true },
        .letters_fd = -1,
    };
    /* A pod has no cgroups to give, and its own limit holds the job. */
    p->policy.limits[LIMIT_CPUS].value = 0;
    p->job.policy = &p->policy;
    int rc = p->session.loop ? ask_for_pod(p, err) : error_set(err, errno, "make the event loop");

    if (rc == 0) {
        p->deadline = watch_timer(p->session.loop, on_deadline, p);
        rc = boot(p, err);
    }
    if (p->cancelled || await(p, -1, 0, 0) == -ECANCELED)
        rc = error_fail(err, ECANCELED, "it was cancelled before it began");
    if (rc == -EHOSTDOWN && !request->refusal[0])
        snprintf(request->refusal, sizeof(request->refusal), "%.255s", err->text);
    if (rc < 0)
        free_run(&p->backend);
    else
        *out = &p->backend;
    return rc;
}

static void describe(struct backend *b, struct run_start *start)
{
    struct pod_run *p = self(b);
    const char *hostname = json_string_value(json_object_get(p->place, "hostname"));

    start->sensor = mem_strdup(p->session.start.ebpf ? "ebpf" : "ptrace");
    if (hostname) {
        free(start->hostname);
        start->hostname = mem_strdup(hostname);
    }
    json_object_update(start->details, p->place);
    json_object_del(start->details, "hostname");
    if (p->millicpus)
        json_object_set_new(
            p->session.start.limits, policy_limit_name(LIMIT_CPUS),
            json_pack("{sI ss}", "value", (json_int_t)p->millicpus, "enforced_by", "pod"));
    json_object_set(start->details, "limits", p->session.start.limits);
    json_object_set(start->details, "pod", p->facts);
}

static int record(struct backend *b, struct redactor *to, struct error *err)
{
    (void)err;
    self(b)->redactor = to;
    return 0;
}

static int run(struct backend *b, const struct backend_control *control, struct job_ending *ending,
               struct error *err)
{
    struct pod_run *p = self(b);

    (void)ending;
    return session_run(&p->session, redactor_sink(p->redactor), p->redactor, control, err);
}

static int finish(struct backend *b, struct run_end *end, struct job_ending *ending,
                  struct error *err)
{
    struct pod_run *p = self(b);
    const char *fault = link_fault(p->session.link);

    (void)err;
    session_finish(&p->session, redactor_sink(p->redactor), end, ending);
    if (end->status == RUN_INTERRUPTED && p->out_of_memory)
        end->status = RUN_OUT_OF_MEMORY;
    if (fault)
        json_object_set_new(end->details, "pod",
                            json_pack("{so}", "fault", json_from_bytes(span_of(fault))));
    return 0;
}

static void dismantle(struct backend *b)
{
    fd_drop(&self(b)->letters_fd);
}

/* The output goes only on the tape. */
static int deliver(struct backend *b, struct error *err)
{
    (void)b, (void)err;
    return 0;
}

const struct backend_ops pod_backend = {
    .open = open_run,
    .describe = describe,
    .record = record,
    .run = run,
    .finish = finish,
    .dismantle = dismantle,
    .deliver = deliver,
    .free = free_run,
};
