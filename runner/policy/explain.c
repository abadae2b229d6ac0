/* Words for each part of a policy. */
#include "runner/policy/explain.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/policy/network.h"
#include "runner/policy/secrets.h"
#include "store/mask.h"

/* A NULL `topic` makes it a warning. */
static PRINTF_LIKE(3, 4) void say(struct explanation *e, const char *topic, const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    char *text = mem_vprintf(fmt, args);
    va_end(args);
    if (topic) {
        *ARRAY_PUSH(e->lines, e->line_count) = (struct explanation_line){ topic, text };
        return;
    }
    strlist_add(&e->warnings, text);
    free(text);
}

static void say_list(struct explanation *e, const char *topic, const char *lead,
                     const struct strlist *list)
{
    AUTO(buf_free) struct buf joined = { 0 };

    for (size_t i = 0; i < list->count; i++)
        buf_printf(&joined, "%s%s", i ? ", " : "", list->items[i]);
    if (list->count)
        say(e, topic, "%s %s", lead, joined.data);
}

static void explain_sandbox(const struct policy *p, struct explanation *e)
{
    if (p->isolation == ISOLATION_NAMESPACE)
        say(e, "Sandbox", "namespaces, on the host's kernel");
    else
        say(e, "Sandbox", "a microVM, %s",
            p->allow_emulation ? "emulated where there is no KVM" : "which needs KVM");
    if (p->image)
        say(e, "Sandbox", "the image %s%s", p->image, p->user_root ? ", as root inside it" : "");
    if (p->allow_emulation && p->isolation == ISOLATION_MICROVM)
        say(e, NULL, "emulation is no security boundary");
}

static void explain_limits(const struct policy *p, struct explanation *e)
{
    static const char *const meanings[LIMIT_KINDS] = {
        [LIMIT_TIMEOUT] = "of wall time",
        [LIMIT_MEMORY] = "of memory",
        [LIMIT_CPUS] = "CPUs",
        [LIMIT_PIDS] = "processes and threads",
        [LIMIT_DISK] = "of disk",
        [LIMIT_OUTPUT] = "of output",
        [LIMIT_CONTENT] = "of content on the tape",
        [LIMIT_UPLOAD] = "of uploads",
    };
    AUTO(strlist_free) struct strlist unlimited = { 0 };

    for (int kind = 0; kind < LIMIT_KINDS; kind++) {
        AUTO(buf_free) struct buf amount = { 0 };
        const struct limit *limit = &p->limits[kind];

        policy_format_limit(kind, limit->value, &amount);
        if (limit->value)
            say(e, "Limits", "%s %s%s", amount.data, meanings[kind],
                limit->asked ? "" : " (default)");
        else if (kind != LIMIT_UPLOAD || !network_rules_offline(p->network))
            strlist_add(&unlimited, policy_limit_name(kind));
    }
    say_list(e, "Limits", "not limited:", &unlimited);
}

static void explain_files(const struct policy *p, struct explanation *e)
{
    say(e, "Files", "works in %s; its changes stay on the tape until applied",
        p->workspace ? p->workspace : "the current folder");
    say(e, "Files", "sees %s, and no home folder or credentials",
        p->image ? "the image" : "the system's folders");
    for (size_t i = 0; i < p->read.count; i++) {
        say(e, "Files", "also sees %s", p->read.items[i]);
        if (access(p->read.items[i], F_OK) < 0)
            say(e, NULL, "read: %s: %s", p->read.items[i], strerror(errno));
    }
    for (size_t i = 0; i < p->hide.count; i++)
        say(e, "Files", "cannot see %s%s", p->hide.items[i],
            access(p->hide.items[i], F_OK) < 0 && errno == ENOENT ? " (which does not exist now)"
                                                                  : "");
    if (p->workspace && access(p->workspace, F_OK) < 0)
        say(e, NULL, "workspace: %s: %s", p->workspace, strerror(errno));
    say_list(e, "Programs", "may not run", &p->no_exec);
}

static void explain_variables(const struct policy *p, struct explanation *e)
{
    for (size_t i = 0; i < p->env.count; i++) {
        const char *entry = p->env.items[i], *own = getenv(entry);
        bool is_set = strchr(entry, '=');
        AUTO(mem_drop)
        char *whole = is_set ? mem_strdup(entry) : mem_printf("%s=%s", entry, own ? own : "");

        if (is_set)
            say(e, "Variables", "%s", entry);
        else
            say(e, "Variables", "%s as you have it%s", entry, own ? "" : " (unset now)");
        if (mask_bytes(whole, strlen(whole)))
            say(e, NULL,
                "env: %.*s looks like a credential and would be on every tape; declare it "
                "under [secrets]",
                (int)strcspn(entry, "="), entry);
    }
}

