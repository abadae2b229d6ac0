/* The namespace backend: limits, a sensor and a sandbox around one job on this kernel. */
#include <fcntl.h>

#include "base/io.h"
#include "base/mem.h"
#include "runner/stumble.h"
#include "runner/supervisor.h"
#include "store/json.h"

struct namespace_run {
    struct backend backend;
    const struct backend_job *job;
    struct loop *loop;
    struct limits *limits;
    struct streams *streams;
    struct recorder_options recorder_options;
    struct recorder *recorder;
    struct sandbox *sandbox;
    struct recorder_target target;
    struct redactor *redactor;
    struct meter meter;
    struct supervisor *supervisor;
};

static struct namespace_run *self(void *backend)
{
    return backend;
}

static void dismantle(struct backend *b)
{
    struct namespace_run *n = self(b);

    if (n->sandbox)
        sandbox_kill(n->sandbox);
    recorder_stop(n->recorder);
    fd_drop(&n->meter.proc_fd);
    /* Folders go more quickly while they are still mounted, which the recorder sees to. */
    sandbox_free(TAKE(n->sandbox));
    recorder_free(TAKE(n->recorder));
    observer_free(TAKE(n->meter.observer));
    limits_free(TAKE(n->limits));
}

static void free_run(struct backend *b)
{
    struct namespace_run *n = self(b);

    supervisor_free(n->supervisor);
    streams_free(n->streams);
    loop_free(n->loop);
    dismantle(b);
    free(n);
}

static int open_limits(struct namespace_run *n, struct error *err)
{
    AUTO(cgroup_home_free) struct cgroup_home home = cgroup_home_find();

    home.is_private = n->job->has_container;
    return limits_create(n->job->policy, &home, &n->limits, err);
}

static int open_recorder(struct namespace_run *n, struct error *err)
{
    const struct policy *policy = n->job->policy;
    /* The eBPF sensor tells the job's processes from the host's by their v2 cgroup. */
    bool has_cgroup = cgroup_unified_fd(limits_cgroup(n->limits)) >= 0;

    n->recorder_options = (struct recorder_options){
        .sensor = policy->sensor == SENSOR_AUTO && !has_cgroup ? SENSOR_PTRACE : policy->sensor,
        .audit = policy->audit,
        .no_content = &policy->no_content,
        .route = n->job->route,
        .route_context = n->job->route_context,
        .answers = n->job->answers,
        .series = n->job->series,
    };
    int rc = recorder_open(&n->recorder_options, &n->recorder, err);

    if (rc < 0 || has_cgroup || recorder_sensor(n->recorder) != SENSOR_EBPF)
        return rc;
    rc = error_fail(err, ENOTSUP, "the eBPF sensor needs a v2 cgroup, and none can be made here");
    error_remedy(err, "Mount cgroup2 writable, or use --sensor ptrace.");
    return rc;
}

static int open_sandbox(struct namespace_run *n, struct error *err)
{
    const struct backend_job *job = n->job;
    struct sandbox_cgroups cgroups = cgroup_entrance(limits_cgroup(n->limits));
    struct sandbox_spec spec = backend_sandbox_spec(job);

    spec.filters = recorder_filters(n->recorder);
    spec.cgroups = &cgroups;
    spec.meanwhile = job->meanwhile;
    spec.context = job->meanwhile_context;
    for (size_t i = 0; i < COUNT_OF(spec.stdio); i++)
        spec.stdio[i] = job->series ? job->stdio[i] : streams_job_fd(n->streams, (int)i);
    int rc = sandbox_create(&spec, &n->sandbox, err);

    if (rc < 0 && cgroup_read(limits_cgroup(n->limits)).oom_kills > 0) {
        rc = error_fail(err, ENOMEM, "the memory limit leaves no room for the sandbox itself");
        error_remedy(err, "Raise --memory.");
    }
    if (rc < 0)
        return rc;
    n->target = *sandbox_target(n->sandbox);
    n->target.cgroup_fd = cgroup_unified_fd(limits_cgroup(n->limits));
    n->meter.cgroup = limits_cgroup(n->limits);
    n->meter.sandbox = n->sandbox;
    n->meter.proc_fd = io_open_beneath(n->target.root_fd, "proc", O_RDONLY | O_DIRECTORY, 0);
    if (n->meter.proc_fd < 0)
        return error_set(err, n->meter.proc_fd, "open the job's /proc");
    return limits_bind(n->limits, n->target.pid, err);
}

