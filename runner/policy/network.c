/* Network rules as text, in and out. The decisions are in network_decide.c. */
#include "runner/policy/network.h"

#include <ctype.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "base/spell.h"
#include "runner/policy/values.h"

#define SEPARATORS ", \t\r\n"

const char *const network_keys[] = { "allow", "deny", "private", "ca", "proxy", NULL };
const char *const network_host_keys[] = { "allow", "deny", "bodies", "tls", NULL };

/* All that the gateway's parser reads. */
static const char *const known_methods[] = {
    "GET",    "HEAD",     "POST",      "PUT",    "PATCH",      "DELETE",    "OPTIONS", "TRACE",
    "COPY",   "LOCK",     "MKCOL",     "MOVE",   "PROPFIND",   "PROPPATCH", "SEARCH",  "UNLOCK",
    "BIND",   "REBIND",   "UNBIND",    "ACL",    "MKACTIVITY", "CHECKOUT",  "MERGE",   "REPORT",
    "NOTIFY", "M-SEARCH", "SUBSCRIBE", "SOURCE", "MKCALENDAR", "PURGE",     "LINK",    "UNLINK",
};

struct network_rules *network_rules_new(void)
{
    return mem_alloc(sizeof(struct network_rules));
}

static void request_rule_free(struct request_rule *rule)
{
    strlist_free(&rule->methods);
    free(rule->path);
}

void network_rules_free(struct network_rules *r)
{
    if (!r)
        return;
    for (size_t i = 0; i < r->host_count; i++) {
        for (size_t j = 0; j < r->hosts[i].request_count; j++)
            request_rule_free(&r->hosts[i].requests[j]);
        free(r->hosts[i].requests);
    }
    free(r->hosts);
    free(r->allow);
    free(r->deny);
    free(r->private_ranges);
    strlist_free(&r->ca_files);
    free(r->proxy);
    free(r);
}

static int add_patterns(struct host_pattern **list, size_t *count, const char *value,
                        struct error *err)
{
    AUTO(mem_drop) char *copy = mem_strdup(value);
    char *rest = NULL;
    char *word = strtok_r(copy, SEPARATORS, &rest);

    if (!word)
        return error_fail(err, EINVAL, "a host name, address or range is missing");
    for (; word; word = strtok_r(NULL, SEPARATORS, &rest)) {
        struct host_pattern pattern;
        int rc = host_pattern_parse(word, &pattern, err);
        size_t i = 0;

        if (rc < 0)
            return rc;
        while (i < *count && !host_pattern_equal(&(*list)[i], &pattern))
            i++;
        if (i == *count)
            *ARRAY_PUSH(*list, *count) = pattern;
    }
    return 0;
}

static int add_private_ranges(struct network_rules *r, const char *value, struct error *err)
{
    int rc = add_patterns(&r->private_ranges, &r->private_count, value, err);

    for (size_t i = 0; rc == 0 && i < r->private_count; i++)
        if (r->private_ranges[i].kind != PATTERN_RANGE)
            return error_fail(err, EINVAL, "private takes addresses and ranges, not '%s'", value);
    return rc;
}

static int set_proxy(struct network_rules *r, const char *value, struct error *err)
{
    struct span authority = span_of(value);
    struct span scheme;
    char host[HOST_SIZE];
    uint16_t port;

    free(TAKE(r->proxy));
    if (strcasecmp(value, "env") == 0)
        return 0;
    if (strcasecmp(value, "none") == 0) {
        r->proxy = mem_strdup("none");
        return 0;
    }
    if (strchr(value, '@')) {
        int rc = error_fail(err, EINVAL, "a proxy's password would be sealed into every tape");

        error_remedy(err, "put the URL in HTTPS_PROXY, and write proxy = env");
        return rc;
    }
    if (span_ends(authority, "/"))
        authority.len--;
    if (!span_take(&authority, strlen("http://"), &scheme) || !span_is(scheme, "http://") ||
        !host_parse_authority(authority, host, &port))
        return error_fail(err, EINVAL, "proxy is env, none or http://HOST:PORT, not '%s'", value);
    r->proxy = mem_strdup(value);
    return 0;
}

static int set_network_key(struct network_rules *r, const char *key, const char *value,
                           struct error *err)
{
    if (strcasecmp(key, "allow") == 0)
        return add_patterns(&r->allow, &r->allow_count, value, err);
    if (strcasecmp(key, "deny") == 0)
        return add_patterns(&r->deny, &r->deny_count, value, err);
    if (strcasecmp(key, "private") == 0)
        return add_private_ranges(r, value, err);
    if (strcasecmp(key, "proxy") == 0)
        return set_proxy(r, value, err);
    if (strcasecmp(key, "ca") != 0)
        return error_fail(err, ENOENT, "unknown key '%s'", key);
    if (!value[0])
        return error_fail(err, EINVAL, "ca needs the path of a PEM file");
    if (!strlist_has(&r->ca_files, value))
        strlist_add(&r->ca_files, value);
    return 0;
}

static int add_method(struct request_rule *rule, char *word, struct error *err)
{
    struct spelling spelling = { .typed = word };

    for (char *c = word; *c; c++)
        *c = (char)toupper((unsigned char)*c);
    for (size_t i = 0; i < COUNT_OF(known_methods); i++) {
        if (strcmp(word, known_methods[i]) == 0) {
            if (!strlist_has(&rule->methods, word))
                strlist_add(&rule->methods, word);
            return 0;
        }
        spelling_offer(&spelling, known_methods[i]);
    }
    int rc = error_fail(err, EINVAL, "'%s' is neither an HTTP method nor a path", word);

    if (spelling.best)
        error_remedy(err, "did you mean %s?", spelling.best);
    else
        error_remedy(err, "write methods, then a path that starts with a slash");
    return rc;
}

