/* Text from a job stays text in a spreadsheet and in a terminal that plays a cast. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/escape.h"
#include "base/mem.h"
#include "store/export/defuse.h"
#include "store/query/cell.h"

static void csv_cells_are_quoted_and_never_formulas(void **state)
{
    static const char *const cases[][2] = {
        { "plain", "plain" },    { "", "" },
        { "=1+1", "'=1+1" },     { " +1", "' +1" },
        { "-x", "'-x" },         { "@SUM(A1,A2)", "\"'@SUM(A1,A2)\"" },
        { "\t=1", "\"'\t=1\"" }, { "\r=1", "\\r=1" },
        { "a;=1", "\"a;=1\"" },  { "\"\"a\"", "\"\"\"\"\"a\"\"\"" },
        { "a\nb", "\"a\nb\"" },  { "\033[6n\xff", "\\x1b[6n\\xff" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(buf_free) struct buf out = { 0 };

        cell_csv(&out, span_of(cases[i][0]));
        assert_string_equal(buf_text(&out), cases[i][1]);
    }
}

static void only_sequences_that_draw_pass_however_they_are_cut(void **state)
{
    static const char *const cases[][2] = {
        { "\033[1;31mred\033[0m\r\n", "\033[1;31mred\033[0m\r\n" },
        { "\033[?1049h\033[2J\033[H\033(0q\033(B", "\033[?1049h\033[2J\033[H\033(0q\033(B" },
        { "a\033[6nb\033[cc\033[21td\033Ze\005", "abcde" },
        { "a\033]0;title\ab\033]52;c;ZXZpbA==\033\\c", "abc" },
        { "a\033P$qm\033\\b\033[?1000h\033[>4;2m\033[?2004h", "ab" },
        { "a\302\2336n", "a6n" },
        { "a\033[\033[6n6n", "a6n" },
        { "\033]never ended\nnext", "\nnext" },
        { "caf\xc3\xa9 \xff \xe2\x82!", "caf\xc3\xa9 \ufffd \ufffd!" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        for (size_t cut = 0; cut <= strlen(cases[i][0]); cut++) {
            AUTO(buf_free) struct buf out = { 0 };
            struct defuser d = { 0 };

            defuse(&d, span_from(cases[i][0], cut), &out);
            assert_true(utf8_valid(buf_span(&out)));
            defuse(&d, span_of(cases[i][0] + cut), &out);
            assert_string_equal(buf_text(&out), cases[i][1]);
        }
}

/* Taking a sequence out must not join its neighbours into a new one. */
static void what_has_passed_once_passes_unchanged(void **state)
{
    static const char alphabet[] = "\033\033\033[[]P\\\a6n;?1hm(\n\xc2\x9b\xe2\x82";
    unsigned seed = 8;

    (void)state;
    for (int round = 0; round < 3000; round++) {
        AUTO(buf_free) struct buf once = { 0 };
        AUTO(buf_free) struct buf twice = { 0 };
        char text[64];

        for (size_t i = 0; i < sizeof(text); i++)
            text[i] = alphabet[(size_t)rand_r(&seed) % (sizeof(alphabet) - 1)];
        defuse(&(struct defuser){ 0 }, span_from(text, sizeof(text)), &once);
        defuse(&(struct defuser){ 0 }, buf_span(&once), &twice);
        assert_string_equal(buf_text(&twice), buf_text(&once));
        assert_null(strstr(buf_text(&once), "\033]"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(csv_cells_are_quoted_and_never_formulas),
        cmocka_unit_test(only_sequences_that_draw_pass_however_they_are_cut),
        cmocka_unit_test(what_has_passed_once_passes_unchanged),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
