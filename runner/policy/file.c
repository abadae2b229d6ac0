/* The sections and keys of a policy file. The text is untrusted. */
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spell.h"
#include "runner/policy/ini_file.h"
#include "runner/policy/keys.h"
#include "runner/policy/network.h"
#include "runner/policy/text.h"
#include "runner/policy/values.h"

enum {
    MAX_VALUES = 10000,
};

struct parser {
    struct ini_file ini; /* its label is the host of a [host] section */
    struct policy *policy;
    const char *folder; /* that holds the file */
    size_t values;
    struct map set_at; /* the line of each key that may be set only once */
    struct error *err;
};

static const char *const *network_keys_of(const char *section)
{
    if (strcmp(section, "network") == 0)
        return network_keys;
    return strcmp(section, "host") == 0 ? network_host_keys : NULL;
}

/* Walks all keys, the network's too. Start `index` at 0. */
static bool next_key(size_t *index, const char **section, const char **name)
{
    static const char *const network_sections[] = { "network", "host" };
    size_t left = (*index)++;

    for (const struct policy_key *key = policy_keys; key->name; key++) {
        *section = key->section;
        *name = key->name;
        if (left-- == 0)
            return true;
    }
    for (size_t i = 0; i < COUNT_OF(network_sections); i++) {
        *section = network_sections[i];
        for (const char *const *key = network_keys_of(*section); (*name = *key); key++)
            if (left-- == 0)
                return true;
    }
    return false;
}

/* The section of a key, `preferred` if it has one of that name; NULL for an unknown key. */
static const char *section_of(const char *key, const char *preferred)
{
    const char *section, *name, *found = NULL;

    for (size_t i = 0; next_key(&i, &section, &name);)
        if (strcmp(name, key) == 0 && (!found || (preferred && strcmp(section, preferred) == 0)))
            found = section;
    return found;
}

static void list_once(struct strlist *seen, struct buf *list, const char *word)
{
    if (strlist_has(seen, word))
        return;
    strlist_add(seen, word);
    buf_printf(list, "%s%s", list->len ? ", " : "", word);
}

static int unknown_key(struct parser *ps, const char *typed)
{
    struct spelling here = { .typed = ps->ini.key }, anywhere = here;
    AUTO(strlist_free) struct strlist seen = { 0 };
    AUTO(buf_free) struct buf valid = { 0 };
    const char *section, *name, *home = section_of(ps->ini.key, NULL);

    if (home)
        return error_fail(ps->err, EINVAL, "'%s' belongs under [%s%s]", typed, home,
                          strcmp(home, "host") == 0 ? " NAME" : "");
    for (size_t i = 0; next_key(&i, &section, &name);) {
        spelling_offer(&anywhere, name);
        if (ps->ini.section && strcmp(section, ps->ini.section) == 0) {
            spelling_offer(&here, name);
            list_once(&seen, &valid, name);
        }
    }
    if (here.best)
        return error_fail(ps->err, EINVAL, "unknown key '%s'; did you mean '%s'?", typed,
                          here.best);
    if (anywhere.best)
        return error_fail(ps->err, EINVAL, "unknown key '%s'; did you mean '%s', under [%s]?",
                          typed, anywhere.best, section_of(anywhere.best, NULL));
    if (!ps->ini.section)
        return error_fail(ps->err, EINVAL, "unknown key '%s', before any [section]", typed);
    return error_fail(ps->err, EINVAL, "unknown key '%s'; [%s] takes %s", typed, ps->ini.section,
                      buf_text(&valid));
}

static int check_section(void *context)
{
    struct parser *ps = context;
    struct spelling spelling = { .typed = ps->ini.section };
    AUTO(strlist_free) struct strlist seen = { 0 };
    AUTO(buf_free) struct buf valid = { 0 };
    struct host_pattern pattern;
    const char *section, *name;

    for (size_t i = 0; next_key(&i, &section, &name);) {
        spelling_offer(&spelling, section);
        list_once(&seen, &valid, section);
    }
    if (!strlist_has(&seen, ps->ini.section) && spelling.best)
        return error_fail(ps->err, EINVAL, "unknown section [%s]; did you mean [%s]?",
                          ps->ini.section, spelling.best);
    if (!strlist_has(&seen, ps->ini.section))
        return error_fail(ps->err, EINVAL, "unknown section [%s]; the sections are %s",
                          ps->ini.section, buf_text(&valid));
    if (strcmp(ps->ini.section, "host") != 0)
        return ps->ini.label ? error_fail(ps->err, EINVAL, "[%s] takes no name", ps->ini.section)
                             : 0;
    if (!ps->ini.label)
        return error_fail(ps->err, EINVAL, "[host] needs a name, as in [host example.com]");
    return host_pattern_parse(ps->ini.label, &pattern, ps->err);
}

static enum value_form form_of(const struct parser *ps, const struct policy_key *key)
{
    if (!key && strcmp(ps->ini.key, "ca") == 0)
        return VALUE_PATHS;
    if (!key)
        return !ps->ini.label && strcmp(ps->ini.key, "proxy") != 0 ? VALUE_WORDS : VALUE_ONE;
    if (key->type == KEY_PATHS || key->type == KEY_GLOBS)
        return VALUE_PATHS;
    if (key->type == KEY_VARIABLES)
        return VALUE_VARIABLES;
    return policy_key_is_list(key) ? VALUE_WORDS : VALUE_ONE;
}

