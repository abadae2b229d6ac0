/* The keys of the broker's configuration. The syntax is that of a policy file. */
#include "broker/config.h"

#include <fcntl.h>
#include <stddef.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spell.h"
#include "base/units.h"
#include "runner/policy/amounts.h"
#include "runner/policy/ini_file.h"
#include "runner/policy/keys.h"
#include "runner/policy/text.h"
#include "runner/policy/values.h"

#define MAX_DURATION_NS (3650 * 86400 * NS_PER_S)
#define MAX_POD_BYTES (INT64_C(1) << 46)

enum setting_type {
    SETTING_ADDRESSES,
    SETTING_PATH,
    SETTING_TEXT,
    SETTING_LAUNCHER,
    SETTING_COUNT,
    SETTING_CPUS,
    SETTING_SIZE,
    SETTING_DURATION,
};

struct setting {
    const char *section, *name;
    enum setting_type type;
    size_t offset;
    const char *initial;
    int64_t max;
};

#define AT(member) offsetof(struct broker_config, member)
static const struct setting settings[] = {
    { "server", "listen", SETTING_ADDRESSES, AT(listen), NULL, 0 },
    { "server", "tls-certificate", SETTING_PATH, AT(tls_certificate), NULL, 0 },
    { "server", "tls-key", SETTING_PATH, AT(tls_key), NULL, 0 },
    { "server", "workers", SETTING_COUNT, AT(workers), NULL, 4096 },
    { "server", "shutdown-grace", SETTING_DURATION, AT(shutdown_ns), "30s", MAX_DURATION_NS },
    { "server", "launcher", SETTING_LAUNCHER, AT(in_cluster), NULL, 0 },
    { "limits", "queue", SETTING_COUNT, AT(queue), "10000", 1000000 },
    { "limits", "connections", SETTING_COUNT, AT(connections), "1024", 100000 },
    { "limits", "tenant-requests", SETTING_COUNT, AT(tenant_requests), "256", 100000 },
    { "limits", "tenant-boxes", SETTING_COUNT, AT(tenant_boxes), "4", 10000 },
    { "limits", "request-size", SETTING_SIZE, AT(request_bytes), "1M", 32 << 20 },
    { "limits", "input-size", SETTING_SIZE, AT(input_bytes), "256M", INT64_C(1) << 40 },
    { "limits", "client-timeout", SETTING_DURATION, AT(client_timeout_ns), "10s", MAX_DURATION_NS },
    { "expiry", "queued", SETTING_DURATION, AT(queue_expiry_ns), "1h", MAX_DURATION_NS },
    { "expiry", "approval", SETTING_DURATION, AT(approval_expiry_ns), "1d", MAX_DURATION_NS },
    { "expiry", "inputs", SETTING_DURATION, AT(input_expiry_ns), "7d", MAX_DURATION_NS },
    { "expiry", "boxes", SETTING_DURATION, AT(box_expiry_ns), "1h", MAX_DURATION_NS },
    { "kubernetes", "image", SETTING_TEXT, AT(kubernetes.image), NULL, 0 },
    { "kubernetes", "image-pull-policy", SETTING_TEXT, AT(kubernetes.pull_policy), "IfNotPresent",
      0 },
    { "kubernetes", "runtime-class", SETTING_TEXT, AT(kubernetes.runtime_class), NULL, 0 },
    { "kubernetes", "namespace", SETTING_TEXT, AT(kubernetes.namespace), NULL, 0 },
    { "kubernetes", "worker-listen", SETTING_TEXT, AT(kubernetes.worker_listen), "0.0.0.0:7412",
      0 },
    { "kubernetes", "worker-address", SETTING_TEXT, AT(kubernetes.worker_address), NULL, 0 },
    { "kubernetes", "api", SETTING_TEXT, AT(kubernetes.api), NULL, 0 },
    { "kubernetes", "api-ca", SETTING_PATH, AT(kubernetes.api_ca), NULL, 0 },
    { "kubernetes", "api-token", SETTING_PATH, AT(kubernetes.api_token), NULL, 0 },
    { "kubernetes", "pod-cpus", SETTING_CPUS, AT(kubernetes.millicpus), "1", 0 },
    { "kubernetes", "pod-memory", SETTING_SIZE, AT(kubernetes.memory_bytes), "1G", MAX_POD_BYTES },
    { "kubernetes", "pod-disk", SETTING_SIZE, AT(kubernetes.disk_bytes), "4G", MAX_POD_BYTES },
    { "kubernetes", "request-cpus", SETTING_CPUS, AT(kubernetes.request_millicpus), "0.1", 0 },
    { "kubernetes", "request-memory", SETTING_SIZE, AT(kubernetes.request_memory_bytes), NULL,
      MAX_POD_BYTES },
    { "kubernetes", "start-timeout", SETTING_DURATION, AT(kubernetes.start_timeout_ns), "5m",
      MAX_DURATION_NS },
    { "kubernetes", "silence", SETTING_DURATION, AT(kubernetes.silence_ns), "30s",
      MAX_DURATION_NS },
    { "kubernetes", "ttl", SETTING_DURATION, AT(kubernetes.ttl_ns), "10m", MAX_DURATION_NS },
};

