/* Values as the cells of a table. */
#include "store/query/cell.h"

#include "base/escape.h"
#include "base/mem.h"
#include "store/json.h"
#include "store/mask.h"

bool cell_is_number(enum event_field field)
{
    enum field_type type = event_field_type(field);

    return (type == TYPE_INT || type == TYPE_BOOL) && field != FIELD_KEPT;
}

static void add_list(struct buf *out, struct span items, enum field_type type)
{
    AUTO(json_drop) json_t *list = json_array();
    AUTO(buf_free) struct buf masked = { 0 };
    struct span item;
    int64_t number;

    /* As JSON, a password would no longer be seen to follow its flag. */
    if (type == TYPE_TEXTS) {
        mask_append(&masked, items);
        items = buf_span(&masked);
    }
    while (type == TYPE_TEXTS && span_split(&items, '\0', &item))
        json_array_append_new(list, json_from_bytes(item));
    while (type == TYPE_INTS && span_read(&items, &number, sizeof(number)))
        json_array_append_new(list, json_integer(number));
    json_write(out, list, false);
}

void cell_text(struct buf *out, const struct event_value *value)
{
    enum field_type type = event_field_type(value->field);
    char hex[HASH_HEX_SIZE];

    if (value->field == FIELD_KEPT)
        buf_add_text(out, value->number == KEEP_TAPE     ? "tape"
                          : value->number == KEEP_SHARED ? "shared"
                                                         : "hash");
    else if (type == TYPE_HASH)
        buf_add_text(out, hex_encode(value->bytes.data, MIN(value->bytes.len, HASH_BYTES), hex));
    else if (type == TYPE_TEXTS || type == TYPE_INTS)
        add_list(out, value->bytes, type);
    else
        buf_add_span(out, value->bytes);
}

/* Spreadsheets skip leading blanks, and some take the full-width signs too. */
static bool looks_like_formula(const char *text)
{
    static const char *const signs[] = {
        "=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20"
    };
    const char *start = text + strspn(text, " \n");

    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strncmp(start, signs[i], strlen(signs[i])) == 0)
            return true;
    return *start == '\t';
}

void cell_csv(struct buf *out, struct span text)
{
    AUTO(buf_free) struct buf safe = { 0 };

    escape_text(&safe, text);
    bool quoted = strpbrk(buf_text(&safe), "\",;\t\n") != NULL;

    buf_add_text(out, quoted ? "\"" : "");
    buf_add_text(out, looks_like_formula(buf_text(&safe)) ? "'" : "");
    for (struct span rest = buf_span(&safe), part; span_split(&rest, '"', &part);) {
        buf_add_span(out, part);
        buf_add_text(out, part.data[part.len] == '"' ? "\"\"" : "");
    }
    buf_add_text(out, quoted ? "\"" : "");
}
