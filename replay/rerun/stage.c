/* Joins the rebuilt files, the tape's servers and the recorded inputs to an ordinary run. */
#include "replay/rerun/stage.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "replay/rerun/feeder.h"
#include "replay/rerun/servers.h"
#include "runner/environment.h"
#include "runner/gateway/authority.h"
#include "runner/namespace/scratch.h"

enum {
    /* A replay stops at each call that it serves, and may be on a slower or busier machine. */
    TIMEOUT_BASE_MS = 20000,
    TIMEOUT_FACTOR = 10,
    ANSWER_BYTES_PER_MS = 200,
};

struct stage {
    struct original_run *original;
    struct scratch scratch;
    char *root;
    int root_fd;
    struct authority *authority;
};

static int fill(struct stage *s, struct rebuild_options options, struct error *err)
{
    AUTO(buf_free) struct buf certificate = { 0 };

    s->root = mem_printf("%s/root", s->scratch.path);
    if (mkdir(s->root, 0755) < 0 || chmod(s->root, 0755) < 0 ||
        (s->root_fd = open(s->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_set(err, errno, "make %s", s->root);
    if (!network_rules_offline(s->original->policy.network)) {
        int rc = authority_new(&s->authority, err);

        if (rc < 0)
            return rc;
        authority_add_pem(s->authority, &certificate);
    }
    options.authority = buf_span(&certificate);
    return rebuild(s->original, s->root_fd, &options, err);
}

int stage_new(struct original_run *original, const struct rebuild_options *options,
              struct stage **out, struct error *err)
{
    AUTO(stage_drop) struct stage *s = mem_alloc(sizeof(*s));

    s->original = original;
    s->root_fd = -1;
    const struct store *store = tape_store(original->tape);
    /* Root makes nothing in a folder that another user could rearrange. */
    int rc = scratch_create(store_owner(store)->through_sudo ? NULL : store_path(store),
                            &s->scratch, err);

    if (rc < 0 || (rc = fill(s, *options, err)) < 0)
        return rc;
    *out = TAKE(s);
    return 0;
}

void stage_free(struct stage *s)
{
    if (!s)
        return;
    fd_drop(&s->root_fd);
    scratch_remove(&s->scratch);
    authority_free(s->authority);
    free(s->root);
    free(s);
}

bool stage_has_folder(const struct stage *s, const char *path)
{
    AUTO(fd_drop) int fd = io_open_beneath(s->root_fd, path, O_PATH | O_DIRECTORY, 0);

    return fd >= 0;
}

/* It goes into /etc/passwd, unless the tape has that file. */
static const char *user_name(const struct original_run *o)
{
    const char *name = environment_get(o->environment.items, "USER");

    return name && *name && strlen(name) < 64 && !strpbrk(name, ":\n") ? name : "sandtape";
}

static struct run_stand_ins stand_ins_for(const struct stage *s, struct servers *servers)
{
    const struct original_run *o = s->original;
    const json_t *details = tape_start(o->tape)->details;

    return (struct run_stand_ins){
        .root = { .folder = s->root,
                  .verbatim = true,
                  .user_name = user_name(o),
                  .uid = o->uid,
                  .gid = o->gid,
                  .umask = (mode_t)json_integer_value(json_object_get(details, "umask")) & 0777,
                  .stack_bytes =
                      (uint64_t)json_integer_value(json_object_get(details, "stack_bytes")),
                  .read_only = &o->read_only },
        .workspace = o->workspace,
        .cwd = o->cwd,
        .environment = o->environment.items,
        .origin = servers_origin(servers),
        .authority = s->authority,
    };
}

static struct run_request request_for(const struct stage *s, const struct stage_options *options)
{
    return (struct run_request){
        .store = options->store,
        .argv = s->original->argv.items,
        .labels = options->labels,
        .details = options->details,
        .parent = tape_citation(s->original->tape),
        .allow_terminal = true,
        .own_process = options->own_process,
        .cancel_fd = options->cancel_fd,
    };
}

static int64_t timeout_for(const struct original_run *o)
{
    const struct run_end *end = tape_end(o->tape);
    uint64_t recorded_ms = o->policy.limits[LIMIT_TIMEOUT].value;

    if (end->status == RUN_TIMEOUT && recorded_ms)
        return (int64_t)MIN(recorded_ms, RUN_MAX_NS / NS_PER_MS);
    return TIMEOUT_BASE_MS + TIMEOUT_FACTOR * MAX(end->duration_ns / NS_PER_MS, 0) +
           (int64_t)(o->answer_bytes / ANSWER_BYTES_PER_MS);
}

struct cues {
    struct feeder *feeder;
    int cancel_timer; /* or -1 */
    int64_t cancel_ns;
};

static void on_stage(void *context, enum run_stage stage, const struct job_ending *ending)
{
    const struct cues *c = context;
    struct itimerspec when = { .it_value = { c->cancel_ns / NS_PER_S, c->cancel_ns % NS_PER_S } };

    (void)ending;
    if (stage != STAGE_RUNNING)
        return;
    feeder_start(c->feeder);
    if (c->cancel_timer >= 0)
        timerfd_settime(c->cancel_timer, 0, &when, NULL);
}

static bool has_fired(int timer)
{
    uint64_t count;

    return read(timer, &count, sizeof(count)) > 0;
}

/* A descriptor that is readable once either of two is; -1 unless there are two. */
static int watch_both(int first, int second)
{
    AUTO(fd_drop) int fd = first < 0 || second < 0 ? -1 : epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event readable = { .events = EPOLLIN };

    if (fd < 0 || epoll_ctl(fd, EPOLL_CTL_ADD, first, &readable) < 0 ||
        epoll_ctl(fd, EPOLL_CTL_ADD, second, &readable) < 0)
        return -1;
    return fd_take(&fd);
}

int stage_replay(struct stage *s, const struct stage_options *options, struct performance *out,
                 struct error *err)
{
    struct original_run *o = s->original;
    const struct run_end *end = tape_end(o->tape);
    AUTO(servers_drop) struct servers *servers = NULL;
    AUTO(feeder_drop) struct feeder *feeder = NULL;
    /* A run that was cancelled is cancelled again, as long after its start. */
    AUTO(fd_drop)
    int timer = end->status == RUN_CANCELLED
                    ? timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)
                    : -1;
    AUTO(fd_drop) int both = watch_both(timer, options->cancel_fd);
    int rc = servers_new(o->tape, s->scratch.fd, &servers, err);

    if (rc < 0 || (rc = feeder_new(o->tape, &feeder, err)) < 0)
        return rc;
    struct run_stand_ins stand_ins = stand_ins_for(s, servers);
    struct run_request request = request_for(s, options);
    struct cues cues = { feeder, timer, MAX(end->duration_ns, 1) };
    struct policy policy = o->policy;

    *out = (struct performance){ .timeout_ms = options->timeout_ms ?: timeout_for(o) };
    if (options->max_timeout_ms)
        out->timeout_ms = MIN(out->timeout_ms, options->max_timeout_ms);
    policy.limits[LIMIT_TIMEOUT].value = (uint64_t)out->timeout_ms;
    answers_rewind(o->answers);
    stand_ins.answers = o->answers;
    request.policy = &policy;
    request.stand_ins = &stand_ins;
    request.cancel_fd = both >= 0 ? both : options->cancel_fd >= 0 ? options->cancel_fd : timer;
    request.on_stage = on_stage;
    request.context = &cues;
    memcpy(request.stdio, feeder_stdio(feeder), sizeof(request.stdio));
    rc = run_job(&request, &out->outcome, err);
    out->interrupted = out->outcome.status == RUN_CANCELLED && !has_fired(timer);
    out->answers = *answers_report(o->answers);
    snprintf(out->unanswered, sizeof(out->unanswered), "%s",
             servers_first_unanswered(servers) ?: "");
    return rc;
}

int stage_visit(struct stage *s, const struct stage_options *options,
                const struct stage_visit *visit, struct run_outcome *out, struct error *err)
{
    AUTO(servers_drop) struct servers *servers = NULL;
    int rc = servers_new(s->original->tape, s->scratch.fd, &servers, err);

    if (rc < 0)
        return rc;
    struct run_stand_ins stand_ins = stand_ins_for(s, servers);
    struct run_request request = request_for(s, options);
    struct policy policy = s->original->policy;

    /* The job's limits would hinder a debugger, and so would ptrace. */
    for (int kind = 0; kind < LIMIT_KINDS; kind++)
        policy.limits[kind].value = policy_default_limit(kind);
    policy.sensor = SENSOR_AUTO;
    stand_ins.root.host_system = true;
    stand_ins.cwd = visit->cwd;
    stand_ins.environment = visit->environment;
    request.policy = &policy;
    request.stand_ins = &stand_ins;
    request.argv = visit->argv;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        request.stdio[fd] = fd;
    return run_job(&request, out, err);
}
