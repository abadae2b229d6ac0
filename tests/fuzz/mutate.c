/* Beside libFuzzer's changes to bytes, changes to whole words and lines, which text survives. */
#include <ctype.h>
#include <stdint.h>

#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

/* clang-format off */
static const char *const edges[] = {
    "", "0", "1", "2", "3", "-1", "255", "256", "4096", "65536", "2147483647", "2147483648",
    "4294967295", "9223372036854775807", "-9223372036854775808", "18446744073709551615",
    "/", ".", "..", "*", "%00", "%1b", "%ff", "null", "[]", "{}",
};
/* clang-format on */

static bool in_name(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static bool in_word(char c)
{
    return in_name(c) || c == '.' || c == '/' || c == '-';
}

static bool in_field(char c)
{
    return c != ' ' && c != '\n';
}

static bool in_line(char c)
{
    return c != '\n';
}

/* The longest run of such characters around a random place. */
static struct span pick(struct span text, bool (*belongs)(char), unsigned *seed)
{
    size_t from = (size_t)rand_r(seed) % text.len, to = from;

    while (from > 0 && belongs(text.data[from - 1]))
        from--;
    while (to < text.len && belongs(text.data[to]))
        to++;
    return span_from(text.data + from, to - from);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    static bool (*const units[])(char) = { in_name, in_word, in_field, in_line };
    struct span text = span_from(data, size);
    AUTO(buf_free) struct buf out = { 0 };

    /* A binary format has zeros in it. */
    if (size == 0 || rand_r(&seed) % 8 < (memchr(data, 0, size) ? 7 : 3))
        return LLVMFuzzerMutate(data, size, max_size);
    bool (*unit)(char) = units[rand_r(&seed) % COUNT_OF(units)];
    struct span old = pick(text, unit, &seed), new = pick(text, unit, &seed);
    bool inserts = (unit == in_field || unit == in_line) && rand_r(&seed) % 2;

    if (!inserts && rand_r(&seed) % 2)
        new = span_of(unit == in_line ? "" : edges[rand_r(&seed) % COUNT_OF(edges)]);
    buf_add(&out, data, (size_t)(old.data - text.data));
    if (inserts) {
        buf_add_span(&out, old);
        buf_add_char(&out, unit == in_line ? '\n' : ' ');
    }
    buf_add_span(&out, new);
    buf_add(&out, old.data + old.len, (size_t)(text.data + size - old.data) - old.len);
    memcpy(data, buf_text(&out), MIN(out.len, max_size));
    return MIN(out.len, max_size);
}
