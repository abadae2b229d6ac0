/* Makes, lists and removes boxes and snapshots. */
#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "runner/box/client.h"
#include "runner/box/folder.h"
#include "runner/box/layer.h"
#include "runner/environment.h"
#include "store/json.h"

#define EMPTY_WORKSPACE "/workspace"
#define DEFAULT_EXPIRE_NS (NS_PER_S * 24 * 3600)

enum {
    REMOVE_TRIES = 100,
    REMOVE_PAUSE_US = 10000,
};

static int ask(const struct box_caller *caller, const char *name, const char *op, struct error *err)
{
    return box_call(&(struct box_call){ .caller = caller,
                                        .name = name,
                                        .body = json_pack("{ss}", "op", op),
                                        .only_if_running = strcmp(op, "stop") == 0 },
                    NULL, err);
}

/* The values of secrets are never stored: whoever starts the box must have them. */
static void keep_environment(json_t *facts, const struct policy *policy, char *const *caller)
{
    AUTO(strlist_free)
    struct strlist kept =
        environment_build(&(struct environment_spec){ .caller = caller, .asked = &policy->env });
    AUTO(buf_free) struct buf list = { 0 };

    for (size_t i = 0; i < kept.count; i++) {
        bool wanted = !span_starts(span_of(kept.items[i]), "TRACE");

        for (size_t s = 0; s < policy->secret_count; s++) {
            const char *value = environment_get(caller, policy->secrets[s].name);

            wanted &= !value || !*value || !strstr(kept.items[i], value);
        }
        if (wanted)
            buf_add(&list, kept.items[i], strlen(kept.items[i]) + 1);
    }
    json_set_list(facts, "environment", buf_span(&list));
}

static int keep_policy(json_t *facts, const struct box_spec *spec, struct error *err)
{
    struct policy policy = *spec->policy;
    AUTO(buf_free) struct buf text = { 0 };

    if (policy.isolation == ISOLATION_MICROVM)
        return error_fail(err, ENOTSUP, "a box cannot be a microVM");
    if (!spec->from) {
        AUTO(mem_drop)
        char *workspace = spec->empty_workspace ? mem_strdup(EMPTY_WORKSPACE)
                                                : realpath(policy.workspace ?: ".", NULL);

        if (!workspace)
            return error_set(err, errno, "open the workspace %s", policy.workspace ?: ".");
        json_set_bytes(facts, "workspace", span_of(workspace));
        json_object_set_new(facts, "empty_workspace", json_boolean(spec->empty_workspace));
        json_set_bytes(facts, "image", span_of(policy.image));
        json_object_set_new(facts, "user_root", json_boolean(policy.user_root));
    }
    policy.image = (char *)json_string_value(json_object_get(facts, "image"));
    policy.user_root = json_is_true(json_object_get(facts, "user_root"));
    policy_format(&policy, &text);
    json_set_bytes(facts, "policy", buf_span(&text));
    keep_environment(facts, &policy, spec->environment);
    return 0;
}

static json_t *first_facts(const struct box_caller *caller, const struct box_spec *spec,
                           const json_t *snapshot)
{
    json_t *facts = snapshot ? json_deep_copy(snapshot) : json_object();

    json_set_bytes(facts, "principal",
                   span_of(caller->principal ?: store_owner(caller->store)->name));
    json_set_bytes(facts, "from", span_of(spec->from));
    json_object_set_new(facts, "labels", json_deep_copy(spec->labels) ?: json_object());
    json_object_set_new(facts, "details", json_deep_copy(spec->details) ?: json_object());
    json_set_int(facts, "created_ns", clock_wall_ns());
    json_set_int(facts, "used_ns", clock_wall_ns());
    json_set_int(facts, "expire_ns", spec->expire_ns ?: DEFAULT_EXPIRE_NS);
    json_set_int(facts, "runs", 0);
    return facts;
}

static int copy_files(const struct box_folder *from, const struct box_folder *to, struct error *err)
{
    AUTO(fd_drop) int to_fd = folder_open_files(to);
    struct layer *layer = NULL;
    int rc = layer_open(folder_open_files(from), &layer, err);

    if (rc == 0)
        rc = layer_copy(layer, to_fd, err);
    layer_free(layer);
    return rc;
}

int box_create(const struct box_caller *caller, const char *name, const struct box_spec *spec,
               struct error *err)
{
    AUTO(folder_close) struct box_folder box = BOX_FOLDER_INIT, snapshot = BOX_FOLDER_INIT;
    AUTO(strlist_free) struct strlist others = { 0 };
    int rc = spec->from ? folder_open(caller, FOLDER_SNAPSHOT, spec->from, &snapshot, err) : 0;

