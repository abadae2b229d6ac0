/* Names go into the paths of requests, so each is held to the form that Kubernetes gives it. */
#include "broker/kubernetes/settings.h"

#include <fcntl.h>
#include <strings.h>

#include "base/address.h"
#include "base/io.h"
#include "base/mem.h"

#define ACCOUNT_FOLDER "/var/run/secrets/kubernetes.io/serviceaccount/"
#define SCHEME "https://"
#define LABEL_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

static int check_name(const char *key, const char *name, const char *letters, size_t max_len,
                      struct error *err)
{
    size_t len = name ? strlen(name) : 0;

    if (!name || (len && len <= max_len && !name[strspn(name, letters)] && !strchr("-.", name[0]) &&
                  !strchr("-.", name[len - 1])))
        return 0;
    return error_fail(err, EINVAL,
                      "%s: '%s' must have up to %zu lowercase letters, digits and inner hyphens",
                      key, name, max_len);
}

static int check_address(const char *key, const char *address, struct error *err)
{
    AUTO(mem_drop) char *host = NULL;
    uint16_t port;
    int rc = address_split(address, &host, &port, err);

    return rc < 0 ? error_wrap(err, rc, "%s", key) : 0;
}

static char *address_of_url(const char *url)
{
    struct span rest = span_of(url + strlen(SCHEME));

    rest.len -= span_ends(rest, "/");
    bool has_port = memchr(rest.data, ':', rest.len) && !span_ends(rest, "]");

    return mem_printf("%.*s%s", SPAN_ARG(rest), has_port ? "" : ":443");
}

static int check_api(const char *url, struct error *err)
{
    bool secure = strncasecmp(url, SCHEME, strlen(SCHEME)) == 0;
    AUTO(mem_drop) char *address = secure ? address_of_url(url) : NULL;

    if (!secure || check_address("api", address, NULL) < 0)
        return error_fail(err, EINVAL, "api: write " SCHEME "HOST:PORT, without a path");
    return 0;
}

static int spell_pull_policy(char **typed, struct error *err)
{
    static const char *const policies[] = { "IfNotPresent", "Always", "Never" };

    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        if (strcasecmp(*typed, policies[i]) == 0) {
            memcpy(*typed, policies[i], strlen(policies[i]));
            return 0;
        }
    }
    return error_fail(err, EINVAL, "image-pull-policy: '%s' is not IfNotPresent, Always or Never",
                      *typed);
}

int kubernetes_settings_check(struct kubernetes_settings *s, struct error *err)
{
    if (!s->image || !s->worker_address) {
        error_format(err, 0, "the launcher kubernetes needs `%s` under [kubernetes]",
                     s->image ? "worker-address" : "image");
        error_remedy(err, s->image ? "It is the HOST:PORT at which pods reach `worker-listen`."
                                   : "It names an image that has this version of sandtape.");
        return -EINVAL;
    }
    if (strpbrk(s->image, " \t"))
        return error_fail(err, EINVAL, "image: '%s' has a space in it", s->image);
    return check_address("worker-address", s->worker_address, err)
        ?: check_address("worker-listen", s->worker_listen, err)
        ?: check_name("namespace", s->namespace, LABEL_LETTERS, 63, err)
        ?: check_name("runtime-class", s->runtime_class, LABEL_LETTERS ".", 253, err)
        ?: spell_pull_policy(&s->pull_policy, err)
        ?: (s->api ? check_api(s->api, err) : 0);
}

static int outside_cluster(const char *key, struct error *err)
{
    error_format(err, 0, "the broker is not in a pod with a service account, and `%s` is not set",
                 key);
    error_remedy(err, "Set api, api-ca, api-token and namespace under [kubernetes].");
    return -EINVAL;
}

static int find_namespace(const struct kubernetes_settings *s, char **out, struct error *err)
{
    AUTO(buf_free) struct buf text = { 0 };

    if (s->namespace)
        buf_add_text(&text, s->namespace);
    else if (io_read_file(AT_FDCWD, ACCOUNT_FOLDER "namespace", 256, &text) < 0)
        return outside_cluster("namespace", err);
    *out = mem_dup(buf_text(&text), strcspn(buf_text(&text), "\r\n"));
    return check_name("namespace", *out, LABEL_LETTERS, 63, err);
}

int cluster_access_find(const struct kubernetes_settings *s, struct cluster_access *out,
                        struct error *err)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST"), *port = getenv("KUBERNETES_SERVICE_PORT");

    if (!s->api && (!host || !port))
        return outside_cluster("api", err);
    out->address = s->api ? address_of_url(s->api)
                          : mem_printf(strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
    out->ca_file = s->api_ca ?: ACCOUNT_FOLDER "ca.crt";
    out->token_file = s->api_token ?: ACCOUNT_FOLDER "token";
    return find_namespace(s, &out->namespace, err);
}

void cluster_access_free(struct cluster_access *a)
{
    free(a->address);
    free(a->namespace);
}
