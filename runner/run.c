/* The host's side of a run: secrets, gateway and tape, around whichever backend holds the job. */
#include "runner/run.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "runner/environment.h"
#include "runner/gateway/gateway.h"
#include "runner/image/image.h"
#include "runner/microvm/backend.h"
#include "runner/obstacles.h"
#include "runner/signals.h"
#include "store/json.h"
#include "store/writer.h"

struct run {
    const struct run_request *request;
    const struct policy *policy;
    char *workspace, *cwd;
    struct image image;
    struct secrets secrets;
    struct gateway *gateway;
    struct strlist argv, environment;
    struct backend_job job;
    struct backend *backend;
    struct run_start start;
    struct blank_tape *blank;
    struct writer *writer;
    struct obstacle_sink *obstacles;
    struct redactor *redactor;
    struct run_end end;
};

static void run_free(struct run *r)
{
    if (r->gateway)
        gateway_finish(r->gateway);
    if (r->backend)
        r->backend->ops->free(r->backend);
    gateway_free(r->gateway);
    redactor_free(r->redactor);
    obstacle_sink_free(r->obstacles);
    writer_free(r->writer);
    blank_tape_free(r->blank);
    if (r->request->own_process)
        signals_release();
    run_start_free(&r->start);
    run_end_free(&r->end);
    strlist_free(&r->argv);
    strlist_free(&r->environment);
    secrets_free(&r->secrets);
    image_close(&r->image);
    free(r->workspace);
    free(r->cwd);
}

static const struct backend_ops *choose_backend(const struct run *r)
{
    if (r->request->backend)
        return r->request->backend;
    return r->policy->isolation == ISOLATION_MICROVM ? &microvm_backend : &namespace_backend;
}

/* The job starts in the current folder if that lies in the workspace, and otherwise at its top. */
static int find_workspace(struct run *r, struct error *err)
{
    const char *asked = r->policy->workspace;
    struct stat st;

    if (r->request->stand_ins) {
        r->workspace = mem_strdup(r->request->stand_ins->workspace);
        r->cwd = mem_strdup(r->request->stand_ins->cwd);
        return 0;
    }
    r->workspace = realpath(asked ? asked : ".", NULL);
    if (!r->workspace && !asked)
        return error_set(err, errno, "find the current folder");
    if (!r->workspace || stat(r->workspace, &st) < 0)
        return error_set(err, errno, "open the workspace %s", asked ? asked : r->workspace);
    if (!S_ISDIR(st.st_mode))
        return error_set(err, ENOTDIR, "open the workspace %s", r->workspace);
    r->cwd = realpath(".", NULL);
    if (!r->cwd || !path_within(span_of(r->cwd), span_of(r->workspace), NULL)) {
        free(r->cwd);
        r->cwd = mem_strdup(r->workspace);
    }
    return 0;
}

static void use_stand_ins(struct run *r, const struct run_stand_ins *stand_ins)
{
    strlist_free(&r->environment);
    for (char *const *variable = stand_ins->environment; *variable; variable++)
        strlist_add(&r->environment, *variable);
    r->job.envp = r->environment.items;
    r->job.root = stand_ins->root;
    r->job.answers = stand_ins->answers;
}

/* A failure here comes again, and is reported, when the tape is made. */
static void prepare_tape(void *run)
{
    struct run *r = run;

    if (!r->blank)
        blank_tape_new(&r->blank, NULL);
}

static void prepare_job(struct run *r)
{
    const struct run_request *request = r->request;
    const struct store_owner *owner = store_owner(request->store);
    const char *user = r->policy->user_root ? "root" : sandbox_user_name(owner);
    AUTO(mem_drop)
    char *image_home = mem_printf("%s/%s", r->policy->user_root ? "" : "/home", user);

    for (char *const *word = request->argv; *word; word++) {
        strlist_add(&r->argv, *word);
        secrets_withhold(&r->secrets, r->argv.items[r->argv.count - 1]);
    }
    r->environment = environment_build(&(struct environment_spec){
        .caller = request->environment,
        .user = user,
        .home = r->image.root ? image_home : owner->home,
        .image = r->image.root ? &r->image.environment : NULL,
        .cwd = r->cwd,
        .traceparent = request->traceparent,
        .gateway = gateway_variables(r->gateway),
        .asked = &r->policy->env,
    });
    secrets_set_environment(&r->secrets, &r->environment);
    r->job = (struct backend_job){
        .policy = r->policy,
        .owner = owner,
        .root = { .folder = r->image.root },
        .store_path = store_path(request->store),
        .workspace = r->workspace,
        .cwd = r->cwd,
        .argv = r->argv.items,
        .envp = r->environment.items,
        .stdio = { request->stdio[0], request->stdio[1], request->stdio[2] },
        .allow_terminal = request->allow_terminal,
        .route = gateway_route,
        .route_context = r->gateway,
        .gateway = r->gateway,
        .meanwhile = prepare_tape,
        .meanwhile_context = r,
        .backend_context = request->backend_context,
    };
    r->job.files = gateway_files(r->gateway, &r->job.file_count);
    if (request->stand_ins)
        use_stand_ins(r, request->stand_ins);
}

