/* The list of tools, and the form and bounds of their results. */
#include "broker/mcp/tool.h"

#include "base/mem.h"
#include "runner/policy/network.h"

static const struct tool *const tools[] = {
    &tool_run,           &tool_inspect, &tool_read_file, &tool_read_output,
    &tool_search_events, &tool_verify,  &tool_replay,    &tool_remove_box,
};

const struct tool *tool_find(struct span name)
{
    for (size_t i = 0; i < COUNT_OF(tools); i++)
        if (span_is(name, tools[i]->name))
            return tools[i];
    return NULL;
}

static json_t *output_schema(struct span members)
{
    json_t *properties = json_object(), *required = json_array();

    for (struct span type, name;
         span_split(&members, ' ', &type) && span_split(&type, ':', &name);) {
        json_t *schema = span_ends(type, "?")
                             ? json_pack("{s:[s%, s]}", "type", type.data, type.len - 1, "null")
                             : json_pack("{s:s%}", "type", type.data, type.len);

        json_object_setn_new(properties, name.data, name.len, schema);
        json_array_append_new(required, json_stringn(name.data, name.len));
    }
    return json_pack("{s:s, s:o, s:o}", "type", "object", "properties", properties, "required",
                     required);
}

json_t *tool_list(const struct mcp_options *options)
{
    json_t *list = json_array();

    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        const struct tool *t = tools[i];
        /* Only a new job reaches anything beyond its sandbox, and then only the allowed hosts. */
        bool reaches_out = t == &tool_run && !network_rules_offline(options->policy->network);
        json_t *hints = json_pack("{s:b, s:b, s:b, s:b}", "readOnlyHint", !t->starts_job,
                                  "idempotentHint", !t->starts_job, "destructiveHint",
                                  t->destroys || reaches_out, "openWorldHint", reaches_out);

        json_array_append_new(list,
                              json_pack("{s:s, s:s, s:s, s:o, s:o, s:o}", "name", t->name, "title",
                                        t->title, "description", t->description, "inputSchema",
                                        tool_input_schema(t->arguments), "outputSchema",
                                        output_schema(span_of(t->output)), "annotations", hints));
    }
    return list;
}

static size_t text_size(const json_t *value)
{
    AUTO(buf_free) struct buf text = { 0 };

    json_write(&text, value, false);
    return text.len;
}

void tool_cut_list(json_t *object, const char *key, size_t count)
{
    json_t *list = json_object_get(object, key);

    if (json_array_size(list) <= count)
        return;
    AUTO(mem_drop) char *flag = mem_printf("%s_truncated", key);

    while (json_array_size(list) > count)
        json_array_remove(list, json_array_size(list) - 1);
    json_object_set_new(object, flag, json_true());
}

bool tool_fit(json_t *object, size_t max_bytes)
{
    while (text_size(object) > max_bytes) {
        const char *key, *largest = NULL;
        size_t largest_size = 0;
        json_t *value;

        json_object_foreach(object, key, value)
        {
            size_t list_size = json_array_size(value) ? text_size(value) : 0;

            if (list_size > largest_size) {
                largest = key;
                largest_size = list_size;
            }
        }
        if (!largest)
            return false;
        size_t count = json_array_size(json_object_get(object, largest));

        tool_cut_list(object, largest, count / 2);
    }
    return true;
}

static void add_text_block(json_t *content, const struct buf *text)
{
    json_array_append_new(
        content, json_pack("{s:s, s:o}", "type", "text", "text", json_from_bytes(buf_span(text))));
}

json_t *tool_result(json_t *result, json_t *block, const struct error *failure)
{
    static const struct error too_large = {
        .text = "the result is larger than 2 MiB even without its lists",
        .remedy = "Read it with the sandtape command.",
    };
    AUTO(buf_free) struct buf text = { 0 };
    json_t *content = json_array();

    if (result && !tool_fit(result, TOOL_MAX_RESULT_BYTES)) {
        json_decref(TAKE(result));
        failure = failure ?: &too_large;
    }
    if (failure) {
        buf_printf(&text, "%s%s%s", failure->text, failure->remedy[0] ? "\n" : "", failure->remedy);
        add_text_block(content, &text);
    }
    if (result) {
        buf_clear(&text);
        json_write(&text, result, false);
        add_text_block(content, &text);
    }
    if (block)
        json_array_append_new(content, block);
    return json_pack("{s:o, s:o*, s:b}", "content", content, "structuredContent", result, "isError",
                     failure != NULL);
}
