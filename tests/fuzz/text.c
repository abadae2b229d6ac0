/* A job's bytes on their way to a person: escapes, JSON, base64 and the terminal emulator. */
#include <locale.h>

#include "base/base64.h"
#include "base/escape.h"
#include "replay/screen.h"
#include "store/export/defuse.h"
#include "store/json.h"
#include "tests/fuzz/fuzz.h"

static void check_json(struct span input)
{
    AUTO(json_drop) json_t *object = json_object();
    AUTO(buf_free) struct buf text = { 0 };

    json_set_bytes(object, "bytes", input);
    json_write(&text, object, false);
    REQUIRE(fuzz_is_safe(buf_span(&text), ""));
    AUTO(json_drop) json_t *read = json_loadb(text.data, text.len, JSON_ALLOW_NUL, NULL);

    buf_clear(&text);
    REQUIRE(json_get_bytes(read, "bytes", &text) && span_equal(buf_span(&text), input));
}

static bool run_escape(struct span input)
{
    AUTO(buf_free) struct buf out = { 0 };
    AUTO(buf_free) struct buf back = { 0 };

    escape_line(&out, input);
    escape_word(&out, input);
    escape_argv(&out, input);
    REQUIRE(fuzz_is_safe(buf_span(&out), "") && !fuzz_contains(buf_span(&out), "\u202e"));
    escape_text(&out, input);
    REQUIRE(fuzz_is_safe(buf_span(&out), "\n\t"));
    check_json(input);
    buf_clear(&out);
    base64_encode(&out, input);
    REQUIRE(base64_decode(&back, buf_span(&out)) && span_equal(buf_span(&back), input));
    return base64_decode(&back, input) || utf8_valid(input);
}

static void prepare_escape(void)
{
    SEED("it's a\tb\r\n\33[0m\0\u00e9\u202e\u202c\U0001f600\\\"");
    SEED("aGVsbG8=");
}

FUZZ_TARGET(escape, 3000);

static void check_screen(const struct screen *s)
{
    AUTO(buf_free) struct buf text = { 0 };
    int row, column;

    screen_cursor(s, &row, &column);
    REQUIRE(row >= 0 && row < screen_rows(s) && column >= 0 && column < screen_columns(s));
    for (row = -screen_history(s); row < screen_rows(s); row++)
        screen_line_text(screen_line(s, row), &text);
    REQUIRE(fuzz_is_safe(buf_span(&text), ""));
}

/* Each part is a number of rows, one of columns, and output. */
static bool run_terminal(struct span input)
{
    AUTO(screen_drop) struct screen *screen = screen_new(5, 20, input.len % 2);
    AUTO(buf_free) struct buf defused = { 0 };
    struct defuser defuser = { .add_returns = input.len % 2 };

    while (input.len) {
        struct span part = fuzz_part(&input);
        int rows = (int)(fuzz_number(fuzz_word(&part)) % 50);

        screen_resize(screen, rows, (int)(fuzz_number(fuzz_word(&part)) % 200));
        while (part.len) {
            struct span piece = fuzz_piece(&part);

            screen_write(screen, piece, 1);
            defuse(&defuser, piece, &defused);
        }
        check_screen(screen);
    }
    REQUIRE(utf8_valid(buf_span(&defused)) && !fuzz_contains(buf_span(&defused), "\33]"));
    return defused.len > 0;
}

static void prepare_terminal(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
    SEED("4 12 \33[1;38;5;200mred\33[48:2:1:2:3m\33[0m\r\n\u4e2de\u0301\tx\33[5b\n\n\n\nend"
         "" FUZZ_BREAK "3 6 \33[2;3r\33[2;2H\33[2@\33[L\33[1P\33M\33[K\33[2S");
    SEED("6 20 \33[?1049h\33[?25l\33(0lqk\33(B\0337\33#6\33]0;title\7\33P$qm\33\\\33[6n\33[?69h"
         "\33[2;9s\33[?6h\33[4h\33[3g\33H\33[2I\33[Z" FUZZ_BREAK "2 3 \0338\33[?1049l\33[3J\33c");
}

FUZZ_TARGET(terminal, 2000);
