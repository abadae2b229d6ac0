/* A tenant's boxes and snapshots. A command in one is a job; all else that waits is a feed. */
#include "base/mem.h"
#include "broker/api/routes.h"
#include "runner/box/box.h"

#define BOX_FACTS "broker_box" /* among a box's sealed details */

struct errand {
    int (*act)(struct errand *e, struct error *err);
    int status; /* of the reply if all goes well */
    struct token token;
    struct box_caller caller;
    const struct broker_config *config;
    char *principal, *name;
    json_t *body;
    struct runtime_list runtime;
    json_t *reply; /* NULL for none */
};

/* Its policy and the rest of its details are the operator's. */
static json_t *box_view(const json_t *box)
{
    static const char *const shown[] = { "name",    "state", "principal", "from", "runs",
                                         "created", "used",  "expires",   "last", "bytes" };
    const json_t *facts = json_object_get(json_object_get(box, "details"), BOX_FACTS);
    json_t *view = json_pack("{ss}", "runtime", member_text(facts, "runtime"));

    for (size_t i = 0; i < COUNT_OF(shown); i++)
        json_object_set_new(view, shown[i],
                            json_deep_copy(json_object_get(box, shown[i])) ?: json_null());
    return view;
}

static int describe(struct errand *e, struct error *err)
{
    AUTO(json_drop) json_t *box = NULL;
    int rc = box_describe(&e->caller, e->name, &box, err);

    if (rc == 0)
        e->reply = box_view(box);
    return rc;
}

/* The error's own words may name files of the host. */
int feed_box_failure(struct feed *f, int rc)
{
    if (rc == -ENOENT)
        return feed_problem(f, PROBLEM_NOT_FOUND, "there is no box or snapshot of that name");
    if (rc == -EEXIST)
        return feed_problem(f, PROBLEM_CONFLICT, "the name is taken");
    if (rc == -EBUSY)
        return feed_problem(f, PROBLEM_CONFLICT, "the box is paused or busy");
    if (rc == -EMLINK)
        return feed_problem(f, PROBLEM_CONFLICT, "the tenant has as many as it may; delete one");
    return rc == -EPIPE ? -EIO : rc;
}

static int run_errand(struct feed *f, void *errand, struct error *err)
{
    struct errand *e = errand;
    int rc = e->act(e, err);

    if (rc < 0)
        return feed_box_failure(f, rc);
    return e->reply ? feed_json(f, e->status, TAKE(e->reply)) : feed_begin(f, 204, NULL, 0);
}

static void errand_free(void *errand)
{
    struct errand *e = errand;

    runtime_list_free(&e->runtime);
    json_decref(e->body);
    json_decref(e->reply);
    free(e->principal);
    free(e->name);
    free(e);
}

/* Takes over what `how` holds. */
static void start_errand(struct call *c, const char *name, const struct errand *how)
{
    struct errand *e = (struct errand *)mem_dup(how, sizeof(*how));

    e->status = e->status ?: 200;
    e->token = c->token;
    e->config = c->api->config;
    e->name = mem_strdup(name);
    e->principal = mem_printf("%s/%s", c->token.tenant, c->token.principal);
    e->caller = (struct box_caller){ c->api->store, e->token.tenant, e->principal };
    reply_feed(c->request, &(struct feed_source){ run_errand, errand_free, e });
}

static bool is_box_name(const char *name)
{
    return account_check_name("box", name, NULL) == 0 && !strchr(name, '@');
}

static bool names_one(struct call *c, const json_t *body, const char *member)
{
    if (!is_box_name(member_text(body, member)))
        reply_problem(
            c->request, PROBLEM_INVALID,
            "`%s` must have up to 64 letters, digits and '._-', and start with a letter or digit",
            member);
    return !reply_begun(c->request);
}

json_t *call_box(struct call *c)
{
    struct box_caller caller = { c->api->store, c->token.tenant, NULL };
    AUTO(json_drop) json_t *box = NULL;
    struct error err = { 0 };
    int rc = is_box_name(c->id) ? box_describe(&caller, c->id, &box, &err) : -ENOENT;

    if (rc == -ENOENT)
        reply_problem(c->request, PROBLEM_NOT_FOUND, "there is no box '%.80s'", c->id);
    return rc != -ENOENT && call_ok(c, rc, &err) ? box_view(box) : NULL;
}

static void act_on_box(struct call *c, int (*act)(struct errand *e, struct error *err))
{
    AUTO(json_drop) json_t *box = call_box(c);

    if (box)
        start_errand(c, c->id, &(struct errand){ .act = act });
}

static int list(struct errand *e, bool snapshots, json_t **out, struct error *err)
{
    return snapshots ? box_list_snapshots(&e->caller, out, err) : box_list(&e->caller, out, err);
}

/* Asked before making one and again after, since another request may be making one too. */
static int check_count(struct errand *e, bool snapshots, size_t coming, struct error *err)
{
    AUTO(json_drop) json_t *all = NULL;
    int rc = list(e, snapshots, &all, err);

    return json_array_size(all) + coming > (size_t)e->config->tenant_boxes ? -EMLINK : rc;
}

