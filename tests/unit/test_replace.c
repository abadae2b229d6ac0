/* The replacer, against a naive one, and on the spellings that real encoders produce. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "recorder/replace.h"

DEFINE_DROP(replacer_drop, struct replacer *, replacer_free)

static void gather(void *context, const char *data, size_t len, bool replaced)
{
    (void)replaced;
    buf_add(context, data, len);
}

static struct replacer *replacer_of(const char *from, const char *to)
{
    struct replacer *r = replacer_new();

    replacer_add_encoded(r, span_of(from), to);
    replacer_compile(r);
    return r;
}

static void random_text(struct buf *out, size_t len, const char *letters)
{
    while (len--)
        buf_add_char(out, letters[random() % strlen(letters)]);
}

/* With few letters, patterns overlap, nest and nearly match all the time. */
static void every_occurrence_is_overwritten_however_split(void **state)
{
    (void)state;
    srandom(1);
    for (int round = 0; round < 3000; round++) {
        AUTO(replacer_drop) struct replacer *r = replacer_new();
        AUTO(buf_free) struct buf text = { 0 }, output = { 0 };
        struct replace_stream s = {
            .replacer = r, .joins_lines = round % 2, .output = gather, .context = &output
        };
        const char *letters = round % 3 ? "ab" : "abcdefgh";
        struct buf patterns[3] = { 0 };

        for (size_t p = 0; p < COUNT_OF(patterns); p++) {
            random_text(&patterns[p], 8 + random() % (round % 5 ? 4 : 40), letters);
            replacer_add(r, buf_span(&patterns[p]),
                         "################################################");
        }
        replacer_compile(r);
        while (text.len < 400) {
            const struct buf *p = &patterns[random() % COUNT_OF(patterns)];

            random_text(&text, random() % 60, letters);
            buf_add(&text, p->data, random() % 2 ? p->len : random() % p->len);
        }
        buf_add_char(&text, '.');
        AUTO(mem_drop) char *expected = mem_strdup(text.data), *whole = mem_strdup(text.data);

        for (size_t p = 0; p < COUNT_OF(patterns); p++) {
            for (const char *at = text.data; (at = strstr(at, patterns[p].data)); at++)
                memset(expected + (at - text.data), '#', patterns[p].len);
            buf_free(&patterns[p]);
        }
        for (struct span rest = buf_span(&text), piece; rest.len;) {
            size_t len = 1 + random() % (round % 4 ? 200 : 3);

            span_take(&rest, MIN(len, rest.len), &piece);
            replace_write(&s, piece.data, piece.len);
        }
        replace_end(&s);
        replacer_apply(r, whole, text.len);
        assert_string_equal(whole, expected);
        assert_string_equal(output.data, expected);
    }
}

static void a_line_break_anywhere_does_not_hide_it(void **state)
{
    static const char secret[] = "0123456789abcdefghijklmnopqrstuvwxyz";
    AUTO(replacer_drop)
    struct replacer *r = replacer_of(secret, "####################################");

    (void)state;
    for (int lead = 0; lead < 40; lead++) {
        for (int cut = 1; secret[cut]; cut++) {
            AUTO(mem_drop)
            char *text = mem_printf("%*s%.*s\r\n%s%40s", lead, "", cut, secret, secret + cut, "");

            assert_true(replacer_apply(r, text, strlen(text)));
            assert_int_equal(strspn(text, " #\r\n"), strlen(text));
            assert_memory_equal(text + lead + cut, "\r\n", 2);
        }
    }
}

