/*
 * Reads a policy file through inih. Left to itself, inih splits long lines, cuts long section
 * names, says nothing of an empty section and takes an indented key for part of the value above.
 * So it is fed by a reader that deals with these first. The text is untrusted.
 */
#include <ctype.h>
#include <fcntl.h>
#include <ini.h>
#include <pthread.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spell.h"
#include "runner/policy/keys.h"
#include "runner/policy/network.h"
#include "runner/policy/text.h"
#include "runner/policy/values.h"

#define BLANKS " \t"
#define KEY_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

enum {
    MAX_VALUES = 10000,
};

struct parser {
    struct policy *policy;
    const char *folder; /* that holds the file */
    struct span rest;
    size_t line;
    char *section; /* in lower case; NULL before the first */
    char *host;    /* of a [host] section */
    char *key;     /* the last one in this section */
    size_t key_indent;
    bool continues; /* this line adds to the key above */
    bool pending;   /* inih has this line, and has not yet passed on its value */
    size_t values;
    struct map set_at; /* the line of each key that may be set only once */
    int rc;
    struct error *err;
};

static void configure_inih(void)
{
    ini_use_stack = false;
    ini_initial_alloc = ini_max_line = POLICY_MAX_BYTES + 4;
    ini_allow_multiline = true;
    ini_allow_inline_comments = false; /* it would not respect quotes */
}

