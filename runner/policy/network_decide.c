/* What the network rules say of one look-up, connection or request. All input is the job's. */
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "runner/policy/network.h"
#include "store/event.h"

static bool grants(const struct host_rules *host)
{
    for (size_t i = 0; i < host->request_count; i++)
        if (host->requests[i].allow)
            return true;
    return false;
}

const struct host_pattern *network_rules_next_grant(const struct network_rules *r, size_t *cursor)
{
    if (*cursor < r->allow_count)
        return &r->allow[(*cursor)++];
    while (*cursor < r->allow_count + r->host_count) {
        const struct host_rules *host = &r->hosts[(*cursor)++ - r->allow_count];

        if (grants(host))
            return &host->pattern;
    }
    return NULL;
}

bool network_rules_offline(const struct network_rules *r)
{
    size_t cursor = 0;

    return !network_rules_next_grant(r, &cursor);
}

static PRINTF_LIKE(2, 3) struct network_decision decide(bool allowed, const char *fmt, ...)
{
    struct network_decision decision = { .allowed = allowed };
    va_list args;

    va_start(args, fmt);
    vsnprintf(decision.rule, sizeof(decision.rule), fmt, args);
    va_end(args);
    return decision;
}

static struct network_decision by_pattern(bool allowed, const struct host_pattern *pattern)
{
    AUTO(buf_free) struct buf text = { 0 };

    host_pattern_format(pattern, &text);
    return decide(allowed, "%s %s", allowed ? "allow" : "deny", buf_text(&text));
}

/* A rule that denies some ports leaves the look-up of the name alone. */
static const struct host_pattern *find_denial(const struct network_rules *r, const char *host,
                                              uint16_t port)
{
    for (size_t i = 0; i < r->deny_count; i++)
        if ((port || !r->deny[i].first_port) && host_pattern_matches(&r->deny[i], host, port))
            return &r->deny[i];
    return NULL;
}

struct network_decision network_decide_host(const struct network_rules *r, const char *host,
                                            uint16_t port)
{
    const struct host_pattern *pattern = find_denial(r, host, port);
    size_t cursor = 0;

    if (pattern)
        return by_pattern(false, pattern);
    while ((pattern = network_rules_next_grant(r, &cursor)))
        if (host_pattern_matches(pattern, host, port))
            return by_pattern(true, pattern);
    return decide(false, NETWORK_RULE_DEFAULT);
}

struct network_decision network_decide_answer(const struct network_rules *r, const struct ip *ip,
                                              uint16_t port)
{
    char address[IP_TEXT_SIZE];
    const struct host_pattern *denial = find_denial(r, ip_format(ip, address), port);

    if (denial)
        return by_pattern(false, denial);
    if (!ip_is_private(ip))
        return decide(true, "public address");
    for (size_t i = 0; i < r->private_count; i++)
        if (host_pattern_matches(&r->private_ranges[i], address, port))
            return by_pattern(true, &r->private_ranges[i]);
    /* Not the grants of [host]: their request rules would not follow the name. */
    for (size_t i = 0; i < r->allow_count; i++)
        if (host_pattern_matches(&r->allow[i], address, port))
            return by_pattern(true, &r->allow[i]);
    return decide(false, NETWORK_RULE_PRIVATE);
}

struct host_treatment network_treatment(const struct network_rules *r, const char *host,
                                        uint16_t port)
{
    struct host_treatment treatment = { 0 };

    for (size_t i = 0; i < r->host_count; i++) {
        if (!host_pattern_matches(&r->hosts[i].pattern, host, port))
            continue;
        treatment.http_only |= r->hosts[i].request_count > 0;
        treatment.hash_bodies |= r->hosts[i].hash_bodies;
        treatment.passthrough |= r->hosts[i].passthrough;
    }
    treatment.passthrough &= !treatment.http_only;
    return treatment;
}

/* Some servers drop a segment's parameters, and trailing dots or spaces. */
static struct span bare_segment(struct span segment)
{
    struct span bare = segment;

    span_split(&segment, ';', &bare);
    while (span_ends(bare, ".") || span_ends(bare, " "))
        bare.len--;
    return bare;
}

/* Whether servers disagree on where this decoded path leads. */
static bool is_ambiguous(struct span path)
{
    struct span segment;
    char again;

    for (size_t i = 0; i < path.len; i++) {
        unsigned char c = (unsigned char)path.data[i];

        /* 0xc0 and 0xc1 start overlong spellings of ASCII. */
        if (iscntrl(c) || c == '\\' || c == 0xc0 || c == 0xc1 || percent_escape_at(path, i, &again))
            return true;
    }
    while (span_split(&path, '/', &segment))
        if (span_starts(segment, ".") && bare_segment(segment).len == 0)
            return true;
    return false;
}