static int open_run(const struct backend_job *job, struct backend **out, struct error *err)
{
    struct namespace_run *n = mem_alloc(sizeof(*n));

    n->backend.ops = &namespace_backend;
    n->job = job;
    n->meter.proc_fd = -1;
    int rc = open_limits(n, err);

    if (rc == 0)
        rc = open_recorder(n, err);
    if (rc == 0)
        rc = streams_create(job->stdio, job->allow_terminal, &n->streams, err);
    if (rc == 0)
        rc = open_sandbox(n, err);
    if (rc == 0 && !(n->loop = loop_new()))
        rc = error_set(err, errno, "make the event loop");
    if (rc < 0)
        free_run(&n->backend);
    else
        *out = &n->backend;
    return rc;
}

static void describe(struct backend *b, struct run_start *start)
{
    struct namespace_run *n = self(b);
    json_t *sandbox = sandbox_describe(n->sandbox);

    start->sensor = mem_strdup(recorder_sensor(n->recorder) == SENSOR_EBPF ? "ebpf" : "ptrace");
    start->terminal = streams_use_terminal(n->streams);
    streams_describe(n->streams, start->details);

    json_object_set(start->details, "notes", json_object_get(sandbox, "notes"));
    json_object_del(sandbox, "notes");
    json_object_set_new(start->details, "limits", limits_describe(n->limits));
    json_object_set_new(start->details, "sandbox", sandbox);
}

static int record(struct backend *b, struct redactor *to, struct error *err)
{
    struct namespace_run *n = self(b);

    n->redactor = to;
    n->meter.observer = observer_new(redactor_sink(to));
    return recorder_start(n->recorder, &n->target, observer_sink(n->meter.observer), err);
}

static int make_socket(void *b, int domain, int type, int protocol, struct error *err)
{
    return sandbox_socket(self(b)->sandbox, domain, type, protocol, err);
}

static bool attribute(void *b, int protocol, uint16_t source_port, struct event *e)
{
    return recorder_attribute(self(b)->recorder, protocol, source_port, e);
}

static int run(struct backend *b, const struct backend_control *control, struct job_ending *ending,
               struct error *err)
{
    struct namespace_run *n = self(b);

    n->supervisor = supervisor_new(&(struct supervisor_spec){
        .job = n->job,
        .control = *control,
        .loop = n->loop,
        .sandbox = n->sandbox,
        .recorder = n->recorder,
        .redactor = n->redactor,
        .streams = n->streams,
        .limits = n->limits,
        .meter = &n->meter,
    });
    int rc = supervisor_run(n->supervisor, err);

    ending->mid_line = streams_mid_line(n->streams);
    return rc;
}

static void explain_failure(struct namespace_run *n, struct run_end *end)
{
    AUTO(strlist_free) struct strlist missing = observer_missing_paths(n->meter.observer);
    struct stumble_clues clues = { &missing, supervisor_last_output(n->supervisor), n->job->argv };
    AUTO(json_drop) json_t *hidden = stumble_find(n->sandbox, &clues);

    if (json_array_size(hidden) > 0)
        json_object_set(end->details, "hidden", hidden);
}

static int finish(struct backend *b, struct run_end *end, struct job_ending *ending,
                  struct error *err)
{
    struct namespace_run *n = self(b);
    int rc = recorder_finish(n->recorder, err);

    if (rc < 0)
        return error_wrap(err, rc, "record the job");
    rc = supervisor_finish(n->supervisor, end, ending, err);
    if (rc == 0)
        sandbox_list_owners(n->sandbox, end->details);
    end->replayable = !recorder_inputs_cut(n->recorder);
    if (rc == 0 && end->status == RUN_EXITED && end->exit_code != 0)
        explain_failure(n, end);
    return rc;
}

static int deliver(struct backend *b, struct error *err)
{
    return supervisor_deliver(self(b)->supervisor, err);
}

struct namespace_parts namespace_backend_parts(struct backend *b)
{
    struct namespace_run *n = self(b);

    return (struct namespace_parts){ n->sandbox, n->recorder, n->limits, &n->meter };
}

const struct backend_ops namespace_backend = {
    .open = open_run,
    .describe = describe,
    .record = record,
    .make_socket = make_socket,
    .attribute = attribute,
    .run = run,
    .finish = finish,
    .dismantle = dismantle,
    .deliver = deliver,
    .free = free_run,
};