static void say_patterns(struct explanation *e, const char *lead, const struct host_pattern *list,
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        AUTO(buf_free) struct buf text = { 0 };

        host_pattern_format(&list[i], &text);
        say(e, "Network", "%s %s%s", lead, text.data, list[i].first_port ? "" : ", on any port");
    }
}

static void explain_host(const struct host_rules *host, struct explanation *e)
{
    AUTO(buf_free) struct buf name = { 0 };

    host_pattern_format(&host->pattern, &name);
    for (size_t i = 0; i < host->request_count; i++) {
        AUTO(buf_free) struct buf rule = { 0 };

        request_rule_format(&host->requests[i], &rule);
        say(e, "Network", "%s send %s to %s", host->requests[i].allow ? "may" : "may never",
            rule.data, name.data);
    }
    if (host->hash_bodies)
        say(e, "Network", "bodies to and from %s are recorded as hashes", name.data);
    if (host->passthrough)
        say(e, "Network", "TLS to %s is relayed unread", name.data);
}

static void explain_network(const struct network_rules *r, struct explanation *e)
{
    const struct host_pattern *grant;

    say_patterns(e, "may reach", r->allow, r->allow_count);
    for (size_t i = 0; i < r->host_count; i++)
        explain_host(&r->hosts[i], e);
    say_patterns(e, "may never reach", r->deny, r->deny_count);
    say_patterns(e, "allowed names may lead to", r->private_ranges, r->private_count);
    say_list(e, "Network", "servers may also be certified by", &r->ca_files);
    if (r->proxy)
        say(e, "Network", "proxy: %s", r->proxy);
    say(e, "Network", "reaches nothing %sbut its own loopback",
        network_rules_offline(r) ? "" : "else ");
    for (size_t i = 0; i < r->ca_files.count; i++)
        if (access(r->ca_files.items[i], R_OK) < 0)
            say(e, NULL, "ca: %s: %s", r->ca_files.items[i], strerror(errno));
    for (size_t cursor = 0; (grant = network_rules_next_grant(r, &cursor));)
        if (grant->kind == PATTERN_SUFFIX && !grant->name[0])
            say(e, NULL, "allow: * lets the job send what it can read to anyone");
}

static void explain_secret(const struct policy *p, struct policy_secret *secret,
                           struct explanation *e)
{
    AUTO(secrets_free) struct secrets loaded = { 0 };
    AUTO(mem_drop)
    char *lead = mem_printf("%s: the job gets a placeholder; the value goes only to", secret->name);
    struct error err = { 0 };

    say_list(e, "Secrets", lead, &secret->hosts);
    if (secret->hosts.count == 0)
        say(e, "Secrets", "%s: the job gets the value, and the tape a placeholder", secret->name);
    if (secrets_load(&(struct policy){ .secrets = secret, .secret_count = 1 }, &loaded, &err) < 0)
        say(e, NULL, "%s", err.text);
    for (size_t i = 0; i < secret->hosts.count; i++) {
        char host[HOST_SIZE];
        uint16_t port;

        if (host_parse_authority(span_of(secret->hosts.items[i]), host, &port) &&
            !network_decide_host(p->network, host, port).allowed)
            say(e, NULL, "secret %s is for %s, which no network rule allows", secret->name,
                secret->hosts.items[i]);
    }
}

void policy_explain(const struct policy *p, struct explanation *out)
{
    static const char *const sensors[] = {
        [SENSOR_AUTO] = "eBPF where it can be used, or else ptrace",
        [SENSOR_EBPF] = "eBPF",
        [SENSOR_PTRACE] = "ptrace",
    };

    explain_sandbox(p, out);
    explain_limits(p, out);
    explain_files(p, out);
    explain_variables(p, out);
    explain_network(p->network, out);
    for (size_t i = 0; i < p->secret_count; i++)
        explain_secret(p, &p->secrets[i], out);
    say(out, "Recording", "%s, by %s", p->audit ? "for review only" : "for replay",
        sensors[p->sensor]);
    say_list(out, "Recording", "only hashes of", &p->no_content);
}

void explanation_free(struct explanation *e)
{
    for (size_t i = 0; i < e->line_count; i++)
        free(e->lines[i].text);
    free(e->lines);
    strlist_free(&e->warnings);
    *e = (struct explanation){ 0 };
}
