/* Follows only strings and brackets; the parser judges the rest. */
#include "store/json_bounds.h"

#include "base/mem.h"
#include "base/units.h"

struct json_shape json_shape_of(struct span text)
{
    struct json_shape shape = { 0 };
    size_t depth = 0;
    bool quoted = false;

    for (size_t i = 0; i < text.len; i++) {
        char byte = text.data[i];

        if (quoted || byte == '"') {
            quoted ^= byte == '"';
            i += byte == '\\';
        } else if (byte == '[' || byte == '{') {
            shape.containers++;
            shape.values++;
            depth++;
            shape.depth = MAX(shape.depth, depth);
        } else {
            shape.values += byte == ',';
            depth -= depth && (byte == ']' || byte == '}');
        }
    }
    return shape;
}

json_t *json_load_bounded(struct span text, size_t flags, struct error *err)
{
    struct json_shape shape = json_shape_of(text);
    json_t *value = NULL;
    json_error_t why;

    if (shape.values > JSON_MAX_VALUES)
        error_format(err, 0, "has more than %s values", format_count(JSON_MAX_VALUES).text);
    else if (shape.containers > JSON_MAX_CONTAINERS)
        error_format(err, 0, "has more than %s lists and objects",
                     format_count(JSON_MAX_CONTAINERS).text);
    else if (shape.depth > JSON_PARSER_MAX_DEPTH)
        error_format(err, 0, "is nested more than %s deep",
                     format_count(JSON_PARSER_MAX_DEPTH).text);
    else if (!(value = json_loadb(text.data ?: "", text.len, flags, &why)))
        error_format(err, 0, "is not valid JSON: %s", why.text);
    return value;
}
