/* Reads declared secrets from the caller's variables. No message here may quote a value. */
#include "runner/policy/secrets.h"

#include "base/cleanup.h"
#include "base/hash.h"
#include "base/mem.h"
#include "base/trim.h"
#include "runner/policy/host.h"

enum {
    TAG_DIGITS = 4,
    MIN_LINE_BYTES = 20, /* of one line of a longer value, to be redacted by itself */
};

/*
 * "REDACTED_NAME_" as far as it fits, digits that tell names apart, then padding. It depends on
 * the name and length alone, so it says nothing of the value and is the same in every run.
 */
static char *placeholder_for(const char *name, size_t len)
{
    AUTO(mem_drop) char *label = mem_printf("REDACTED_%s_", name);
    struct hash tag = hash_of(name, strlen(name));
    size_t shown = MIN(strlen(label), len - TAG_DIGITS);
    char *text = mem_alloc(len + 1), digits[TAG_DIGITS + 1];

    memset(text, 'x', len);
    memcpy(mempcpy(text, label, shown), hex_encode(tag.bytes, TAG_DIGITS / 2, digits), TAG_DIGITS);
    return text;
}

static int check_value(const struct policy_secret *declared, const char *value, struct error *err)
{
    const char *name = declared->name;
    size_t telling = 0;
    bool has_control = false;
    int rc = 0;

    for (const char *c = value; c && *c; c++) {
        telling += *c != '\n' && *c != '\r';
        has_control |= (unsigned char)*c < ' ' || *c == 0x7f;
    }
    if (!value || !*value) {
        rc = error_fail(err, ENOENT, "secret %s: the variable is %s", name,
                        value ? "empty" : "not set");
        error_remedy(err, "export %s first; under sudo, add --preserve-env=%s", name, name);
    } else if (telling < SECRET_MIN_BYTES) {
        rc = error_fail(err, EINVAL,
                        "secret %s is too short to redact: a value of under %d bytes also occurs "
                        "in innocent text, which would garble the record and give the value away",
                        name, SECRET_MIN_BYTES);
        error_remedy(err, "use a longer value, or pass it with --env %s if it may be recorded",
                     name);
    } else if (strlen(value) > SECRET_MAX_BYTES) {
        rc = error_fail(err, E2BIG, "secret %s is longer than %d bytes", name, SECRET_MAX_BYTES);
    } else if (has_control && declared->hosts.count) {
        rc = error_fail(err, EINVAL,
                        "secret %s holds a line break or other control character, so it cannot "
                        "go into a request header",
                        name);
        error_remedy(err,
                     "remove it from the variable; a value read from a file often ends in one");
    }
    return rc;
}

static void add_patterns(struct replacer *r, const struct secret *secret)
{
    struct span rest = span_of(secret->value), part = span_trim(rest, " \t\r\n");

    replacer_add_encoded(r, rest, secret->placeholder);
    /* Programs strip the stray spaces of a pasted value. */
    if (part.len < rest.len && part.len >= SECRET_MIN_BYTES)
        replacer_add_encoded(r, part, secret->placeholder + (part.data - secret->value));
    /* Logs indent and number lines. The first and last of a PEM key are in many innocent files. */
    while (span_split(&rest, '\n', &part)) {
        part = span_trim(part, " \t\r\n");
        if (part.len >= MIN_LINE_BYTES && !span_starts(part, "-----"))
            replacer_add(r, part, secret->placeholder + (part.data - secret->value));
    }
}

static struct replacer *replacer_for(const struct secrets *s, bool withheld_only)
{
    struct replacer *r = NULL;

    for (size_t i = 0; i < s->count; i++) {
        if (withheld_only && s->items[i].hosts->count == 0)
            continue;
        r = r ? r : replacer_new();
        /* Whoever sends a job and reads its tape must not learn a value that the job never had. */
        replacer_guard(r, !withheld_only && s->items[i].hosts->count);
        add_patterns(r, &s->items[i]);
    }
    if (r)
        replacer_compile(r);
    return r;
}

/* Two secrets that the gateway could not tell apart, or that the job both has and may not have. */
static int check_pair(const struct secret *a, const struct secret *b, struct error *err)
{
    const struct secret *given = a->hosts->count ? b : a, *withheld = a->hosts->count ? a : b;

    if (strcmp(a->placeholder, b->placeholder) == 0)
        return error_fail(err, EINVAL, "secrets %s and %s get the same placeholder: rename one",
                          a->name, b->name);
    if (!given->hosts->count && withheld->hosts->count && strstr(given->value, withheld->value))
        return error_fail(err, EINVAL,
                          "secret %s would give the job the value of %s, which is for %s alone",
                          given->name, withheld->name, withheld->hosts->items[0]);
    return 0;
}

int secrets_load(const struct policy *p, struct secrets *out, struct error *err)
{
    AUTO(secrets_free) struct secrets s = { 0 };

    for (size_t i = 0; i < p->secret_count; i++) {
        const struct policy_secret *declared = &p->secrets[i];
        const char *value = getenv(declared->name);
        int rc = check_value(declared, value, err);

        if (rc < 0)
            return rc;
        *ARRAY_PUSH(s.items, s.count) = (struct secret){
            .name = declared->name,
            .hosts = &declared->hosts,
            .value = mem_strdup(value),
            .placeholder = placeholder_for(declared->name, strlen(value)),
        };
        for (size_t earlier = 0; earlier < i && rc == 0; earlier++)
            rc = check_pair(&s.items[earlier], &s.items[i], err);
        if (rc < 0)
            return rc;
    }
    s.all = replacer_for(&s, false);
    s.withheld = replacer_for(&s, true);
    *out = s;
    s = (struct secrets){ 0 };
    return 0;
}

void secrets_free(struct secrets *s)
{
    for (size_t i = 0; i < s->count; i++) {
        explicit_bzero(s->items[i].value, strlen(s->items[i].value));
        free(s->items[i].value);
        free(s->items[i].placeholder);
    }
    free(s->items);
    replacer_free(s->all);
    replacer_free(s->withheld);
    *s = (struct secrets){ 0 };
}

void secrets_withhold(const struct secrets *s, char *text)
{
    if (s->withheld)
        replacer_apply(s->withheld, text, strlen(text));
}

void secrets_set_environment(const struct secrets *s, struct strlist *environment)
{
    for (size_t i = 0; i < environment->count; i++)
        secrets_withhold(s, environment->items[i]);
    for (size_t i = 0; i < s->count; i++) {
        const struct secret *item = &s->items[i];

        policy_put_variable(environment, item->name,
                            item->hosts->count ? item->placeholder : item->value);
    }
}

bool secret_goes_to(const struct secret *s, const char *host, uint16_t port)
{
    struct host_pattern pattern;

    for (size_t i = 0; i < s->hosts->count; i++)
        if (host_pattern_parse(s->hosts->items[i], &pattern, NULL) == 0 &&
            host_pattern_matches(&pattern, host, port))
            return true;
    return false;
}
