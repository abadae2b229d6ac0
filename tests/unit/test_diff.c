/* The line diff of two byte strings. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buf.h"
#include "base/cleanup.h"
#include "base/diff.h"
#include "base/mem.h"

static int note_line(void *out, const struct diff_line *line)
{
    if (line->kind != DIFF_HUNK)
        buf_printf(out, "%c%u,%u:", line->kind, line->before_number, line->after_number);
    buf_add_span(out, line->text);
    buf_add_text(out, line->unterminated ? "!|" : "|");
    return 0;
}

static void lines_come_with_their_numbers(void **state)
{
    static const struct {
        const char *before, *after, *lines;
    } cases[] = {
        { "same\n", "same\n", "" },
        { "", "a\n", "@@ -0,0 +1 @@|+0,1:a|" },
        { "a\n\nb", "", "@@ -1,3 +0,0 @@|-1,0:a|-2,0:|-3,0:b!|" },
        { "a\nb\n", "a\nc\n", "@@ -1,2 +1,2 @@| 1,1:a|-2,0:b|+0,2:c|" },
        { "a", "a\n", "@@ -1 +1 @@|-1,0:a!|+0,1:a|" },
        { "a\r\n", "a\n", "@@ -1 +1 @@|-1,0:a\r|+0,1:a|" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(buf_free) struct buf out = { 0 };

        assert_int_equal(
            diff_lines(span_of(cases[i].before), span_of(cases[i].after), 3, note_line, &out, NULL),
            0);
        assert_string_equal(buf_text(&out), cases[i].lines);
    }
}

static int stop_at_once(void *calls, const struct diff_line *line)
{
    (void)line;
    ++*(int *)calls;
    return 7;
}

static void a_visitor_can_stop_it(void **state)
{
    int calls = 0;

    (void)state;
    assert_int_equal(diff_lines(span_of("a\n"), span_of("b\n"), 3, stop_at_once, &calls, NULL), 7);
    assert_int_equal(diff_lines(span_of(""), span_of("b\n"), 3, stop_at_once, &calls, NULL), 7);
    assert_int_equal(calls, 2);
}

static void size_and_binary_content_are_told_apart(void **state)
{
    struct error err;

    (void)state;
    assert_true(diff_is_binary(span_from("a\0b", 3)));
    assert_false(diff_is_binary(span_of("\xff\x1b")));
    assert_int_equal(
        diff_lines(span_from("", DIFF_MAX_BYTES + 1), span_of("a"), 3, note_line, NULL, &err),
        -EFBIG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_come_with_their_numbers),
        cmocka_unit_test(a_visitor_can_stop_it),
        cmocka_unit_test(size_and_binary_content_are_told_apart),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