static int parse_request_rule(const char *value, struct request_rule *rule, struct error *err)
{
    const char *path = value + strcspn(value, "/");
    size_t path_len = strcspn(path, " \t\r\n");
    AUTO(mem_drop) char *methods = mem_dup(value, (size_t)(path - value));
    char *rest = NULL;
    bool any_method = false;

    for (char *word = strtok_r(methods, SEPARATORS, &rest); word;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        int rc = 0;

        if (strcmp(word, "*") == 0)
            any_method = true;
        else
            rc = add_method(rule, word, err);
        if (rc < 0)
            return rc;
    }
    if (!any_method && rule->methods.count == 0 && path_len == 0)
        return error_fail(err, EINVAL, "a method or a path is missing");
    if (path[path_len + strspn(path + path_len, " \t\r\n")])
        return error_fail(err, EINVAL, "'%s' is more than one path: give each a line", path);
    if (strpbrk(path, "?#"))
        return error_fail(err, EINVAL, "'%s' has a query, and rules see only the path", path);
    if (any_method)
        strlist_free(&rule->methods);
    if (path_len)
        rule->path = mem_dup(path, path_len);
    return 0;
}

static int add_request_rule(struct host_rules *host, bool allow, const char *value,
                            struct error *err)
{
    struct request_rule rule = { .allow = allow };
    int rc = parse_request_rule(value, &rule, err);

    if (rc < 0) {
        request_rule_free(&rule);
        return rc;
    }
    *ARRAY_PUSH(host->requests, host->request_count) = rule;
    return 0;
}

static int set_choice(const char *key, const char *value, const char *off, const char *on,
                      bool *out, struct error *err)
{
    if (strcasecmp(value, off) != 0 && strcasecmp(value, on) != 0)
        return error_fail(err, EINVAL, "%s is %s or %s, not '%s'", key, off, on, value);
    *out = strcasecmp(value, on) == 0;
    return 0;
}

static int set_host_key(struct host_rules *host, const char *key, const char *value,
                        struct error *err)
{
    if (strcasecmp(key, "allow") == 0 || strcasecmp(key, "deny") == 0)
        return add_request_rule(host, strcasecmp(key, "allow") == 0, value, err);
    if (strcasecmp(key, "bodies") == 0)
        return set_choice("bodies", value, "keep", "hash", &host->hash_bodies, err);
    if (strcasecmp(key, "tls") == 0)
        return set_choice("tls", value, "inspect", "passthrough", &host->passthrough, err);
    return error_fail(err, ENOENT, "unknown key '%s'", key);
}

int network_rules_set(struct network_rules *r, const char *host, const char *key, const char *value,
                      struct error *err)
{
    struct host_pattern pattern;
    size_t i = 0;

    if (!host)
        return set_network_key(r, key, value, err);
    int rc = host_pattern_parse(host, &pattern, err);

    if (rc < 0)
        return rc;
    while (i < r->host_count && !host_pattern_equal(&r->hosts[i].pattern, &pattern))
        i++;
    if (i == r->host_count)
        ARRAY_PUSH(r->hosts, r->host_count)->pattern = pattern;
    rc = set_host_key(&r->hosts[i], key, value, err);
    if (rc == 0 && r->hosts[i].passthrough && r->hosts[i].request_count)
        return error_fail(err, EINVAL, "requests to %s cannot be checked while tls = passthrough",
                          host);
    return rc;
}

void request_rule_format(const struct request_rule *rule, struct buf *out)
{
    for (size_t i = 0; i < rule->methods.count; i++)
        buf_printf(out, i ? " %s" : "%s", rule->methods.items[i]);
    if (rule->methods.count == 0)
        buf_add_char(out, '*');
    if (rule->path)
        buf_printf(out, " %s", rule->path);
}

static void format_patterns(const char *key, const struct host_pattern *list, size_t count,
                            struct buf *out)
{
    for (size_t i = 0; i < count; i++) {
        buf_printf(out, "%s = ", key);
        host_pattern_format(&list[i], out);
        buf_add_char(out, '\n');
    }
}

static void format_host(const struct host_rules *host, struct buf *out)
{
    if (!host->request_count && !host->hash_bodies && !host->passthrough)
        return;
    buf_add_text(out, "\n[host ");
    host_pattern_format(&host->pattern, out);
    buf_add_text(out, "]\n");
    for (size_t i = 0; i < host->request_count; i++) {
        buf_add_text(out, host->requests[i].allow ? "allow = " : "deny = ");
        request_rule_format(&host->requests[i], out);
        buf_add_char(out, '\n');
    }
    if (host->hash_bodies)
        buf_add_text(out, "bodies = hash\n");
    if (host->passthrough)
        buf_add_text(out, "tls = passthrough\n");
}

void network_rules_format(const struct network_rules *r, struct buf *out)
{
    if (r->allow_count || r->deny_count || r->private_count || r->ca_files.count || r->proxy)
        buf_add_text(out, "\n[network]\n");
    format_patterns("allow", r->allow, r->allow_count, out);
    format_patterns("deny", r->deny, r->deny_count, out);
    format_patterns("private", r->private_ranges, r->private_count, out);
    for (size_t i = 0; i < r->ca_files.count; i++) {
        buf_add_text(out, "ca = ");
        value_quote(r->ca_files.items[i], out);
        buf_add_char(out, '\n');
    }
    if (r->proxy)
        buf_printf(out, "proxy = %s\n", r->proxy);
    for (size_t i = 0; i < r->host_count; i++)
        format_host(&r->hosts[i], out);
}
