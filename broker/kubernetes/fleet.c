/*
 * A Job is named after its run, so asking twice makes one. A run's job starts only after its tape
 * has, and a run with a tape is never admitted, so no pod that the cluster repeats can run it
 * again.
 */
#include "broker/kubernetes/fleet.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "broker/kubernetes/manifest.h"
#include "broker/kubernetes/mirror.h"
#include "broker/kubernetes/trouble.h"
#include "broker/log.h"
#include "runner/box/letter.h"
#include "store/broker/jobs.h"
#include "store/json.h"

enum {
    DENIALS_TO_FAIL = 3, /* a token may be refused just as it is being replaced */
    MAX_REMAKES = 3,
    REMOVE_AGAIN_S = 5,
    EVENTS_AFTER_S = 2,
};

/* A run that has asked for a pod, for as long as it keeps its socket open. */
struct berth {
    struct fleet *fleet;
    char run[ID_SIZE];
    int answers_fd;
    struct event *hung_up;
    json_t *manifest;
    struct cluster_call *call;
    unsigned failures, denials, remakes;
    bool unanswered; /* a request that failed may have made the Job all the same */
    bool existed;    /* so the Job is to be found in the mirror */
    bool inherited;  /* from an earlier broker */
    bool claimed, failed;
    char *uid, *replaced_uid; /* of its Job */
    char obstacle[256];       /* what keeps it waiting, or "" */
    int64_t due_ns, events_ns;
};

struct fleet {
    struct fleet_spec spec;
    char *jobs_path;
    struct mirror *jobs, *pods; /* by name; by their Job's UID */
    struct map berths;          /* by run */
    struct map removals;        /* by name: when it was asked for */
    struct event *tick;
};

static void create_job(struct berth *b);

static const char *label_of(const json_t *object, const char *label)
{
    return json_string_value(json_object_get(object_at(object, "metadata.labels"), label)) ?: "";
}

static const json_t *job_of(const struct berth *b)
{
    return map_get(mirror_objects(b->fleet->jobs), span_of(text_at(b->manifest, "metadata.name")));
}

static const json_t *pod_of(const struct berth *b)
{
    return b->uid ? map_get(mirror_objects(b->fleet->pods), span_of(b->uid)) : NULL;
}

static void on_removed(void *unused, const struct cluster_reply *reply)
{
    (void)unused;
    if (reply->status / 100 != 2 && reply->status != 404 && reply->status != 409)
        log_line("error: delete a Job: %s", reply->problem);
}

/* With a `uid`, a later Job of that name is left alone. If this fails, the sweep tries again. */
static void remove_job(struct fleet *f, const char *run, const char *uid)
{
    AUTO(mem_drop) char *path = mem_printf("%s/" JOB_PREFIX "%s", f->jobs_path, run);
    AUTO(json_drop)
    json_t *options =
        json_pack("{ss s{ss*}}", "propagationPolicy", "Background", "preconditions", "uid", uid);
    int64_t now_ns = clock_monotonic_ns();

    free(map_put(&f->removals, span_of(run), mem_dup(&now_ns, sizeof(now_ns))));
    cluster_send(f->spec.client,
                 &(struct cluster_request){ "DELETE", path, options, NULL, on_removed, f }, 0);
}

/* A worker that has been admitted is not cut off: its connection says best when it has ended. */
static void fail(struct berth *b, const char *phrase, const char *detail)
{
    if (b->failed)
        return;
    b->failed = true;
    cluster_abandon(TAKE(b->call));
    log_line("Job " JOB_PREFIX "%s: %s%s%s", b->run, phrase, *detail ? ": " : "", detail);
    letter_send(b->answers_fd,
                json_pack("{ss sb}", "fault", phrase, "out_of_memory",
                          trouble_of(NULL, pod_of(b)).out_of_memory),
                NULL);
}

static void note_obstacle(struct berth *b, const char *phrase, const char *detail)
{
    if (*detail && strcmp(b->obstacle, phrase) != 0)
        log_line("Job " JOB_PREFIX "%s waits: %s: %s", b->run, phrase, detail);
    snprintf(b->obstacle, sizeof(b->obstacle), "%s", phrase);
}