/* The secret is: p@ss w/"é"+'x'?>> */
static const struct {
    const char *name, *text, *expected;
} spellings[] = {
    { "quote", "p%40ss%20w/%22%C3%A9%22%2B%27x%27%3F%3E%3E",
      "REDACTED_KEY_0a1b2xxxxxxxxxxxxxxxxxxxxxxxx" },
    { "form", "p%40ss+w%2F%22%C3%A9%22%2B%27x%27%3F%3E%3E",
      "REDACTED_KEY_0a1b2xxxxxxxxxxxxxxxxxxxxxxxx" },
    { "component", "p%40ss%20w%2f%22%c3%a9%22%2b'x'%3f%3e%3e",
      "REDACTED_KEY_0a1b2xxxxxxxxxxxxxxxxxxxxxx" },
    { "JavaScript", "\"p@ss w/\\\"é\\\"+'x'?>>\"", "\"REDACTED_KEY_0a1b2xx\"" },
    { "Python", "p@ss w/\\\"\\u00e9\\\"+'x'?>>", "REDACTED_KEY_0a1b2xxxxxx" },
    { "set -x", "'p@ss w/\"é\"+'\\''x'\\''?>>'", "'REDACTED_KEY_0a1b2xxxxxx'" },
    { "base64", "cEBzcyB3LyLDqSIrJ3gnPz4+", "UkVEQUNURURfS0VZXzBhMWIy" },
    { "Basic, short user", "bWU6cEBzcyB3LyLDqSIrJ3gnPz4+", "bWU6UkVEQUNURURfS0VZXzBhMWIy" },
    { "Basic, longer user",
      "Ym9iOnBAc3Mgdy8iw6kiKyd4Jz8+Pg==", "Ym9iOlJFREFDVEVEX0tFWV8wYTFiMg==" },
    { "Basic, longest user",
      "dXNlcjpwQHNzIHcvIsOpIisneCc/Pj4=", "dXNlcjpSRURBQ1RFRF9LRVlfMGExYjI=" },
    { "base64url", "cEBzcyB3LyLDqSIrJ3gnPz4-", "UkVEQUNURURfS0VZXzBhMWIy" },
    { "hexadecimal", "7040737320772f22c3a9222b2778273f3e3e",
      "52454441435445445f4b45595f3061316232" },
};

static void encoded_forms_become_encoded_placeholders(void **state)
{
    AUTO(replacer_drop)
    struct replacer *r = replacer_of("p@ss w/\"é\"+'x'?>>", "REDACTED_KEY_0a1b2");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        AUTO(mem_drop) char *text = mem_strdup(spellings[i].text);

        replacer_apply(r, text, strlen(text));
        if (strcmp(text, spellings[i].expected) != 0)
            fail_msg("%s: %s", spellings[i].name, text);
    }
}

static const struct {
    const char *name, *text;
    bool joins_lines;
    const char *at_once, *in_the_end;
} endings[] = {
    { "plain text is not held", "$ ", true, "$ ", "$ " },
    { "a possible start is held", "x top", true, "x ", "x top" },
    { "an event stream is never held", "top-secret\n\n", false, "top-secret\n\n",
      "top-secret\n\n" },
    { "a whole match is not held", "top-secret-value-42", true, "###################",
      "###################" },
    { "input that stops midway", "a top-secret-v", true, "a ", "a ############" },
    { "endless line breaks are not held", "top-s\n\n\n\n\n\n", true, "top-s\n\n\n\n\n\n",
      "top-s\n\n\n\n\n\n" },
};

static void only_a_possible_start_is_held_back(void **state)
{
    AUTO(replacer_drop)
    struct replacer *r = replacer_of("top-secret-value-42", "###################");

    (void)state;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        AUTO(buf_free) struct buf output = { 0 };
        struct replace_stream s = { .replacer = r,
                                    .joins_lines = endings[i].joins_lines,
                                    .output = gather,
                                    .context = &output };

        replace_write(&s, endings[i].text, strlen(endings[i].text));
        assert_string_equal(buf_text(&output), endings[i].at_once);
        replace_end(&s);
        assert_string_equal(buf_text(&output), endings[i].in_the_end);
    }
}

/* Live output shows a finished line at once. A file must come out the same however it is read. */
static void only_live_output_lets_a_few_bytes_go_at_a_line_end(void **state)
{
    AUTO(replacer_drop)
    struct replacer *r = replacer_of("top-secret-value-42", "###################");

    (void)state;
    for (int live = 0; live <= 1; live++) {
        AUTO(buf_free) struct buf output = { 0 };
        struct replace_stream s = { .replacer = r,
                                    .joins_lines = true,
                                    .splits_show = live,
                                    .output = gather,
                                    .context = &output };

        replace_write(&s, "top\n", 4);
        assert_string_equal(buf_text(&output), live ? "top\n" : "");
        replace_write(&s, "-secret-value-42", 16);
        replace_end(&s);
        assert_string_equal(buf_text(&output),
                            live ? "top\n################" : "###\n################");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_occurrence_is_overwritten_however_split),
        cmocka_unit_test(a_line_break_anywhere_does_not_hide_it),
        cmocka_unit_test(encoded_forms_become_encoded_placeholders),
        cmocka_unit_test(only_a_possible_start_is_held_back),
        cmocka_unit_test(only_live_output_lets_a_few_bytes_go_at_a_line_end),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
