/* Visits every text of an event, a JSON value or a run's description, to hide parts of it. */
#include <openssl/evp.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "store/mask.h"

static bool is_text(const struct event_value *v)
{
    enum field_type type = event_field_type(v->field);

    return (type == TYPE_TEXT || type == TYPE_TEXTS) && v->bytes.len;
}

bool mask_event_with(struct event *e, struct buf *scratch, mask_fn *hide, const void *context)
{
    size_t total = 0;
    bool changed = false;

    for (unsigned i = 0; i < e->count; i++)
        total += is_text(&e->values[i]) ? e->values[i].bytes.len + 1 : 0;
    buf_clear(scratch);
    /* Reserved at once, so that earlier copies do not move. */
    char *copy = buf_reserve(scratch, total);

    for (struct event_value *v = e->values; v < e->values + e->count; v++) {
        if (!is_text(v))
            continue;
        memcpy(copy, v->bytes.data, v->bytes.len);
        copy[v->bytes.len] = '\0';
        if (hide(context, copy, v->bytes.len)) {
            v->bytes.data = copy;
            copy += v->bytes.len + 1;
            changed = true;
        }
    }
    return changed;
}

struct walk {
    mask_fn *hide;
    const void *context;
};

static bool hide_base64(const struct walk *w, char *text, size_t len)
{
    AUTO(mem_drop) unsigned char *bytes = mem_alloc(len + 1);
    int count = len % 4 == 0 ? EVP_DecodeBlock(bytes, (unsigned char *)text, (int)len) : -1;

    if (count <= 0)
        return false;
    count -= (text[len - 1] == '=') + (text[len - 2] == '=');
    if (!w->hide(w->context, (char *)bytes, count))
        return false;
    EVP_EncodeBlock((unsigned char *)text, bytes, count);
    return true;
}

static bool walk_string(const struct walk *w, json_t *value, bool base64)
{
    size_t len = json_string_length(value);
    AUTO(mem_drop) char *text = mem_dup(json_string_value(value), len);

    if (!(base64 ? hide_base64(w, text, len) : w->hide(w->context, text, len)))
        return false;
    /* Hiding may have cut a character in two. */
    if (json_string_setn(value, text, len) < 0) {
        for (size_t i = 0; i < len; i++)
            if ((unsigned char)text[i] >= 0x80)
                text[i] = '?';
        json_string_setn(value, text, len);
    }
    return true;
}

static bool walk_value(const struct walk *w, json_t *value, bool base64);

static bool walk_object(const struct walk *w, json_t *object)
{
    bool changed = false;
    const char *key;
    json_t *member;
    void *next;

    json_object_foreach_safe(object, next, key, member)
    {
        AUTO(mem_drop) char *hidden = mem_strdup(key);

        changed |= walk_value(w, member, span_ends(span_of(key), "_b64"));
        if (w->hide(w->context, hidden, strlen(hidden)) && strcmp(hidden, key) != 0) {
            json_object_set(object, hidden, member);
            json_object_del(object, key);
            changed = true;
        }
    }
    return changed;
}

static bool walk_value(const struct walk *w, json_t *value, bool base64)
{
    bool changed = false;

    if (json_is_string(value))
        return walk_string(w, value, base64);
    if (json_is_object(value))
        return walk_object(w, value);
    for (size_t i = 0; i < json_array_size(value); i++)
        changed |= walk_value(w, json_array_get(value, i), base64);
    return changed;
}

bool mask_json_with(json_t *value, mask_fn *hide, const void *context)
{
    return walk_value(&(struct walk){ hide, context }, value, false);
}

bool mask_start_with(struct run_start *start, mask_fn *hide, const void *context)
{
    char *texts[] = { start->principal,   start->hostname, start->workspace,
                      start->traceparent, start->policy,   start->image };
    bool changed = hide(context, start->argv.data, start->argv.len);

    changed |= hide(context, start->environment.data, start->environment.len);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        changed |= texts[i] && hide(context, texts[i], strlen(texts[i]));
    changed |= mask_json_with(start->labels, hide, context);
    changed |= mask_json_with(start->details, hide, context);
    return changed;
}