/* The network's lists take several hosts even within one pair of quotes. */
static size_t count_values(const struct parser *ps, const struct policy_key *key, const char *value)
{
    static const char gaps[] = ", \t\r\n";
    size_t count = 0;

    if (key || form_of(ps, key) != VALUE_WORDS)
        return 1;
    for (const char *at = value; *(at += strspn(at, gaps)); at += strcspn(at, gaps))
        count++;
    return count;
}

static int set_value(struct parser *ps, const struct policy_key *key, const char *value)
{
    AUTO(mem_drop) char *path = NULL;

    if ((ps->values += count_values(ps, key, value)) > MAX_VALUES)
        return error_fail(ps->err, E2BIG, "a policy holds at most %d values", MAX_VALUES);
    if (key)
        return policy_key_set(ps->policy, key, value, ps->folder, ps->err);
    int rc =
        strcmp(ps->ini.key, "ca") ? 0 : policy_absolute_path(value, ps->folder, &path, ps->err);

    if (rc < 0)
        return rc;
    return network_rules_set(ps->policy->network, ps->ini.label, ps->ini.key, path ? path : value,
                             ps->err);
}

static int check_set_once(struct parser *ps, size_t value_count)
{
    AUTO(mem_drop)
    char *name = mem_printf("%s %s", ps->ini.key, ps->ini.label ? ps->ini.label : "");
    AUTO(mem_drop)
    size_t *earlier =
        map_put(&ps->set_at, span_of(name), mem_dup(&ps->ini.line, sizeof(ps->ini.line)));

    if (earlier)
        return error_fail(ps->err, EINVAL, "it takes one value, and line %zu has set it", *earlier);
    return value_count ? 0 : error_fail(ps->err, EINVAL, "the value is missing");
}

/* Read as one path, "a, b" would hide neither. */
static bool is_quoted_list(const char *text, const struct strlist *values)
{
    return values->count == 1 && strstr(values->items[0], ", ") && !span_ends(span_of(text), ",");
}

static int take_entry(void *context, const char *typed, const char *text)
{
    struct parser *ps = context;
    AUTO(strlist_free) struct strlist values = { 0 };
    const char *home = section_of(ps->ini.key, ps->ini.section);

    if (!home || !ps->ini.section || strcmp(home, ps->ini.section) != 0)
        return unknown_key(ps, typed);
    const struct policy_key *key = policy_key_find(ps->ini.key);
    enum value_form form = form_of(ps, key);
    bool is_rule = strcmp(ps->ini.key, "allow") == 0 || strcmp(ps->ini.key, "deny") == 0;
    int rc = value_split(text, form, &values, ps->err);

    if (rc == 0 && key && form == VALUE_PATHS && is_quoted_list(text, &values))
        rc = error_fail(
            ps->err, EINVAL,
            "quote each path by itself, or if this is one path, end the line with a comma");
    if (rc == 0 && form == VALUE_ONE && !is_rule)
        rc = check_set_once(ps, values.count);
    for (size_t i = 0; i < values.count && rc == 0; i++)
        rc = set_value(ps, key, values.items[i]);
    return rc < 0 ? error_wrap(ps->err, EINVAL, "%s", ps->ini.key) : 0;
}

static bool is_key(const char *name)
{
    return section_of(name, NULL) != NULL;
}

static int parse(struct policy *p, struct span text, const char *name, const char *folder,
                 struct error *err)
{
    struct parser ps = { .policy = p, .folder = folder, .err = err };

    ps.ini = (struct ini_file){ .section_forms = "[NAME] or [host NAME]",
                                .is_key = is_key,
                                .on_section = check_section,
                                .on_entry = take_entry,
                                .context = &ps };
    int rc = ini_file_read(&ps.ini, text, name, err);

    map_clear(&ps.set_at, free);
    return rc;
}

int policy_parse(struct policy *p, struct span text, const char *name, struct error *err)
{
    return parse(p, text, name, "/", err);
}

int policy_load(struct policy *p, const char *path, struct error *err)
{
    AUTO(buf_free) struct buf text = { 0 };
    AUTO(mem_drop) char *whole = NULL;
    int rc = io_read_file(AT_FDCWD, path, POLICY_MAX_BYTES, &text);

    if (rc == -EFBIG)
        return error_fail(err, rc, "%s: a policy is at most 1 MiB", path);
    if (rc < 0)
        return error_set(err, rc, "read policy %s", path);
    /* More likely left by a command that failed than meant as the defaults. */
    if (text.len == 0)
        return error_fail(err, EINVAL, "%s: the policy file is empty", path);
    rc = policy_absolute_path(path, NULL, &whole, err);
    if (rc < 0)
        return rc;
    whole[path_parent(span_of(whole)).len] = '\0';
    return parse(p, buf_span(&text), path, whole, err);
}
