/* Which frames a guest may send when, and where each goes. */
#include "runner/microvm/session.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/random.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/gateway/gateway.h"

enum {
    BOOT_MS = 300000,
    CLOSING_MS = 120000, /* for the last versions and the closing check, past the deadline */
    FLUSH_MS = 2000,
    DELIVERY_GRACE_MS = 1000,
    MAX_ERRNO = 4095,
};

#define OUT_OF_TURN "a frame out of turn"

static const char *take_hello(struct session *s, const struct frame *f)
{
    AUTO(buf_free) struct buf order = { 0 };

    if (f->id != WIRE_VERSION)
        return "the greeting of another version of sandtape";
    s->facts.wall_ns = clock_wall_ns();
    order_format(s->job, &s->facts, &order);
    for (struct span rest = buf_span(&order), piece; rest.len > 0;) {
        span_take(&rest, MIN(rest.len, WIRE_PIECE_BYTES), &piece);
        link_send(s->link, FRAME_ORDER, rest.len == 0, piece);
    }
    s->phase = SESSION_PREPARING;
    return NULL;
}

static const char *take_ready(struct session *s, const struct frame *f)
{
    if (!claims_read_start(f->body, &s->start))
        return "a malformed description of its job";
    s->clock_offset_ns = clock_monotonic_ns() - s->start.now_ns;
    s->phase = SESSION_READY;
    return NULL;
}

static const char *take_failure(struct session *s, const struct frame *f)
{
    struct span remedy = f->body, text = { 0 };

    if (f->id == 0 || f->id > MAX_ERRNO || !span_split(&remedy, '\0', &text))
        return "a malformed error";
    s->refusal = error_fail(&s->refusal_error, (int)f->id, "in the guest: %.*s", SPAN_ARG(text));
    error_remedy(&s->refusal_error, "%.*s", SPAN_ARG(remedy));
    link_close(s->link, s->refusal_error.text);
    return NULL;
}

