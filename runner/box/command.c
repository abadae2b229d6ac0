/* One command in a box, from its request to its sealed tape. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/box/state.h"
#include "runner/endpoint.h"
#include "runner/environment.h"
#include "runner/policy/secrets.h"
#include "runner/streams.h"
#include "store/json.h"

enum {
    STREAMS = 3,
    CANCEL_GRACE_MS = 5000,
    INTERRUPTS_TO_KILL = 3,
    KILL_GRACE_MS = 10000, /* after this, the whole box goes */
    DELIVERY_GRACE_MS = 1000,
};

struct command {
    struct keeper *keeper;
    struct client *client;
    const json_t *request;
    struct order order;
    struct buf words;
    struct run_start start;
    struct run_end end;

    struct loop *loop;
    struct watch *timer;
    struct streams *streams;
    struct transcript *transcript;
    int master_fd;
    int job_fds[STREAMS];

    int64_t started_ns, deadline_ns, kill_at_ns, killed_ns; /* INT64_MAX for never */
    int wait_status;
    int interrupts;
    bool over, cancelled, timed_out, gave_up;
};

static void command_free(struct command *c)
{
    streams_free(c->streams);
    transcript_free(c->transcript);
    loop_free(c->loop);
    fd_drop(&c->master_fd);
    for (int i = 0; i < STREAMS; i++)
        fd_drop(&c->job_fds[i]);
    buf_free(&c->words);
    run_start_free(&c->start);
    run_end_free(&c->end);
}

static const char *asked(const struct command *c, const char *key)
{
    return json_string_value(json_object_get(c->request, key));
}

static void replace_text(char **text, const char *value)
{
    if (!value)
        return;
    free(*text);
    *text = mem_strdup(value);
}

static void add_environment(struct command *c)
{
    const struct keeper *k = c->keeper;
    const char *trace = asked(c, "traceparent"), *terminal = asked(c, "term");
    AUTO(strlist_free) struct strlist variables = { 0 };

    for (char *const *variable = k->job.envp; *variable; variable++)
        strlist_add(&variables, *variable);
    policy_put_variable(&variables, "PWD", k->job.cwd);
    if (terminal && streams_use_terminal(c->streams))
        policy_put_variable(&variables, "TERM", terminal);
    if (traceparent_valid(trace)) {
        policy_put_variable(&variables, "TRACEPARENT", trace);
        replace_text(&c->start.traceparent, trace);
    }
    buf_clear(&c->start.environment);
    for (size_t i = 0; i < variables.count; i++)
        buf_add(&c->start.environment, variables.items[i], strlen(variables.items[i]) + 1);
    buf_add_span(&c->words, buf_span(&c->start.environment));
}

/* The words of `put` and `get` are paths, and on the tape they follow those of the command line. */
static void describe(struct command *c)
{
    static const char *const kinds[] = { "exec", "put", "get" };
    struct run_start *start = &c->start;
    json_t *box = json_incref(json_object_get(start->details, "box"));

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(asked(c, "op"), kinds[i]) == 0)
            c->order.kind = (int32_t)i;
    json_get_list(c->request, "argv", &c->words);
    for (size_t at = 0; at < c->words.len; at += strlen(c->words.data + at) + 1) {
        secrets_withhold(c->keeper->run->secrets, c->words.data + at);
        c->order.value++;
    }
    buf_clear(&start->argv);
    if (c->order.kind == ORDER_EXEC)
        buf_add_span(&start->argv, buf_span(&c->words));
    else
        buf_printf(&start->argv, "box%c%s%c%s%c%s%c", 0, kinds[c->order.kind], 0,
                   c->keeper->folder.name, 0, buf_text(&c->words), 0);
    add_environment(c);
    if (asked(c, "id") && run_id_valid(span_of(asked(c, "id"))))
        snprintf(start->id, sizeof(start->id), "%s", asked(c, "id"));
    replace_text(&start->principal, asked(c, "principal"));
    json_object_update(start->labels, json_object_get(c->request, "labels"));
    json_object_update_missing(start->details, json_object_get(c->request, "details"));
    json_set_bytes(box, "tape", span_of(kinds[c->order.kind]));
    json_decref(box);
    start->terminal = streams_use_terminal(c->streams);
    streams_describe(c->streams, start->details);
}

