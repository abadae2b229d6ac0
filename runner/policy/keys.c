/* Turns text into each type of setting, and back. */
#include "runner/policy/keys.h"

#include <pwd.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/policy/amounts.h"
#include "runner/policy/host.h"

#define AS_KEY(section, name, value, help, type, member) \
    { section, name, value, help, KEY_##type, offsetof(struct policy, member) },

const struct policy_key policy_keys[] = { POLICY_KEYS(AS_KEY){ 0 } };

const struct policy_key *policy_key_find(const char *name)
{
    for (const struct policy_key *key = policy_keys; key->name; key++)
        if (strcmp(key->name, name) == 0)
            return key;
    return NULL;
}

static enum limit_kind limit_of(const struct policy_key *key)
{
    return (key->offset - offsetof(struct policy, limits)) / sizeof(struct limit);
}

const char *policy_limit_name(enum limit_kind kind)
{
    for (const struct policy_key *key = policy_keys; key->name; key++)
        if (key->type == KEY_LIMIT && limit_of(key) == kind)
            return key->name;
    return "unknown";
}

/* Under sudo, ~ is the invoking user's. */
static const char *home_folder(void)
{
    const char *sudo_user = geteuid() == 0 ? getenv("SUDO_USER") : NULL, *home = getenv("HOME");

    if (!sudo_user && home && *home == '/')
        return home;
    const struct passwd *entry = sudo_user ? getpwnam(sudo_user) : getpwuid(getuid());

    return entry ? entry->pw_dir : NULL;
}

int policy_absolute_path(const char *path, const char *folder, char **out, struct error *err)
{
    AUTO(mem_drop) char *cwd = NULL;
    struct buf tidy = { 0 };
    struct span name;

    if (path[0] == '~') {
        folder = !path[1] || path[1] == '/' ? home_folder() : NULL;
        if (!folder)
            return error_fail(err, EINVAL, "cannot tell which home '%s' means; write it out", path);
        path++;
    } else if (path[0] == '/') {
        folder = "";
    } else if (!folder && !(folder = cwd = getcwd(NULL, 0))) {
        return error_set(err, errno, "find the current folder");
    }
    AUTO(mem_drop) char *joined = mem_printf("%s/%s", folder, path);

    for (struct span rest = span_of(joined); span_split(&rest, '/', &name);) {
        if (span_is(name, "..") && tidy.len)
            buf_resize(&tidy, (size_t)(strrchr(tidy.data, '/') - tidy.data));
        else if (name.len && !span_is(name, ".") && !span_is(name, ".."))
            buf_printf(&tidy, "/%.*s", SPAN_ARG(name));
    }
    if (tidy.len == 0)
        buf_add_char(&tidy, '/');
    *out = buf_take(&tidy);
    return 0;
}

static void choices_of(const struct policy_key *key, struct strlist *out)
{
    struct span rest =
        span_of(key->type == KEY_SWITCH ? "no|yes|false|true|off|on|0|1" : key->value);

    for (struct span word; span_split(&rest, '|', &word);) {
        AUTO(mem_drop) char *copy = mem_dup(word.data, word.len);

        strlist_add(out, copy);
    }
}

static int set_choice(const struct policy_key *key, void *member, const char *value,
                      struct error *err)
{
    AUTO(strlist_free) struct strlist choices = { 0 };
    AUTO(buf_free) struct buf listed = { 0 };
    size_t index = 0;

    choices_of(key, &choices);
    while (index < choices.count && strcasecmp(choices.items[index], value) != 0)
        index++;
    if (index == choices.count) {
        size_t shown = key->type == KEY_SWITCH ? 2 : choices.count;

        for (size_t i = 0; i < shown; i++)
            buf_printf(&listed, "%s%s", !i ? "" : i + 1 < shown ? ", " : " or ", choices.items[i]);
        return error_fail(err, EINVAL, "expected %s, not '%s'", listed.data, value);
    }
    if (key->type == KEY_ISOLATION)
        *(enum isolation *)member = index;
    else if (key->type == KEY_SENSOR)
        *(enum sensor_kind *)member = index;
    else
        *(bool *)member = index % 2;
    return 0;
}

static int check_variable_name(const char *name, struct error *err)
{
    static const char letters[] =
        "0123456789_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz.-";

    if (!*name)
        return error_fail(err, EINVAL, "the variable's name is missing");
    if (name[strspn(name, letters)])
        return error_fail(err, EINVAL, "'%s' is not the name of a variable", name);
    return 0;
}

static int add_variable(struct strlist *variables, const char *value, struct error *err)
{
    const char *sign = strchrnul(value, '=');
    AUTO(mem_drop) char *name = mem_dup(value, (size_t)(sign - value));
    int rc = check_variable_name(name, err);

    if (rc == 0)
        policy_put_variable(variables, name, *sign ? sign + 1 : NULL);
    return rc;
}

static int read_secret_host(const char *text, struct buf *out, struct error *err)
{
    struct host_pattern pattern;
    int rc = host_pattern_parse(text, &pattern, err);

    if (rc < 0)
        return rc;
    if (pattern.kind == PATTERN_SUFFIX && !pattern.name[0])
        return error_fail(err, EINVAL, "a secret for every host is no secret; name the host");
    host_pattern_format(&pattern, out);
    return 0;
}

static int add_secret(struct policy *p, const char *value, struct error *err)
{
    const char *sign = value + strcspn(value, "@=");
    AUTO(mem_drop) char *name = mem_dup(value, (size_t)(sign - value));
    AUTO(buf_free) struct buf host = { 0 };
    int rc = check_variable_name(name, err);
    size_t i = 0;

    if (rc == 0 && *sign == '=') {
        rc = error_fail(err, EINVAL, "give only the name %s, never its value", name);
        error_remedy(err, "export %s, and the value is taken from there", name);
    }
    if (rc == 0 && *sign)
        rc = read_secret_host(sign + 1, &host, err);
    if (rc < 0)
        return rc;
    while (i < p->secret_count && strcmp(p->secrets[i].name, name) != 0)
        i++;
    if (i == p->secret_count)
        ARRAY_PUSH(p->secrets, p->secret_count)->name = TAKE(name);
    else if (!host.len != !p->secrets[i].hosts.count)
        return error_fail(err, EINVAL, "%s is both given to the job and kept from it; choose one",
                          name);
    if (host.len && !strlist_has(&p->secrets[i].hosts, host.data))
        strlist_add(&p->secrets[i].hosts, host.data);
    return 0;
}

static int add_item(const struct policy_key *key, struct strlist *list, const char *value,
                    const char *folder, struct error *err)
{
    AUTO(mem_drop) char *path = NULL;
    bool is_path = key->type == KEY_PATHS || (key->type == KEY_PROGRAMS && strchr(value, '/'));
    bool anchored = value[0] == '/' || value[0] == '~';
    int rc = 0;

    if (folder && is_path && value[0] == '$')
        return error_fail(err, EINVAL, "variables are not expanded in '%s'; ~ is your home", value);
    if (folder && is_path && !anchored && key->type == KEY_PROGRAMS)
        return error_fail(err, EINVAL, "'%s' is neither a name nor an absolute path", value);
    /* Taken literally, a pattern would protect nothing and say nothing. */
    if (key->type != KEY_GLOBS && strchr(value, '*') && access(value, F_OK) < 0)
        return error_fail(err, EINVAL, "'%s' is a pattern; name each %s", value,
                          key->type == KEY_PATHS ? "path" : "program");
    if (value[0] == '~' || (is_path && (anchored || !folder)))
        rc = policy_absolute_path(value, NULL, &path, err);
    while (key->type == KEY_GLOBS && span_starts(span_of(value), "./") && value[2])
        value += 2;
    if (rc == 0 && !strlist_has(list, path ? path : value))
        strlist_add(list, path ? path : value);
    return rc;
}

static int set_text(const struct policy_key *key, char **member, const char *value,
                    const char *folder, struct error *err)
{
    char *text = key->type == KEY_NAME ? mem_strdup(value) : NULL;
    int rc = text ? 0 : policy_absolute_path(value, folder, &text, err);

    if (rc == 0) {
        free(*member);
        *member = text;
    }
    return rc;
}

int policy_key_set(struct policy *p, const struct policy_key *key, const char *value,
                   const char *folder, struct error *err)
{
    void *member = (char *)p + key->offset;

    if (!*value)
        return error_fail(err, EINVAL, "the value is missing");
    switch (key->type) {
    case KEY_LIMIT:
        return limit_parse(limit_of(key), value, member, err);
    case KEY_NAME:
    case KEY_FOLDER:
        return set_text(key, member, value, folder, err);
    case KEY_VARIABLES:
        return add_variable(member, value, err);
    case KEY_SECRETS:
        return add_secret(p, value, err);
    case KEY_PATHS:
    case KEY_PROGRAMS:
    case KEY_GLOBS:
        return add_item(key, member, value, folder, err);
    default:
        return set_choice(key, member, value, err);
    }
}

static void get_secrets(const struct policy *p, struct strlist *out)
{
    for (size_t i = 0; i < p->secret_count; i++) {
        const struct policy_secret *secret = &p->secrets[i];

        if (secret->hosts.count == 0)
            strlist_add(out, secret->name);
        for (size_t h = 0; h < secret->hosts.count; h++) {
            AUTO(mem_drop) char *text = mem_printf("%s@%s", secret->name, secret->hosts.items[h]);

            strlist_add(out, text);
        }
    }
}

static void get_choice(const struct policy_key *key, const void *member, struct strlist *out)
{
    AUTO(strlist_free) struct strlist choices = { 0 };
    size_t index = key->type == KEY_ISOLATION ? *(const enum isolation *)member
                   : key->type == KEY_SENSOR  ? *(const enum sensor_kind *)member
                                              : *(const bool *)member;

    choices_of(key, &choices);
    if (index < choices.count)
        strlist_add(out, choices.items[index]);
}

void policy_key_get(const struct policy *p, const struct policy_key *key, struct strlist *out)
{
    const void *member = (const char *)p + key->offset;
    AUTO(buf_free) struct buf text = { 0 };

    if (key->type == KEY_SECRETS) {
        get_secrets(p, out);
    } else if (policy_key_is_list(key)) {
        const struct strlist *list = member;

        for (size_t i = 0; i < list->count; i++)
            strlist_add(out, list->items[i]);
    } else if (key->type == KEY_LIMIT) {
        policy_format_limit(limit_of(key), ((const struct limit *)member)->value, &text);
        strlist_add(out, buf_text(&text));
    } else if (key->type != KEY_NAME && key->type != KEY_FOLDER) {
        get_choice(key, member, out);
    } else if (*(char *const *)member) {
        strlist_add(out, *(char *const *)member);
    }
}
