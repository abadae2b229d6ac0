/*
 * POST /jobs. It runs from the look-up of the key to the commit without leaving the loop, so of two
 * requests with one key, the second always finds the first's job.
 */
#include "base/clock.h"
#include "base/escape.h"
#include "base/mem.h"
#include "base/path.h"
#include "broker/api/routes.h"
#include "broker/api/submission.h"
#include "broker/worker.h"
#include "runner/environment.h"

enum {
    MAX_RETRY_S = 30
};

static void reply_with_job(struct call *c, int status)
{
    reply_header(c->request, "Location", "/jobs/%s", c->job.id);
    job_reply(c, status);
}

static bool is_new(struct call *c, const struct submission *s)
{
    struct error err = { 0 };
    int found = s->key ? job_find_key(c->api->db, c->token.tenant, c->token.principal, s->key,
                                      &c->job, &err)
                       : 0;

    if (found > 0 && strcmp(c->job.fingerprint, s->fingerprint) != 0) {
        reply_problem(c->request, PROBLEM_KEY_REUSED,
                      "job %s was submitted with this key and another body; use a new key",
                      c->job.id);
    } else if (found > 0) {
        reply_header(c->request, "Idempotent-Replayed", "true");
        reply_with_job(c, 200);
    }
    return call_ok(c, found, &err) && !found;
}

static bool has_place(struct call *c, const struct tenant *t)
{
    int64_t own = t->awaiting + t->queued, all = 0;
    struct error err = { 0 };

    if (own > 0 && !call_ok(c, jobs_waiting(c->api->db, &all, &err), &err))
        return false;
    /* However full others have made the queue, a tenant with nothing in it gets a place. */
    if (own < t->queue && all < c->api->config->queue)
        return true;
    reply_header(c->request, "Retry-After", "%d",
                 (int)MIN(1 + t->queued / t->concurrency / 10, MAX_RETRY_S));
    if (own < t->queue)
        reply_problem(c->request, PROBLEM_QUEUE_FULL, "the broker's queue is full");
    else
        reply_problem(c->request, PROBLEM_QUEUE_FULL, "%s may have %jd waiting", t->name,
                      (intmax_t)t->queue);
    return false;
}

static bool admit(struct call *c, const struct submission *s)
{
    struct tenant t;

    return call_admit(c, (int64_t)strlen(s->code), &t) && has_place(c, &t);
}

/* Two files cannot have one name, nor can one be the other's folder. */
static bool clashes(const struct strlist *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (path_within(span_of(name), span_of(names->items[i]), NULL) ||
            path_within(span_of(names->items[i]), span_of(name), NULL))
            return true;
    return false;
}

static json_t *resolve_inputs(struct call *c, const struct submission *s, const json_t *runtime)
{
    AUTO(strlist_free) struct strlist names = { 0 };
    AUTO(json_drop) json_t *inputs = json_array();
    struct input *in = &c->input;
    struct error err = { 0 };
    const char *name;
    json_t *item;
    size_t index;

    if (!s->box)
        strlist_add(&names, member_text(runtime, "file"));
    json_object_foreach(json_object_get(json_object_get(runtime, "run"), "files"), name, item)
        strlist_add(&names, name);
    json_array_foreach(s->input_ids, index, item)
    {
        int found = input_find(c->api->db, c->token.tenant, json_string_value(item), in, &err);

        if (found == 0)
            reply_problem(c->request, PROBLEM_INVALID, "there is no input '%.80s'",
                          json_string_value(item));
        else if (found > 0 && clashes(&names, in->name))
            reply_problem(c->request, PROBLEM_INVALID,
                          "the name of input %s, '%.200s', clashes with another file of the job",
                          in->id, in->name);
        if (!call_ok(c, found, &err) || reply_begun(c->request))
            return NULL;
        strlist_add(&names, in->name);
        json_array_append_new(inputs,
                              json_pack("{ss ss sI ss}", "id", in->id, "name", in->name, "size",
                                        (json_int_t)in->size, "sha256", in->sha256));
    }
    return TAKE(inputs);
}

