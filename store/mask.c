/* Recognises credentials by their shape. The text is untrusted; time is linear in it. */
#include "store/mask.h"

#include <strings.h>

#include "base/mem.h"

enum {
    MAX_HELD_BYTES = 64 * 1024,
    MAX_USERINFO_BYTES = 512,
    MIN_VALUE_BYTES = 8,
    MIN_RANDOM_RUN = 16,
    MAX_OPTION_BYTES = 40,
};

/* A prefix, which stays readable, then at least `min_bytes` letters, digits and `extra`. */
struct token_shape {
    const char *prefix;
    size_t min_bytes;
    const char *extra;
};

static const struct token_shape shapes[] = {
    { "AKIA", 16, "" },     /* AWS */
    { "ASIA", 16, "" },     /* AWS, temporary */
    { "AIza", 35, "-_" },   /* Google */
    { "ya29.", 20, "-_." }, /* Google OAuth */
    { "ghp_", 30, "" },     /* GitHub */
    { "gho_", 30, "" },
    { "ghu_", 30, "" },
    { "ghs_", 30, "" },
    { "ghr_", 30, "" },
    { "github_pat_", 30, "_" },
    { "glpat-", 20, "-_" }, /* GitLab */
    { "sk-", 32, "-_" },    /* Anthropic, OpenAI */
    { "sk_live_", 16, "" }, /* Stripe */
    { "sk_test_", 16, "" },
    { "rk_live_", 16, "" },
    { "whsec_", 24, "" },
    { "xoxb-", 20, "-" }, /* Slack */
    { "xoxp-", 20, "-" },
    { "xoxa-", 20, "-" },
    { "xapp-", 20, "-" },
    { "npm_", 36, "" },            /* npm */
    { "pypi-AgE", 40, "-_" },      /* PyPI */
    { "hf_", 30, "" },             /* Hugging Face */
    { "hvs.", 24, "-_" },          /* Vault */
    { "dckr_pat_", 20, "-_" },     /* Docker */
    { "AGE-SECRET-KEY-", 50, "" }, /* age */
};

/* Whatever follows one of these and a colon is a credential. */
static const char *const headers[] = {
    "authorization",
    "proxy-authorization",
    "cookie",
    "set-cookie",
    "x-api-key",
    "api-key",
    "x-goog-api-key",
    "x-auth-token",
    "private-token",
    "x-vault-token",
    "x-amz-security-token",
};

/* A variable, option or query parameter whose name ends like this holds a credential. */
static const char *const name_endings[] = {
    "token",   "secret", "password",   "passwd",     "api_key",
    "api-key", "apikey", "access_key", "secret_key",
};

static const char *const schemes[] = { "bearer ", "basic ", "token ", "digest " };

