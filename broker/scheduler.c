/*
 * A job is marked as running, on disk, before its launcher hears of it, and its code is handed over
 * only that once. After any crash, a worker without the code reports on what the tape shows.
 */
#include "broker/scheduler.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/units.h"
#include "broker/log.h"
#include "broker/runtime.h"
#include "broker/usage.h"
#include "store/broker/accounts.h"
#include "store/broker/inputs.h"
#include "store/json.h"
#include "store/ledger/chronicle.h"

enum attempt {
    ATTEMPT_RUN,
    ATTEMPT_AFTER_WORKER,  /* a report, since its worker was lost */
    ATTEMPT_AFTER_BROKER,  /* likewise its broker */
    ATTEMPT_AFTER_MACHINE, /* likewise the machine, and with it what was not synced */
};

struct active {
    struct job job;
    enum attempt attempt;
    json_t *report; /* once it has come, until it is stored */
    bool stopping;
};

struct scheduler {
    struct scheduler_options with;
    struct map active;  /* by ID */
    struct map tallies; /* by tenant */
    int64_t measured_seq;
    char boot[BOOT_ID_SIZE];
    bool draining;
};

static struct tally *tally_of(struct scheduler *s, const char *tenant)
{
    struct tally *t = map_get(&s->tallies, span_of(tenant));

    if (!t) {
        t = mem_alloc(sizeof(*t));
        t->ended = json_object();
        map_put(&s->tallies, span_of(tenant), t);
    }
    return t;
}

const struct tally *scheduler_tally(struct scheduler *s, const char *tenant)
{
    return tally_of(s, tenant);
}

static int end_job(struct scheduler *s, const struct job *j, const struct job_end *end,
                   struct error *err)
{
    struct tally *tally = tally_of(s, j->tenant);
    int rc = job_finish(s->with.db, j, end, err);

    if (rc < 0)
        return error_wrap(err, rc, "end job %s", j->id);
    json_set_int(tally->ended, end->status, member_int(tally->ended, end->status) + 1);
    tally->cpu_ms += end->cpu_ms;
    log_line("job %s of %s/%s on %s: %s%s%s", j->id, j->tenant, j->principal, j->runtime,
             end->status, end->reason ? ": " : "", end->reason ? end->reason : "");
    s->with.on_ended(s->with.context, j->id);
    return 0;
}

static void active_free(void *active)
{
    struct active *a = active;

    job_free(&a->job);
    json_decref(a->report);
    free(a);
}

/* The tape is made, and entered in the ledger, before any of the job runs. */
static bool never_began(const struct scheduler *s, const struct active *a)
{
    struct error unused;

    return a->attempt == ATTEMPT_AFTER_BROKER && json_object_size(a->report) == 0 &&
           !a->job.reason && !chronicle_explain_absence(s->with.store, a->job.id, &unused);
}

static struct job_end ending_of(const struct active *a)
{
    static const char *const losses[] = {
        [ATTEMPT_RUN] = "sandtape failed; the broker's log has the cause",
        [ATTEMPT_AFTER_WORKER] = "its worker was lost",
        [ATTEMPT_AFTER_BROKER] = "the broker stopped while it ran",
        [ATTEMPT_AFTER_MACHINE] = "the machine stopped while it ran",
    };
    struct job_end end = { .status = member_text(a->report, "status"),
                           .report = a->report,
                           .cpu_ms = member_int(a->report, "cpu_ms") };

    /* A box outlives a worker. It ends the command of one that is lost, and seals the tape. */
    if (json_object_get(a->job.request, "box") && a->attempt != ATTEMPT_RUN && !a->job.reason &&
        strcmp(end.status, "cancelled") == 0)
        end.status = "interrupted";
    bool unfinished = !*end.status || strcmp(end.status, "interrupted") == 0;

    if (!*end.status)
        end.status = a->attempt == ATTEMPT_RUN ? "failed" : "interrupted";
    if (json_object_get(a->report, "refusal"))
        end.reason = member_text(a->report, "refusal");
    else if (json_object_get(a->report, "reason"))
        end.reason = member_text(a->report, "reason");
    else if (json_object_get(a->report, "error"))
        end.reason = losses[ATTEMPT_RUN];
    else if (unfinished)
        end.reason = losses[a->attempt];
    else if (strcmp(end.status, "cancelled") == 0)
        end.reason =
            a->job.reason || a->attempt == ATTEMPT_RUN ? a->job.reason : losses[a->attempt];
    return end;
}

/* If the state cannot be written, the next tick tries again. */
static void conclude(struct scheduler *s, struct active *a)
{
    struct job_end end = ending_of(a);
    struct error err = { 0 };
    int rc = never_began(s, a) ? job_requeue(s->with.db, a->job.id, &err)
                               : end_job(s, &a->job, &end, &err);

    if (rc < 0)
        log_error(&err);
    else
        active_free(map_remove(&s->active, span_of(a->job.id)));
}

