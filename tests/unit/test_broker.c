/* The broker's routes against its OpenAPI document, and its checks on names and types. */
#include "tests/support/unit.h"

#include <ctype.h>

#include "base/mem.h"
#include "broker/api/call.h"
#include "broker/artifacts.h"
#include "broker/reference.h"

static const json_t *resolve(const json_t *document, const json_t *value)
{
    struct span rest = span_of(json_string_value(json_object_get(value, "$ref"))), part;

    if (!span_split(&rest, '/', &part))
        return value;
    while (span_split(&rest, '/', &part))
        document = json_object_getn(document, part.data, part.len);
    assert_non_null(document);
    return document;
}

static void check_references(const json_t *document, json_t *value)
{
    const char *key;
    json_t *item;
    size_t index;

    resolve(document, value);
    json_object_foreach(value, key, item) check_references(document, item);
    json_array_foreach(value, index, item) check_references(document, item);
}

static size_t count_of_char(const char *text, char wanted)
{
    size_t count = 0;

    for (; *text; text++)
        count += *text == wanted;
    return count;
}

static void check_parameters(const json_t *document, const json_t *operation, const struct route *r)
{
    size_t in_query = 0, in_path = 0, index;
    json_t *item;

    json_array_foreach(json_object_get(operation, "parameters"), index, item)
    {
        const json_t *parameter = resolve(document, item);
        AUTO(mem_drop) char *part = mem_printf("{%s}", member_text(parameter, "name"));

        if (strcmp(member_text(parameter, "in"), "query") == 0) {
            assert_true(list_has(r->parameters, member_text(parameter, "name")));
            in_query++;
        } else if (strcmp(member_text(parameter, "in"), "path") == 0) {
            assert_non_null(strstr(r->pattern, part));
            in_path++;
        }
    }
    assert_int_equal(in_query, count_of_char(r->parameters, ',') + (r->parameters[0] != '\0'));
    assert_int_equal(in_path, count_of_char(r->pattern, '{'));
}

static void the_document_has_exactly_the_routes(void **state)
{
    static const char *const security[] = {
        [ACCESS_ANYONE] = "[]",
        [ACCESS_METRICS] = "[{\"token\":[]}]",
        [ACCESS_READ] = "[{\"token\":[\"read\"]}]",
        [ACCESS_RUN] = "[{\"token\":[\"run\"]}]",
        [ACCESS_APPROVE] = "[{\"token\":[\"approve\"]}]",
    };
    AUTO(json_drop) json_t *document = json_loads(api_document, JSON_REJECT_DUPLICATES, NULL);
    json_t *paths = json_object_get(document, "paths"), *methods;
    size_t documented = 0;
    const char *path;

    (void)state;
    check_references(document, document);
    json_object_foreach(paths, path, methods) documented += json_object_size(methods);
    assert_int_equal(documented, api_route_count);
    for (const struct route *r = api_routes; r < api_routes + api_route_count; r++) {
        AUTO(mem_drop) char *method = mem_strdup(r->method);

        for (char *at = method; *at; at++)
            *at = (char)tolower(*at);
        const json_t *operation = json_object_get(json_object_get(paths, r->pattern), method);

        if (!operation)
            fail_msg("%s %s is not in openapi.json", r->method, r->pattern);
        AUTO(mem_drop)
        char *needs = json_dumps(json_object_get(operation, "security"), JSON_COMPACT);

        assert_string_equal(needs, security[r->access]);
        check_parameters(document, operation, r);
    }
}

static void a_file_name_stays_in_the_workspace(void **state)
{
    static const char *const good[] = { "a", "a/b.c", "..a", "a..", ".hidden", "-rf", "é ü/日本" };
    static const char *const bad[] = { "",     "/a",   "a/",   "..",   "a/../b",  "./a",
                                       "a//b", "a\nb", "a\\b", "\xff", "\x1b[0m", "\xc2\x9b" };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_null(stage_path_fault(span_of(good[i])));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_non_null(stage_path_fault(span_of(bad[i])));
    assert_non_null(stage_path_fault(span_from("a\0b", 3)));
}

static void a_run_is_named_by_id_or_citation_alone(void **state)
{
    static const char *const bad[] = {
        "",
        "last",
        "0123456789abcde",
        "../0123456789abcdef",
        "0123456789abcdef.tape",
        "sandtape:0123456789abcdef",
        "sandtape:0123456789abcdef:/../../../../../../../../../x.tape",
    };
    char id[RUN_ID_LEN + 1];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_int_equal(reference_id(span_of(bad[i]), id, NULL), -EINVAL);
    assert_int_equal(
        reference_id(span_of("sandtape:0123456789abcdef:00112233445566778899aabbccddeeff"), id,
                     NULL),
        0);
    assert_string_equal(id, "0123456789abcdef");
}

static void content_must_bear_out_a_type(void **state)
{
    static const struct {
        const char *path, *start, *media;
    } cases[] = {
        { "a.PNG", "\x89PNG\r\n\x1a\n", "image/png" },
        { "a.png", "<html>", NULL },
        { "a.json", "{}", "application/json" },
        { "a.json", "\xff", NULL },
        { "a.svg", "<svg>", "text/plain; charset=utf-8" },
        { "json", "{}", NULL },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(artifact_media_type(span_of(cases[i].path), span_of(cases[i].start))
                                ?: "",
                            cases[i].media ?: "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_document_has_exactly_the_routes),
        cmocka_unit_test(a_file_name_stays_in_the_workspace),
        cmocka_unit_test(a_run_is_named_by_id_or_citation_alone),
        cmocka_unit_test(content_must_bear_out_a_type),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
