/* A job as JSON. Output is read from the tape each time, so what is erased there is gone here. */
#include <event2/http.h>

#include "base/mem.h"
#include "broker/api/routes.h"
#include "store/summary.h"

static void copy_member(json_t *view, const json_t *from, const char *key, json_t *otherwise)
{
    json_t *value = json_object_get(from, key);

    json_object_set_new(view, key, json_deep_copy(value ? value : otherwise));
    json_decref(otherwise);
}

json_t *job_view_brief(const struct job *j)
{
    json_t *view = json_pack("{ss ss ss? ss so ss ss?}", "id", j->id, "status", j->status, "reason",
                             j->reason, "runtime", j->runtime, "principal",
                             json_sprintf("%s/%s", j->tenant, j->principal), "tenant", j->tenant,
                             "idempotency_key", j->idempotency_key);

    copy_member(view, j->request, "box", json_null());
    copy_member(view, j->request, "labels", json_object());
    copy_member(view, j->report, "exit_code", json_null());
    copy_member(view, j->report, "citation", json_null());
    copy_member(view, j->report, "check", json_null());
    json_object_set_new(view, "approval",
                        j->approved_ns ? json_pack("{so so}", "by",
                                                   json_sprintf("%s/%s", j->tenant, j->approver),
                                                   "at", json_time(j->approved_ns))
                                       : json_null());
    json_object_set_new(view, "created", json_time(j->created_ns));
    json_object_set_new(view, "started", json_time(j->started_ns));
    json_object_set_new(view, "finished", json_time(j->finished_ns));
    return view;
}

static json_t *artifact_url(const struct job *j, const char *path)
{
    AUTO(buf_free) struct buf url = { 0 };
    struct span rest = span_of(path), part;

    buf_printf(&url, "/jobs/%s/artifacts", j->id);
    while (span_split(&rest, '/', &part)) {
        AUTO(mem_drop) char *encoded = evhttp_uriencode(part.data, (ssize_t)part.len, false);

        buf_printf(&url, "/%s", encoded);
    }
    return json_string(url.data);
}

json_t *job_view(const struct job *j)
{
    json_t *view = job_view_brief(j), *artifact;
    size_t index;

    json_set_bytes(view, "runtime_sha256", span_of(j->definition));
    copy_member(view, j->request, "code_sha256", json_null());
    copy_member(view, j->request, "inputs", json_array());
    json_object_update_new(view, json_pack("{sn sn sn}", "stdout", "stderr", "tape"));
    copy_member(view, j->report, "artifacts", json_array());
    copy_member(view, j->report, "rejected_artifacts", json_array());
    copy_member(view, j->report, "artifacts_truncated", json_false());
    json_array_foreach(json_object_get(view, "artifacts"), index, artifact)
        json_object_set_new(artifact, "url", artifact_url(j, member_text(artifact, "path")));
    return view;
}

/* Leaves `out` NULL when the tape is gone. */
static int load_result(struct store *store, const char *id, json_t **out, struct error *err)
{
    AUTO(tape_drop) struct tape *tape = NULL;
    AUTO(summary_free) struct summary summary = { 0 };
    int rc = tape_open(store, id, &tape, err);

    if (rc < 0 || (rc = summary_load(tape, &summary, err)) < 0)
        return rc == -ENOENT ? 0 : rc;
    return summary_result(&summary, out, err);
}

int job_view_whole(struct store *store, const struct job *j, json_t **out, struct error *err)
{
    AUTO(json_drop) json_t *view = job_view(j);
    AUTO(json_drop) json_t *result = NULL;
    AUTO(json_drop) json_t *checked = NULL;
    json_t *check = json_object_get(view, "check");
    int rc = j->started_ns ? load_result(store, j->id, &result, err) : 0;

    if (rc == 0 && *member_text(check, "id"))
        rc = load_result(store, j->check_id, &checked, err);
    if (rc < 0)
        return error_wrap(err, rc, "read the result of job %s", j->id);
    if (result) {
        copy_member(view, result, "stdout", json_null());
        copy_member(view, result, "stderr", json_null());
        json_object_update_missing(view, result);
        json_object_set_new(view, "tape", json_sprintf("/jobs/%s/tape", j->id));
    }
    /* What a check prints is for the tenant; its errors may quote its source. */
    if (json_is_object(check))
        copy_member(check, checked, "stdout", json_null());
    *out = TAKE(view);
    return 0;
}
