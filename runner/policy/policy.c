/* A policy's defaults, flags, consistency and canonical form. */
#include "runner/policy/policy.h"

#include "base/cleanup.h"
#include "base/mem.h"
#include "base/path.h"
#include "runner/policy/keys.h"
#include "runner/policy/network.h"
#include "runner/policy/values.h"

#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

/* Enough for a large parallel build, and short of what would take the host down. */
uint64_t policy_default_limit(enum limit_kind kind)
{
    static const uint64_t fixed[LIMIT_KINDS] = {
        [LIMIT_PIDS] = 4096,
        [LIMIT_DISK] = 16 * GIB,
        [LIMIT_OUTPUT] = 256 * MIB,
        [LIMIT_CONTENT] = 8 * GIB,
    };

    if (kind != LIMIT_MEMORY)
        return fixed[kind];
    uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);

    return MAX(installed / 4 * 3 / (64 * MIB), 1) * 64 * MIB;
}

void policy_init(struct policy *p)
{
    *p = (struct policy){ .network = network_rules_new() };
    for (int kind = 0; kind < LIMIT_KINDS; kind++)
        p->limits[kind].value = policy_default_limit(kind);
}

void policy_free(struct policy *p)
{
    struct strlist *lists[] = { &p->read, &p->hide, &p->env, &p->no_content, &p->no_exec };

    for (size_t i = 0; i < COUNT_OF(lists); i++)
        strlist_free(lists[i]);
    for (size_t i = 0; i < p->secret_count; i++) {
        free(p->secrets[i].name);
        strlist_free(&p->secrets[i].hosts);
    }
    free(p->secrets);
    free(p->image);
    free(p->kernel);
    free(p->workspace);
    network_rules_free(p->network);
    *p = (struct policy){ 0 };
}

int policy_set_flag(struct policy *p, const char *flag, const char *value, struct error *err)
{
    const struct policy_key *key = policy_key_find(flag);
    AUTO(mem_drop) char *path = NULL;
    int rc;

    if (key)
        rc = policy_key_set(p, key, value ? value : "yes", NULL, err);
    else if (strcmp(flag, "allow") == 0)
        rc = network_rules_set(p->network, NULL, flag, value, err);
    else if (strcmp(flag, "ca") == 0)
        rc = policy_absolute_path(value, NULL, &path, err);
    else
        return error_fail(err, ENOENT, "--%s is no part of a policy", flag);
    if (path)
        rc = network_rules_set(p->network, NULL, flag, path, err);
    return rc < 0 ? error_wrap(err, EINVAL, "--%s", flag) : 0;
}

void policy_put_variable(struct strlist *variables, const char *name, const char *value)
{
    AUTO(mem_drop) char *entry = value ? mem_printf("%s=%s", name, value) : mem_strdup(name);

    for (size_t i = 0; i < variables->count; i++) {
        if (span_is(span_from(variables->items[i], strcspn(variables->items[i], "=")), name)) {
            free(variables->items[i]);
            variables->items[i] = TAKE(entry);
            return;
        }
    }
    strlist_add(variables, entry);
}

static int anchor_paths(struct strlist *paths, const char *workspace, struct error *err)
{
    AUTO(strlist_free) struct strlist anchored = { 0 };

    for (size_t i = 0; i < paths->count; i++) {
        AUTO(mem_drop) char *path = NULL;
        int rc = policy_absolute_path(paths->items[i], workspace, &path, err);

        if (rc < 0)
            return rc;
        if (!strlist_has(&anchored, path))
            strlist_add(&anchored, path);
    }
    strlist_free(paths);
    *paths = anchored;
    anchored = (struct strlist){ 0 };
    return 0;
}

static int check_secret(const struct policy *p, const struct policy_secret *secret,
                        struct error *err)
{
    for (size_t i = 0; i < p->env.count; i++) {
        const char *entry = p->env.items[i];

        if (span_starts(span_of(entry), secret->name) && entry[strlen(secret->name)] == '=')
            return error_fail(err, EINVAL, "%s is both a secret and given a value by env",
                              secret->name);
    }
    for (size_t i = 0; i < secret->hosts.count; i++) {
        char host[HOST_SIZE];
        uint16_t port;

        if (host_parse_authority(span_of(secret->hosts.items[i]), host, &port) &&
            network_treatment(p->network, host, port ? port : 443).passthrough)
            return error_fail(err, EINVAL,
                              "secret %s cannot be put into requests to %s while tls = passthrough",
                              secret->name, host);
    }
    return 0;
}

int policy_validate(struct policy *p, struct error *err)
{
    int rc = anchor_paths(&p->read, p->workspace, err);

    if (rc == 0)
        rc = anchor_paths(&p->hide, p->workspace, err);
    for (size_t i = 0; i < p->secret_count && rc == 0; i++)
        rc = check_secret(p, &p->secrets[i], err);
    if (rc == 0 && p->user_root && !p->image) {
        rc = error_fail(err, EINVAL, "the job can be root only inside an image");
        error_remedy(err, "add --image NAME, or leave out --user root");
    }
    if (rc == 0 && p->kernel && p->isolation != ISOLATION_MICROVM) {
        rc = error_fail(err, EINVAL, "only a microVM can have a kernel of its own");
        error_remedy(err, "add --isolation microvm, or leave out --kernel");
    }
    return rc;
}

static void format_key(const struct policy *p, const struct policy_key *key, struct buf *out)
{
    AUTO(strlist_free) struct strlist values = { 0 };
    const struct limit *limit = (const void *)((const char *)p + key->offset);

    policy_key_get(p, key, &values);
    for (size_t i = 0; i < values.count; i++) {
        buf_printf(out, "%s = ", key->name);
        if (key->type == KEY_LIMIT && !limit->asked)
            buf_printf(out, "default ; %s", values.items[i]);
        else
            value_quote(values.items[i], out);
        if ((key->type == KEY_PATHS || key->type == KEY_GLOBS) && strstr(values.items[i], ", "))
            buf_add_char(out, ',');
        buf_add_char(out, '\n');
    }
}

void policy_format(const struct policy *p, struct buf *out)
{
    AUTO(buf_free) struct buf lines = { 0 };
    const char *gap = "";

    for (const struct policy_key *key = policy_keys; key->name; key++) {
        format_key(p, key, &lines);
        if (lines.len && (!key[1].name || strcmp(key[1].section, key->section) != 0)) {
            buf_printf(out, "%s[%s]\n%s", gap, key->section, lines.data);
            buf_clear(&lines);
            gap = "\n";
        }
    }
    network_rules_format(p->network, out);
}
