/* Masking hides what looks like a credential, and nothing else. The tokens here are made up. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mem.h"
#include "store/json.h"
#include "store/mask.h"

#define BODY "0123456789abcdefghijABCDEFGHIJ012345"
#define STARS "************************************"
#define BEGIN \
    "-----BEGIN EC " \
    "PRIVATE KEY-----"
#define END \
    "-----END EC " \
    "PRIVATE KEY-----"

/* A NULL `masked` means that the text stays. */
static const struct {
    const char *text, *masked;
} cases[] = {
    { "t=ghp_" BODY ".", "t=ghp_" STARS "." },
    { "\033[1mghp_" BODY, "\033[1mghp_" STARS },
    { "?t%3Dsk-" BODY, "?t%3Dsk-" STARS },
    { "AKIA"
      "0123456789ABCDEF",
      "AKIA****************" },
    { "eyJhbGc.eyJzdWI.c2ln x", "eyJ***************** x" },
    { "Authorization: Bearer abc\r\nHost: a\r\n", "Authorization: Bearer ***\r\nHost: a\r\n" },
    { "-H 'x-api-key:abc' url", "-H 'x-api-key:***' url" },
    { "{\"Cookie\": \"a=b; c=d\", \"x\": 1}", "{\"Cookie\": \"********\", \"x\": 1}" },
    { "https://me:p@ss@host/a:b@c", "https://me:****@host/a:b@c" },
    { "DB_PASSWORD=correct-horse next", "DB_PASSWORD=************* next" },
    { "/a?access_token=12345678&b=1", "/a?access_token=********&b=1" },
    { BEGIN "\nMIIE+/\r\nAB==\n" END "\nafter", BEGIN "\n******\r\n****\n" END "\nafter" },
    { "\"" BEGIN "\\nMIIE\\n" END "\\n\"", "\"" BEGIN "\\n****\\n" END "\\n\"" },
    { "+" BEGIN "\n+MIIE\n+" END, "+" BEGIN "\n+****\n+" END },
    { "-" BEGIN "\n-MIIE\n-" END "\nafter", "-" BEGIN "\n-****\n-" END "\nafter" },
    { BEGIN "\nProc-Type: 4,X\n\nMIIE\n" END, BEGIN "\nProc-Type: 4,X\n\n****\n" END },
    { BEGIN "\nnot a key at all", NULL },
    { "-----BEGIN CERTIFICATE-----\nMIIE\n", NULL },
    { "task-" BODY " and ghp_short", NULL },
    { "/src/sk-learn-examples-and-other-long-folder-names/a.py", NULL },
    { "http://localhost:8080/a@b", NULL },
    { "Authorization: Bearer REDACTED_KEY_1a2bxx", NULL },
    { "Authorization: Bearer $TOKEN", NULL },
    { "token=read_token(x) password=/run/keys/db max_token=100", NULL },
    { "cookie::Jar", NULL },
};

static void shapes_are_masked_however_split(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *expected = cases[i].masked ? cases[i].masked : cases[i].text;
        AUTO(mem_drop) char *whole = mem_strdup(cases[i].text);
        AUTO(buf_free) struct buf streamed = { 0 };
        struct mask_stream stream = { 0 };
        bool changed = mask_bytes(whole, strlen(whole));

        assert_string_equal(whole, expected);
        assert_int_equal(changed, cases[i].masked != NULL);
        assert_false(mask_bytes(whole, strlen(whole)));
        for (const char *c = cases[i].text; *c; c++)
            mask_stream_write(&stream, span_from(c, 1), &streamed);
        mask_stream_end(&stream, &streamed);
        assert_string_equal(streamed.data, expected);
    }
}

static void an_option_and_its_value_may_be_two_arguments(void **state)
{
    char argv[] =
        "login\0--password\0correct-horse\0--token\0--verbose-mode\0secret\0ordinary-word";
    static const char masked[] =
        "login\0--password\0*************\0--token\0--verbose-mode\0secret\0ordinary-word";

    (void)state;
    mask_bytes(argv, sizeof(argv));
    assert_memory_equal(argv, masked, sizeof(masked));
}

static void exact_bytes_in_json_are_masked_too(void **state)
{
    AUTO(json_drop) json_t *object = json_object();
    AUTO(buf_free) struct buf bytes = { 0 };

    (void)state;
    json_set_bytes(object, "path", span_of("\xff ghp_" BODY));
    assert_true(mask_json(object));
    assert_true(json_get_bytes(object, "path", &bytes));
    assert_string_equal(bytes.data, "\xff ghp_" STARS);
    assert_null(strstr(json_string_value(json_object_get(object, "path")), BODY));
}

static void spliced_text_changes_only_into_stars(void **state)
{
    (void)state;
    srandom(2);
    for (int round = 0; round < 20000; round++) {
        AUTO(buf_free) struct buf text = { 0 };

        for (int part = 0; part < 4; part++) {
            const char *from = cases[random() % COUNT_OF(cases)].text;

            from += random() % 2 ? 0 : random() % strlen(from);
            buf_add(&text, from, 1 + random() % strlen(from));
        }
        /* No NUL follows, so the sanitizer sees a read past the end. */
        AUTO(mem_drop) char *copy = memcpy(mem_alloc(text.len), text.data, text.len);

        mask_bytes(copy, text.len);
        for (size_t i = 0; i < text.len; i++)
            assert_true(copy[i] == text.data[i] || copy[i] == '*');
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shapes_are_masked_however_split),
        cmocka_unit_test(an_option_and_its_value_may_be_two_arguments),
        cmocka_unit_test(exact_bytes_in_json_are_masked_too),
        cmocka_unit_test(spliced_text_changes_only_into_stars),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