struct text {
    char *data;
    size_t len;
    bool changed;
};

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_alnum(char c)
{
    return is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

static bool has_at(const struct text *t, size_t at, const char *word)
{
    return span_starts(span_from(t->data + at, t->len - at), word);
}

static bool has_word_at(const struct text *t, size_t at, const char *word)
{
    return t->len - at >= strlen(word) && strncasecmp(t->data + at, word, strlen(word)) == 0;
}

static size_t skip_set(const struct text *t, size_t at, const char *set)
{
    while (at < t->len && is_one_of(t->data[at], set))
        at++;
    return at;
}

static size_t skip_word(const struct text *t, size_t at, const char *extra)
{
    while (at < t->len && (is_alnum(t->data[at]) || is_one_of(t->data[at], extra)))
        at++;
    return at;
}

/* Also stops at control characters. */
static size_t skip_until(const struct text *t, size_t at, const char *stops)
{
    while (at < t->len && (unsigned char)t->data[at] >= ' ' && !strchr(stops, t->data[at]))
        at++;
    return at;
}

/* Variables, and the placeholders of declared secrets, give nothing away and say more as they are.
 */
static size_t hide(struct text *t, size_t from, size_t to)
{
    size_t word_end = skip_word(&(struct text){ .data = t->data, .len = to }, from, "_${}");

    if (word_end == to && (has_at(t, from, "REDACTED") || has_at(t, from, "$")))
        return to;
    for (size_t i = from; i < to; i++) {
        t->changed |= t->data[i] != '*';
        t->data[i] = '*';
    }
    return to;
}

/* Words in lower case with dashes between them are a name. */
static bool looks_random(const struct text *t, size_t from, size_t to)
{
    size_t run = 0;

    for (size_t i = from; i < to && run < MIN_RANDOM_RUN; i++) {
        if (t->data[i] >= 'A' && t->data[i] <= 'Z')
            return true;
        run = is_alnum(t->data[i]) ? run + 1 : 0;
    }
    return run == MIN_RANDOM_RUN;
}

/* Each of these looks at the word that starts at `at`, and returns where to go on, or 0. */

static size_t mask_token(struct text *t, size_t at)
{
    for (const struct token_shape *s = shapes; s < shapes + COUNT_OF(shapes); s++) {
        if (s->prefix[0] != t->data[at] || !has_at(t, at, s->prefix))
            continue;
        size_t body = at + strlen(s->prefix), end = skip_word(t, body, s->extra);

        if (end - body >= s->min_bytes && looks_random(t, body, end))
            return hide(t, body, end);
        /* Without this, one long word of prefixes would be read again for each of them. */
        if (end - body >= s->min_bytes)
            return end;
    }
    return 0;
}

static size_t mask_web_token(struct text *t, size_t at)
{
    if (!has_at(t, at, "eyJ"))
        return 0;
    size_t header_end = skip_word(t, at, "-_");

    if (!has_at(t, header_end, ".eyJ"))
        return header_end;
    return hide(t, at + strlen("eyJ"), skip_word(t, header_end, "-_."));
}

static size_t mask_header(struct text *t, size_t at)
{
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        if (headers[i][0] != (t->data[at] | 0x20) || !has_word_at(t, at, headers[i]))
            continue;
        size_t colon = skip_set(t, at + strlen(headers[i]), "\"'\\");

        if (!has_at(t, colon, ":") || has_at(t, colon, "::"))
            continue;
        size_t value = skip_set(t, colon + 1, " \t\"'\\");

        for (size_t s = 0; s < COUNT_OF(schemes); s++)
            if (has_word_at(t, value, schemes[s]))
                value = skip_set(t, value + strlen(schemes[s]), " ");
        return hide(t, value, skip_until(t, value, "\"'\\"));
    }
    return 0;
}

/* These look at the punctuation at `at`. */

static size_t mask_assignment(struct text *t, size_t at)
{
    for (size_t i = 0; i < COUNT_OF(name_endings); i++) {
        size_t len = strlen(name_endings[i]);

        if (at < len || !has_word_at(t, at - len, name_endings[i]))
            continue;
        /* A path says where a credential is, and brackets mean that this is code. */
        size_t value = skip_set(t, at + 1, "\"'");
        size_t end = has_at(t, value, "/") ? value : skip_word(t, value, "-_+/=.%~!@#^*");

        if (end - value < MIN_VALUE_BYTES)
            return 0;
        return end < t->len && is_one_of(t->data[end], "([") ? end : hide(t, value, end);
    }
    return 0;
}

/* Among arguments, "--password" and then its value. */
static size_t mask_option(struct text *t, size_t at)
{
    size_t name = at;

    while (name > 0 && at - name < MAX_OPTION_BYTES && t->data[name - 1])
        name--;
    bool is_option = has_at(t, name, "--") && skip_word(t, name, "-_") == at;

    return is_option && !has_at(t, at + 1, "-") ? mask_assignment(t, at) : 0;
}

static size_t mask_url_password(struct text *t, size_t at)
{
    if (!has_at(t, at, "://"))
        return 0;
    struct text head = { .data = t->data, .len = MIN(t->len, at + MAX_USERINFO_BYTES) };
    size_t user = at + strlen("://"), end = skip_until(&head, user, " /?#\"'");
    const char *sign = memrchr(t->data + user, '@', end - user);
    const char *colon = sign ? memchr(t->data + user, ':', sign - (t->data + user)) : NULL;

    return colon ? hide(t, colon + 1 - t->data, sign - t->data) : 0;
}

/* The end of a "-----BEGIN ... PRIVATE KEY-----" line that starts at `at`, or 0. */
static size_t key_start(const struct text *t, size_t at)
{
    if (!has_at(t, at, "-----BEGIN "))
        return 0;
    size_t label = at + strlen("-----BEGIN "), end = skip_word(t, label, " ");
    const char *found = memmem(t->data + label, end - label, "PRIVATE KEY", strlen("PRIVATE KEY"));

    return found && has_at(t, end, "-----") ? end + strlen("-----") : 0;
}

