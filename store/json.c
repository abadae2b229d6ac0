/* JSON for untrusted bytes. Events are written directly, since they come by the million. */
#include "store/json.h"

#include "base/base64.h"
#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "store/describe.h"
#include "store/mask.h"

#define REPLACEMENT "\xef\xbf\xbd"

/* Beyond what JSON demands: what a terminal would act on, and what reorders text. */
static bool needs_escape(uint32_t code)
{
    return (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

enum rewrite {
    REPLACE = 1, /* what is not UTF-8 */
    DEFUSE = 2,  /* what needs_escape names */
    QUOTE = 4,   /* what JSON demands */
};

/* Returns whether all of `text` was UTF-8. */
static bool add_rewritten(struct buf *out, struct span text, unsigned how)
{
    size_t copied = 0;
    bool valid = true;

    for (size_t at = 0, len; at < text.len; at += len) {
        uint32_t code = (uint8_t)text.data[at];

        len = code < 0x80 ? 1 : utf8_decode(span_from(text.data + at, text.len - at), &code);
        bool quoted = (how & QUOTE) && (code < 0x20 || code == '"' || code == '\\');

        if (len && !quoted && !((how & DEFUSE) && code >= 0x7f && needs_escape(code)))
            continue;
        buf_add(out, text.data + copied, at - copied);
        if (len == 0)
            buf_add_text(out, REPLACEMENT);
        else if (code == '\n' || code == '"' || code == '\\')
            buf_printf(out, "\\%c", code == '\n' ? 'n' : (int)code);
        else
            buf_printf(out, "\\u%04x", code);
        valid = valid && len;
        len = MAX(len, 1);
        copied = at + len;
    }
    buf_add(out, text.data ? text.data + copied : "", text.len - copied);
    return valid;
}

json_t *json_from_bytes(struct span bytes)
{
    AUTO(buf_free) struct buf text = { 0 };

    add_rewritten(&text, bytes, REPLACE);
    return json_stringn_nocheck(text.data, text.len);
}

static json_t *base64_string(struct span bytes)
{
    AUTO(buf_free) struct buf text = { 0 };

    base64_encode(&text, bytes);
    return json_stringn_nocheck(text.data, text.len);
}

static void set_sibling(json_t *object, const char *key, json_t *value)
{
    AUTO(mem_drop) char *name = mem_printf("%s_b64", key);

    json_object_set_new(object, name, value);
}

static const json_t *get_sibling(const json_t *object, const char *key)
{
    AUTO(mem_drop) char *name = mem_printf("%s_b64", key);

    return json_object_get(object, name);
}

void json_set_bytes(json_t *object, const char *key, struct span bytes)
{
    json_object_set_new(object, key, bytes.data ? json_from_bytes(bytes) : json_null());
    if (!utf8_valid(bytes))
        set_sibling(object, key, base64_string(bytes));
}

static json_t *list_of(struct span items, json_t *(*convert)(struct span))
{
    json_t *list = json_array();

    for (struct span item; span_split(&items, '\0', &item);)
        json_array_append_new(list, convert(item));
    return list;
}

void json_set_list(json_t *object, const char *key, struct span items)
{
    json_object_set_new(object, key, list_of(items, json_from_bytes));
    if (!utf8_valid(items))
        set_sibling(object, key, list_of(items, base64_string));
}

void json_set_masked(json_t *object, const char *key, struct span bytes)
{
    AUTO(buf_free) struct buf masked = { 0 };

    mask_append(&masked, bytes);
    json_set_bytes(object, key, bytes.data ? buf_span(&masked) : bytes);
}

void json_set_masked_list(json_t *object, const char *key, struct span items)
{
    AUTO(buf_free) struct buf masked = { 0 };

    mask_append(&masked, items);
    json_set_list(object, key, buf_span(&masked));
}

void json_set_int(json_t *object, const char *key, int64_t number)
{
    json_object_set_new(object, key, json_integer(number));
}

void json_set_hash(json_t *object, const char *key, const struct hash *hash)
{
    char hex[HASH_HEX_SIZE];

    json_set_bytes(object, key, span_of(hash ? hex_encode(hash->bytes, HASH_BYTES, hex) : NULL));
}

static bool add_string(const json_t *string, bool encoded, struct buf *out)
{
    struct span text = span_from(json_string_value(string), json_string_length(string));

    if (text.data && encoded)
        return base64_decode(out, text);
    buf_add_span(out, text);
    return text.data != NULL;
}

bool json_get_bytes(const json_t *object, const char *key, struct buf *out)
{
    const json_t *exact = get_sibling(object, key);

    return add_string(exact ?: json_object_get(object, key), exact != NULL, out);
}

bool json_get_list(const json_t *object, const char *key, struct buf *out)
{
    const json_t *exact = get_sibling(object, key);
    const json_t *list = exact ?: json_object_get(object, key);

    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!add_string(json_array_get(list, i), exact != NULL, out))
            return false;
        buf_add_char(out, '\0');
    }
    return json_is_array(list);
}