/* The widest reading of a path: no case, no parameters, no empty segment, no final slash. */
static void loosen(struct span path, struct buf *out)
{
    struct span segment;

    while (span_split(&path, '/', &segment)) {
        segment = bare_segment(segment);
        if (segment.len)
            buf_add_char(out, '/');
        for (size_t i = 0; i < segment.len; i++)
            buf_add_char(out, (char)tolower((unsigned char)segment.data[i]));
    }
}

static bool glob_matches(const char *glob, const char *text)
{
    const char *after_star = NULL;
    const char *resume = NULL;

    while (*text) {
        if (*glob == '*') {
            after_star = ++glob;
            resume = text;
        } else if (*glob == *text) {
            glob++;
            text++;
        } else if (after_star) {
            glob = after_star;
            text = ++resume;
        } else {
            return false;
        }
    }
    return glob[strspn(glob, "*")] == '\0';
}

/* An allow rule takes the path as it is; a deny rule takes every way to spell it. */
static bool path_rule_matches(const struct request_rule *rule, const struct buf *path)
{
    AUTO(buf_free) struct buf glob = { 0 };
    AUTO(buf_free) struct buf loose_glob = { 0 };
    AUTO(buf_free) struct buf loose_path = { 0 };

    percent_decode(span_of(rule->path), &glob);
    if (glob_matches(buf_text(&glob), buf_text(path)))
        return true;
    if (rule->allow)
        return false;
    loosen(buf_span(&glob), &loose_glob);
    loosen(buf_span(path), &loose_path);
    if (glob_matches(buf_text(&loose_glob), buf_text(&loose_path)))
        return true;
    buf_add_char(&loose_path, '/');
    return glob_matches(buf_text(&loose_glob), buf_text(&loose_path));
}

static bool method_rule_matches(const struct request_rule *rule, const char *method)
{
    return rule->methods.count == 0 || strlist_has(&rule->methods, method) ||
           (strcmp(method, "HEAD") == 0 && strlist_has(&rule->methods, "GET"));
}

/* A NULL `rule` stands for a request that none of the section's allow rules matches. */
static struct network_decision by_request_rule(const struct host_rules *host,
                                               const struct request_rule *rule)
{
    AUTO(buf_free) struct buf text = { 0 };

    host_pattern_format(&host->pattern, &text);
    if (!rule)
        return decide(false, "[host %s] " NETWORK_RULE_DEFAULT, buf_text(&text));
    buf_add_text(&text, rule->allow ? "] allow " : "] deny ");
    request_rule_format(rule, &text);
    return decide(rule->allow, "[host %s", buf_text(&text));
}

struct network_decision network_decide_request(const struct network_rules *r, const char *host,
                                               uint16_t port, const char *method,
                                               struct span target)
{
    struct network_decision decision = network_decide_host(r, host, port);
    AUTO(buf_free) struct buf path = { 0 };
    struct span raw = target;
    bool matched = false;

    if (!decision.allowed)
        return decision;
    span_split(&target, '?', &raw);
    percent_decode(raw, &path);
    bool ambiguous = is_ambiguous(buf_span(&path)) || (raw.len && memchr(raw.data, '#', raw.len));

    for (const struct host_rules *h = r->hosts; h && h < r->hosts + r->host_count; h++) {
        if (!host_pattern_matches(&h->pattern, host, port))
            continue;
        if (!matched && grants(h))
            decision = by_request_rule(h, NULL);
        for (size_t i = 0; i < h->request_count; i++) {
            const struct request_rule *rule = &h->requests[i];

            if (!method_rule_matches(rule, method))
                continue;
            if (rule->path && ambiguous)
                return decide(false, "ambiguous path");
            if (rule->path && !path_rule_matches(rule, &path))
                continue;
            if (!rule->allow)
                return by_request_rule(h, rule);
            if (!matched)
                decision = by_request_rule(h, rule);
            matched = true;
        }
    }
    return decision;
}

bool network_allow_flag(const struct event *denied, struct buf *out)
{
    struct span rule = event_bytes(denied, FIELD_RULE);
    struct span subject = event_bytes(denied, FIELD_HOST);
    int64_t port = denied->kind == EV_NET_DNS ? 0 : event_int(denied, FIELD_PORT);
    bool is_private = span_is(rule, NETWORK_RULE_PRIVATE);
    char host[HOST_SIZE];

    if (!span_is(event_bytes(denied, FIELD_VERDICT), "denied") || port < 0 || port > UINT16_MAX)
        return false;
    if (rule.len && !is_private && !span_is(rule, NETWORK_RULE_DEFAULT))
        return false;
    if (denied->kind != EV_NET_DNS && !span_is(event_bytes(denied, FIELD_PROTOCOL), "tcp"))
        return false;
    if (is_private || subject.len == 0)
        subject = event_bytes(denied, FIELD_ADDRESS);
    if (!host_normalise(subject, host))
        return false;
    AUTO(buf_free) struct buf authority = { 0 };

    host_format_authority(host, (uint16_t)port, &authority);
    buf_printf(out, strchr(host, ':') ? "--allow '%s'" : "--allow %s", buf_text(&authority));
    return true;
}