/*
 * Hides the lines of a key, which may be indented, part of a patch or quoted in JSON. Anything
 * that cannot be part of one ends it, so that a stray first line does not hide all that follows.
 */
static size_t mask_key(struct text *t, size_t at, bool *in_key)
{
    while (at < t->len && *in_key) {
        size_t end = skip_word(t, at, "+/="), len = end - at;

        if (len && has_at(t, end, "-----END ")) {
            at = len > 1 ? hide(t, at, end) : end;
        } else if (len && end < t->len && is_one_of(t->data[end], "-:")) {
            at = skip_until(t, end, "\\"); /* "Proc-Type: ..." */
        } else if (len > 1 && end < t->len && t->data[end] == ' ') {
            *in_key = false;
        } else if (len) {
            at = is_one_of(t->data[at], "+") ? hide(t, at + 1, end) : hide(t, at, end);
        } else if (has_at(t, at, "\\n") || has_at(t, at, "\\r")) {
            at += 2;
        } else {
            *in_key = is_one_of(t->data[at], " \t\r\n-") && !has_at(t, at, "-----END ");
            at += *in_key;
        }
    }
    return at;
}

/* A word also starts after a colour sequence such as ESC[1m, after %3D and after \n. */
static bool starts_word(const struct text *t, size_t at)
{
    const char *c = t->data + at;

    return at == 0 || !is_alnum(c[-1]) ||
           (at >= 2 && (c[-2] == '\\' || (c[-1] == 'm' && (is_digit(c[-2]) || c[-2] == '[')))) ||
           (at >= 3 && c[-3] == '%');
}

static size_t mask_at(struct text *t, size_t at, bool *in_key)
{
    char c = t->data[at];
    size_t next = 0;

    if (c == '=')
        return mask_assignment(t, at);
    if (c == '\0')
        return at && t->data[at - 1] ? mask_option(t, at) : 0;
    if (c == ':')
        return mask_url_password(t, at);
    if (c == '-' && (next = key_start(t, at))) {
        *in_key = true;
        return mask_key(t, next, in_key);
    }
    if (!is_alnum(c) || !starts_word(t, at))
        return 0;
    next = mask_token(t, at);
    next = next ? next : mask_web_token(t, at);
    return next ? next : mask_header(t, at);
}

static bool mask_text(char *data, size_t len, bool *in_key)
{
    struct text t = { .data = data, .len = len };

    for (size_t at = mask_key(&t, 0, in_key); at < len;) {
        size_t next = mask_at(&t, at, in_key);

        at = MAX(next, at + 1);
    }
    return t.changed;
}

bool mask_bytes(char *data, size_t len)
{
    bool in_key = false;

    return mask_text(data, len, &in_key);
}

void mask_append(struct buf *out, struct span text)
{
    buf_add_span(out, text);
    mask_bytes(out->data + out->len - text.len, text.len);
}

static bool mask_shapes(const void *context, char *data, size_t len)
{
    (void)context;
    return mask_bytes(data, len);
}

bool mask_event(struct event *e, struct buf *scratch)
{
    return mask_event_with(e, scratch, mask_shapes, NULL);
}

bool mask_json(json_t *value)
{
    return mask_json_with(value, mask_shapes, NULL);
}

static void release(struct mask_stream *m, size_t len, struct buf *out)
{
    if (len == 0)
        return;
    mask_text(m->held.data, len, &m->in_key);
    buf_add(out, m->held.data, len);
    memmove(m->held.data, m->held.data + len, m->held.len - len);
    buf_resize(&m->held, m->held.len - len);
}

void mask_stream_write(struct mask_stream *m, struct span piece, struct buf *out)
{
    const char *line_end = piece.len ? memrchr(piece.data, '\n', piece.len) : NULL;

    buf_add_span(&m->held, piece);
    if (line_end)
        release(m, m->held.len - (size_t)(piece.data + piece.len - line_end - 1), out);
    if (m->held.len <= MAX_HELD_BYTES)
        return;
    /* An endless line is cut between words where it has any. */
    size_t cut = m->held.len;

    while (cut > MAX_HELD_BYTES / 2 && !is_one_of(m->held.data[cut - 1], ",\r}>"))
        cut--;
    release(m, cut > MAX_HELD_BYTES / 2 ? cut : m->held.len, out);
}

void mask_stream_end(struct mask_stream *m, struct buf *out)
{
    release(m, m->held.len, out);
    buf_free(&m->held);
    m->in_key = false;
}
