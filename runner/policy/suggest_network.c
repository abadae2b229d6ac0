/* Gathers hosts and requests from events, which are untrusted: each passes the rules' own parser.
 */
#include "runner/policy/suggest_network.h"

#include "base/cleanup.h"
#include "base/mem.h"
#include "store/mask.h"

enum {
    MAX_PATHS = 20, /* of one method and host; more become one pattern */
    HTTPS_PORT = 443,
};

struct method_use {
    struct strlist paths; /* one more than MAX_PATHS at most */
    struct buf prefix;    /* that all of them share */
};

struct endpoint {
    char host[HOST_SIZE];
    uint16_t port;
    bool opaque;        /* it carried something other than HTTP */
    struct map methods; /* of struct method_use */
};

static void add_to_set(struct map *set, struct span key)
{
    map_put(set, key, set);
}

static struct endpoint *endpoint_of(struct traffic *t, const struct event *e)
{
    struct span name = event_bytes(e, FIELD_HOST);
    struct endpoint seen = { .port = (uint16_t)event_int(e, FIELD_PORT) };
    AUTO(buf_free) struct buf key = { 0 };

    if (!seen.port || !host_normalise(name.len ? name : event_bytes(e, FIELD_ADDRESS), seen.host))
        return NULL;
    host_format_authority(seen.host, seen.port, &key);
    if (!map_get(&t->endpoints, buf_span(&key)))
        map_put(&t->endpoints, buf_span(&key), mem_dup(&seen, sizeof(seen)));
    return map_get(&t->endpoints, buf_span(&key));
}

static void add_private_peer(struct traffic *t, const struct event *e, const struct endpoint *to)
{
    AUTO(buf_free) struct buf peer = { 0 };
    char address[HOST_SIZE];
    struct ip ip;

    if (!host_normalise(event_bytes(e, FIELD_ADDRESS), address) || !strcmp(address, to->host) ||
        !ip_parse(address, &ip) || !ip_is_private(&ip))
        return;
    host_format_authority(address, to->port, &peer);
    add_to_set(&t->private_peers, buf_span(&peer));
}

/* The URL's path as a glob. From a secret, or a character that rules cannot hold, on it is `*`. */
static char *path_glob(struct span url)
{
    AUTO(mem_drop) char *text = mem_dup(url.data, url.len);
    char *scheme_end = text[0] == '/' ? NULL : strstr(text, "://");
    char *path = scheme_end ? scheme_end + 3 + strcspn(scheme_end + 3, "/?#") : text;
    size_t len = 0;

    path[strcspn(path, "?#")] = '\0';
    if (path[0] != '/')
        return mem_strdup(path[0] ? "/*" : "/");
    mask_bytes(path, strlen(path));
    while (path[len] > ' ' && path[len] < 0x7f && path[len] != '*' &&
           strncmp(path + len, "REDA", 4) != 0)
        len++;
    return mem_printf("%.*s%s", (int)len, path, path[len] ? "*" : "");
}

static void add_request(struct endpoint *to, const struct event *e)
{
    struct span method = event_bytes(e, FIELD_METHOD);
    AUTO(mem_drop) char *path = path_glob(event_bytes(e, FIELD_URL));
    struct method_use *use = map_get(&to->methods, method);
    size_t shared = 0;

    if (!use) {
        use = mem_alloc(sizeof(*use));
        map_put(&to->methods, method, use);
        buf_add_text(&use->prefix, path);
    }
    while (shared < use->prefix.len && use->prefix.data[shared] == path[shared])
        shared++;
    buf_resize(&use->prefix, shared);
    if (use->paths.count <= MAX_PATHS && !strlist_has(&use->paths, path))
        strlist_add(&use->paths, path);
}

static void add_denial(struct traffic *t, const struct event *e)
{
    AUTO(buf_free) struct buf flag = { 0 };

    if (!network_allow_flag(e, &flag))
        return;
    const char *host = flag.data + strcspn(flag.data, " ");

    host += strspn(host, " '");
    add_to_set(&t->denied, span_from(host, strcspn(host, "'")));
}

void traffic_add(struct traffic *t, const struct event *e)
{
    int64_t connection = event_int(e, FIELD_CONNECTION);
    struct endpoint *to;

    if (!span_is(event_bytes(e, FIELD_VERDICT), "allowed")) {
        add_denial(t, e);
        return;
    }
    if (e->kind == EV_NET_DNS)
        add_to_set(&t->names, event_bytes(e, FIELD_HOST));
    if (e->kind == EV_NET_DNS || !(to = endpoint_of(t, e)))
        return;
    add_private_peer(t, e, to);
    if (e->kind == EV_NET_HTTP) {
        add_to_set(&t->http, MAP_KEY(connection));
        add_request(to, e);
    } else if (e->kind == EV_NET_CLOSE) {
        bool received = event_int(e, FIELD_BYTES_RECEIVED) > 0;
        uint64_t sent = event_int(e, FIELD_BYTES_SENT);

        t->sent_bytes += sent;
        to->opaque |= !map_remove(&t->http, MAP_KEY(connection)) && (sent || received);
    }
}

static void method_use_free(void *value)
{
    struct method_use *use = value;

    strlist_free(&use->paths);
    buf_free(&use->prefix);
    free(use);
}

static void endpoint_free(void *value)
{
    struct endpoint *to = value;

    map_clear(&to->methods, method_use_free);
    free(to);
}

