/* Lists jobs, waits for them, and takes decisions on them. */
#include <strings.h>

#include "base/clock.h"
#include "base/mem.h"
#include "broker/api/routes.h"
#include "store/ledger/ledger.h"

#define STATUSES \
    "awaiting_approval,queued,running,exited,signaled,timeout,out_of_memory,over_limit,cancelled," \
    "interrupted,denied,expired,failed"

enum {
    MAX_REASON_BYTES = 500
};

static bool reload(struct call *c)
{
    struct job stale = c->job;
    struct error err = { 0 };

    c->job = (struct job){ 0 };
    int rc = job_find(c->api->db, c->token.tenant, stale.id, &c->job, &err);

    job_free(&stale);
    return call_ok(c, rc, &err);
}

static int write_job(struct feed *f, void *reading, struct error *err)
{
    struct reading *r = reading;
    json_t *view = NULL;
    int rc = job_view_whole(r->store, &r->job, &view, err);

    return rc < 0 ? rc : feed_json(f, r->status, view);
}

static void send_job(struct call *c)
{
    if (c->job.phase == PHASE_ENDED && c->job.started_ns)
        reading_start(c, &(struct reading){ .status = c->status }, write_job);
    else
        reply_json(c->request, c->status, job_view(&c->job));
}

void job_reply_now(struct call *c)
{
    event_free(TAKE(c->wait));
    if (reload(c))
        send_job(c);
}

static void on_waited(int fd, short what, void *call)
{
    (void)fd, (void)what;
    job_reply_now(call);
}

void job_reply(struct call *c, int status)
{
    c->status = status;
    if (!reload(c))
        return;
    if (c->wait_s == 0 || c->job.phase == PHASE_ENDED) {
        send_job(c);
        return;
    }
    c->wait = evtimer_new(c->api->base, on_waited, c);
    evtimer_add(c->wait, &(struct timeval){ .tv_sec = c->wait_s });
}

void get_job(struct call *c)
{
    job_reply(c, 200);
}

void get_jobs(struct call *c)
{
    const char *status = call_parameter(c, "status");
    AUTO(job_list_free) struct job_list list = { 0 };
    struct error err = { 0 };
    struct page page;

    if (status && !list_has(STATUSES, status)) {
        reply_problem(c->request, PROBLEM_MALFORMED, "status: it is one of " STATUSES);
        return;
    }
    if (!call_page(c, true, &page))
        return;
    struct job_query query = { c->token.tenant, status, page.before_seq, (int)page.limit + 1 };

    if (!call_ok(c, job_list(c->api->db, &query, &list, &err), &err))
        return;
    json_t *items = json_array();

    for (size_t i = 0; i < list.count; i++)
        json_array_append_new(items, job_view_brief(&list.items[i]));
    call_reply_page(c, "jobs", items, &page);
}

void get_job_code(struct call *c)
{
    AUTO(mem_drop) char *code = NULL;
    struct error err = { 0 };

    if (!call_ok(c, job_code(c->api->db, c->job.id, &code, &err), &err))
        return;
    if (code)
        reply_bytes(c->request, 200, "text/plain; charset=utf-8", span_of(code));
    else
        reply_problem(c->request, PROBLEM_GONE, "once a job has ended, only its tape has its code");
}

void cancel_job(struct call *c)
{
    AUTO(mem_drop)
    char *reason = mem_printf("cancelled by %s/%s", c->token.tenant, c->token.principal);
    struct error err = { 0 };

    if (c->job.phase == PHASE_ENDED ||
        call_ok(c, scheduler_stop(c->api->scheduler, &c->job, "cancelled", reason, &err), &err))
        job_reply(c, 200);
}

static bool may_decide(struct call *c)
{
    if (c->job.phase != PHASE_AWAITING || c->job.expires_ns < clock_wall_ns())
        reply_problem(c->request, PROBLEM_CONFLICT, "job %s does not await approval: it is %s",
                      c->job.id, c->job.phase == PHASE_AWAITING ? "expired" : c->job.status);
    else if (strcasecmp(c->job.principal, c->token.principal) == 0)
        reply_problem(c->request, PROBLEM_FORBIDDEN,
                      "%s submitted this job, so another principal must decide", c->job.principal);
    return !reply_begun(c->request);
}

/* Before the decision takes effect, so that no job runs on an approval that the ledger lacks. */
static bool enter_decision(struct call *c, const char *kind)
{
    struct error err = { 0 };
    json_t *entry = json_pack(
        "{so ss ss ss}", "by", json_sprintf("%s/%s", c->token.tenant, c->token.principal), "token",
        c->token.id, "request", c->job.fingerprint, "runtime", c->job.definition);

    return call_ok(c, ledger_add(c->api->store, kind, c->job.id, entry, &err), &err);
}

void approve_job(struct call *c)
{
    struct error err = { 0 };

    if (!may_decide(c) || !enter_decision(c, "approve"))
        return;
    memcpy(c->job.approver, c->token.principal, NAME_SIZE);
    c->job.approved_ns = clock_wall_ns();
    c->job.expires_ns = c->job.approved_ns + c->api->config->queue_expiry_ns;
    if (!call_ok(c, job_approve(c->api->db, &c->job, &err), &err))
        return;
    scheduler_dispatch(c->api->scheduler);
    job_reply(c, 200);
}

void deny_job(struct call *c)
{
    AUTO(json_drop) json_t *body = call_json(c, "reason");
    const json_t *given = json_object_get(body, "reason");
    const char *why = member_text(body, "reason");
    struct error err = { 0 };

    if (!body)
        return;
    if ((given && !json_is_string(given)) || strlen(why) > MAX_REASON_BYTES) {
        reply_problem(c->request, PROBLEM_INVALID, "`reason` must be text of at most %d bytes",
                      MAX_REASON_BYTES);
        return;
    }
    AUTO(mem_drop)
    char *reason = mem_printf("denied by %s/%s%s%s", c->token.tenant, c->token.principal,
                              *why ? ": " : "", why);

    if (may_decide(c) && enter_decision(c, "deny") &&
        call_ok(c, scheduler_stop(c->api->scheduler, &c->job, "denied", reason, &err), &err))
        job_reply(c, 200);
}