struct loader {
    struct ini_file ini;
    struct broker_config *config;
    const char *folder;
    size_t set_at[COUNT_OF(settings)]; /* lines */
    struct error *err;
};

static const struct setting *find_setting(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (strcmp(settings[i].name, name) == 0)
            return &settings[i];
    return NULL;
}

static int add_address(struct strlist *list, const char *text, const char *folder,
                       struct error *err)
{
    bool named_unix = strncasecmp(text, "unix:", 5) == 0;
    AUTO(mem_drop) char *path = NULL;

    if (strstr(text, ", "))
        return error_fail(err, EINVAL, "quote each address by itself");
    if (!named_unix && (!strchr(text, '/') || strstr(text, "://"))) {
        strlist_add(list, text);
        return 0;
    }
    int rc = policy_absolute_path(named_unix ? text + 5 : text, folder, &path, err);

    if (rc < 0)
        return rc;
    AUTO(mem_drop) char *address = mem_printf("unix:%s", path);

    strlist_add(list, address);
    return 0;
}

static int set_amount(const struct setting *s, const char *text, int64_t *out, struct error *err)
{
    uint64_t bytes = 0;
    int64_t amount = 0;
    int rc = s->type == SETTING_COUNT  ? parse_integer(text, 1, s->max, &amount, err)
             : s->type == SETTING_SIZE ? parse_size(text, &bytes, err)
                                       : parse_duration(text, &amount, err);

    if (rc < 0)
        return rc;
    if (s->type == SETTING_SIZE)
        amount = (int64_t)MIN(bytes, (uint64_t)INT64_MAX);
    if (amount < (s->type == SETTING_DURATION ? NS_PER_MS : 1) || amount > s->max)
        return error_fail(err, ERANGE, "'%s' must be more than 0 and at most %s", text,
                          s->type == SETTING_SIZE ? format_size(s->max).text : "3650d");
    *out = amount;
    return 0;
}

static int set_cpus(const char *text, int64_t *out, struct error *err)
{
    struct limit cpus = { 0 };

    if (limit_parse(LIMIT_CPUS, text, &cpus, NULL) < 0 || cpus.value == 0)
        return error_fail(err, EINVAL, "'%s' is not a number of CPUs, such as 2 or 0.5", text);
    *out = (int64_t)cpus.value;
    return 0;
}

static int set_launcher(const char *text, bool *in_cluster, struct error *err)
{
    *in_cluster = strcasecmp(text, "kubernetes") == 0;
    if (!*in_cluster && strcasecmp(text, "local") != 0)
        return error_fail(err, EINVAL, "'%s' is neither local nor kubernetes", text);
    return 0;
}