    if (!spec->from && !spec->policy)
        return error_fail(err, EINVAL, "a box needs a policy or a snapshot");
    /* Opening a box that has expired removes it. */
    folder_list(caller, FOLDER_BOX, &others);
    for (size_t i = 0; i < others.count; i++) {
        AUTO(folder_close) struct box_folder other = BOX_FOLDER_INIT;

        folder_open(caller, FOLDER_BOX, others.items[i], &other, NULL);
    }
    if (rc == 0)
        rc = folder_draft(caller, FOLDER_BOX, name, first_facts(caller, spec, snapshot.facts), &box,
                          err);
    if (rc == 0 && spec->policy)
        rc = keep_policy(box.facts, spec, err);
    if (rc == 0 && spec->from)
        rc = copy_files(&snapshot, &box, err);
    if (rc < 0 || (rc = folder_publish(&box, err)) < 0)
        return rc;
    rc = box_resume(caller, name, err);
    if (rc < 0)
        box_remove(caller, name, NULL);
    /* That would say that the box or the snapshot is missing. */
    return rc == -ENOENT ? -EIO : rc;
}

int box_pause(const struct box_caller *caller, const char *name, struct error *err)
{
    return ask(caller, name, "pause", err);
}

int box_resume(const struct box_caller *caller, const char *name, struct error *err)
{
    return ask(caller, name, "resume", err);
}

int box_stop(const struct box_caller *caller, const char *name, struct error *err)
{
    return ask(caller, name, "stop", err);
}

int box_snapshot(const struct box_caller *caller, const char *name, const char *snapshot,
                 struct error *err)
{
    json_t *body = json_pack("{ss}", "op", "snapshot");

    json_set_bytes(body, "snapshot", span_of(snapshot));
    return box_call(&(struct box_call){ .caller = caller, .name = name, .body = body }, NULL, err);
}

static int remove_folder(const struct box_caller *caller, enum folder_kind kind, const char *name,
                         struct error *err)
{
    AUTO(folder_close) struct box_folder folder = BOX_FOLDER_INIT;
    int rc = folder_open(caller, kind, name, &folder, err);

    if (rc < 0 && rc != -EBADMSG)
        return rc;
    for (int tries = 0; tries < REMOVE_TRIES; tries++) {
        AUTO(fd_drop) int lock_fd = folder_lock(&folder);

        if (lock_fd >= 0 || lock_fd == -ENOENT)
            return lock_fd < 0 ? 0 : folder_remove(&folder, err);
        if (kind == FOLDER_BOX && (rc = box_stop(caller, name, err)) == -EACCES)
            return rc;
        if (tries)
            usleep(REMOVE_PAUSE_US);
    }
    return error_fail(err, EBUSY, "%s is in use", name);
}

int box_remove(const struct box_caller *caller, const char *name, struct error *err)
{
    return remove_folder(caller, FOLDER_BOX, name, err);
}

int box_remove_snapshot(const struct box_caller *caller, const char *snapshot, struct error *err)
{
    return remove_folder(caller, FOLDER_SNAPSHOT, snapshot, err);
}

static void set_time(json_t *object, const char *key, int64_t ns)
{
    json_object_set_new(object, key,
                        ns == INT64_MAX ? json_null() : json_string(format_time(ns).text));
}

static int describe(const struct box_caller *caller, enum folder_kind kind, const char *name,
                    json_t **out, struct error *err)
{
    static const char *const shown[] = { "principal", "workspace", "empty_workspace", "from",
                                         "labels",    "details",   "policy",          "runs",
                                         "bytes",     "last" };
    AUTO(folder_close) struct box_folder f = BOX_FOLDER_INIT;
    int rc = folder_open(caller, kind, name, &f, err);

    if (rc < 0 && rc != -EBADMSG)
        return rc;
    AUTO(fd_drop) int keeper_fd = folder_socket(&f, false);
    const char *state = rc < 0                                             ? "damaged"
                        : kind == FOLDER_SNAPSHOT                          ? "snapshot"
                        : keeper_fd < 0                                    ? "stopped"
                        : json_is_true(json_object_get(f.facts, "paused")) ? "paused"
                                                                           : "running";

    *out = json_pack("{ssss}", "name", name, "state", state);
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        json_object_set(*out, shown[i], json_object_get(f.facts, shown[i]) ?: json_null());
    set_time(*out, "created", folder_number(&f, "created_ns"));
    set_time(*out, "used", folder_number(&f, "used_ns"));
    set_time(*out, "expires", folder_expiry_ns(&f));
    return 0;
}

int box_describe(const struct box_caller *caller, const char *name, json_t **out, struct error *err)
{
    return describe(caller, FOLDER_BOX, name, out, err);
}

static int list(const struct box_caller *caller, enum folder_kind kind, json_t **out,
                struct error *err)
{
    AUTO(strlist_free) struct strlist names = { 0 };
    AUTO(json_drop) json_t *all = json_array();

    folder_list(caller, kind, &names);
    for (size_t i = 0; i < names.count; i++) {
        json_t *one = NULL;
        int rc = describe(caller, kind, names.items[i], &one, err);

        if (rc == 0)
            json_array_append_new(all, one);
        else if (rc != -ENOENT && rc != -EINVAL)
            return rc;
    }
    *out = TAKE(all);
    return 0;
}

int box_list(const struct box_caller *caller, json_t **out, struct error *err)
{
    return list(caller, FOLDER_BOX, out, err);
}

int box_list_snapshots(const struct box_caller *caller, json_t **out, struct error *err)
{
    return list(caller, FOLDER_SNAPSHOT, out, err);
}
