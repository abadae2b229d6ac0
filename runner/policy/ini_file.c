/*
 * Reads an INI file through inih. Left to itself, inih splits long lines, cuts long section
 * names, says nothing of an empty section and takes an indented key for part of the value above.
 * So it is fed by a reader that deals with these first. The text is untrusted.
 */
#include "runner/policy/ini_file.h"

#include <ctype.h>
#include <ini.h>
#include <pthread.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/policy/text.h"
#include "runner/policy/values.h"

#define BLANKS " \t"
#define KEY_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

struct reader {
    struct ini_file *file;
    struct span rest;
    size_t key_indent;
    bool continues; /* this line adds to the key above */
    bool pending;   /* inih has this line, and has not yet passed on its value */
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

/* `text` follows the opening bracket. An IPv6 address has brackets of its own. */
static int start_section(struct reader *r, char *text)
{
    AUTO(strlist_free) struct strlist words = { 0 };

    text[strcspn(text, ";#")] = '\0';
    char *end = strrchr(text, ']');

    if (!end)
        return error_fail(r->err, EINVAL, "the section's closing ] is missing");
    if (end[1 + strspn(end + 1, BLANKS)])
        return error_fail(r->err, EINVAL, "unexpected '%s' after the section's name", end + 1);
    *end = '\0';
    int rc = value_split(text, VALUE_WORDS, &words, r->err);

    if (rc < 0)
        return rc;
    if (words.count == 0 || words.count > 2)
        return error_fail(r->err, EINVAL, "write a section as %s", r->file->section_forms);
    free(r->file->section);
    free(r->file->label);
    free(TAKE(r->file->key));
    r->file->section = plain_name(span_of(words.items[0]));
    r->file->label = words.count == 2 ? mem_strdup(words.items[1]) : NULL;
    return r->file->on_section(r->file->context);
}

/* An indented line adds to the key above, unless it looks like a key, even a mistyped one. */
static bool is_continuation(const struct reader *r, const char *text, size_t indent)
{
    size_t len = strspn(text, KEY_LETTERS);
    const char *sign = text + len + strspn(text + len, BLANKS);
    AUTO(mem_drop) char *name = plain_name(span_from(text, len));

    if (!r->file->key || indent <= r->key_indent)
        return false;
    if (len == 0 || (*sign != '=' && *sign != ':'))
        return true;
    if (r->file->is_key(name))
        return false;
    if (*sign == ':')
        return sign[1] && !strchr(BLANKS, sign[1]);
    return strcmp(r->file->key, "env") == 0 &&
           (sign == text + len || isupper((unsigned char)*text));
}

static char *next_line(char *out, int size, void *context)
{
    struct reader *r = context;
    struct span raw;

    if (r->rc == 0 && r->pending)
        r->rc = error_fail(r->err, EINVAL, "expected KEY = VALUE, a [section] or a ; comment");
    if (r->rc < 0 || !span_split(&r->rest, '\n', &raw))
        return NULL;
    AUTO(mem_drop) char *line = mem_dup(raw.data, raw.len);
    size_t indent = strspn(line, BLANKS "\f\v");
    char *text = line + indent;

    r->file->line++;
    out[0] = '\0';
    if (!*text || strchr(";#", *text))
        return out;
    r->continues = is_continuation(r, text, indent) && !(*text == '[' && !strchr(text, ':'));
    if (*text == '[' && !r->continues) {
        r->rc = start_section(r, text + 1);
        return out;
    }
    if (!r->continues)
        r->key_indent = indent;
    r->pending = true;
    snprintf(out, size, "%s%s\n", r->continues ? " " : "", text);
    return out;
}

static int on_entry(void *context, const char *section, const char *name, const char *value)
{
    struct reader *r = context;

    (void)section;
    r->pending = false;
    if (!r->continues) {
        free(r->file->key);
        r->file->key = plain_name(span_of(name));
    }
    r->rc = r->file->on_entry(r->file->context, name, value);
    return r->rc == 0;
}

int ini_file_read(struct ini_file *file, struct span text, const char *name, struct error *err)
{
    static pthread_once_t configured = PTHREAD_ONCE_INIT;
    AUTO(buf_free) struct buf tidy = { 0 };
    int rc = policy_text_tidy(text, &tidy, err);

    if (rc < 0)
        return error_wrap(err, rc, "%s", name);
    struct reader r = { .file = file, .rest = buf_span(&tidy), .err = err };

    pthread_once(&configured, configure_inih);
    if (ini_parse_stream(next_line, &r, on_entry, &r) != 0 && r.rc == 0)
        r.rc = error_fail(err, EINVAL, "the line cannot be read");
    free(TAKE(file->section));
    free(TAKE(file->label));
    free(TAKE(file->key));
    return r.rc < 0 ? error_wrap(err, r.rc, "%s:%zu", name, file->line) : 0;
}
