/* Sizes, durations and times as people type and read them, and base64. */
#include <signal.h>

#include "base/base64.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/units.h"
#include "tests/support/unit.h"

#define CHRISTMAS (INT64_C(1798156800) * NS_PER_S)
#define HOUR (3600 * NS_PER_S)
#define REFUSED (-1)

struct parse_case {
    const char *text;
    int64_t value;
};

static void check(const struct parse_case *c, int rc, int64_t value, const struct error *err)
{
    if ((rc < 0 ? REFUSED : value) != c->value)
        fail_msg("'%s' gave %d, %lld", c->text, rc, (long long)value);
    if (rc < 0)
        assert_contains(err->text, c->text);
}

static void sizes_parse(void **state)
{
    static const struct parse_case cases[] = {
        { "0", 0 },
        { "4096", 4096 },
        { "512M", 512 << 20 },
        { "512MiB", 512 << 20 },
        { " 512 mb\r\n", 512 << 20 },
        { "1.5g", 3 << 29 },
        { ".5K", 512 },
        { "2T", INT64_C(2) << 40 },
        { "", REFUSED },
        { "M", REFUSED },
        { "-1", REFUSED },
        { "1e3", REFUSED },
        { "1.2.3", REFUSED },
        { "5 potatoes", REFUSED },
        { "1G2M", REFUSED },
        { "9999999T", REFUSED },
        { "99999999999999999999999999", REFUSED },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        uint64_t value = 0;
        int rc = parse_size(cases[i].text, &value, &err);

        check(&cases[i], rc, (int64_t)value, &err);
    }
}

static void durations_parse(void **state)
{
    static const struct parse_case cases[] = {
        { "90", 90 * NS_PER_S },      { "90s", 90 * NS_PER_S },
        { "5M", 300 * NS_PER_S },     { "0.25", 250 * NS_PER_MS },
        { "250ms", 250 * NS_PER_MS }, { "1h30m", HOUR * 3 / 2 },
        { " 2 days ", 48 * HOUR },    { "", REFUSED },
        { "1h30", REFUSED },          { "1 2", REFUSED },
        { "soon", REFUSED },          { "-5s", REFUSED },
        { "99999w", REFUSED },        { "15000w15000w", REFUSED },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        int64_t value = 0;
        int rc = parse_duration(cases[i].text, &value, &err);

        check(&cases[i], rc, value, &err);
    }
}

static void times_parse(void **state)
{
    static const struct parse_case cases[] = {
        { "2026-12-25", CHRISTMAS },
        { "2026-12-25T01:00:00Z", CHRISTMAS + HOUR },
        { "2026-12-25 01:00", CHRISTMAS + HOUR },
        { "2026-12-25t03:00:00+02:00", CHRISTMAS + HOUR },
        { "2026-12-24T23:00:00-0200", CHRISTMAS + HOUR },
        { "2026-12-25T00:00:00.000000001234Z", CHRISTMAS + 1 },
        { "2h", CHRISTMAS - 2 * HOUR },
        { "2026", REFUSED },
        { "2026-02-30", REFUSED },
        { "2026-13-01", REFUSED },
        { "2026-12-25T24:00", REFUSED },
        { "2026-12-25 noon", REFUSED },
        { "9999-01-01", REFUSED },
        { "25/12/2026", REFUSED },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        int64_t value = 0;
        int rc = parse_time(cases[i].text, CHRISTMAS, &value, &err);

        check(&cases[i], rc, value, &err);
    }
}

static void a_formatted_time_parses_back(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int i = 0; i < 2000; i++) {
        int64_t ns = (int64_t)(next_random(&seed) >> 1) - INT64_MAX / 2, back = 0;

        assert_ok(parse_time(format_time(ns).text, 0, &back, &err));
        assert_int_equal(back, ns);
    }
}

static void amounts_format(void **state)
{
    const struct {
        struct unit_text made;
        const char *text;
    } cases[] = {
        { format_size(1023), "1023 B" },
        { format_size(1536), "1.5 KiB" },
        { format_size((1 << 20) - 1), "1.0 MiB" },
        { format_size(120 << 20), "120 MiB" },
        { format_size(UINT64_MAX), "16 EiB" },
        { format_count(999), "999" },
        { format_count(1234567), "1,234,567" },
        { format_duration(400000), "0.4 ms" },
        { format_duration(1250 * NS_PER_MS), "1.25 s" },
        { format_duration(185 * NS_PER_S), "3m 05s" },
        { format_time(CHRISTMAS + 50), "2026-12-25T00:00:00.000000050Z" },
        { format_date(CHRISTMAS + HOUR), "2026-12-25 01:00:00" },
        { format_age(3 * HOUR), "3h ago" },
        { format_errno(0), "ok" },
        { format_errno(ENOENT), "ENOENT" },
        { format_errno(4000), "E4000" },
        { format_signal(SIGSEGV), "SIGSEGV" },
        { format_signal(SIGRTMIN + 2), "SIGRTMIN+2" },
        { format_signal(-3), "SIG-3" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(cases[i].made.text, cases[i].text);
}

static void base64_is_strict(void **state)
{
    static const char *const pairs[][2] = { { "", "" },
                                            { "f", "Zg==" },
                                            { "fo", "Zm8=" },
                                            { "foo", "Zm9v" },
                                            { "\xff\xfe\xfd\xfc", "//79/A==" } };
    static const char *const malformed[] = { "Z", "Zg=", "Z=g=", "====", "Zm9!", "    ", " Zm9" };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        AUTO(buf_free) struct buf text = { 0 };
        AUTO(buf_free) struct buf bytes = { 0 };

        base64_encode(&text, span_of(pairs[i][0]));
        assert_string_equal(text.data, pairs[i][1]);
        assert_true(base64_decode(&bytes, buf_span(&text)));
        assert_true(span_is(buf_span(&bytes), pairs[i][0]));
    }
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        AUTO(buf_free) struct buf bytes = { 0 };

        assert_false(base64_decode(&bytes, span_of(malformed[i])));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_parse),    cmocka_unit_test(durations_parse),
        cmocka_unit_test(times_parse),    cmocka_unit_test(a_formatted_time_parses_back),
        cmocka_unit_test(amounts_format), cmocka_unit_test(base64_is_strict),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
