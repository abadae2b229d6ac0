/* A tool's table of arguments, as a JSON Schema and as checks on what a client sends. */
#include <inttypes.h>
#include <math.h>

#include "base/mem.h"
#include "base/spell.h"
#include "broker/mcp/tool.h"

static const struct {
    const char *schema, *phrase;
} types[] = {
    [TOOL_TEXT] = { "string", "a string" },
    [TOOL_BYTES] = { "string", "a string" },
    [TOOL_INTEGER] = { "integer", "a whole number" },
    [TOOL_SWITCH] = { "boolean", "true or false" },
    [TOOL_MAP] = { "object", "an object of strings" },
    [TOOL_LIST] = { "array", "a list of objects" },
};

json_t *tool_input_schema(const struct tool_argument *arguments)
{
    json_t *properties = json_object(), *required = json_array();

    for (const struct tool_argument *a = arguments; a->name; a++) {
        json_t *schema =
            json_pack("{s:s, s:s}", "type", types[a->type].schema, "description", a->help);

        if (a->type == TOOL_INTEGER)
            json_set_int(schema, "minimum", a->min);
        if (a->type == TOOL_INTEGER && a->max < INT64_MAX)
            json_set_int(schema, "maximum", a->max);
        if (a->type == TOOL_MAP)
            json_object_set_new(schema, "additionalProperties",
                                json_pack("{ss}", "type", "string"));
        if (a->type == TOOL_LIST)
            json_object_set_new(schema, "items", tool_input_schema(a->members));
        json_object_set_new(properties, a->name, schema);
        if (a->required)
            json_array_append_new(required, json_string(a->name));
    }
    return json_pack("{s:s, s:o, s:o, s:b}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}

/* JSON Schema counts 5.0 as an integer. */
static bool is_whole(const json_t *value)
{
    double real = json_real_value(value);

    return json_is_number(value) && fabs(real) < 0x1p53 && real == floor(real);
}

static bool has_type(json_t *value, enum tool_type type)
{
    const char *key;
    json_t *item;
    size_t i;

    json_object_foreach(value, key, item) if (!json_is_string(item)) return false;
    json_array_foreach(value, i, item) if (!json_is_object(item)) return false;
    return type == TOOL_INTEGER  ? is_whole(value)
           : type == TOOL_SWITCH ? json_is_boolean(value)
           : type == TOOL_MAP    ? json_is_object(value)
           : type == TOOL_LIST   ? json_is_array(value)
                                 : json_is_string(value);
}

static int check_members(const struct tool_argument *arguments, json_t *object, struct error *err);

static int check_value(const struct tool_argument *a, json_t *value, struct error *err)
{
    double number = json_number_value(value);
    json_t *item;
    size_t i;

    if (!has_type(value, a->type))
        return error_fail(err, EINVAL, "`%s` must be %s", a->name, types[a->type].phrase);
    if (a->type == TOOL_TEXT && json_string_length(value) > (size_t)a->max)
        return error_fail(err, EINVAL, "`%s` may have at most %" PRId64 " bytes", a->name, a->max);
    if (a->type == TOOL_TEXT && strlen(json_string_value(value)) < json_string_length(value))
        return error_fail(err, EINVAL, "`%s` may not hold a NUL character", a->name);
    if (a->type == TOOL_INTEGER && number < (double)a->min)
        return error_fail(err, EINVAL, "`%s` must be at least %" PRId64, a->name, a->min);
    if (a->type == TOOL_INTEGER && number > (double)a->max)
        return error_fail(err, EINVAL, "`%s` must be at most %" PRId64, a->name, a->max);
    if (json_object_size(value) + json_array_size(value) > (size_t)a->max)
        return error_fail(err, EINVAL, "`%s` may have at most %" PRId64 " entries", a->name,
                          a->max);
    json_array_foreach(value, i, item) if (check_members(a->members, item, err) <
                                           0) return error_wrap(err, EINVAL, "%s[%zu]", a->name, i);
    return 0;
}

static int check_name(const struct tool_argument *arguments, const char *name, struct error *err)
{
    AUTO(mem_drop) char *shown = mem_printf("%.64s", name);
    AUTO(buf_free) struct buf known = { 0 };
    struct spelling spelling = { .typed = shown };

    for (const struct tool_argument *a = arguments; a->name; a++)
        if (strcmp(a->name, name) == 0)
            return 0;
    for (const struct tool_argument *a = arguments; a->name; a++) {
        spelling_offer(&spelling, a->name);
        buf_printf(&known, "%s`%s`", known.len ? ", " : "", a->name);
    }
    error_format(err, 0, "there is no argument `%s`", shown);
    if (spelling.best)
        error_remedy(err, "Did you mean `%s`?", spelling.best);
    else
        error_remedy(err, "The arguments are %s.", buf_text(&known));
    return -EINVAL;
}

static int check_members(const struct tool_argument *arguments, json_t *object, struct error *err)
{
    const char *name;
    json_t *value;

    json_object_foreach(object, name,
                        value) if (check_name(arguments, name, err) < 0) return -EINVAL;
    for (const struct tool_argument *a = arguments; a->name; a++) {
        value = json_object_get(object, a->name);
        bool given = value && !json_is_null(value);

        if (!given && a->required)
            return error_fail(err, EINVAL, "`%s` is missing", a->name);
        if (given && check_value(a, value, err) < 0)
            return -EINVAL;
    }
    return 0;
}

int tool_check(const struct tool *tool, json_t *arguments, struct error *err)
{
    return check_members(tool->arguments, arguments, err);
}
