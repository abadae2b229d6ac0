/* A keeper's life: it starts the sandbox, serves until the box stops or expires, and exits. */
#include "runner/box/keeper.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/mem.h"
#include "runner/box/state.h"
#include "runner/endpoint.h"
#include "runner/gateway/gateway.h"
#include "runner/signals.h"
#include "store/json.h"

enum {
    IDLE_MS = 1000,
    BACKGROUND_MS = 250,
    BACKGROUND_TAPE_S = 300,
};

/* The backend's `open` has no context, and a process keeps only one box. */
static struct keeper *the_keeper;

void keeper_watch(struct keeper *k, int fd)
{
    epoll_ctl(k->events_fd, EPOLL_CTL_ADD, fd,
              &(struct epoll_event){ .events = EPOLLIN | EPOLLET });
}

void keeper_fail(struct keeper *k, int rc, const struct error *cause)
{
    if (rc == 0 || k->failure)
        return;
    k->failure = rc;
    k->cause = *cause;
    k->stopping = true;
}

void keeper_save_facts(struct keeper *k)
{
    struct error err;

    json_object_set_new(k->folder.facts, "paused", json_boolean(k->paused));
    json_set_int(k->folder.facts, "bytes", (int64_t)layer_bytes(k->layer));
    json_set_int(k->folder.facts, "pid", getpid());
    if (reel_last(k->reel)[0])
        json_set_bytes(k->folder.facts, "last", span_of(reel_last(k->reel)));
    keeper_fail(k, folder_write_facts(&k->folder, &err), &err);
}

/* The job can stop or kill the helper, as it can any process of its user. */
static void attend_sandbox(struct keeper *k)
{
    struct sandbox_report report;
    struct error err;

    while (!k->stopping && endpoint_ready(sandbox_report_fd(k->parts.sandbox), EPOLLIN)) {
        if (sandbox_read_report(k->parts.sandbox, &report) == 0 && WIFSTOPPED(report.wait_status))
            sandbox_signal(k->parts.sandbox, SIGCONT);
        else
            k->stopping = true;
    }
    keeper_fail(k, reel_check(k->reel, &err), &err);
    if (endpoint_ready(recorder_failure_fd(k->parts.recorder), EPOLLIN))
        keeper_fail(k, error_fail(&err, EIO, "recording failed, so the box was stopped"), &err);
}

void keeper_attend(struct keeper *k)
{
    struct epoll_event ready[64];
    uint8_t signal;

    epoll_wait(k->events_fd, ready, COUNT_OF(ready), 0);
    while (read(k->signal_fd, &signal, 1) == 1)
        if (signal == SIGTERM || signal == SIGINT)
            k->stopping = k->asked_to_stop = true;
    attend_sandbox(k);
    clients_attend(k);
    leftovers_attend(k);
    gauge_attend(k);
    /* A timer can continue a process that is stopped. */
    if (k->paused && !k->stopping)
        standstill_begin(&k->standstill);
}

static void serve(struct keeper *k)
{
    struct error err;

    for (keeper_attend(k); !k->stopping; keeper_attend(k)) {
        if (clients_serve_next(k))
            continue;
        if (clock_monotonic_ns() - k->cut_at_ns > BACKGROUND_TAPE_S * NS_PER_S) {
            cut_background(k, &err);
            cut_release(k);
        }
        k->expired = clock_wall_ns() >= folder_expiry_ns(&k->folder);
        k->stopping |= k->expired;
        if (!k->stopping)
            epoll_wait(k->events_fd, &(struct epoll_event){ 0 }, 1,
                       k->empty ? IDLE_MS : BACKGROUND_MS);
    }
    k->paused = false;
    cut_background(k, &err);
    keeper_save_facts(k);
}

static void open_reel(struct keeper *k)
{
    struct run_start start = *k->run->start;
    AUTO(buf_free) struct buf argv = { 0 };

    buf_printf(&argv, "box%cbackground%c%s%c", 0, 0, k->folder.name, 0);
    start.argv = argv;
    start.workspace = (char *)k->job.workspace;
    json_set_bytes(start.details, "cwd", span_of(k->job.cwd));
    json_set_bytes(start.labels, "box", span_of(k->folder.name));
    json_object_set_new(start.details, "box",
                        json_pack("{ss ss? ss? ss}", "name", k->folder.name, "scope",
                                  k->caller.scope, "from", folder_text(&k->folder, "from"), "tape",
                                  "background"));
    k->reel = reel_new(&(struct reel_spec){
        .caller = k->caller,
        .background = &start,
        .secrets = k->run->secrets->all,
        .content_budget_bytes = k->policy.limits[LIMIT_CONTENT].value,
        .last = folder_text(&k->folder, "last"),
        .folder_fd = k->folder.fd,
    });
}

static int host(void *keeper, const struct run_parts *run, struct error *err)
{
    struct keeper *k = keeper;
    const struct backend_ops *ops = run->backend->ops;

    k->run = run;
    k->parts = namespace_backend_parts(run->backend);
    open_reel(k);

    int rc = layer_restore(k->layer, sandbox_target(k->parts.sandbox), err);

    if (rc == 0)
        rc = ops->record(run->backend, reel_redactor(k->reel), err);
    if (rc == 0)
        rc = gateway_start(run->gateway,
                           &(struct gateway_job){ .make_socket = ops->make_socket,
                                                  .attribute = ops->attribute,
                                                  .context = run->backend,
                                                  .sink = reel_gateway_sink(k->reel) },
                           err);
    if (rc < 0 || (rc = sandbox_release(k->parts.sandbox, err)) < 0 ||
        (rc = spawner_await(&k->spawner, err)) < 0)
        return rc;
    meter_start(k->parts.meter);
    k->standstill =
        (struct standstill){ .proc_fd = k->parts.meter->proc_fd, .helper_pid = k->spawner.pid };
    k->empty = true;
    k->cut_at_ns = clock_monotonic_ns();
    keeper_watch(k, k->spawner.fd);
    keeper_watch(k, sandbox_report_fd(k->parts.sandbox));
    keeper_watch(k, recorder_failure_fd(k->parts.recorder));
    json_set_int(k->folder.facts, "used_ns", clock_wall_ns());
    keeper_save_facts(k);
    if (k->failure)
        *err = k->cause;
    rc = k->failure;
    if (rc == 0)
        serve(k);
    return rc;
}

