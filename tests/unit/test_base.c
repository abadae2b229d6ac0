/* Escaping, paths, spelling, copies and error messages. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/escape.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/sparse.h"
#include "base/spell.h"

static void untrusted_text_is_escaped(void **state)
{
    static const struct {
        void (*escape)(struct buf *, struct span);
        const char *in, *out;
    } cases[] = {
        { escape_line, "plain \xc3\xa9", "plain \xc3\xa9" },
        { escape_line, "\x1b]0;title\a\n", "\\x1b]0;title\\x07\\n" },
        { escape_line, "\xc2\x9b\xff\xc0\x9b", "\\u009b\\xff\\xc0\\x9b" },
        { escape_line, "\xe2\x80\xae\xe2\x80\xac", "\\u202e\\u202c" },
        { escape_text, "a\r\n\tb\rc", "a\n\tb\\rc" },
        { escape_word, "a/b.c", "a/b.c" },
        { escape_word, "", "''" },
        { escape_word, "a $b", "'a $b'" },
        { escape_word, "it's\n", "$'it\\'s\\n'" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(buf_free) struct buf out = { 0 };

        cases[i].escape(&out, span_of(cases[i].in));
        assert_string_equal(buf_text(&out), cases[i].out);
    }
}

static void any_bytes_become_printable_utf8(void **state)
{
    unsigned seed = 1;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        AUTO(buf_free) struct buf out = { 0 };
        char in[8];

        for (size_t i = 0; i < sizeof(in); i++)
            in[i] = (char)rand_r(&seed);
        escape_line(&out, span_from(in, sizeof(in)));
        assert_true(utf8_valid(buf_span(&out)));
        for (size_t i = 0; i < out.len; i++)
            assert_true((uint8_t)out.data[i] >= 0x20 && out.data[i] != 0x7f);
    }
}

static void globs_match_whole_names(void **state)
{
    static const struct {
        const char *pattern, *path;
        bool matches;
    } cases[] = {
        { "*.csv", "/w/data/a.csv", true }, { "a.csv", "/w/data.csv", false },
        { "data/", "/w/data/a/b", true },   { "data/*", "/w/data/a/b", true },
        { "/data", "/w/data", false },      { "/w/*", "/w/a/b", true },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(path_matches(cases[i].pattern, span_of(cases[i].path)), cases[i].matches);
    assert_false(path_within(span_of("/work2"), span_of("/work"), NULL));
    assert_true(path_within(span_of("/work"), span_of("/"), NULL));
}

static void the_nearest_word_is_suggested(void **state)
{
    struct spelling near = { .typed = "tiemout" }, far = { .typed = "zzz" };

    (void)state;
    spelling_offer(&near, "memory");
    spelling_offer(&near, "timeout");
    spelling_offer(&far, "timeout");
    assert_string_equal(near.best, "timeout");
    assert_null(far.best);
}

static void a_long_name_never_pushes_the_cause_out(void **state)
{
    AUTO(mem_drop) char *name = mem_printf("%5000s", "x");
    struct error err;

    (void)state;
    assert_int_equal(error_set(&err, ENOSPC, "write %s", name), -ENOSPC);
    assert_true(span_ends(span_of(err.text), "...: No space left on device"));
    assert_int_equal(error_wrap(&err, -ENOSPC, "seal"), -ENOSPC);
    assert_true(span_starts(span_of(err.text), "seal: "));
    assert_true(span_ends(span_of(err.text), "No space left on device"));
}

static void a_sparse_copy_keeps_holes_and_counts_only_data(void **state)
{
    const off_t size = 64 << 20;
    AUTO(fd_drop) int from = memfd_create("from", 0), to = memfd_create("to", 0);
    uint64_t room_bytes = 8 << 20;
    struct stat st;
    char got[4];

    (void)state;
    assert_int_equal(pwrite(from, "data", 4, size / 2), 4);
    assert_int_equal(ftruncate(from, size), 0);
    assert_int_equal(sparse_copy(from, to, size, &room_bytes), 0);
    assert_int_equal(pread(to, got, 4, size / 2), 4);
    assert_memory_equal(got, "data", 4);
    assert_int_equal(fstat(to, &st), 0);
    assert_int_equal(st.st_size, size);
    assert_true(st.st_blocks * 512 < size / 8 && room_bytes < 8 << 20);
    room_bytes = 3;
    assert_int_equal(sparse_copy(from, to, size, &room_bytes), -ENOSPC);
    assert_int_equal(sparse_copy(-1, to, size, NULL), -EBADF);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(untrusted_text_is_escaped),
        cmocka_unit_test(any_bytes_become_printable_utf8),
        cmocka_unit_test(globs_match_whole_names),
        cmocka_unit_test(the_nearest_word_is_suggested),
        cmocka_unit_test(a_long_name_never_pushes_the_cause_out),
        cmocka_unit_test(a_sparse_copy_keeps_holes_and_counts_only_data),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