static void fill_job(struct call *c, const struct submission *s, const struct runtime_record *r,
                     json_t *inputs)
{
    const char *traceparent = http_fields_get(c->request->headers, "traceparent");
    bool traced = traceparent_valid(traceparent) && strlen(traceparent) < 256 &&
                  utf8_valid(span_of(traceparent));
    bool approval = json_is_true(json_object_get(r->definition, "approval"));
    const struct broker_config *config = c->api->config;
    struct hash code = hash_of(s->code, strlen(s->code));
    struct job *j = &c->job;

    run_id_make(j->id);
    if (json_object_get(r->definition, "check"))
        run_id_make(j->check_id);
    memcpy(j->tenant, c->token.tenant, NAME_SIZE);
    memcpy(j->principal, c->token.principal, NAME_SIZE);
    memcpy(j->token, c->token.id, TOKEN_ID_SIZE);
    memcpy(j->runtime, r->name, NAME_SIZE);
    memcpy(j->definition, r->sha256, HASH_HEX_SIZE);
    memcpy(j->fingerprint, s->fingerprint, HASH_HEX_SIZE);
    j->idempotency_key = s->key ? mem_strdup(s->key) : NULL;
    j->phase = approval ? PHASE_AWAITING : PHASE_QUEUED;
    j->created_ns = clock_wall_ns();
    j->expires_ns =
        j->created_ns + (approval ? config->approval_expiry_ns : config->queue_expiry_ns);
    j->request = json_pack("{ss* sO sO ss*}", "box", s->box, "labels", s->labels, "inputs", inputs,
                           "traceparent", traced ? traceparent : NULL);
    json_set_hash(j->request, "code_sha256", &code);
}

bool runtime_find_granted(struct call *c, const char *name, bool for_box, struct runtime_list *out)
{
    struct error err = { 0 };

    if (!call_ok(c, runtime_list(c->api->db, c->token.tenant, name, out, &err), &err))
        return false;
    if (out->count == 0)
        reply_problem(c->request, PROBLEM_FORBIDDEN,
                      "%s is granted no runtime '%.80s'; GET /runtimes lists those it has",
                      c->token.tenant, name);
    else if (for_box && c->api->config->in_cluster)
        reply_problem(c->request, PROBLEM_FORBIDDEN, NO_BOXES_WITH_PODS);
    else if (for_box && !json_is_true(json_object_get(out->items[0].definition, "boxes")))
        reply_problem(c->request, PROBLEM_FORBIDDEN, "the runtime '%s' allows no boxes", name);
    return !reply_begun(c->request);
}

static void accept_job(struct call *c, const struct submission *s)
{
    AUTO(runtime_list_free) struct runtime_list granted = { 0 };
    struct error err = { 0 };

    if (!runtime_find_granted(c, s->runtime, s->box, &granted))
        return;
    AUTO(json_drop) json_t *inputs = resolve_inputs(c, s, granted.items[0].definition);

    if (!inputs || !admit(c, s))
        return;
    fill_job(c, s, &granted.items[0], inputs);
    if (!call_ok(c, job_add(c->api->db, &c->job, s->code, &err), &err))
        return;
    scheduler_dispatch(c->api->scheduler);
    reply_with_job(c, 201);
}

static bool takes_commands(struct call *c, const json_t *box)
{
    if (strcmp(member_text(box, "state"), "paused") == 0)
        reply_problem(c->request, PROBLEM_CONFLICT, "the box is paused; resume it first");
    return !reply_begun(c->request);
}

void job_submit(struct call *c, const json_t *body, const json_t *box)
{
    const char *key = http_fields_get(c->request->headers, "Idempotency-Key");
    AUTO(submission_free) struct submission s = { .box = box ? member_text(box, "name") : NULL };
    struct error err = { 0 };

    if (submission_read(body, key, &s, &err) < 0)
        reply_problem(c->request, PROBLEM_INVALID, "%s", err.text);
    else if (is_new(c, &s) && takes_commands(c, box))
        accept_job(c, &s);
}

void post_job(struct call *c)
{
    AUTO(json_drop) json_t *body = call_json(c, SUBMISSION_MEMBERS);

    if (body)
        job_submit(c, body, NULL);
}
