/* Builds a runtime's definition from the operator's files, and turns it back into a run. */
#include "broker/runtime.h"

#include <fcntl.h>

#include "base/base64.h"
#include "base/escape.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "broker/acceptance.h"
#include "broker/artifacts.h"
#include "store/json.h"

enum {
    MAX_FILE_BYTES = 1 << 20, /* of all the files of a step */
    RUN_TIMEOUT_MS = 10 * 60 * 1000,
    CHECK_TIMEOUT_MS = 60 * 1000,
};

void runtime_options_free(struct runtime_options *o)
{
    strlist_free(&o->run.files);
    strlist_free(&o->check.files);
    strlist_free(&o->artifacts);
    strlist_free(&o->artifact_types);
}

static int add_texts(json_t *object, const char *key, char *const *texts, struct error *err)
{
    json_t *list = json_array();

    json_object_set_new(object, key, list);
    for (; texts && *texts; texts++)
        if (json_array_append_new(list, json_string(*texts)) < 0)
            return error_fail(err, EINVAL, "'%s' is not UTF-8 text", *texts);
    return 0;
}

/* It is written out before it is validated, which would tie relative paths to this folder. */
static int add_policy(json_t *step, const char *path, uint64_t timeout_ms, struct error *err)
{
    AUTO(policy_free) struct policy policy = { 0 };
    AUTO(buf_free) struct buf text = { 0 };

    policy_init(&policy);
    int rc = path ? policy_load(&policy, path, err) : 0;

    if (rc < 0)
        return rc;
    if (policy.workspace)
        return error_fail(err, EINVAL, "%s sets `workspace`, but each job gets one of its own",
                          path);
    if (policy.limits[LIMIT_TIMEOUT].value == 0)
        policy.limits[LIMIT_TIMEOUT] = (struct limit){ timeout_ms, true };
    policy_format(&policy, &text);
    json_set_bytes(step, "policy", buf_span(&text));
    return policy_validate(&policy, err);
}

static int add_files(json_t *step, const struct strlist *paths, struct error *err)
{
    json_t *files = json_object();
    size_t room = MAX_FILE_BYTES;

    json_object_set_new(step, "files", files);
    for (size_t i = 0; i < paths->count; i++) {
        AUTO(buf_free) struct buf bytes = { 0 };
        AUTO(buf_free) struct buf encoded = { 0 };
        const char *path = paths->items[i], *slash = strrchr(path, '/');
        const char *name = slash ? slash + 1 : path, *fault = stage_path_fault(span_of(name));
        int rc = io_read_file(AT_FDCWD, path, room, &bytes);

        if (rc == -EFBIG) {
            error_format(err, 0, "%s: a runtime's files may have 1 MiB in all", path);
            error_remedy(err, "Expose larger ones with `read` in its policy.");
            return rc;
        }
        if (rc < 0)
            return error_set(err, rc, "read %s", path);
        if (fault || json_object_get(files, name))
            return error_fail(err, EINVAL, "the file name '%s' %s", name,
                              fault ?: "is given twice");
        room -= bytes.len;
        base64_encode(&encoded, buf_span(&bytes));
        json_set_bytes(files, name, buf_span(&encoded));
    }
    return 0;
}

static int add_step(json_t *definition, const char *key, const struct step_options *o,
                    uint64_t timeout_ms, struct error *err)
{
    json_t *step = json_object();

    json_object_set_new(definition, key, step);
    int rc = add_texts(step, "argv", o->argv, err);

    if (rc == 0)
        rc = add_policy(step, o->policy, timeout_ms, err);
    return rc < 0 ? rc : add_files(step, &o->files, err);
}

static bool has_file(const json_t *definition, const char *step, const char *name)
{
    return json_object_get(json_object_get(json_object_get(definition, step), "files"), name);
}

static int check_names(const json_t *definition, const struct runtime_options *o, struct error *err)
{
    const char *fault = stage_path_fault(span_of(o->file));

    if (fault || has_file(definition, "run", o->file))
        return error_fail(err, EINVAL, "the code's file name '%s' %s", o->file,
                          fault ?: "is that of another file");
    for (const char *const *name = acceptance_names; *name; name++)
        if (has_file(definition, "check", *name))
            return error_fail(err, EINVAL, "a check finds the job's own at the name '%s'", *name);
    for (size_t i = 0; i < o->artifact_types.count; i++)
        if (artifact_check_type(o->artifact_types.items[i], err) < 0)
            return -EINVAL;
    return 0;
}

int runtime_define(const struct runtime_options *o, json_t **out, struct error *err)
{
    AUTO(json_drop)
    json_t *definition =
        json_pack("{sb sb sI}", "approval", o->approval, "boxes", o->boxes, "artifact_bytes",
                  (json_int_t)MIN(o->artifact_bytes, (uint64_t)INT64_MAX));
    int rc = add_step(definition, "run", &o->run, RUN_TIMEOUT_MS, err);

    json_set_bytes(definition, "file", span_of(o->file));
    if (rc == 0 && o->check.argv)
        rc = add_step(definition, "check", &o->check, CHECK_TIMEOUT_MS, err);
    if (rc == 0)
        rc = add_texts(definition, "artifacts", o->artifacts.items, err);
    if (rc == 0)
        rc = add_texts(definition, "artifact_types", o->artifact_types.items, err);
    if (rc < 0 || (rc = check_names(definition, o, err)) < 0)
        return rc;
    *out = TAKE(definition);
    return 0;
}

json_t *runtime_describe(const char *name, const char *sha256, const json_t *definition)
{
    return json_pack("{ss ss ss sO sO sb sb sO sO sO}", "name", name, "sha256", sha256, "file",
                     member_text(definition, "file"), "command",
                     json_object_get(json_object_get(definition, "run"), "argv"), "approval",
                     json_object_get(definition, "approval"), "check",
                     json_object_get(definition, "check") != NULL, "boxes",
                     json_is_true(json_object_get(definition, "boxes")), "artifacts",
                     json_object_get(definition, "artifacts"), "artifact_types",
                     json_object_get(definition, "artifact_types"), "artifact_bytes",
                     json_object_get(definition, "artifact_bytes"));
}

int step_policy(const json_t *definition, struct policy *out, struct error *err)
{
    policy_init(out);
    return policy_parse(out, span_of(member_text(definition, "policy")), "the runtime's policy",
                        err);
}

int step_prepare(const json_t *definition, struct stage *stage, struct step *out, struct error *err)
{
    const char *name;
    json_t *item;
    size_t index;

    json_array_foreach(json_object_get(definition, "argv"), index, item)
        strlist_add(&out->argv, json_string_value(item));

    json_object_foreach(json_object_get(definition, "files"), name, item)
    {
        AUTO(buf_free) struct buf bytes = { 0 };

        base64_decode(&bytes, span_of(json_string_value(item)));
        int rc = stage_put(stage, name, buf_span(&bytes), err);

        if (rc < 0)
            return rc;
    }
    int rc = step_policy(definition, &out->policy, err);

    if (rc < 0)
        return rc;
    stage_assign(stage, &out->policy);
    return policy_validate(&out->policy, err);
}

void step_free(struct step *s)
{
    policy_free(&s->policy);
    strlist_free(&s->argv);
}