/* On the host's own loopback, another process could have connected too. */
static int accept_from(int listener_fd, int fd)
{
    struct sockaddr_in own = { 0 }, from = { 0 };
    socklen_t len = sizeof(own);

    if (getsockname(fd, (struct sockaddr *)&own, &len) < 0)
        return -1;
    for (;;) {
        int taken =
            accept4(listener_fd, (struct sockaddr *)&from, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (taken < 0 ||
            (from.sin_port == own.sin_port && from.sin_addr.s_addr == own.sin_addr.s_addr))
            return taken;
        close(taken);
    }
}

/* TCP and not a socket pair, which could not tell a reset from an end. */
static int make_pair(struct session *s, int ends[2])
{
    struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t len = sizeof(address);

    if (s->listener_fd < 0) {
        s->listener_fd = s->peer->ops->tcp_socket(s->peer);
        if (s->listener_fd < 0 || bind(s->listener_fd, name, len) < 0 ||
            listen(s->listener_fd, SOMAXCONN) < 0)
            fd_drop(&s->listener_fd);
    }
    AUTO(fd_drop) int fd = s->peer->ops->tcp_socket(s->peer);

    if (fd < 0 || getsockname(s->listener_fd, name, &len) < 0 || connect(fd, name, len) < 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0 || (ends[1] = accept_from(s->listener_fd, fd)) < 0)
        return -1;
    ends[0] = fd_take(&fd);
    return 0;
}

static const char *take_connect(struct session *s, const struct frame *f)
{
    struct gateway_call call;
    int ends[2] = { -1, -1 };

    if (!wire_read(f, &call, sizeof(call)) || tunnels_has(s->tunnels, f->id) ||
        call.process > INT32_MAX || call.pid > INT32_MAX)
        return "a malformed connection";
    /* Without a socket, the gateway records the refusal. */
    if (tunnels_count(s->tunnels) >= MAX_TUNNELS || make_pair(s, ends) < 0)
        link_send(s->link, FRAME_RESET, f->id, WIRE_EMPTY);
    else
        tunnels_add(s->tunnels, f->id, ends[0]);
    gateway_adopt(s->job->gateway, ends[1], &call);
    return NULL;
}

static const char *take_ended(struct session *s)
{
    s->ended_ns = clock_monotonic_ns();
    s->phase = SESSION_CLOSING;
    s->interrupted_by_key |= host_input_key_signal(s->input) == SIGINT;
    host_input_free(TAKE(s->input));
    link_name_deadline(s->link,
                       "the job had ended, but the guest did not finish its record in time");
    if (s->kill_ns)
        s->peer->ops->set_deadline(s->peer, s->kill_ns += CLOSING_MS * NS_PER_MS);
    return NULL;
}

static const char *take_result(struct session *s, const struct frame *f)
{
    if (!claims_read_end(f->body, &s->end, &s->ending, s->job->answers))
        return "a malformed result";
    link_close(s->link, NULL);
    return NULL;
}

static const char *take_output(struct session *s, const struct frame *f)
{
    const char *wrong = intake_take(s->intake, f);

    return wrong || host_output_add(s->output, f->id, f->body) ? wrong : "output without pause";
}

static const char *take_while_running(struct session *s, const struct frame *f)
{
    bool running = s->phase == SESSION_RUNNING;

    switch (f->type) {
    case FRAME_EVENT ... FRAME_RECALL:
        return intake_take(s->intake, f);
    case FRAME_OUTPUT:
        return running ? take_output(s, f) : OUT_OF_TURN;
    case FRAME_TAKEN:
    case FRAME_RAW:
        return running && host_input_take(s->input, f) ? NULL : OUT_OF_TURN;
    case FRAME_SUSPEND:
        return running ? session_take_suspend(s) : OUT_OF_TURN;
    case FRAME_CONNECT:
        return running ? take_connect(s, f) : OUT_OF_TURN;
    case FRAME_DATA ... FRAME_RESET:
        return !running || tunnels_take(s->tunnels, f) ? NULL : "more than a connection can take";
    case FRAME_ENDED:
        return running ? take_ended(s) : OUT_OF_TURN;
    case FRAME_RESULT:
        return running ? OUT_OF_TURN : take_result(s, f);
    default:
        return OUT_OF_TURN;
    }
}

static const char *take_frame(void *session, const struct frame *f)
{
    struct session *s = session;

    if (f->type == FRAME_HEARTBEAT)
        return NULL;
    if (f->type == FRAME_FAILED)
        return take_failure(s, f);
    if (s->phase == SESSION_BOOTING && f->type == FRAME_HELLO)
        return take_hello(s, f);
    if (s->phase == SESSION_PREPARING && f->type == FRAME_PLACE && s->peer->ops->take_place)
        return s->peer->ops->take_place(s->peer, f->body) ? NULL
                                                          : "a malformed description of its place";
    if (s->phase == SESSION_PREPARING && f->type == FRAME_READY)
        return take_ready(s, f);
    return s->phase >= SESSION_RUNNING ? take_while_running(s, f) : OUT_OF_TURN;
}

static int step(struct session *s, struct error *err)
{
    int rc = loop_step(s->loop);

    return rc < 0 ? error_set(err, rc, "wait for the guest") : 0;
}

/* Asking the kernel outright would change it for a moment, under the feet of other threads. */
static uint32_t current_umask(void)
{
    AUTO(buf_free) struct buf status = { 0 };

    io_read_file(AT_FDCWD, "/proc/self/status", 1 << 20, &status);
    const char *line = strstr(buf_text(&status), "\nUmask:");

    return line ? (uint32_t)strtoul(line + strlen("\nUmask:"), NULL, 8) : 022;
}

int session_boot(struct session *s, struct error *err)
{
    const struct backend_job *job = s->job;
    int rc = 0;

    s->listener_fd = -1;
    s->facts.umask = current_umask();
    s->facts.has_root = job->root.folder != NULL;
    s->facts.root_uid = job->root.uid;
    s->facts.root_gid = job->root.gid;
    host_input_describe(job, &s->facts);
    if (getrandom(s->facts.seed, sizeof(s->facts.seed), 0) != sizeof(s->facts.seed))
        return error_set(err, errno, "get random bytes for the guest");
    s->link = link_new(s->peer, s->loop, take_frame, s);
    link_name_deadline(s->link, "the guest was not ready within 5 minutes");
    s->peer->ops->set_deadline(s->peer, clock_monotonic_ns() + BOOT_MS * NS_PER_MS);
    while (rc == 0 && link_is_open(s->link) && s->phase < SESSION_READY)
        rc = step(s, err);
    s->peer->ops->set_deadline(s->peer, 0);
    link_name_deadline(s->link, NULL);
    return rc;
}

static void time_up(void *session)
{
    ((struct session *)session)->time_is_up = true;
}

/* The gateway is to get all that the job sent, and is then left to finish on its own. */
static int wind_up(struct session *s, struct error *err)
{
    int rc = 0;

    s->peer->ops->stop(s->peer);
    s->ended_ns = s->ended_ns ? s->ended_ns : clock_monotonic_ns();
    s->phase = SESSION_OVER;
    host_input_free(TAKE(s->input));
    intake_free(TAKE(s->intake));
    s->time_is_up = false;
    watch_after(s->timer, FLUSH_MS);
    while (rc == 0 && !s->time_is_up && !tunnels_all_written(s->tunnels))
        rc = step(s, err);
    watch_set(s->timer, false);
    tunnels_free(TAKE(s->tunnels));
    return rc;
}

int session_run(struct session *s, struct sink *sink, struct redactor *redactor,
                const struct backend_control *control, struct error *err)
{
    const struct limit *limits = s->job->policy->limits;
    int64_t timeout_ms = MIN(limits[LIMIT_TIMEOUT].value, INT64_MAX / 4 / NS_PER_MS);
    int rc = 0;

    s->control = *control;
    s->timer = watch_timer(s->loop, time_up, s);
    s->tunnels = tunnels_new(s->loop, link_send, s->link);
    s->output = host_output_new(s->job->stdio, s->loop, link_send, s->link);
    s->intake = intake_new(&(struct intake_spec){ sink, redactor, limits[LIMIT_OUTPUT].value,
                                                  s->clock_offset_ns, s->peer->root_fd,
                                                  s->peer->uid, link_send, s->link });
    if (s->facts.apart)
        intake_take_system_files(s->intake, limits[LIMIT_CONTENT].value);
    session_watch_control(s);
    if (link_is_open(s->link))
        rc = host_input_start(&(struct host_input_spec){ s->job->stdio, s->facts.streams, s->loop,
                                                         redactor, link_send, s->link },
                              &s->input, err);
    s->phase = SESSION_RUNNING;
    s->started_ns = clock_monotonic_ns();
    if (timeout_ms) {
        s->deadline_ns = s->started_ns + timeout_ms * NS_PER_MS;
        session_kill_within(s, timeout_ms);
    }
    if (rc == 0)
        link_send(s->link, FRAME_START, 0, WIRE_EMPTY);
    while (rc == 0 && link_is_open(s->link))
        rc = step(s, err);
    link_close(s->link, NULL);
    int wound = wind_up(s, rc < 0 ? NULL : err);

    return rc < 0 ? rc : wound;
}

int session_deliver(struct session *s, struct error *err)
{
    int64_t left_ms = (s->deadline_ns - clock_monotonic_ns()) / NS_PER_MS;
    bool cut_short = s->cancelled || s->end.status == RUN_TIMEOUT;
    int rc = 0;

    s->time_is_up = false;
    if (cut_short || s->deadline_ns)
        watch_after(s->timer, DELIVERY_GRACE_MS + (cut_short ? 0 : MAX(left_ms, 0)));
    while (rc == 0 && !s->time_is_up && host_output_pending_bytes(s->output) > 0)
        rc = step(s, err);
    if (rc == 0 && !cut_short && host_output_pending_bytes(s->output) > 0)
        return error_fail(err, EPIPE, "the reader never took the last %zu bytes of output",
                          host_output_pending_bytes(s->output));
    return rc < 0 ? rc : host_output_check(s->output, err);
}

void session_free(struct session *s)
{
    if (!s->link)
        return;
    host_output_free(s->output);
    link_free(s->link);
    fd_drop(&s->listener_fd);
    json_decref(s->start.limits);
    run_end_free(&s->end);
}