static int create(struct errand *e, struct error *err)
{
    const struct runtime_record *r = e->runtime.items;
    AUTO(policy_free) struct policy policy = { 0 };
    AUTO(json_drop)
    json_t *details = json_pack("{s{ss ss ss}}", BOX_FACTS, "tenant", e->token.tenant, "runtime",
                                r->name, "runtime_sha256", r->sha256);
    struct box_spec spec = { .policy = &policy,
                             .empty_workspace = true,
                             .from = json_string_value(json_object_get(e->body, "from")),
                             .environment = environ,
                             .details = details,
                             .expire_ns = e->config->box_expiry_ns };
    int rc = step_policy(json_object_get(r->definition, "run"), &policy, err);

    policy.workspace = mem_strdup("/workspace");
    if (rc < 0 || (rc = policy_validate(&policy, err)) < 0 ||
        (rc = check_count(e, false, 1, err)) < 0 ||
        (rc = box_create(&e->caller, e->name, &spec, err)) < 0)
        return rc;
    if ((rc = check_count(e, false, 0, err)) < 0)
        box_remove(&e->caller, e->name, NULL);
    return rc < 0 ? rc : describe(e, err);
}

void post_box(struct call *c)
{
    AUTO(json_drop) json_t *body = call_json(c, "name,runtime,from");
    struct errand how = { .act = create, .status = 201 };

    if (!body || !names_one(c, body, "name") ||
        (json_object_get(body, "from") && !names_one(c, body, "from")))
        return;
    if (!runtime_find_granted(c, member_text(body, "runtime"), true, &how.runtime) ||
        !call_admit(c, 0, &(struct tenant){ 0 })) {
        runtime_list_free(&how.runtime);
        return;
    }
    how.body = TAKE(body);
    start_errand(c, member_text(how.body, "name"), &how);
}

/* The errand's name says which. */
static int list_views(struct errand *e, struct error *err)
{
    AUTO(json_drop) json_t *all = NULL;
    json_t *views = json_array();
    int rc = list(e, strcmp(e->name, "snapshots") == 0, &all, err);

    for (size_t i = 0; i < json_array_size(all); i++)
        json_array_append_new(views, box_view(json_array_get(all, i)));
    e->reply = json_pack("{so}", e->name, views);
    return rc;
}

void get_boxes(struct call *c)
{
    start_errand(c, "boxes", &(struct errand){ .act = list_views });
}

void get_snapshots(struct call *c)
{
    start_errand(c, "snapshots", &(struct errand){ .act = list_views });
}

void get_box(struct call *c)
{
    json_t *box = call_box(c);

    if (box)
        reply_json(c->request, 200, box);
}

static int remove_box(struct errand *e, struct error *err)
{
    return box_remove(&e->caller, e->name, err);
}

void delete_box(struct call *c)
{
    act_on_box(c, remove_box);
}

static int freeze(struct errand *e, struct error *err)
{
    return box_pause(&e->caller, e->name, err) ?: describe(e, err);
}

void pause_box(struct call *c)
{
    act_on_box(c, freeze);
}

static int thaw(struct errand *e, struct error *err)
{
    return box_resume(&e->caller, e->name, err) ?: describe(e, err);
}

void resume_box(struct call *c)
{
    AUTO(json_drop) json_t *box = call_box(c);

    if (box && call_admit(c, 0, &(struct tenant){ 0 }))
        start_errand(c, c->id, &(struct errand){ .act = thaw });
}

static int snapshot(struct errand *e, struct error *err)
{
    const char *name = member_text(e->body, "name");
    int rc = check_count(e, true, 1, err);

    if (rc < 0 || (rc = box_snapshot(&e->caller, e->name, name, err)) < 0)
        return rc;
    if ((rc = check_count(e, true, 0, err)) < 0)
        box_remove_snapshot(&e->caller, name, NULL);
    e->reply = json_pack("{ss ss}", "name", name, "from", e->name);
    return rc;
}

void snapshot_box(struct call *c)
{
    AUTO(json_drop) json_t *box = call_box(c);
    AUTO(json_drop) json_t *body = box ? call_json(c, "name") : NULL;

    if (body && names_one(c, body, "name") &&
        call_admit(c, member_int(box, "bytes"), &(struct tenant){ 0 }))
        start_errand(c, c->id,
                     &(struct errand){ .act = snapshot, .status = 201, .body = TAKE(body) });
}

static int remove_snapshot(struct errand *e, struct error *err)
{
    return is_box_name(e->name) ? box_remove_snapshot(&e->caller, e->name, err) : -ENOENT;
}

void delete_snapshot(struct call *c)
{
    start_errand(c, c->id, &(struct errand){ .act = remove_snapshot });
}

void exec_in_box(struct call *c)
{
    AUTO(json_drop) json_t *box = call_box(c);
    AUTO(json_drop)
    json_t *body = box ? call_json(c, "command,input_ids,idempotency_key,labels") : NULL;
    json_t *command = json_object_get(body, "command");

    if (!body)
        return;
    if (!json_is_string(command)) {
        reply_problem(c->request, PROBLEM_INVALID, "`command` must be a shell line, as a string");
    } else {
        json_object_set(body, "code", command);
        json_object_set(body, "runtime", json_object_get(box, "runtime"));
        job_submit(c, body, box);
    }
}