static bool is_text(const struct setting *s)
{
    return s->type == SETTING_PATH || s->type == SETTING_TEXT;
}

static int set_value(struct broker_config *c, const struct setting *s, const char *text,
                     const char *folder, struct error *err)
{
    void *member = (char *)c + s->offset;

    if (s->type == SETTING_ADDRESSES)
        return add_address(member, text, folder, err);
    if (s->type == SETTING_LAUNCHER)
        return set_launcher(text, member, err);
    if (s->type == SETTING_CPUS)
        return set_cpus(text, member, err);
    if (!is_text(s))
        return set_amount(s, text, member, err);
    free(TAKE(*(char **)member));
    if (s->type == SETTING_PATH)
        return policy_absolute_path(text, folder, member, err);
    *(char **)member = mem_strdup(text);
    return 0;
}

void broker_config_init(struct broker_config *c)
{
    *c = (struct broker_config){ .workers = MAX(2 * sysconf(_SC_NPROCESSORS_ONLN), 2) };
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (settings[i].initial)
            set_value(c, &settings[i], settings[i].initial, NULL, NULL);
}

void broker_config_free(struct broker_config *c)
{
    strlist_free(&c->listen);
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (is_text(&settings[i]))
            free(*(char **)((char *)c + settings[i].offset));
}

int broker_config_set(struct broker_config *c, const char *key, const char *value,
                      struct error *err)
{
    const struct setting *s = find_setting(key);
    int rc = s ? set_value(c, s, value, NULL, err) : error_fail(err, EINVAL, "unknown flag");

    return rc < 0 ? error_wrap(err, rc, "--%s", key) : 0;
}

static bool is_key(const char *name)
{
    return find_setting(name) != NULL;
}

static int on_section(void *context)
{
    struct loader *l = context;
    struct spelling spelling = { .typed = l->ini.section };

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (strcmp(settings[i].section, l->ini.section) == 0)
            return l->ini.label ? error_fail(l->err, EINVAL, "[%s] takes no name", l->ini.section)
                                : 0;
        spelling_offer(&spelling, settings[i].section);
    }
    if (spelling.best)
        return error_fail(l->err, EINVAL, "unknown section [%s]; did you mean [%s]?",
                          l->ini.section, spelling.best);
    error_format(l->err, 0,
                 "unknown section [%s]; the sections are server, limits, expiry, kubernetes",
                 l->ini.section);
    error_remedy(l->err, "Tenants and runtimes are set up with `sandtape tenant` and `sandtape "
                         "runtime`.");
    return -EINVAL;
}

static int unknown_key(struct loader *l, const char *typed)
{
    struct spelling spelling = { .typed = l->ini.key };
    AUTO(buf_free) struct buf valid = { 0 };

    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        spelling_offer(&spelling, settings[i].name);
        if (!l->ini.section || strcmp(settings[i].section, l->ini.section) == 0)
            buf_printf(&valid, "%s%s", valid.len ? ", " : "", settings[i].name);
    }
    if (spelling.best)
        return error_fail(l->err, EINVAL, "unknown key '%s'; did you mean '%s'?", typed,
                          spelling.best);
    return error_fail(l->err, EINVAL, "unknown key '%s'; the keys here are %s", typed,
                      buf_text(&valid));
}

static int on_entry(void *context, const char *typed, const char *text)
{
    struct loader *l = context;
    const struct setting *s = find_setting(l->ini.key);
    AUTO(strlist_free) struct strlist values = { 0 };

    if (!s)
        return unknown_key(l, typed);
    if (!l->ini.section || strcmp(s->section, l->ini.section) != 0)
        return error_fail(l->err, EINVAL, "'%s' belongs under [%s]", typed, s->section);
    bool is_list = s->type == SETTING_ADDRESSES;
    size_t *set_at = &l->set_at[s - settings];
    int rc = value_split(text, is_list ? VALUE_WORDS : VALUE_ONE, &values, l->err);

    if (rc == 0 && !is_list && *set_at)
        rc = error_fail(l->err, EINVAL, "it takes one value, and line %zu has set it", *set_at);
    if (rc == 0 && !is_list && values.count == 0)
        rc = error_fail(l->err, EINVAL, "the value is missing");
    *set_at = l->ini.line;
    for (size_t i = 0; i < values.count && rc == 0; i++)
        rc = set_value(l->config, s, values.items[i], l->folder, l->err);
    return rc < 0 ? error_wrap(l->err, EINVAL, "%s", s->name) : 0;
}