/*
 * A pod may have been given to a node that was already dead, and an inherited one may have failed
 * only because there was no broker to answer it.
 */
static void lose_job(struct berth *b, const struct trouble *t)
{
    if (b->claimed || !(b->inherited || t->evicted) || b->remakes++ == MAX_REMAKES)
        return fail(b, t->phrase, t->detail);
    log_line("Job " JOB_PREFIX "%s is made again, as it never began: %s", b->run, t->phrase);
    remove_job(b->fleet, b->run, b->uid);
    free(b->replaced_uid);
    b->replaced_uid = TAKE(b->uid);
    b->inherited = b->existed = b->unanswered = false;
    b->failures = 1;
    create_job(b);
}

static void review(struct berth *b)
{
    const json_t *job = job_of(b);
    const char *uid = text_at(job, "metadata.uid");

    if (!b->uid && b->existed && *uid && !span_is(span_of(b->replaced_uid), uid)) {
        cluster_abandon(TAKE(b->call));
        b->uid = mem_strdup(uid);
        if (b->inherited)
            log_line("Job " JOB_PREFIX "%s is taken over from an earlier broker", b->run);
    }
    if (!b->uid || b->failed)
        return;
    struct trouble t = trouble_of(strcmp(uid, b->uid) == 0 ? job : NULL, pod_of(b));

    if (t.final)
        lose_job(b, &t);
    else if (pod_of(b))
        note_obstacle(b, t.phrase, t.detail);
}

/* `loss` is NULL unless the object is gone. */
static void on_change(struct fleet *f, const json_t *object, const char *uid,
                      const struct trouble *loss)
{
    struct berth *b = map_get(&f->berths, span_of(label_of(object, LABEL_RUN)));

    if (b && loss && !b->failed && b->uid && strcmp(b->uid, uid) == 0)
        lose_job(b, loss);
    else if (b)
        review(b);
}

static void on_job_change(void *fleet, const json_t *job, bool gone)
{
    static const struct trouble deleted = { .phrase = "its Job was deleted", .detail = "" };

    on_change(fleet, job, text_at(job, "metadata.uid"), gone ? &deleted : NULL);
}

static void on_pod_change(void *fleet, const json_t *pod, bool gone)
{
    struct trouble last = trouble_of(NULL, pod);

    if (!last.final)
        last = (struct trouble){ .phrase = "its pod was deleted", .detail = "" };
    on_change(fleet, pod, text_at(pod, "metadata.ownerReferences.0.uid"), gone ? &last : NULL);
}

/* NULL if it is no use trying again. */
static const char *passing_obstacle(struct berth *b, const struct cluster_reply *reply)
{
    if (reply->status == CLUSTER_UNREACHABLE)
        return "the cluster's API could not be reached";
    if (reply->status == 429)
        return "the cluster's API kept asking to slow down";
    if (reply->status >= 500 || reply->status == 408)
        return "the cluster's API kept failing";
    if (reply->status == 403 && strstr(reply->problem, "exceeded quota"))
        return "the cluster's quota left no room for its Job";
    if (reply->status == 401 && ++b->denials < DENIALS_TO_FAIL)
        return "the cluster refused the broker's token";
    return NULL;
}

static void on_created(void *berth, const struct cluster_reply *reply)
{
    struct berth *b = berth;
    const char *obstacle = passing_obstacle(b, reply), *uid = text_at(reply->body, "metadata.uid");
    char phrase[80];

    b->call = NULL;
    if (reply->status / 100 == 2 && *uid) {
        b->uid = mem_strdup(uid);
        b->inherited = false;
        b->obstacle[0] = '\0';
        b->events_ns = clock_monotonic_ns() + EVENTS_AFTER_S * NS_PER_S;
        return review(b);
    }
    if (reply->status == CLUSTER_UNTRUSTED)
        return fail(b, "the certificate of the cluster's API is not trusted", reply->problem);
    snprintf(phrase, sizeof(phrase), "the cluster refused its Job (HTTP %d)", reply->status);
    if (!obstacle && reply->status != 409)
        return fail(b, phrase, reply->problem);
    if (obstacle) {
        note_obstacle(b, obstacle, reply->problem);
        b->unanswered = true;
    } else if (!b->replaced_uid || b->unanswered) {
        b->inherited = !b->replaced_uid;
        b->existed = true;
    }
    /* Also after 409, in case the Job that is in the way goes before the mirror shows it. */
    b->failures++;
    create_job(b);
    review(b);
}

