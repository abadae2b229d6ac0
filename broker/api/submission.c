/* The body is untrusted. A member that is null counts as absent. */
#include "broker/api/submission.h"

#include "base/escape.h"
#include "base/mem.h"
#include "store/json.h"

enum {
    MAX_INPUTS = 256,
    MAX_LABELS = 64,
    MAX_LABEL_BYTES = 1024,
    MAX_KEY_BYTES = 255,
};

static json_t *given(const json_t *body, const char *name)
{
    json_t *value = json_object_get(body, name);

    return json_is_null(value) ? NULL : value;
}

int submission_check_labels(json_t *labels, struct error *err)
{
    const char *name;
    json_t *value;

    if (!json_is_object(labels) || json_object_size(labels) > MAX_LABELS)
        return error_fail(err, EINVAL, "`labels` must be an object of at most %d strings",
                          MAX_LABELS);
    json_object_foreach(labels, name, value)
    {
        if (!json_is_string(value))
            return error_fail(err, EINVAL, "the label '%.80s' must be a string", name);
        if (!*name || strchr(name, '=') ||
            strlen(name) + json_string_length(value) > MAX_LABEL_BYTES)
            return error_fail(err, EINVAL,
                              "the label '%.80s' needs a name without '=', and may have %d bytes "
                              "with its value",
                              name, MAX_LABEL_BYTES);
    }
    return 0;
}

static int check_inputs(const json_t *ids, struct error *err)
{
    bool valid = json_is_array(ids) && json_array_size(ids) <= MAX_INPUTS;

    for (size_t i = 0; valid && i < json_array_size(ids); i++)
        valid = json_is_string(json_array_get(ids, i));
    return valid ? 0
                 : error_fail(err, EINVAL, "`input_ids` must be a list of at most %d IDs",
                              MAX_INPUTS);
}

/* The header is meant to be a quoted string, but many clients send it bare. */
static char *unquote(const char *header)
{
    struct buf key = { 0 };
    size_t len = strlen(header);

    if (len < 2 || header[0] != '"' || header[len - 1] != '"')
        return mem_strdup(header);
    buf_reserve(&key, len);
    for (size_t i = 1; i < len - 1; i++) {
        i += header[i] == '\\' && i < len - 2;
        buf_add_char(&key, header[i]);
    }
    return buf_take(&key);
}

static int read_key(const json_t *member, const char *header, char **out, struct error *err)
{
    const char *in_body = json_string_value(member);

    if (member && !in_body)
        return error_fail(err, EINVAL, "`idempotency_key` must be a string");
    *out = header ? unquote(header) : in_body ? mem_strdup(in_body) : NULL;
    if (header && in_body && strcmp(*out, in_body) != 0)
        return error_fail(err, EINVAL, "`idempotency_key` and the Idempotency-Key header differ");
    if (*out && (!**out || strlen(*out) > MAX_KEY_BYTES || !utf8_valid(span_of(*out))))
        return error_fail(err, EINVAL, "an idempotency key must be text of 1 to %d bytes",
                          MAX_KEY_BYTES);
    return 0;
}

static void take_fingerprint(struct submission *s)
{
    AUTO(json_drop)
    json_t *asked = json_pack("[ssOOs*]", s->runtime, s->code, s->input_ids, s->labels, s->box);
    AUTO(mem_drop) char *text = json_dumps(asked, JSON_COMPACT | JSON_SORT_KEYS);
    struct hash hash = hash_of(text, strlen(text));

    hex_encode(hash.bytes, HASH_BYTES, s->fingerprint);
}

int submission_read(const json_t *body, const char *key_header, struct submission *out,
                    struct error *err)
{
    out->runtime = json_string_value(given(body, "runtime"));
    out->code = json_string_value(given(body, "code"));
    out->input_ids = json_incref(given(body, "input_ids")) ?: json_array();
    out->labels = json_incref(given(body, "labels")) ?: json_object();
    if (!out->runtime)
        return error_fail(err, EINVAL, "`runtime` must be the name of one in GET /runtimes");
    if (!out->code)
        return error_fail(err, EINVAL, "`code` must be the program's text, as a string");
    int rc = check_inputs(out->input_ids, err);

    if (rc == 0)
        rc = submission_check_labels(out->labels, err);
    if (rc == 0)
        rc = read_key(given(body, "idempotency_key"), key_header, &out->key, err);
    if (rc == 0)
        take_fingerprint(out);
    return rc;
}

void submission_free(struct submission *s)
{
    json_decref(s->input_ids);
    json_decref(s->labels);
    free(s->key);
}