static json_t *facts_of(const struct job *j)
{
    json_t *facts = json_pack(
        "{ss ss ss ss ss ss sO sO ss}", "job", j->id, "tenant", j->tenant, "principal",
        j->principal, "token", j->token, "runtime", j->runtime, "runtime_sha256", j->definition,
        "code_sha256", json_object_get(j->request, "code_sha256"), "inputs",
        json_object_get(j->request, "inputs"), "submitted", format_time(j->created_ns).text);

    if (json_object_get(j->request, "box"))
        json_object_set(facts, "box", json_object_get(j->request, "box"));
    if (j->approved_ns) {
        json_object_set_new(facts, "approved_by", json_sprintf("%s/%s", j->tenant, j->approver));
        json_set_bytes(facts, "approved", span_of(format_time(j->approved_ns).text));
    }
    return facts;
}

static int send_order(struct scheduler *s, const struct active *a, struct error *err)
{
    const struct job *j = &a->job;
    AUTO(json_drop) json_t *runtime = NULL;
    AUTO(mem_drop) char *code = NULL;
    int rc = runtime_definition(s->with.db, j->definition, &runtime, err);

    if (rc >= 0 && a->attempt == ATTEMPT_RUN)
        rc = job_code(s->with.db, j->id, &code, err);
    if (rc < 0)
        return rc;
    AUTO(json_drop)
    json_t *order = json_pack("{ss ss so sO ss so sO ss*}", "id", j->id, "check_id", j->check_id,
                              "principal", json_sprintf("%s/%s", j->tenant, j->principal), "labels",
                              json_object_get(j->request, "labels"), "traceparent",
                              member_text(j->request, "traceparent"), "details", facts_of(j),
                              "runtime", runtime, "code", code);

    if (!order)
        return error_fail(err, EBADMSG, "its record is damaged");
    return s->with.launcher->ops->start(s->with.launcher, j->id, order, err);
}

static void take_report(struct scheduler *s, struct active *a, json_t *report)
{
    a->report = report;
    if (json_object_get(report, "error"))
        log_line("error: job %s: %s", a->job.id, member_text(report, "error"));
    conclude(s, a);
}

static void launch(struct scheduler *s, struct active *a, enum attempt attempt)
{
    struct error err = { 0 };

    a->attempt = attempt;
    if (send_order(s, a, &err) < 0)
        take_report(s, a, json_pack("{so}", "error", json_from_bytes(span_of(err.text))));
}

static void on_report(void *context, const char *id, const json_t *report)
{
    struct scheduler *s = context;
    struct active *a = map_get(&s->active, span_of(id));

    if (!a)
        return;
    if (report)
        take_report(s, a, json_deep_copy(report));
    else if (a->attempt == ATTEMPT_RUN)
        launch(s, a, ATTEMPT_AFTER_WORKER);
    else
        take_report(s, a, json_pack("{ss}", "error", "its tape could not be read"));
    scheduler_dispatch(s);
}

static struct active *activate(struct scheduler *s, struct job *j)
{
    struct active *a = mem_alloc(sizeof(*a));

    a->job = *j;
    a->job.phase = PHASE_RUNNING;
    *j = (struct job){ 0 };
    map_put(&s->active, span_of(a->job.id), a);
    return a;
}

/* Returns 1 if a job has left the queue. */
static int start_next(struct scheduler *s, struct error *err)
{
    AUTO(runtime_list_free) struct runtime_list granted = { 0 };
    AUTO(job_free) struct job j = { 0 };
    int rc = job_next(s->with.db, &j, err);

    if (rc <= 0 || (rc = runtime_list(s->with.db, j.tenant, j.runtime, &granted, err)) < 0)
        return rc;
    if (granted.count == 0)
        return scheduler_stop(s, &j, "cancelled", "its runtime is no longer granted", err) ?: 1;
    if (j.expires_ns < clock_wall_ns())
        return scheduler_stop(s, &j, "expired", "it waited too long for its turn", err) ?: 1;
    memcpy(j.boot, s->boot, sizeof(j.boot));
    if ((rc = job_start(s->with.db, &j, err)) < 0)
        return rc;
    struct tally *tally = tally_of(s, j.tenant);

    tally->started++;
    tally->wait_ns += MAX(clock_wall_ns() - MAX(j.created_ns, j.approved_ns), 0);
    launch(s, activate(s, &j), ATTEMPT_RUN);
    return 1;
}

void scheduler_dispatch(struct scheduler *s)
{
    struct error err = { 0 };
    int rc = 1;

    while (rc > 0 && !s->draining && map_count(&s->active) < (size_t)s->with.config->workers)
        rc = start_next(s, &err);
    if (rc < 0)
        log_error(&err);
}

int scheduler_stop(struct scheduler *s, const struct job *j, const char *status, const char *reason,
                   struct error *err)
{
    struct active *a = map_get(&s->active, span_of(j->id));

