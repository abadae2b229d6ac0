/*
 * An order is its facts, JSON, a NUL, and for a replay the recorded inputs. Only the guest reads
 * one, and it trusts the host.
 */
#include "runner/microvm/order.h"

#include "base/mem.h"
#include "recorder/answers.h"
#include "runner/policy/network.h"
#include "store/json.h"

static void set_words(json_t *object, const char *key, char *const *words)
{
    AUTO(buf_free) struct buf items = { 0 };

    for (; words && *words; words++)
        buf_add(&items, *words, strlen(*words) + 1);
    json_set_list(object, key, buf_span(&items));
}

/* What is hidden is absent from the share. Secrets, and the way upstream, are the host's affair. */
static void set_policy(json_t *object, const struct policy *full, bool apart)
{
    struct policy policy = *full;
    struct network_rules network = *full->network;
    AUTO(buf_free) struct buf text = { 0 };

    network.proxy = NULL;
    network.ca_files = policy.env = (struct strlist){ 0 };
    if (!apart)
        policy.hide = (struct strlist){ 0 };
    policy.network = &network;
    policy.secret_count = 0;
    policy.kernel = policy.image = NULL;
    /* The guest's own defaults would follow from its size. */
    for (int kind = 0; kind < LIMIT_KINDS; kind++)
        policy.limits[kind].asked = true;
    policy_format(&policy, &text);
    json_set_bytes(object, "policy", buf_span(&text));
}

void order_format(const struct backend_job *job, const struct order_facts *facts, struct buf *out)
{
    AUTO(json_drop) json_t *object = json_object();
    json_t *files = json_array();

    buf_add(out, facts, sizeof(*facts));
    set_policy(object, job->policy, facts->apart);
    set_words(object, "argv", job->argv);
    set_words(object, "envp", job->envp);
    json_set_bytes(object, "workspace", span_of(job->workspace));
    json_set_bytes(object, "cwd", span_of(job->cwd));
    json_set_bytes(object, "owner", span_of(job->owner->name));
    json_set_bytes(object, "home", span_of(job->owner->home));
    json_set_bytes(object, "user", span_of(job->root.user_name));
    for (size_t i = 0; i < job->file_count; i++) {
        json_t *file = json_object();

        json_set_bytes(file, "path", span_of(job->files[i].path));
        json_set_bytes(file, "content", job->files[i].content);
        json_array_append_new(files, file);
    }
    json_object_set_new(object, "files", files);
    if (job->root.read_only)
        set_words(object, "read_only", job->root.read_only->items);
    if (job->answers)
        set_words(object, "exempt", answers_exempted(job->answers)->items);
    json_write(out, object, false);
    buf_add_char(out, '\0');
    if (job->answers)
        buf_add_span(out, answers_log(job->answers));
}

static char *get_text(struct order *o, const json_t *object, const char *key)
{
    AUTO(buf_free) struct buf text = { 0 };

    if (!json_get_bytes(object, key, &text))
        return NULL;
    strlist_add(&o->texts, buf_text(&text));
    return o->texts.items[o->texts.count - 1];
}

static char *const *get_words(const json_t *object, const char *key, struct strlist *out)
{
    static char *const none[] = { NULL };
    AUTO(buf_free) struct buf items = { 0 };

    json_get_list(object, key, &items);
    for (size_t at = 0; at < items.len; at += strlen(items.data + at) + 1)
        strlist_add(out, items.data + at);
    return out->items ? out->items : none;
}

static int get_answers(struct order *o, const json_t *object, struct span log, struct error *err)
{
    AUTO(strlist_free) struct strlist exempt = { 0 };

    if (!json_object_get(object, "exempt"))
        return 0;
    o->job.answers = answers_new();
    for (char *const *name = get_words(object, "exempt", &exempt); *name; name++)
        answers_exempt(o->job.answers, span_of(*name));
    return answers_add(o->job.answers, log, err);
}

int order_parse(struct span text, struct order *out, struct error *err)
{
    struct span log = text;
    bool whole = span_read(&log, &out->facts, sizeof(out->facts)) && span_split(&log, '\0', &text);
    AUTO(json_drop) json_t *object = whole ? json_loadb(text.data, text.len, 0, NULL) : NULL;
    const json_t *files = json_object_get(object, "files");

    policy_init(&out->policy);
    if (!files)
        return error_fail(err, EBADMSG, "the host's order is malformed");
    out->owner = (struct store_owner){ .uid = out->facts.owner_uid,
                                       .gid = out->facts.owner_gid,
                                       .name = get_text(out, object, "owner"),
                                       .home = get_text(out, object, "home") };
    out->job = (struct backend_job){
        .policy = &out->policy,
        .owner = &out->owner,
        .workspace = get_text(out, object, "workspace"),
        .root = { .user_name = get_text(out, object, "user"),
                  .uid = out->facts.root_uid,
                  .gid = out->facts.root_gid },
        .cwd = get_text(out, object, "cwd"),
        .argv = get_words(object, "argv", &out->argv),
        .envp = get_words(object, "envp", &out->envp),
    };
    for (size_t i = 0; i < json_array_size(files); i++)
        *ARRAY_PUSH(out->files, out->job.file_count) =
            (struct sandbox_file){ get_text(out, json_array_get(files, i), "path"),
                                   span_of(get_text(out, json_array_get(files, i), "content")) };
    out->job.files = out->files;
    out->job.root.read_only = &out->read_only;
    get_words(object, "read_only", &out->read_only);
    int rc = get_answers(out, object, log, err);

    if (rc < 0)
        return rc;
    return policy_parse(&out->policy, span_of(get_text(out, object, "policy")), "policy", err);
}

void order_free(struct order *o)
{
    policy_free(&o->policy);
    strlist_free(&o->texts);
    strlist_free(&o->argv);
    strlist_free(&o->envp);
    strlist_free(&o->read_only);
    answers_free(o->job.answers);
    free(o->files);
}