static void create_job(struct berth *b)
{
    const struct fleet *f = b->fleet;

    cluster_abandon(b->call);
    b->call = cluster_send(
        f->spec.client,
        &(struct cluster_request){ "POST", f->jobs_path, b->manifest, NULL, on_created, b },
        cluster_backoff_ms(b->failures));
}

static void on_events(void *berth, const struct cluster_reply *reply)
{
    struct berth *b = berth;
    const char *message = text_at(reply->body, "items.0.message");

    b->call = NULL;
    if (*message && !pod_of(b))
        note_obstacle(b,
                      strstr(message, "RuntimeClass") ? "the cluster refused its pod's RuntimeClass"
                      : strstr(message, "quota") ? "the cluster's quota left no room for its pod"
                                                 : "the cluster refused its pod",
                      message);
}

/* When a pod is refused, only an event says so. */
static void ask_for_events(struct berth *b)
{
    const struct fleet *f = b->fleet;
    AUTO(mem_drop)
    char *path = mem_printf("/api/v1/namespaces/%s/events?fieldSelector=reason%%3DFailedCreate"
                            "%%2CinvolvedObject.name%%3D" JOB_PREFIX "%s",
                            f->spec.namespace, b->run);

    b->events_ns = clock_monotonic_ns() + 5 * EVENTS_AFTER_S * NS_PER_S;
    b->call = cluster_send(f->spec.client,
                           &(struct cluster_request){ "GET", path, NULL, NULL, on_events, b }, 0);
}

static void give_up(struct berth *b)
{
    const char *phase = text_at(pod_of(b), "status.phase");
    const char *why = *b->obstacle                    ? b->obstacle
                      : strcmp(phase, "Running") == 0 ? "its worker could not reach the broker"
                      : *phase                        ? "its pod was still pending"
                      : b->uid                        ? "no pod was seen for its Job"
                                                      : "the cluster's API did not answer";
    AUTO(mem_drop)
    char *phrase = mem_printf("it did not start within %s: %s",
                              format_duration(b->fleet->spec.settings->start_timeout_ns).text, why);

    fail(b, phrase, "");
}

static bool has_begun(const struct fleet *f, const char *run)
{
    return broker_tape_bytes(f->spec.store, run) > 0;
}

/* After a restart, a run asks for its pod only when its job's turn has come again. */
static bool may_be_wanted(const struct fleet *f, const char *run, const char *id)
{
    AUTO(job_free) struct job j = { 0 };
    int found = job_find(f->spec.db, NULL, id, &j, NULL);

    return found < 0 || (found && j.phase != PHASE_ENDED && !has_begun(f, run));
}

static void sweep(struct fleet *f)
{
    int64_t now_ns = clock_monotonic_ns();

    for (struct map_iter it = { 0 }; map_next(&f->removals, &it);)
        if (now_ns - *(int64_t *)it.value > REMOVE_AGAIN_S * NS_PER_S)
            free(map_remove(&f->removals, it.key));
    for (struct map_iter it = { 0 }; map_next(mirror_objects(f->jobs), &it);) {
        const char *run = label_of(it.value, LABEL_RUN);

        if (!run_id_valid(span_of(run)) || map_get(&f->berths, span_of(run)) ||
            map_get(&f->removals, span_of(run)) ||
            *text_at(it.value, "metadata.deletionTimestamp") ||
            may_be_wanted(f, run, label_of(it.value, LABEL_JOB)))
            continue;
        log_line("Job " JOB_PREFIX "%s is deleted, as no run waits for it", run);
        remove_job(f, run, text_at(it.value, "metadata.uid"));
    }
}

static void on_tick(int fd, short what, void *fleet)
{
    struct fleet *f = fleet;
    int64_t now_ns = clock_monotonic_ns();

    (void)fd, (void)what;
    for (struct map_iter it = { 0 }; map_next(&f->berths, &it);) {
        struct berth *b = it.value;

        if (b->claimed || b->failed)
            continue;
        if (now_ns > b->due_ns)
            give_up(b);
        else if (b->uid && !b->call && !pod_of(b) && now_ns > b->events_ns)
            ask_for_events(b);
    }
    sweep(f);
}