static int open_job(struct run *r, struct error *err)
{
    const struct run_stand_ins *stand_ins = r->request->stand_ins;
    int rc = find_workspace(r, err);

    if (rc == 0 && r->policy->image)
        rc = image_open(r->request->store, r->policy->image, &r->image, err);
    if (rc == 0)
        rc = secrets_load(r->policy, &r->secrets, err);
    if (rc == 0)
        rc = gateway_open(
            &(struct gateway_options){
                .rules = r->policy->network,
                .secrets = &r->secrets,
                .upload_budget_bytes = r->policy->limits[LIMIT_UPLOAD].value,
                .origin = stand_ins ? stand_ins->origin : NULL,
                .authority = stand_ins ? stand_ins->authority : NULL,

            },
            &r->gateway, err);
    if (rc < 0)
        return rc;
    prepare_job(r);
    return choose_backend(r)->open(&r->job, &r->backend, err);
}

static char *copy_or_null(const char *text)
{
    return text ? mem_strdup(text) : NULL;
}

static void add_terminated(struct buf *out, const struct strlist *list)
{
    for (size_t i = 0; i < list->count; i++)
        buf_add(out, list->items[i], strlen(list->items[i]) + 1);
}

static json_t *copy_object(const json_t *object)
{
    return object ? json_deep_copy(object) : json_object();
}

/* For a replay. The umask is read from /proc, since umask(2) would change it for other threads. */
static void describe_inherited(const struct sandbox_root *root, json_t *details)
{
    AUTO(buf_free) struct buf status = { 0 };
    struct rlimit stack = { root->stack_bytes, 0 };

    if (!root->stack_bytes) {
        io_read_file(AT_FDCWD, "/proc/self/status", 1 << 20, &status);
        getrlimit(RLIMIT_STACK, &stack);
    }
    const char *line = strstr(buf_text(&status), "\nUmask:");

    if (!line && !root->stack_bytes)
        return;
    json_set_int(details, "umask", line ? strtol(line + strlen("\nUmask:"), NULL, 8) : root->umask);
    json_set_int(details, "stack_bytes", (int64_t)stack.rlim_cur);
}

static void describe_start(struct run *r)
{
    const struct run_request *request = r->request;
    const struct store_owner *owner = r->job.owner;
    const char *traceparent = environment_get(r->environment.items, "TRACEPARENT");
    struct run_start *start = &r->start;
    struct buf policy = { 0 };
    struct utsname host = { 0 };

    uname(&host);
    policy_format(r->policy, &policy);
    *start = (struct run_start){
        .principal = mem_strdup(request->principal ? request->principal : owner->name),
        .hostname = mem_strdup(host.nodename),
        .workspace = mem_strdup(r->workspace),
        .labels = copy_object(request->labels),
        .traceparent = traceparent_valid(traceparent) ? mem_strdup(traceparent) : NULL,
        .policy = buf_take(&policy),
        .isolation =
            mem_strdup(r->policy->isolation == ISOLATION_MICROVM ? "microvm" : "namespace"),
        .record = mem_strdup(r->policy->audit ? "audit" : "replay"),
        .image = r->image.root ? mem_strdup(r->image.digest) : NULL,
        .parent = copy_or_null(request->parent),
        .details = copy_object(request->details),
    };
    if (request->id)
        snprintf(start->id, sizeof(start->id), "%s", request->id);
    add_terminated(&start->argv, &r->argv);
    add_terminated(&start->environment, &r->environment);
    json_set_bytes(start->details, "version", span_of(SANDTAPE_VERSION));
    json_set_bytes(start->details, "kernel", span_of(host.release));
    json_set_bytes(start->details, "machine", span_of(host.machine));
    json_set_bytes(start->details, "cwd", span_of(r->cwd));
    json_set_int(start->details, "uid", owner->uid);
    json_object_set_new(start->details, "sudo", json_boolean(owner->through_sudo));
    describe_inherited(&r->job.root, start->details);
    r->backend->ops->describe(r->backend, start);
    redact_start(r->secrets.all, start);
}

static int start_recording(struct run *r, struct error *err)
{
    const struct backend_ops *ops = r->backend->ops;
    struct writer_options options = {
        .content_budget_bytes = r->policy->limits[LIMIT_CONTENT].value,
        .blank = r->blank,
    };

    describe_start(r);
    int rc = writer_create(r->request->store, &r->start, &options, &r->writer, err);

    if (rc < 0)
        return rc;
    r->obstacles = obstacle_sink_new(writer_sink(r->writer));
    r->redactor = redactor_new(r->secrets.all, obstacle_sink(r->obstacles));
    rc = ops->record(r->backend, r->redactor, err);
    if (rc < 0)
        return rc;
    return gateway_start(r->gateway,
                         &(struct gateway_job){ .make_socket = ops->make_socket,
                                                .attribute = ops->attribute,
                                                .context = r->backend,
                                                .sink = redactor_sink(r->redactor) },
                         err);
}

