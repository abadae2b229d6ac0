/* After a watch that ends in order, the next goes on from there. After any other, all is listed. */
#include "broker/kubernetes/mirror.h"

#include <event2/http.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/mem.h"
#include "broker/log.h"

struct mirror {
    struct mirror_spec spec;
    char *path;
    struct map objects;
    char *version; /* NULL when a list is due */
    struct cluster_call *call;
    int64_t asked_ns;
    unsigned failures;
    bool watch_failed;
    char *complaint; /* the last that was logged */
};

static void ask(struct mirror *m);

static void release(void *object)
{
    json_decref(object);
}

static void put(struct mirror *m, json_t *object)
{
    struct span key = span_of(text_at(object, m->spec.key));
    json_t *node = json_pack("{ss}", "nodeName", text_at(object, "spec.nodeName"));

    /* The rest is large, and a spec holds a token. */
    json_object_set_new(object, "spec", node);
    json_object_del(object_at(object, "metadata"), "managedFields");
    json_decref(map_put(&m->objects, key, json_incref(object)));
    m->spec.on_change(m->spec.context, object, false);
}

static void set_version(struct mirror *m, const json_t *object)
{
    const char *version = text_at(object, "metadata.resourceVersion");

    free(m->version);
    m->version = *version ? evhttp_uriencode(version, -1, false) : NULL;
}

static void take_list(struct mirror *m, const json_t *list)
{
    struct map before = m->objects;
    json_t *object;
    size_t index;

    m->objects = (struct map){ 0 };
    set_version(m, list);
    json_array_foreach(json_object_get(list, "items"), index, object) put(m, object);
    for (struct map_iter it = { 0 }; map_next(&before, &it);)
        if (!map_get(&m->objects, it.key))
            m->spec.on_change(m->spec.context, it.value, true);
    map_clear(&before, release);
}

static bool on_line(void *mirror, json_t *line)
{
    struct mirror *m = mirror;
    struct span type = span_of(text_at(line, "type"));
    json_t *object = json_object_get(line, "object");

    /* An error has no version. Nearly always it is 410: ours is too old. */
    set_version(m, object);
    if (!m->version)
        return false;
    if (span_is(type, "DELETED")) {
        json_decref(map_remove(&m->objects, span_of(text_at(object, m->spec.key))));
        m->spec.on_change(m->spec.context, object, true);
    } else if (span_is(type, "ADDED") || span_is(type, "MODIFIED")) {
        put(m, object);
    }
    return true;
}

static void complain(struct mirror *m, const char *problem)
{
    if (!span_equal(span_of(problem), span_of(m->complaint))) {
        if (problem)
            log_line("error: follow the cluster's %s: %s", m->spec.what, problem);
        else
            log_line("following the cluster's %s again", m->spec.what);
    }
    free(m->complaint);
    m->complaint = problem ? mem_strdup(problem) : NULL;
}

static void on_listed(void *mirror, const struct cluster_reply *reply)
{
    struct mirror *m = mirror;

    if (reply->status == 200 && *text_at(reply->body, "metadata.resourceVersion")) {
        take_list(m, reply->body);
    } else {
        complain(m, reply->status == 200 ? "the reply is not a list" : reply->problem);
        m->failures++;
    }
    if (m->version && m->failures && !m->watch_failed)
        complain(m, NULL);
    ask(m);
}

static void on_watched(void *mirror, const struct cluster_reply *reply)
{
    struct mirror *m = mirror;
    bool lasted = clock_monotonic_ns() - m->asked_ns > NS_PER_S;

    m->watch_failed = reply->status != 200 && reply->status != 410;
    complain(m, m->watch_failed ? reply->problem : NULL);
    if (reply->status != 200)
        free(TAKE(m->version));
    m->failures = lasted && !m->watch_failed ? 0 : m->failures + 1;
    ask(m);
}

static void ask(struct mirror *m)
{
    AUTO(mem_drop)
    char *watch =
        mem_printf("%s&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion=%s",
                   m->path, CLUSTER_WATCH_S, m->version ?: "");
    const struct cluster_request to_list = { "GET", m->path, NULL, NULL, on_listed, m };
    const struct cluster_request to_watch = { "GET", watch, NULL, on_line, on_watched, m };
    int64_t delay_ms = cluster_backoff_ms(m->failures);

    m->asked_ns = clock_monotonic_ns() + delay_ms * NS_PER_MS;
    m->call = cluster_send(m->spec.client, m->version ? &to_watch : &to_list, delay_ms);
}

struct mirror *mirror_new(const struct mirror_spec *spec)
{
    struct mirror *m = mem_alloc(sizeof(*m));

    m->spec = *spec;
    m->path = mem_strdup(spec->path);
    ask(m);
    return m;
}

void mirror_free(struct mirror *m)
{
    if (!m)
        return;
    cluster_abandon(m->call);
    map_clear(&m->objects, release);
    free(m->path);
    free(m->version);
    free(m->complaint);
    free(m);
}

const struct map *mirror_objects(const struct mirror *m)
{
    return &m->objects;
}