void json_write(struct buf *out, const json_t *value, bool indent)
{
    AUTO(mem_drop)
    char *text = json_dumps(value, JSON_ENCODE_ANY | (indent ? JSON_INDENT(2) : JSON_COMPACT));

    add_rewritten(out, span_of(text ?: "null"), DEFUSE);
}

static void write_number(struct buf *out, int64_t number)
{
    char digits[24];
    size_t at = sizeof(digits);
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;

    do
        digits[--at] = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        digits[--at] = '-';
    buf_add(out, digits + at, sizeof(digits) - at);
}

static void write_key(struct buf *out, const char *name, const char *suffix)
{
    buf_add(out, ",\"", 2);
    buf_add_text(out, name);
    buf_add_text(out, suffix);
    buf_add(out, "\":", 2);
}

static bool write_string(struct buf *out, struct span text, bool encoded)
{
    bool valid = true;

    buf_add_char(out, '"');
    if (encoded)
        base64_encode(out, text);
    else
        valid = add_rewritten(out, text, REPLACE | DEFUSE | QUOTE);
    buf_add_char(out, '"');
    return valid;
}

void json_write_string(struct buf *out, struct span text)
{
    write_string(out, text, false);
}

static bool write_strings(struct buf *out, struct span items, bool encoded)
{
    const char *separator = "";
    bool valid = true;

    buf_add_char(out, '[');
    for (struct span item; span_split(&items, '\0', &item); separator = ",") {
        buf_add_text(out, separator);
        valid = write_string(out, item, encoded) && valid;
    }
    buf_add_char(out, ']');
    return valid;
}

static void write_numbers(struct buf *out, struct span items)
{
    const char *separator = "";

    buf_add_char(out, '[');
    for (int64_t number; span_read(&items, &number, sizeof(number)); separator = ",") {
        buf_add_text(out, separator);
        write_number(out, number);
    }
    buf_add_char(out, ']');
}

static void write_value(struct buf *out, const struct event_value *value)
{
    static const char *const places[] = { "hash", "tape", "shared" };
    enum field_type type = event_field_type(value->field);
    const char *name = event_field_name(value->field);
    char unknown[24], hex[HASH_HEX_SIZE];

    if (!name) {
        snprintf(unknown, sizeof(unknown), "field_%u", value->field);
        name = unknown;
        type = value->bytes.data ? TYPE_TEXT : TYPE_INT;
    }
    __auto_type write_text = type == TYPE_TEXTS ? write_strings : write_string;

    write_key(out, name, "");
    if (value->field == FIELD_KEPT && (uint64_t)value->number < COUNT_OF(places)) {
        write_string(out, span_of(places[value->number]), false);
    } else if (type == TYPE_INT) {
        write_number(out, value->number);
    } else if (type == TYPE_BOOL) {
        buf_add_text(out, value->number ? "true" : "false");
    } else if (type == TYPE_INTS) {
        write_numbers(out, value->bytes);
    } else if (type == TYPE_HASH) {
        hex_encode(value->bytes.data, MIN(value->bytes.len, HASH_BYTES), hex);
        write_string(out, span_of(hex), false);
    } else if (!write_text(out, value->bytes, false)) {
        write_key(out, name, "_b64");
        write_text(out, value->bytes, true);
    }
}

void event_write_json(struct buf *out, const struct event *e)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    struct event masked = *e;

    mask_event(&masked, &scratch);
    buf_add_text(out, "{\"seq\":");
    write_number(out, (int64_t)e->seq);
    write_key(out, "time", "");
    write_string(out, span_of(format_time(e->time_ns).text), false);
    write_key(out, "kind", "");
    write_string(out, span_of(event_kind_text(e->kind).text), false);
    write_key(out, "result", "");
    write_string(out, span_of(format_errno(e->result).text), false);
    if (e->process || e->pid) {
        write_key(out, "pid", "");
        write_number(out, e->pid);
        write_key(out, "process", "");
        write_number(out, e->process);
    }
    for (unsigned i = 0; i < masked.count; i++)
        write_value(out, &masked.values[i]);
    buf_add_char(out, '}');
}

json_t *event_json(const struct event *e)
{
    AUTO(buf_free) struct buf line = { 0 };

    event_write_json(&line, e);
    return json_loadb(line.data, line.len, JSON_ALLOW_NUL, NULL);
}
