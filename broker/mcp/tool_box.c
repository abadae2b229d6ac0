/*
 * Boxes for a client. They are the store owner's own, so that `sandtape box` shows them; a name
 * must therefore never lead into one that was made under a wider policy.
 */
#include <poll.h>

#include "base/mem.h"
#include "broker/mcp/job.h"
#include "broker/mcp/worker.h"
#include "runner/box/box.h"
#include "runner/policy/compare.h"

enum {
    MAX_BOXES = 16
};

static bool is_made_by_client(const json_t *box)
{
    return json_object_get(json_object_get(box, "details"), "mcp");
}

static int check_policy(const struct tool_call *call, const json_t *box, struct error *err)
{
    const struct policy *bound = call->options->policy;
    struct span text = json_span(json_object_get(box, "policy"));
    AUTO(policy_free) struct policy policy = { 0 };

    policy_init(&policy);
    int rc = text.data ? policy_parse(&policy, text, "the box's policy", err)
                       : error_fail(err, EBADMSG, "the box does not say what its policy is");

    if (rc < 0)
        return rc;
    free(TAKE(policy.workspace));
    if (!json_is_true(json_object_get(box, "empty_workspace")))
        policy.workspace = mem_strdup(json_string_value(json_object_get(box, "workspace")) ?: "/");
    /* Each command is held to the call's timeout. */
    policy.limits[LIMIT_TIMEOUT] = bound->limits[LIMIT_TIMEOUT];
    const char *excess = policy_excess(&policy, bound);

    if (!excess)
        return 0;
    error_format(err, 0,
                 "the box %s was made with a `%s` that the operator's policy does not allow",
                 json_string_value(json_object_get(box, "name")), excess);
    error_remedy(err, "Choose another name, which makes a new box.");
    return -EPERM;
}

static int check_labels(const struct tool_call *call, const json_t *box, struct error *err)
{
    const json_t *asked = json_object_get(call->arguments, "labels");
    const char *key;
    json_t *value;

    json_object_foreach(
        json_object_get(box, "labels"), key,
        value) if (json_object_get(asked, key) &&
                   !json_equal(json_object_get(asked, key),
                               value)) return error_fail(err, EPERM,
                                                         "the label '%.64s' is set by the operator",
                                                         key);
    return 0;
}

static int check_count(const struct box_caller *caller, size_t most, struct error *err)
{
    AUTO(json_drop) json_t *list = NULL;
    size_t count = 0;
    int rc = box_list(caller, &list, err);

    for (size_t i = 0; i < json_array_size(list); i++)
        count += is_made_by_client(json_array_get(list, i));
    if (rc < 0 || count <= most)
        return rc;
    error_format(err, 0, "clients have made %d boxes already, which is the most", MAX_BOXES);
    error_remedy(err, "Use one of them, or remove one with remove_box.");
    return -EDQUOT;
}

static int create(const struct mcp_job *job, const struct box_caller *caller, const char *name,
                  struct error *err)
{
    const struct mcp_options *options = job->call->options;
    const struct box_spec spec = { .policy = options->policy,
                                   .empty_workspace = !options->policy->workspace,
                                   .environment = environ,
                                   .labels = options->labels,
                                   .details = job->request.details };
    int rc = check_count(caller, MAX_BOXES - 1, err);

    if (rc == 0)
        rc = box_create(caller, name, &spec, err);
    /* Another call may have been quicker. */
    return rc == -EEXIST ? 0 : rc;
}

static int put_files(const struct mcp_job *job, const struct box_caller *caller, const char *name,
                     struct error *err)
{
    struct pollfd cancel = { .fd = job->call->cancel_fd, .events = POLLIN };

    for (size_t i = 0; i < job->file_count; i++) {
        const struct job_file *f = &job->files[i];
        int rc = poll(&cancel, 1, 0) > 0 ? error_fail(err, ECANCELED, "the call was cancelled")
                                         : box_put_bytes(caller, name, f->path, buf_span(&f->bytes),
                                                         f->mode, NULL, err);

        if (rc < 0)
            return rc;
    }
    return 0;
}

int mcp_job_run_in_box(struct mcp_job *job, const char *name, struct error *err)
{
    const struct box_caller caller = { .store = job->call->store };
    AUTO(json_drop) json_t *box = NULL;
    int rc = box_describe(&caller, name, &box, err);

    if (rc == -ENOENT && (rc = create(job, &caller, name, err)) == 0) {
        err->remedy[0] = '\0';
        rc = box_describe(&caller, name, &box, err);
    }
    if (rc < 0 || (rc = check_policy(job->call, box, err)) < 0)
        return rc;
    if ((rc = check_labels(job->call, box, err)) < 0 ||
        (rc = put_files(job, &caller, name, err)) < 0)
        return rc;
    mcp_worker_say(job->call, "running %s", job->request.id);
    return box_exec(&caller, name, &job->request, &job->outcome, err);
}

static int remove_box(struct tool_call *call, struct error *err)
{
    const struct box_caller caller = { .store = call->store };
    const char *name = tool_text(call, "box");
    AUTO(json_drop) json_t *box = NULL;
    int rc = box_describe(&caller, name, &box, err);

    if (rc < 0)
        return rc;
    if (!is_made_by_client(box))
        return error_fail(err, EPERM, "the box %s is the operator's", name);
    if ((rc = check_policy(call, box, err)) < 0 || (rc = box_remove(&caller, name, err)) < 0)
        return rc;
    call->result = json_pack("{s:s}", "removed", name);
    return 0;
}

const struct tool tool_remove_box = {
    .name = "remove_box",
    .title = "Remove a box",
    .description = "End the processes of a box that `run` made, and delete its files. Its runs can "
                   "still be read and verified.",
    .arguments =
        (const struct tool_argument[]){
            { "box", TOOL_TEXT, .required = true, .max = BOX_NAME_MAX, .help = "The box's name." },
            { 0 },
        },
    .output = "removed:string",
    .destroys = true,
    .starts_job = true,
    .call = remove_box,
};