static void announce(const struct run *r, enum run_stage stage, const struct job_ending *ending)
{
    if (r->request->on_stage)
        r->request->on_stage(r->request->context, stage, ending);
}

static int record_job(struct run *r, struct job_ending *ending, struct error *err)
{
    const struct backend_ops *ops = r->backend->ops;
    struct backend_control control = { .signal_fd = -1, .cancel_fd = r->request->cancel_fd };

    /* From here to the seal, no signal that can be caught leaves the tape unfinished. */
    if (r->request->own_process && (control.signal_fd = signals_catch(err)) < 0)
        return control.signal_fd;
    int rc = start_recording(r, err);

    if (rc < 0)
        return rc;
    control.failure_fd = writer_failure_fd(r->writer);
    announce(r, STAGE_RUNNING, ending);
    rc = ops->run(r->backend, &control, ending, err);
    announce(r, STAGE_SEALING, ending);
    gateway_finish(r->gateway);
    return rc < 0 ? rc : ops->finish(r->backend, &r->end, ending, err);
}

static void *dismantle(void *backend)
{
    struct backend *b = backend;

    b->ops->dismantle(b);
    return NULL;
}

/* The backend has said whether the recorder kept all the inputs that it saw. */
static bool is_replayable(struct run *r)
{
    for (size_t i = 0; i < r->secrets.count; i++)
        if (r->secrets.items[i].hosts->count == 0)
            return false;
    return r->end.replayable && !r->policy->audit && !obstacle_sink_first(r->obstacles);
}

static int seal(struct run *r, struct run_outcome *out, struct error *err)
{
    /* A failure here is the writer's, which reports it. */
    redactor_finish(r->redactor);
    /* Which files the host has is not for a caller from elsewhere to learn. */
    if (r->request->principal)
        json_object_del(r->end.details, "hidden");
    redact_end(r->secrets.all, &r->end);
    r->end.replayable = is_replayable(r);
    /* Both take milliseconds, much of it in waiting for the kernel. */
    pthread_t thread;
    bool threaded = pthread_create(&thread, NULL, dismantle, r->backend) == 0;
    int rc = writer_seal(r->writer, &r->end, out->citation, err);

    if (threaded)
        pthread_join(thread, NULL);

    if (rc < 0) {
        out->citation[0] = '\0';
        return rc;
    }
    out->status = r->end.status;

    out->exit_status = r->end.status == RUN_TIMEOUT ? RUN_EXIT_TIMEOUT
                       : out->ending.broke_limit    ? 128 + SIGKILL
                       : r->end.signal              ? 128 + r->end.signal
                                                    : r->end.exit_code;
    return 0;
}

/* When the tape cannot be written, every other part fails for that reason: name the cause. */
static int explain_interruption(struct run *r, int rc, struct error *err)
{
    struct error cause = { 0 };

    if (writer_error(r->writer, &cause) < 0)
        *err = cause;
    AUTO(mem_drop) char *remedy = mem_strdup(err->remedy);

    error_remedy(err, "%s%sThe job was ended; `sandtape show %s` has what was recorded.", remedy,
                 remedy[0] ? " " : "", r->start.id);
    return rc;
}

/* Once a process has threads, each doubling of its table of descriptors waits for milliseconds. */
static void make_room_for_descriptors(void)
{
    AUTO(fd_drop) int any = open("/", O_PATH | O_CLOEXEC);
    AUTO(fd_drop) int high = fcntl(any, F_DUPFD_CLOEXEC, 255);
}

int run_job(const struct run_request *request, struct run_outcome *out, struct error *err)
{
    AUTO(run_free) struct run r = { .request = request, .policy = request->policy };

    *out = (struct run_outcome){ .status = RUN_INTERRUPTED, .exit_status = RUN_EXIT_FAILURE };
    if (!request->argv[0])
        return error_fail(err, EINVAL, "there is no command to run");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    make_room_for_descriptors();
    announce(&r, STAGE_PREPARING, &out->ending);
    int rc = open_job(&r, err);

    if (rc == 0)
        rc = record_job(&r, &out->ending, err);
    if (rc == 0)
        rc = seal(&r, out, err);
    announce(&r, STAGE_DONE, &out->ending);
    if (!r.writer)
        return rc;
    memcpy(out->id, r.start.id, sizeof(out->id));
    if (rc < 0)
        return explain_interruption(&r, rc, err);
    rc = r.backend->ops->deliver(r.backend, err);
    if (rc < 0 && out->status == RUN_INTERRUPTED)
        error_remedy(err, "The tape is sealed, and says so: `sandtape show %s`.", out->id);
    else if (rc < 0)
        error_remedy(err, "The tape has all of it: `sandtape output %s`.", out->id);
    return rc;
}

int run_hosted(const struct run_request *request,
               int (*host)(void *context, const struct run_parts *parts, struct error *err),
               struct error *err)
{
    AUTO(run_free) struct run r = { .request = request, .policy = request->policy };
    int rc = open_job(&r, err);

    if (rc < 0)
        return rc;
    describe_start(&r);
    return host(request->context,
                &(struct run_parts){ &r.job, r.backend, r.gateway, &r.secrets, &r.start }, err);
}
