/* Reads proxy settings as curl does. No message quotes a URL, which may hold a password. */
#include "runner/gateway/proxy.h"

#include <http_parser.h>
#include <strings.h>

#include "base/base64.h"
#include "base/cleanup.h"
#include "base/mem.h"

static const char *variable(const char *upper, const char *lower)
{
    const char *value = getenv(lower);

    if (!value || !*value)
        value = getenv(upper);
    return value && *value ? value : NULL;
}

static struct span url_part(const char *url, const struct http_parser_url *parts, int field)
{
    if (!(parts->field_set & 1 << field))
        return span_of(NULL);
    return span_from(url + parts->field_data[field].off, parts->field_data[field].len);
}

static int parse_proxy(const char *source, const char *text, struct proxy *out, struct error *err)
{
    if (!text)
        return 0;
    AUTO(mem_drop) char *url = mem_printf(strstr(text, "://") ? "%s" : "http://%s", text);
    AUTO(buf_free) struct buf credentials = { 0 };
    struct http_parser_url parts = { 0 };

    if (strncasecmp(url, "http://", strlen("http://")) != 0 || strlen(url) > UINT16_MAX ||
        http_parser_parse_url(url, strlen(url), 0, &parts) != 0 ||
        !host_normalise(url_part(url, &parts, UF_HOST), out->host)) {
        int rc = error_fail(err, EINVAL, "%s is not http://[USER:PASSWORD@]HOST[:PORT]", source);

        error_remedy(err, "correct or unset it, or put proxy = none under [network] in a policy");
        return rc;
    }
    out->port = parts.port ? parts.port : 80;
    percent_decode(url_part(url, &parts, UF_USERINFO), &credentials);
    if (credentials.len) {
        if (!strchr(credentials.data, ':'))
            buf_add_char(&credentials, ':');
        buf_add_text(&out->headers, "Proxy-Authorization: Basic ");
        base64_encode(&out->headers, buf_span(&credentials));
        buf_add_text(&out->headers, "\r\n");
    }
    return 0;
}

/* A name stands for itself and all below it. What cannot be read is skipped, as elsewhere. */
static void parse_exemptions(struct proxies *p, const char *text)
{
    AUTO(mem_drop) char *copy = mem_strdup(text ? text : "");
    char *rest = NULL;

    for (char *word = strtok_r(copy, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest)) {
        struct host_pattern pattern;

        if (strcmp(word, "*") == 0)
            p->tunnel.host[0] = p->plain.host[0] = '\0';
        if (host_pattern_parse(word + strspn(word, "*."), &pattern, NULL) < 0)
            continue;
        *ARRAY_PUSH(p->exempt, p->exempt_count) = pattern;
        if (pattern.kind == PATTERN_NAME) {
            pattern.kind = PATTERN_SUFFIX;
            *ARRAY_PUSH(p->exempt, p->exempt_count) = pattern;
        }
    }
}

int proxies_load(struct proxies *p, const struct network_rules *rules, struct error *err)
{
    const char *given = rules->proxy;

    if (given && strcmp(given, "none") == 0)
        return 0;
    int rc = parse_proxy(given ? "proxy" : "HTTPS_PROXY",
                         given ? given : variable("HTTPS_PROXY", "https_proxy"), &p->tunnel, err);

    if (rc == 0)
        rc = parse_proxy(given ? "proxy" : "HTTP_PROXY",
                         given ? given : variable("HTTP_PROXY", "http_proxy"), &p->plain, err);
    parse_exemptions(p, variable("NO_PROXY", "no_proxy"));
    return rc;
}

void proxies_free(struct proxies *p)
{
    buf_free(&p->tunnel.headers);
    buf_free(&p->plain.headers);
    free(p->exempt);
}

const struct proxy *proxies_choose(const struct proxies *p, const char *host, uint16_t port)
{
    const struct proxy *proxy = port == 80 ? &p->plain : &p->tunnel;

    if (!proxy->host[0] || host_is_loopback(host))
        return NULL;
    for (size_t i = 0; i < p->exempt_count; i++)
        if (host_pattern_matches(&p->exempt[i], host, port))
            return NULL;
    return proxy;
}