void traffic_free(struct traffic *t)
{
    map_clear(&t->endpoints, endpoint_free);
    map_clear(&t->http, NULL);
    map_clear(&t->names, NULL);
    map_clear(&t->private_peers, NULL);
    map_clear(&t->denied, NULL);
}

static void set_pattern(struct network_rules *r, const char *key,
                        const struct host_pattern *pattern)
{
    AUTO(buf_free) struct buf text = { 0 };

    host_pattern_format(pattern, &text);
    network_rules_set(r, NULL, key, text.data, NULL);
}

/* Copies the allow or the deny rules that cover this endpoint; says whether there were any. */
static bool copy_request_rules(struct network_rules *r, const char *name, const struct endpoint *to,
                               const struct network_rules *old, bool allow)
{
    bool copied = false;

    for (size_t h = 0; h < old->host_count; h++) {
        const struct host_rules *host = &old->hosts[h];

        for (size_t i = 0; i < host->request_count; i++) {
            AUTO(buf_free) struct buf text = { 0 };

            if (host->requests[i].allow != allow ||
                !host_pattern_matches(&host->pattern, to->host, to->port))
                continue;
            request_rule_format(&host->requests[i], &text);
            network_rules_set(r, name, allow ? "allow" : "deny", text.data, NULL);
            copied = true;
        }
    }
    return copied;
}

/* Whether a rule can name this path: one that servers read in different ways matches none. */
static bool is_expressible(const char *path)
{
    struct network_rules *r = network_rules_new();
    bool works = network_rules_set(r, "any.test", "allow", path, NULL) == 0 &&
                 network_decide_request(r, "any.test", 1, "GET", span_of(path)).allowed;

    network_rules_free(r);
    return works;
}

/* Adds the rules for one method; false if they cover more than was asked for. */
static bool list_method(const char *method, const struct method_use *use, struct strlist *rules)
{
    bool exact = use->paths.count <= MAX_PATHS;

    for (size_t i = 0; i < use->paths.count; i++) {
        if (!is_expressible(use->paths.items[i])) {
            strlist_add(rules, method);
            return false;
        }
    }
    if (!exact) {
        int folder_len = (int)(strrchr(use->prefix.data, '/') + 1 - use->prefix.data);
        AUTO(mem_drop) char *rule = mem_printf("%s %.*s*", method, folder_len, use->prefix.data);

        strlist_add(rules, rule);
        return false;
    }
    for (size_t i = 0; i < use->paths.count; i++) {
        AUTO(mem_drop) char *rule = mem_printf("%s %s", method, use->paths.items[i]);

        strlist_add(rules, rule);
        exact &= !strchr(rule, '*');
    }
    return exact;
}

static void allow_endpoint(struct network_rules *r, const char *name, const struct endpoint *to,
                           const struct network_rules *old)
{
    struct host_treatment treatment = network_treatment(old, to->host, to->port);
    AUTO(strlist_free) struct strlist rules = { 0 };
    bool exact = !to->opaque && !treatment.passthrough && map_count(&to->methods);

    for (struct map_iter it = { 0 }; map_next(&to->methods, &it);)
        if (!to->opaque && !treatment.passthrough)
            exact &= list_method(it.key.data, it.value, &rules);
    /* A pattern of ours could be wider than the old rules, so those stay instead. */
    if (exact || !copy_request_rules(r, name, to, old, true)) {
        for (size_t i = 0; i < rules.count; i++)
            network_rules_set(r, name, "allow", rules.items[i], NULL);
        if (rules.count == 0)
            network_rules_set(r, NULL, "allow", name, NULL);
    }
    if (!exact)
        copy_request_rules(r, name, to, old, false);
    if (treatment.hash_bodies)
        network_rules_set(r, name, "bodies", "hash", NULL);
    if (treatment.passthrough)
        network_rules_set(r, name, "tls", "passthrough", NULL);
}

/* A name that was only looked up needs some port: one that the old rules had. */
static void allow_lookup(struct network_rules *r, struct span name, const struct network_rules *old)
{
    struct endpoint to = { .port = HTTPS_PORT };
    const struct host_pattern *grant;
    AUTO(buf_free) struct buf authority = { 0 };

    if (!host_normalise(name, to.host) || network_decide_host(r, to.host, 0).allowed)
        return;
    for (size_t cursor = 0; (grant = network_rules_next_grant(old, &cursor));)
        if (!network_decide_host(old, to.host, to.port).allowed && grant->first_port &&
            host_pattern_matches(grant, to.host, 0))
            to.port = grant->first_port;
    host_format_authority(to.host, to.port, &authority);
    if (network_decide_host(old, to.host, 0).allowed)
        allow_endpoint(r, authority.data, &to, old);
}

struct network_rules *traffic_rules(const struct traffic *t, const struct network_rules *old)
{
    struct network_rules *r = network_rules_new();

    for (struct map_iter it = { 0 }; map_next(&t->endpoints, &it);)
        allow_endpoint(r, it.key.data, it.value, old);
    for (struct map_iter it = { 0 }; map_next(&t->names, &it);)
        allow_lookup(r, it.key, old);
    for (struct map_iter it = { 0 }; map_next(&t->private_peers, &it);)
        network_rules_set(r, NULL, "private", it.key.data, NULL);
    for (size_t i = 0; i < old->deny_count; i++)
        set_pattern(r, "deny", &old->deny[i]);
    for (size_t i = 0; i < old->ca_files.count; i++)
        network_rules_set(r, NULL, "ca", old->ca_files.items[i], NULL);
    if (old->proxy)
        network_rules_set(r, NULL, "proxy", old->proxy, NULL);
    return r;
}