static int open_backend(const struct backend_job *job, struct backend **out, struct error *err)
{
    struct keeper *k = the_keeper;

    k->job = *job;
    k->job.series = layer_series(k->layer);
    memcpy(k->job.stdio, k->spawner.stdio, sizeof(k->job.stdio));
    if (json_is_true(json_object_get(k->folder.facts, "empty_workspace"))) {
        k->job.workspace_source = job->workspace;
        k->job.workspace = k->job.cwd = folder_text(&k->folder, "workspace");
    }
    return namespace_backend.open(&k->job, out, err);
}

static int read_policy(struct keeper *k, struct error *err)
{
    AUTO(buf_free) struct buf text = { 0 }, workspace = { 0 };

    json_get_bytes(k->folder.facts, "policy", &text);
    int rc = policy_parse(&k->policy, buf_span(&text), "the box's policy", err);

    if (json_is_true(json_object_get(k->folder.facts, "empty_workspace")))
        buf_printf(&workspace, "/proc/self/fd/%d/empty", k->folder.fd);
    else
        json_get_bytes(k->folder.facts, "workspace", &workspace);
    free(k->policy.workspace);
    k->policy.workspace = buf_take(&workspace);
    k->policy.audit = true;
    return rc < 0 ? rc : policy_validate(&k->policy, err);
}

static int start(struct keeper *k, struct error *err)
{
    AUTO(buf_free) struct buf variables = { 0 };
    AUTO(strlist_free) struct strlist environment = { 0 };
    int rc = folder_read_facts(&k->folder, err);

    if (rc < 0 || (rc = read_policy(k, err)) < 0 || (rc = spawner_open(&k->spawner, err)) < 0 ||
        (rc = layer_open(folder_open_files(&k->folder), &k->layer, err)) < 0)
        return rc;
    json_get_list(k->folder.facts, "environment", &variables);
    for (size_t at = 0; at < variables.len; at += strlen(variables.data + at) + 1)
        strlist_add(&environment, variables.data + at);

    AUTO(json_drop) json_t *labels = json_deep_copy(json_object_get(k->folder.facts, "labels"));
    struct run_request request = RUN_REQUEST_INIT;

    request.store = k->caller.store;
    request.policy = &k->policy;
    request.argv = (char *const[]){ SPAWNER_PATH, NULL };
    request.environment = environment.items;
    request.principal = folder_text(&k->folder, "principal");
    request.labels = labels;
    request.details = json_object_get(k->folder.facts, "details");
    request.backend = &(const struct backend_ops){ .open = open_backend };
    request.context = the_keeper = k;
    rc = run_hosted(&request, host, err);
    the_keeper = NULL;
    return rc;
}

/* Returns 0 without the lock if another keeper has it. */
static int take_charge(struct keeper *k, const char *name, struct error *err)
{
    int rc = store_open(true, &k->caller.store, err);

    if (rc < 0 || (rc = folder_open(&k->caller, FOLDER_BOX, name, &k->folder, err)) < 0 ||
        (k->lock_fd = folder_lock(&k->folder)) < 0)
        return rc;
    if ((k->listen_fd = folder_socket(&k->folder, true)) < 0)
        return error_set(err, k->listen_fd, "make the box's socket");
    if ((k->signal_fd = signals_catch(err)) < 0)
        return k->signal_fd;
    keeper_watch(k, k->listen_fd);
    keeper_watch(k, k->signal_fd);
    if (chdir("/") < 0)
        return error_set(err, errno, "leave the current folder");
    rc = start(k, err);
    return rc < 0 ? error_wrap(err, rc, "start the box %s", name) : 0;
}

int box_keeper_main(const char *name, const char *scope, struct error *err)
{
    pid_t pid = fork();

    if (pid != 0)
        return pid < 0 ? error_set(err, errno, "start the box's keeper") : 0;
    struct keeper k = { .caller = { .scope = scope },
                        .folder = BOX_FOLDER_INIT,
                        .lock_fd = -1,
                        .listen_fd = -1,
                        .signal_fd = -1,
                        .spawner = SPAWNER_INIT };

    close_range(BOX_KEEPER_CLIENT_FD + 1, ~0U, 0);
    fcntl(BOX_KEEPER_CLIENT_FD, F_SETFD, FD_CLOEXEC);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    k.events_fd = epoll_create1(EPOLL_CLOEXEC);
    policy_init(&k.policy);
    clients_add(&k, BOX_KEEPER_CLIENT_FD);

    int rc = take_charge(&k, name, err);

    fd_drop(&k.listen_fd);
    reel_free(k.reel);
    layer_free(k.layer);
    if (k.expired)
        folder_remove(&k.folder, NULL);
    fd_drop(&k.lock_fd);
    clients_dismiss(&k, rc, err);
    leftovers_free(&k);
    map_clear(&k.standstill.seen, free);
    spawner_close(&k.spawner);
    policy_free(&k.policy);
    folder_close(&k.folder);
    store_free(k.caller.store);
    return 0;
}