    if (!a)
        return end_job(s, j, &(struct job_end){ .status = status, .reason = reason }, err);
    if (a->stopping)
        return 0;
    a->stopping = true;
    if (!a->job.reason)
        a->job.reason = mem_strdup(reason);
    s->with.launcher->ops->cancel(s->with.launcher, j->id);
    return MIN(job_set_reason(s->with.db, j->id, reason, err), 0);
}

/* `tenant` is NULL for all. */
static void stop_running(struct scheduler *s, const char *tenant, const char *reason)
{
    for (struct map_iter it = { 0 }; map_next(&s->active, &it);) {
        const struct job *j = &((struct active *)it.value)->job;

        if (!tenant || strcmp(j->tenant, tenant) == 0)
            scheduler_stop(s, j, "cancelled", reason, NULL);
    }
}

void scheduler_stop_running(struct scheduler *s, const char *reason)
{
    stop_running(s, NULL, reason);
}

/* Counts what a tenant's running jobs have used so far on top of what its ended ones did. */
static void hold_to_quotas(struct scheduler *s, const struct tenant *t)
{
    int64_t cpu_ms = t->period_cpu_ms, bytes = t->storage_bytes;

    for (struct map_iter it = { 0 }; map_next(&s->active, &it);) {
        const struct job *j = &((struct active *)it.value)->job;
        AUTO(tape_drop) struct tape *tape = NULL;

        if (strcmp(j->tenant, t->name) != 0)
            continue;
        bytes += broker_tape_bytes(s->with.store, j->id);
        if (t->cpu_budget_ms && tape_open(s->with.store, j->id, &tape, NULL) == 0)
            cpu_ms += usage_cpu_ms(tape);
    }
    if (t->disabled)
        stop_running(s, t->name, "its tenant was disabled");
    else if (t->cpu_budget_ms && cpu_ms > t->cpu_budget_ms)
        stop_running(s, t->name, "its tenant's CPU budget ran out");
    else if (t->storage_quota && bytes > t->storage_quota)
        stop_running(s, t->name, "its tenant's storage quota ran out");
}

static int sweep(struct scheduler *s, struct error *err)
{
    AUTO(tenant_list_free) struct tenant_list tenants = { 0 };
    AUTO(job_list_free) struct job_list old = { 0 };
    int rc = map_count(&s->active) ? tenant_list(s->with.db, &tenants, err) : 0;

    for (size_t i = 0; i < tenants.count; i++)
        if (tenants.items[i].running)
            hold_to_quotas(s, &tenants.items[i]);
    if (rc >= 0)
        rc = jobs_expired(s->with.db, &old, err);
    for (size_t i = 0; i < old.count && rc >= 0; i++)
        rc =
            scheduler_stop(s, &old.items[i], "expired",
                           old.items[i].phase == PHASE_AWAITING ? "nobody approved it in time"
                                                                : "it waited too long for its turn",
                           err);
    if (rc >= 0)
        rc = inputs_expire(s->with.db, clock_wall_ns() - s->with.config->input_expiry_ns, err);
    return rc < 0 ? rc : jobs_remeasure(s->with.db, &s->measured_seq, err);
}

void scheduler_tick(struct scheduler *s)
{
    struct error err = { 0 };

    for (struct map_iter it = { 0 }; map_next(&s->active, &it);)
        if (((struct active *)it.value)->report)
            conclude(s, it.value);
    if (sweep(s, &err) < 0)
        log_error(&err);
    scheduler_dispatch(s);
}

void scheduler_drain(struct scheduler *s)
{
    s->draining = true;
}

size_t scheduler_running(const struct scheduler *s)
{
    return map_count(&s->active);
}

int scheduler_open(const struct scheduler_options *options, struct scheduler **out,
                   struct error *err)
{
    AUTO(job_list_free) struct job_list left = { 0 };
    AUTO(buf_free) struct buf boot = { 0 };
    struct launcher *launcher = options->launcher;
    int rc = io_read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 100, &boot);

    if (rc < 0)
        return error_set(err, rc, "read the machine's boot ID");
    if ((rc = inputs_tidy(options->db, err)) < 0 ||
        (rc = jobs_running(options->db, &left, err)) < 0)
        return rc;
    struct scheduler *s = *out = mem_alloc(sizeof(*s));

    s->with = *options;
    snprintf(s->boot, sizeof(s->boot), "%s", buf_text(&boot));
    launcher->on_report = on_report;
    launcher->context = s;
    for (size_t i = 0; i < left.count; i++) {
        struct active *a = activate(s, &left.items[i]);
        bool same_boot = strcmp(a->job.boot, s->boot) == 0;

        launch(s, a, same_boot ? ATTEMPT_AFTER_BROKER : ATTEMPT_AFTER_MACHINE);
    }
    return 0;
}

static void tally_free(void *tally)
{
    json_decref(((struct tally *)tally)->ended);
    free(tally);
}

void scheduler_free(struct scheduler *s)
{
    if (!s)
        return;
    map_clear(&s->active, active_free);
    map_clear(&s->tallies, tally_free);
    free(s);
}