int broker_config_load(struct broker_config *c, const char *path, struct error *err)
{
    AUTO(buf_free) struct buf text = { 0 };
    AUTO(mem_drop) char *folder = NULL;
    int rc = io_read_file(AT_FDCWD, path, POLICY_MAX_BYTES, &text);

    if (rc < 0)
        return error_set(err, rc, "read the configuration %s", path);
    if (text.len == 0)
        return error_fail(err, EINVAL, "%s: the configuration file is empty", path);
    if ((rc = policy_absolute_path(path, NULL, &folder, err)) < 0)
        return rc;
    folder[path_parent(span_of(folder)).len] = '\0';
    struct loader l = { .config = c, .folder = folder, .err = err };

    l.ini = (struct ini_file){ .section_forms = "[NAME]",
                               .is_key = is_key,
                               .on_section = on_section,
                               .on_entry = on_entry,
                               .context = &l };
    return ini_file_read(&l.ini, buf_span(&text), path, err);
}

int broker_config_validate(struct broker_config *c, struct error *err)
{
    if (!c->tls_certificate != !c->tls_key)
        return error_fail(err, EINVAL, "TLS needs both tls-certificate and tls-key");
    if (c->listen.count == 0)
        strlist_add(&c->listen, BROKER_DEFAULT_ADDRESS);
    if (c->in_cluster)
        return kubernetes_settings_check(&c->kubernetes, err);
    /* Or jobs that were meant for a cluster would run here. */
    if (c->kubernetes.image || c->kubernetes.runtime_class)
        return error_fail(err, EINVAL, "[kubernetes] needs `launcher = kubernetes` under [server]");
    return 0;
}

static void format_text(const char *key, const char *text, struct buf *out)
{
    if (!text)
        return;
    buf_printf(out, "%s = ", key);
    value_quote(text, out);
    buf_add_char(out, '\n');
}

static void format_amount(const struct setting *s, int64_t amount, struct buf *out)
{
    if (amount == 0)
        return;
    buf_printf(out, "%s = ", s->name);
    if (s->type == SETTING_DURATION)
        policy_format_limit(LIMIT_TIMEOUT, amount / NS_PER_MS, out);
    else if (s->type == SETTING_CPUS)
        policy_format_limit(LIMIT_CPUS, amount, out);
    else
        policy_format_limit(s->type == SETTING_SIZE ? LIMIT_DISK : LIMIT_PIDS, amount, out);
    buf_add_char(out, '\n');
}

void broker_config_format(const struct broker_config *c, struct buf *out)
{
    for (const struct setting *s = settings; s < settings + COUNT_OF(settings); s++) {
        const void *member = (const char *)c + s->offset;

        if (!c->in_cluster && strcmp(s->section, "kubernetes") == 0)
            continue;
        if (s == settings || strcmp(s[-1].section, s->section) != 0)
            buf_printf(out, "%s[%s]\n", s == settings ? "" : "\n", s->section);
        if (s->type == SETTING_ADDRESSES)
            for (size_t i = 0; i < c->listen.count; i++)
                format_text(s->name, c->listen.items[i], out);
        else if (s->type == SETTING_LAUNCHER)
            format_text(s->name, c->in_cluster ? "kubernetes" : "local", out);
        else if (is_text(s))
            format_text(s->name, *(char *const *)member, out);
        else
            format_amount(s, *(const int64_t *)member, out);
    }
}