static int open_terminal(struct command *c)
{
    int root_fd = sandbox_target(c->keeper->parts.sandbox)->root_fd, unlocked = 0;

    if (c->master_fd < 0)
        c->master_fd = io_open_beneath(root_fd, "dev/pts/ptmx", O_RDWR | O_NOCTTY, 0);
    if (c->master_fd < 0)
        return c->master_fd;
    int fd = ioctl(c->master_fd, TIOCSPTLCK, &unlocked) < 0
                 ? -1
                 : ioctl(c->master_fd, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

/* A parcel's pipe goes straight to the command: what it carries is recorded as files. */
static int open_streams(struct command *c, struct error *err)
{
    const struct recorder_target *target = sandbox_target(c->keeper->parts.sandbox);
    int *given = c->client->request.stdio;
    const char *op = asked(c, "op");
    int direct = strcmp(op, "put") == 0   ? STDIN_FILENO
                 : strcmp(op, "get") == 0 ? STDOUT_FILENO
                                          : -1;
    struct stat st;

    if (direct >= 0)
        c->job_fds[direct] = fd_take(&given[direct]);
    int rc = streams_create(given, json_is_true(json_object_get(c->request, "terminal")),
                            &c->streams, err);

    for (int i = 0; rc == 0 && i < STREAMS; i++) {
        int fd = streams_job_fd(c->streams, i);

        if (c->job_fds[i] >= 0)
            continue;
        c->job_fds[i] = fd < 0 ? open_terminal(c) : fcntl(fd, F_DUPFD_CLOEXEC, 0);
        /* Opening /dev/stdout or /dev/tty opens it afresh, which only its owner may. */
        if (c->job_fds[i] < 0 || fstat(c->job_fds[i], &st) < 0 ||
            (geteuid() == 0 && (fd < 0 || S_ISFIFO(st.st_mode)) &&
             fchown(c->job_fds[i], target->uid, target->gid) < 0))
            rc = error_set(err, errno, "make the command's %s", fd < 0 ? "terminal" : "pipes");
    }
    return rc;
}

static void cancel(struct command *c, int signal)
{
    int64_t now_ns = clock_monotonic_ns();

    c->gave_up |= c->over;
    if (c->over)
        return;
    c->cancelled = true;
    spawner_signal(&c->keeper->spawner, signal);
    if (!c->keeper->paused)
        spawner_signal(&c->keeper->spawner, SIGCONT);
    /* A program may well live on after an interrupt, so that alone sets no deadline. */
    if (signal != SIGINT && signal != SIGQUIT)
        c->kill_at_ns = MIN(c->kill_at_ns, now_ns + CANCEL_GRACE_MS * NS_PER_MS);
    else if (++c->interrupts >= INTERRUPTS_TO_KILL)
        c->kill_at_ns = now_ns;
}

static void hear_client(struct command *c)
{
    while (!c->client->gone) {
        AUTO(letter_free) struct letter letter = LETTER_INIT;
        int rc = letter_receive(c->client->fd, MSG_DONTWAIT, &letter);
        int signal = (int)json_integer_value(json_object_get(letter.body, "signal"));

        if (rc == -EAGAIN || rc == -EINTR)
            return;
        c->client->gone = rc < 0;
        if (rc < 0 || signal == SIGHUP || signal == SIGINT || signal == SIGQUIT ||
            signal == SIGTERM)
            cancel(c, rc < 0 ? SIGHUP : signal);
        else if (!c->over)
            spawner_signal(&c->keeper->spawner, signal);
    }
}

static void enforce(struct command *c)
{
    struct keeper *k = c->keeper;
    int64_t now_ns = clock_monotonic_ns();
    bool overflowed = transcript_overflowed(c->transcript);

    c->timed_out |= now_ns >= c->deadline_ns;
    if (c->killed_ns == INT64_MAX && (c->timed_out || overflowed || now_ns >= c->kill_at_ns)) {
        c->killed_ns = now_ns;
        spawner_signal(&k->spawner, SIGKILL);
    }
    k->stopping |= now_ns - KILL_GRACE_MS * NS_PER_MS > c->killed_ns;
}

static void attend(void *command)
{
    struct command *c = command;
    struct keeper *k = c->keeper;

    keeper_attend(k);
    hear_client(c);
    watch_within(c->timer, TICK_MS);
    if (c->over)
        return;
    int rc = spawner_take_end(&k->spawner, &c->wait_status);

    if (rc == -EAGAIN)
        enforce(c);
    k->stopping |= rc == -EPIPE;
    c->over = rc == 0 || k->stopping;
}

static int start(struct command *c, struct error *err)
{
    struct keeper *k = c->keeper;
    uint64_t own_ms = (uint64_t)json_integer_value(json_object_get(c->request, "timeout_ms"));
    uint64_t timeout_ms =
        MIN(own_ms ?: UINT64_MAX, k->policy.limits[LIMIT_TIMEOUT].value ?: UINT64_MAX);
    int rc = reel_begin(k->reel, &c->start, err);

    if (rc < 0)
        return rc;
    k->commanding = true;
    k->empty = false;
    k->gauge.began_ns = c->started_ns = clock_monotonic_ns();
    k->gauge.read_at_ns = c->started_ns + TICK_MS * NS_PER_MS;
    if (timeout_ms < (uint64_t)(RUN_MAX_NS / NS_PER_MS))
        c->deadline_ns = c->started_ns + (int64_t)timeout_ms * NS_PER_MS;
    c->timer = watch_timer(c->loop, attend, c);
    c->transcript = transcript_new(c->loop, k->parts.recorder, reel_redactor(k->reel),
                                   k->policy.limits[LIMIT_OUTPUT].value);
    watch_set(watch_readable(c->loop, k->events_fd, attend, c), true);
    watch_within(c->timer, TICK_MS);
    letter_send(c->client->fd, json_pack("{ss}", "started", c->start.id), NULL);
    streams_start(c->streams, c->loop, c->transcript, c->master_fd);
    rc = spawner_start(&k->spawner, c->order, buf_span(&c->words), c->job_fds, err);
    for (int i = 0; i < STREAMS; i++)
        fd_drop(&c->job_fds[i]);
    k->stopping |= rc == -EPIPE;
    recorder_sync(k->parts.recorder);
    return rc;
}

static void note_timeout(struct command *c)
{
    struct limit *limit = &c->keeper->policy.limits[LIMIT_TIMEOUT], boxes = *limit;

    limit->value = (uint64_t)((c->deadline_ns - c->started_ns) / NS_PER_MS);
    gauge_note_limit(c->keeper, LIMIT_TIMEOUT);
    *limit = boxes;
}

static int wind_up(struct command *c, json_t *reply, struct error *err)
{
    struct keeper *k = c->keeper;
    struct terminal *terminal = streams_terminal(c->streams);
    struct run_end *end = &c->end;
    bool by_key = terminal && terminal_key_signal(terminal) == SIGINT;

    end->duration_ns = clock_monotonic_ns() - c->started_ns;
    end->exit_code = WIFEXITED(c->wait_status) ? WEXITSTATUS(c->wait_status) : -1;
    end->signal = WIFSIGNALED(c->wait_status) ? WTERMSIG(c->wait_status) : 0;
    end->status = c->cancelled || (k->asked_to_stop && end->signal == SIGKILL) ? RUN_CANCELLED
                  : c->timed_out && end->signal                                ? RUN_TIMEOUT
                  : end->signal                                                ? RUN_SIGNALED
                                                                               : RUN_EXITED;
    cut_prepare(k);
    for (int i = 0; !k->empty && i < STREAMS; i++)
        leftovers_add(k, streams_source_fd(c->streams, i), i == 2 ? EV_IO_STDERR : EV_IO_STDOUT);
    streams_finish(c->streams);
    if (end->status == RUN_TIMEOUT)
        note_timeout(c);
    if (transcript_overflowed(c->transcript))
        gauge_note_limit(k, LIMIT_OUTPUT);
    json_set_int(k->folder.facts, "used_ns", clock_wall_ns());

    int rc = cut_finish(k, end, err);
    bool broke_limit = transcript_overflowed(c->transcript) || (k->overgrown && !k->failure);

    json_object_update_new(reply, json_pack("{ss si si sb sb sb}", "citation",
                                            rc < 0 ? "" : reel_last(k->reel), "status",
                                            rc < 0 ? RUN_INTERRUPTED : end->status, "exit_status",
                                            end->status == RUN_TIMEOUT ? RUN_EXIT_TIMEOUT
                                            : broke_limit              ? 128 + SIGKILL
                                            : end->signal              ? 128 + end->signal
                                                                       : end->exit_code,
                                            "broke_limit", broke_limit, "interrupted_by_key",
                                            by_key && end->signal == SIGINT, "mid_line",
                                            streams_mid_line(c->streams)));
    return rc;
}

static int deliver(struct command *c, struct error *err)
{
    int64_t now_ns = clock_monotonic_ns();
    bool cut_short = c->cancelled || c->timed_out;
    int64_t due_ns = cut_short ? now_ns : MAX(now_ns, c->deadline_ns);

    while (streams_pending_bytes(c->streams) > 0 && !c->gave_up && !c->client->gone &&
           !c->keeper->asked_to_stop &&
           clock_monotonic_ns() - DELIVERY_GRACE_MS * NS_PER_MS < due_ns && loop_step(c->loop) == 0)
        ;
    if (!cut_short && streams_pending_bytes(c->streams) > 0)
        return error_fail(err, EPIPE, "the reader never took the last %zu bytes of output",
                          streams_pending_bytes(c->streams));
    return streams_check(c->streams, err);
}

static int run(struct command *c, json_t *reply, struct error *err)
{
    struct keeper *k = c->keeper;
    struct error later;
    int rc = c->loop ? open_streams(c, err) : error_set(err, errno, "make the event loop");

    if (rc < 0 || (rc = cut_background(k, err)) < 0)
        return rc;
    if (endpoint_ready(c->client->fd, POLLRDHUP))
        return error_fail(err, ECANCELED, "cancelled while waiting for the box");
    describe(c);
    rc = start(c, err);
    if (!k->commanding)
        return rc;
    json_set_bytes(reply, "id", span_of(c->start.id));
    cut_release(k);
    while (rc == 0 && !c->over)
        if (loop_step(c->loop) < 0)
            k->stopping = c->over = true;
    c->over = true;

    int sealed = wind_up(c, reply, rc < 0 ? &later : err);

    k->commanding = false;
    k->leftover_bytes = 0;
    cut_release(k);
    if (rc == 0 && sealed == 0 && k->failure)
        *err = k->cause;
    rc = rc ?: sealed ?: k->failure;
    return rc < 0 ? rc : deliver(c, err);
}

json_t *command_run(struct keeper *k, struct client *client)
{
    AUTO(command_free)
    struct command c = {
        .keeper = k,
        .client = client,
        .request = client->request.body,
        .start = reel_start(k->reel),
        .loop = loop_new(),
        .master_fd = -1,
        .job_fds = { -1, -1, -1 },
        .deadline_ns = INT64_MAX,
        .kill_at_ns = INT64_MAX,
        .killed_ns = INT64_MAX,
        .wait_status = W_EXITCODE(0, SIGKILL),
    };
    json_t *reply = json_object();
    struct error err = { .text = "" };
    int rc = run(&c, reply, &err);

    cut_release(k);
    return letter_add_error(reply, rc, &err);
}
