/* Whatever becomes of a guest once it has been started, the run gets a sealed tape that says so. */
#include "runner/microvm/backend.h"

#include "base/mem.h"
#include "runner/microvm/machine_peer.h"
#include "runner/microvm/plan.h"
#include "runner/microvm/session.h"
#include "runner/observer.h"
#include "runner/streams.h"
#include "runner/stumble.h"
#include "store/json.h"

struct microvm_run {
    struct backend backend;
    struct plan plan;
    struct machine *machine;
    struct machine_peer peer;
    struct session session;
    struct redactor *redactor;
    struct observer *observer;
};

static struct microvm_run *self(struct backend *b)
{
    return (struct microvm_run *)b;
}

static void dismantle(struct backend *b)
{
    plan_free(&self(b)->plan);
}

static void free_run(struct backend *b)
{
    struct microvm_run *m = self(b);

    session_free(&m->session);
    loop_free(m->session.loop);
    machine_free(m->machine);
    observer_free(m->observer);
    dismantle(b);
    free(m);
}

static int boot(struct microvm_run *m, struct error *err)
{
    const struct share *share = &m->plan.share;
    const struct store_owner *owner = m->plan.job.owner;
    struct session *s = &m->session;
    int rc = machine_start(&m->plan.machine, &m->machine, err);

    if (rc < 0)
        return rc;
    m->peer = machine_peer(m->machine, &m->plan.machine);
    s->job = &m->plan.job;
    s->peer = &m->peer.peer;
    s->facts.owner_uid = share->id.privileged ? owner->uid : share->uid;
    s->facts.owner_gid = share->id.privileged ? owner->gid : share->gid;
    return session_boot(s, err);
}

static int open_run(const struct backend_job *job, struct backend **out, struct error *err)
{
    struct microvm_run *m = mem_alloc(sizeof(*m));
    struct session *s = &m->session;
    int rc = plan_make(job, &m->plan, err);

    m->backend.ops = &microvm_backend;
    if (rc == 0 && !(s->loop = loop_new()))
        rc = error_set(err, errno, "make the event loop");
    if (rc == 0)
        rc = boot(m, err);
    if (rc == 0 && (rc = s->refusal) < 0)
        *err = s->refusal_error;
    if (rc < 0)
        free_run(&m->backend);
    else
        *out = &m->backend;
    return rc;
}

/* The guest's stand-ins are of the same kinds as the caller's own. */
static void describe_streams(const struct backend_job *job, struct run_start *start)
{
    struct streams *streams;

    if (streams_create(job->stdio, job->allow_terminal, &streams, NULL) < 0)
        return;
    start->terminal = streams_use_terminal(streams);
    streams_describe(streams, start->details);
    streams_free(streams);
}

static void describe(struct backend *b, struct run_start *start)
{
    const struct plan *plan = &self(b)->plan;
    const struct session *s = &self(b)->session;
    json_t *sandbox = sandbox_describe(plan->share.sandbox);
    json_t *notes = json_incref(json_object_get(sandbox, "notes"));
    bool ebpf = s->start.limits ? s->start.ebpf : plan->policy.sensor != SENSOR_PTRACE;

    start->sensor = mem_strdup(ebpf ? "ebpf" : "ptrace");
    describe_streams(&plan->job, start);
    if (!plan->machine.kvm)
        json_array_append_new(
            notes, json_string("The microVM was emulated, which is no security boundary."));
    json_object_del(sandbox, "notes");
    json_object_set_new(start->details, "notes", notes);
    json_object_set_new(start->details, "sandbox", sandbox);
    if (s->start.limits)
        json_object_set(start->details, "limits", s->start.limits);
    json_object_set_new(
        start->details, "microvm",
        json_pack("{sssssssisIsI}", "accelerator", plan->machine.kvm ? "kvm" : "emulation",
                  "kernel", plan->kernel.release, "kernel_sha256", plan->kernel.sha256, "cpus",
                  plan->machine.cpus, "memory_bytes", (json_int_t)plan->machine.memory_bytes,
                  "disk_bytes", (json_int_t)plan->machine.disk_bytes));
}

static int record(struct backend *b, struct redactor *to, struct error *err)
{
    (void)err;
    self(b)->redactor = to;
    self(b)->observer = observer_new(redactor_sink(to));
    return 0;
}

static int run(struct backend *b, const struct backend_control *control, struct job_ending *ending,
               struct error *err)
{
    struct microvm_run *m = self(b);
    int rc = session_run(&m->session, observer_sink(m->observer), m->redactor, control, err);

    ending->mid_line = host_output_mid_line(m->session.output);
    return rc;
}

static void explain_failure(struct microvm_run *m, struct run_end *end)
{
    AUTO(strlist_free) struct strlist missing = observer_missing_paths(m->observer);
    struct stumble_clues clues = { &missing, host_output_tail(m->session.output),
                                   m->plan.job.argv };
    AUTO(json_drop) json_t *hidden = stumble_find(m->plan.share.sandbox, &clues);

    if (json_array_size(hidden) > 0)
        json_object_set(end->details, "hidden", hidden);
}

static json_t *describe_machine(struct machine *machine, const char *fault)
{
    struct machine_usage usage = machine_stop(machine);
    json_t *object = json_pack("{sIsI}", "host_cpu_us", (json_int_t)usage.cpu_us,
                               "host_peak_memory_bytes", (json_int_t)usage.peak_memory_bytes);

    if (fault)
        json_set_bytes(object, "fault", span_of(fault));
    json_set_bytes(object, "console", machine_log(machine));
    return object;
}

static int finish(struct backend *b, struct run_end *end, struct job_ending *ending,
                  struct error *err)
{
    struct microvm_run *m = self(b);
    struct session *s = &m->session;
    const char *fault = link_fault(s->link);

    (void)err;
    session_finish(s, redactor_sink(m->redactor), end, ending);
    if (end->status == RUN_EXITED && end->exit_code != 0)
        explain_failure(m, end);
    json_object_set_new(end->details, "microvm", describe_machine(m->machine, fault));
    return 0;
}

static int deliver(struct backend *b, struct error *err)
{
    struct session *s = &self(b)->session;
    int rc = session_deliver(s, err);

    if (s->end.status != RUN_INTERRUPTED)
        return rc;
    return error_fail(err, EPROTO, "%s", link_fault(s->link));
}

const struct backend_ops microvm_backend = {
    .open = open_run,
    .describe = describe,
    .record = record,
    .run = run,
    .finish = finish,
    .dismantle = dismantle,
    .deliver = deliver,
    .free = free_run,
};