static void berth_free(void *berth)
{
    struct berth *b = berth;

    cluster_abandon(b->call);
    event_free(b->hung_up);
    close(b->answers_fd);
    json_decref(b->manifest);
    free(b->uid);
    free(b->replaced_uid);
    free(b);
}

static void on_hung_up(int fd, short what, void *berth)
{
    struct berth *b = berth;

    (void)fd, (void)what;
    remove_job(b->fleet, b->run, b->uid);
    berth_free(map_remove(&b->fleet->berths, span_of(b->run)));
}

void fleet_add(struct fleet *f, const json_t *wish, int answers_fd)
{
    const char *run = text_at(wish, "run");
    struct hash token = f->spec.token(f->spec.context, run);
    struct berth *b = mem_alloc(sizeof(*b)), *earlier = map_put(&f->berths, span_of(run), b);

    if (earlier)
        berth_free(earlier);
    snprintf(b->run, sizeof(b->run), "%s", run);
    b->fleet = f;
    b->answers_fd = answers_fd;
    b->hung_up = event_new(f->spec.base, answers_fd, EV_READ, on_hung_up, b);
    b->manifest = manifest_for(f->spec.settings, f->spec.label, wish, &token);
    b->due_ns = clock_monotonic_ns() + f->spec.settings->start_timeout_ns;
    event_add(b->hung_up, NULL);
    if (b->manifest)
        create_job(b);
    else
        fail(b, "the broker's settings make no Job", "one of them is not UTF-8");
}

enum line_answer fleet_admit(struct fleet *f, const char *run, int port_fd)
{
    struct berth *b = map_get(&f->berths, span_of(run));

    if ((b && (b->claimed || b->failed)) || has_begun(f, run)) {
        log_line("a worker was turned away from run %s, whose token is spent", run);
        return LINE_SPENT;
    }
    /* Until the Job is known, this may be the pod of one that is being replaced. */
    if (!b || !b->uid)
        return LINE_NOT_NOW;
    const struct kubernetes_settings *s = f->spec.settings;
    const json_t *pod = pod_of(b);
    json_t *facts =
        json_pack("{ss sO ss ss? sO? sO?}", "namespace", f->spec.namespace, "job",
                  object_at(b->manifest, "metadata.name"), "image", s->image, "runtime_class",
                  s->runtime_class, "name", object_at(pod, "metadata.name"), "node",
                  object_at(pod, "spec.nodeName"));

    b->claimed = true;
    letter_send(b->answers_fd, json_pack("{so}", "pod", facts), (int[]){ port_fd, -1, -1 });
    return LINE_ADMITTED;
}

struct fleet *fleet_new(const struct fleet_spec *spec)
{
    struct fleet *f = mem_alloc(sizeof(*f));
    AUTO(mem_drop) char *query = mem_printf("?labelSelector=" LABEL_STORE "%%3D%s", spec->label);

    f->spec = *spec;
    f->jobs_path = mem_printf("/apis/batch/v1/namespaces/%s/jobs", spec->namespace);
    AUTO(mem_drop) char *jobs = mem_printf("%s%s", f->jobs_path, query);
    AUTO(mem_drop) char *pods = mem_printf("/api/v1/namespaces/%s/pods%s", spec->namespace, query);

    f->jobs = mirror_new(
        &(struct mirror_spec){ spec->client, "Jobs", jobs, "metadata.name", on_job_change, f });
    f->pods = mirror_new(&(struct mirror_spec){
        spec->client, "pods", pods, "metadata.ownerReferences.0.uid", on_pod_change, f });
    f->tick = event_new(spec->base, -1, EV_PERSIST, on_tick, f);
    event_add(f->tick, &(struct timeval){ .tv_usec = 500000 });
    return f;
}

void fleet_free(struct fleet *f)
{
    if (!f)
        return;
    map_clear(&f->berths, berth_free);
    map_clear(&f->removals, free);
    mirror_free(f->jobs);
    mirror_free(f->pods);
    event_free(f->tick);
    free(f->jobs_path);
    free(f);
}
