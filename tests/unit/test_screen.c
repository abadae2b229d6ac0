/* The terminal in memory: what it shows, and that no output can break it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/escape.h"
#include "base/mem.h"
#include "replay/screen.h"

static void picture(const struct screen *s, struct buf *out)
{
    for (int row = -screen_history(s); row < screen_rows(s); row++) {
        screen_line_text(screen_line(s, row), out);
        buf_add_char(out, '|');
    }
}

static const struct {
    const char *name, *output, *expected;
} cases[] = {
    { "lines scroll into history", "a\nb\nc\nd", "a|b|c|d|" },
    { "a long line wraps", "0123456789ab", "0123456789|ab||" },
    { "a progress line is overwritten", "10%\r\033[K99", "99|||" },
    { "the cursor is placed", "\033[2;3Hx", "|  x||" },
    { "the alternate screen goes away", "a\033[?1049hvi\033[?1049lb", "ab|||" },
    { "characters are inserted", "ac\b\033[@b", "abc|||" },
    { "a line is inserted", "a\033[Lb\033[H\033[L", "| b|a|" },
    { "wide characters take two cells", "日本語日本語", "日本語日本|語||" },
    { "marks join their letter", "e\xcc\x81x", "e\xcc\x81x|||" },
    { "a title is dropped", "a\033]0;title\ab", "ab|||" },
    { "the clipboard is dropped", "a\033]52;c;eA==\033\\b", "ab|||" },
    { "an open string ends with its line", "\033]0;x\nb", "|b||" },
    { "a query is not answered", "\033[6n\033[ca", "a|||" },
    { "a character repeats", "x\033[3b", "xxxx|||" },
    { "nothing repeats", "\033[9999ba", "a|||" },
    { "too many parameters", "\033[;;;;;;;;;;;;;;;;;;;;;;;;;;;;;;;;;;;;;;;;ma", "a|||" },
    { "a C1 character is replaced", "\xc2\x9bx", "\xef\xbf\xbdx|||" },
    { "a direction override is replaced", "\xe2\x80\xaex", "\xef\xbf\xbdx|||" },
    { "a cut character is replaced", "\xe6\x97x", "\xef\xbf\xbdx|||" },
};

static void shows_the_same_however_output_is_cut(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        AUTO(screen_drop) struct screen *s = screen_new(3, 10, true);
        AUTO(buf_free) struct buf shown = { 0 };
        struct span rest = span_of(cases[i / 2].output), piece;

        while (rest.len && span_take(&rest, i % 2 ? 1 : rest.len, &piece))
            screen_write(s, piece, 1);
        picture(s, &shown);
        if (strcmp(shown.data, cases[i / 2].expected) != 0)
            fail_msg("%s: %s", cases[i / 2].name, shown.data);
    }
}

static void lines_keep_their_event_and_colour(void **state)
{
    AUTO(screen_drop) struct screen *s = screen_new(2, 10, true);

    (void)state;
    screen_write(s, span_of("\033[1;31mone\033[m\n"), 5);
    screen_write(s, span_of("\033[38;2;255;0;0mtwo\n"), 9);
    assert_int_equal(screen_history(s), 1);
    assert_int_equal(screen_line(s, -1)->seq, 5);
    assert_int_equal(screen_line(s, -1)->cells[0].foreground, 1);
    assert_int_equal(screen_line(s, -1)->cells[0].attributes, SCREEN_BOLD);
    assert_int_equal(screen_line(s, 0)->seq, 9);
    assert_int_equal(screen_line(s, 0)->cells[0].foreground, 196);
    assert_int_equal(screen_line(s, 1)->seq, 0);
}

static void shrinking_keeps_the_line_with_the_cursor(void **state)
{
    AUTO(screen_drop) struct screen *s = screen_new(4, 10, true);
    AUTO(buf_free) struct buf shown = { 0 };

    (void)state;
    screen_write(s, span_of("a\nb\nc\nd"), 1);
    screen_resize(s, 2, 5);
    screen_write(s, span_of("e"), 2);
    picture(s, &shown);
    assert_string_equal(shown.data, "a|b|c|de|");
    assert_int_equal(screen_history(s), 2);
}

static void history_is_bounded(void **state)
{
    AUTO(screen_drop) struct screen *s = screen_new(2, 10, true);

    (void)state;
    for (uint64_t seq = 1; seq <= SCREEN_MAX_HISTORY_LINES + 100; seq++)
        screen_write(s, span_of("x\n"), seq);
    assert_int_equal(screen_history(s), SCREEN_MAX_HISTORY_LINES);
    assert_int_equal(screen_line(s, -SCREEN_MAX_HISTORY_LINES)->seq, 100);
}

static void add_noise(struct buf *out, unsigned *seed)
{
    static const char *const words[] = {
        "x",        "日",          "\xcc\x81",    "\n",          "\t",       "\b",
        "\0337",    "\0338",       "\033M",       "\033c",       "\033#6",   "\033(0",
        "\033[?6h", "\033[?69h",   "\033[?1049h", "\033[?1049l", "\033[?7l", "\033[4h",
        "\033[3g",  "\033[?1048l", "\033[!p",     "\033[38;5m",  "\033[2'}", "\033[2'~",
    };
    static const int numbers[] = { 0, 1, 2, 3, 7, 30, 38, 9999 };
    int choice = rand_r(seed) % 8;

    if (choice == 0) {
        buf_add_char(out, (char)rand_r(seed));
    } else if (choice < 4) {
        buf_add_text(out, "\033[");
        for (int n = rand_r(seed) % 3; n > 0; n--)
            buf_printf(out, n > 1 ? "%d;" : "%d", numbers[rand_r(seed) % COUNT_OF(numbers)]);
        buf_add_char(out, (char)('@' + rand_r(seed) % 63));
    } else {
        buf_add_text(out, words[rand_r(seed) % COUNT_OF(words)]);
    }
}

static void noise_yields_only_printable_text(void **state)
{
    const char *asked = getenv("SCREEN_ROUNDS");
    unsigned rounds = asked ? (unsigned)atoi(asked) : 300;

    (void)state;
    for (unsigned round = 0; round < rounds; round++) {
        unsigned seed = round;
        AUTO(screen_drop) struct screen *s = screen_new(rand_r(&seed) % 9, 20, round % 2);
        AUTO(buf_free) struct buf output = { 0 }, shown = { 0 }, escaped = { 0 };

        for (int burst = 0; burst < 10; burst++) {
            buf_clear(&output);
            for (int i = 0; i < 100; i++)
                add_noise(&output, &seed);
            screen_write(s, buf_span(&output), 1);
            screen_resize(s, rand_r(&seed) % 40, rand_r(&seed) % 40);
        }
        picture(s, &shown);
        escape_line(&escaped, buf_span(&shown));
        assert_string_equal(shown.data, escaped.data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shows_the_same_however_output_is_cut),
        cmocka_unit_test(lines_keep_their_event_and_colour),
        cmocka_unit_test(shrinking_keeps_the_line_with_the_cursor),
        cmocka_unit_test(history_is_bounded),
        cmocka_unit_test(noise_yields_only_printable_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