/* Letter case does not count, and an underscore or space is as good as a dash. */
static char *plain_name(struct span typed)
{
    char *name = mem_dup(typed.data, typed.len);

    for (char *c = name; *c; c++)
        *c = *c == '_' || *c == ' ' ? '-' : (char)tolower((unsigned char)*c);
    return name;
}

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
    struct spelling here = { .typed = ps->key }, anywhere = here;
    AUTO(strlist_free) struct strlist seen = { 0 };
    AUTO(buf_free) struct buf valid = { 0 };
    const char *section, *name, *home = section_of(ps->key, NULL);

    if (home)
        return error_fail(ps->err, EINVAL, "'%s' belongs under [%s%s]", typed, home,
                          strcmp(home, "host") == 0 ? " NAME" : "");
    for (size_t i = 0; next_key(&i, &section, &name);) {
        spelling_offer(&anywhere, name);
        if (ps->section && strcmp(section, ps->section) == 0) {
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
    if (!ps->section)
        return error_fail(ps->err, EINVAL, "unknown key '%s', before any [section]", typed);
    return error_fail(ps->err, EINVAL, "unknown key '%s'; [%s] takes %s", typed, ps->section,
                      buf_text(&valid));
}

static int check_section(struct parser *ps)
{
    struct spelling spelling = { .typed = ps->section };
    AUTO(strlist_free) struct strlist seen = { 0 };
    AUTO(buf_free) struct buf valid = { 0 };
    struct host_pattern pattern;
    const char *section, *name;

    for (size_t i = 0; next_key(&i, &section, &name);) {
        spelling_offer(&spelling, section);
        list_once(&seen, &valid, section);
    }
    if (!strlist_has(&seen, ps->section) && spelling.best)
        return error_fail(ps->err, EINVAL, "unknown section [%s]; did you mean [%s]?", ps->section,
                          spelling.best);
    if (!strlist_has(&seen, ps->section))
        return error_fail(ps->err, EINVAL, "unknown section [%s]; the sections are %s", ps->section,
                          buf_text(&valid));
    if (strcmp(ps->section, "host") != 0)
        return ps->host ? error_fail(ps->err, EINVAL, "[%s] takes no name", ps->section) : 0;
    if (!ps->host)
        return error_fail(ps->err, EINVAL, "[host] needs a name, as in [host example.com]");
    return host_pattern_parse(ps->host, &pattern, ps->err);
}

/* `text` follows the opening bracket. An IPv6 address has brackets of its own. */
static int start_section(struct parser *ps, char *text)
{
    AUTO(strlist_free) struct strlist words = { 0 };

    text[strcspn(text, ";#")] = '\0';
    char *end = strrchr(text, ']');

    if (!end)
        return error_fail(ps->err, EINVAL, "the section's closing ] is missing");
    if (end[1 + strspn(end + 1, BLANKS)])
        return error_fail(ps->err, EINVAL, "unexpected '%s' after the section's name", end + 1);
    *end = '\0';
    int rc = value_split(text, VALUE_WORDS, &words, ps->err);

    if (rc < 0)
        return rc;
    if (words.count == 0 || words.count > 2)
        return error_fail(ps->err, EINVAL, "write a section as [NAME] or [host NAME]");
    free(ps->section);
    free(ps->host);
    free(TAKE(ps->key));
    ps->section = plain_name(span_of(words.items[0]));
    ps->host = words.count == 2 ? mem_strdup(words.items[1]) : NULL;
    return check_section(ps);
}

/* An indented line adds to the key above, unless it looks like a key, even a mistyped one. */
static bool is_continuation(const struct parser *ps, const char *text, size_t indent)
{
    size_t len = strspn(text, KEY_LETTERS);
    const char *sign = text + len + strspn(text + len, BLANKS);
    AUTO(mem_drop) char *name = plain_name(span_from(text, len));

    if (!ps->key || indent <= ps->key_indent)
        return false;
    if (len == 0 || (*sign != '=' && *sign != ':'))
        return true;
    if (section_of(name, NULL))
        return false;
    if (*sign == ':')
        return sign[1] && !strchr(BLANKS, sign[1]);
    return strcmp(ps->key, "env") == 0 && (sign == text + len || isupper((unsigned char)*text));
}

static char *next_line(char *out, int size, void *context)
{
    struct parser *ps = context;
    struct span raw;

    if (ps->rc == 0 && ps->pending)
        ps->rc = error_fail(ps->err, EINVAL, "expected KEY = VALUE, a [section] or a ; comment");
    if (ps->rc < 0 || !span_split(&ps->rest, '\n', &raw))
        return NULL;
    AUTO(mem_drop) char *line = mem_dup(raw.data, raw.len);
    size_t indent = strspn(line, BLANKS "\f\v");
    char *text = line + indent;

    ps->line++;
    out[0] = '\0';
    if (!*text || strchr(";#", *text))
        return out;
    ps->continues = is_continuation(ps, text, indent) && !(*text == '[' && !strchr(text, ':'));
    if (*text == '[' && !ps->continues) {
        ps->rc = start_section(ps, text + 1);
        return out;
    }
    if (!ps->continues)
        ps->key_indent = indent;
    ps->pending = true;
    snprintf(out, size, "%s%s\n", ps->continues ? " " : "", text);
    return out;
}

static enum value_form form_of(const struct parser *ps, const struct policy_key *key)
{
    if (!key && strcmp(ps->key, "ca") == 0)
        return VALUE_PATHS;
    if (!key)
        return !ps->host && strcmp(ps->key, "proxy") != 0 ? VALUE_WORDS : VALUE_ONE;
    if (key->type == KEY_PATHS || key->type == KEY_GLOBS)
        return VALUE_PATHS;
    if (key->type == KEY_VARIABLES)
        return VALUE_VARIABLES;
    return policy_key_is_list(key) ? VALUE_WORDS : VALUE_ONE;
}

static int set_value(struct parser *ps, const struct policy_key *key, const char *value)
{
    AUTO(mem_drop) char *path = NULL;

    if (++ps->values > MAX_VALUES)
        return error_fail(ps->err, E2BIG, "a policy holds at most %d values", MAX_VALUES);
    if (key)
        return policy_key_set(ps->policy, key, value, ps->folder, ps->err);
    int rc = strcmp(ps->key, "ca") ? 0 : policy_absolute_path(value, ps->folder, &path, ps->err);

    if (rc < 0)
        return rc;
    return network_rules_set(ps->policy->network, ps->host, ps->key, path ? path : value, ps->err);
}

static int check_set_once(struct parser *ps, size_t value_count)
{
    AUTO(mem_drop) char *name = mem_printf("%s %s", ps->key, ps->host ? ps->host : "");
    AUTO(mem_drop)
    size_t *earlier = map_put(&ps->set_at, span_of(name), mem_dup(&ps->line, sizeof(ps->line)));

    if (earlier)
        return error_fail(ps->err, EINVAL, "it takes one value, and line %zu has set it", *earlier);
    return value_count ? 0 : error_fail(ps->err, EINVAL, "the value is missing");
}

/* Read as one path, "a, b" would hide neither. */
static bool is_quoted_list(const char *text, const struct strlist *values)
{
    return values->count == 1 && strstr(values->items[0], ", ") && !span_ends(span_of(text), ",");
}

static int take_entry(struct parser *ps, const char *typed, const char *text)
{
    AUTO(strlist_free) struct strlist values = { 0 };

    if (!ps->continues) {
        free(ps->key);
        ps->key = plain_name(span_of(typed));
    }
    const char *home = section_of(ps->key, ps->section);

    if (!home || !ps->section || strcmp(home, ps->section) != 0)
        return unknown_key(ps, typed);
    const struct policy_key *key = policy_key_find(ps->key);
    enum value_form form = form_of(ps, key);
    bool is_rule = strcmp(ps->key, "allow") == 0 || strcmp(ps->key, "deny") == 0;
    int rc = value_split(text, form, &values, ps->err);

    if (rc == 0 && key && form == VALUE_PATHS && is_quoted_list(text, &values))
        rc = error_fail(
            ps->err, EINVAL,
            "quote each path by itself, or if this is one path, end the line with a comma");
    if (rc == 0 && form == VALUE_ONE && !is_rule)
        rc = check_set_once(ps, values.count);
    for (size_t i = 0; i < values.count && rc == 0; i++)
        rc = set_value(ps, key, values.items[i]);
    return rc < 0 ? error_wrap(ps->err, EINVAL, "%s", ps->key) : 0;
}

static int on_entry(void *context, const char *section, const char *name, const char *value)
{
    struct parser *ps = context;

    (void)section;
    ps->pending = false;
    ps->rc = take_entry(ps, name, value);
    return ps->rc == 0;
}

static int parse(struct policy *p, struct span text, const char *name, const char *folder,
                 struct error *err)
{
    static pthread_once_t configured = PTHREAD_ONCE_INIT;
    AUTO(buf_free) struct buf tidy = { 0 };
    int rc = policy_text_tidy(text, &tidy, err);

    if (rc < 0)
        return error_wrap(err, rc, "%s", name);
    struct parser ps = { .policy = p, .folder = folder, .rest = buf_span(&tidy), .err = err };

    pthread_once(&configured, configure_inih);
    if (ini_parse_stream(next_line, &ps, on_entry, &ps) != 0 && ps.rc == 0)
        ps.rc = error_fail(err, EINVAL, "the line cannot be read");
    free(ps.section);
    free(ps.host);
    free(ps.key);
    map_clear(&ps.set_at, free);
    return ps.rc < 0 ? error_wrap(err, ps.rc, "%s:%zu", name, ps.line) : 0;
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
