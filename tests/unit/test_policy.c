/* Policy files as people type them, their mistakes, and the canonical form. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/policy/keys.h"
#include "runner/policy/network.h"

#define LONG_HOST "a-name-that-is-longer-than-the-section-buffer-of-inih.example.com"

/* Gives the canonical form, or the error. */
static char *read_back(struct span text)
{
    AUTO(policy_free) struct policy p = { 0 };
    struct buf out = { 0 };
    struct error err;

    policy_init(&p);
    if (policy_parse(&p, text, "p.ini", &err) < 0)
        return mem_strdup(err.text);
    policy_format(&p, &out);
    return buf_take(&out);
}

/* Each is a file, and a part of its canonical form or error. */
static const char *const cases[][2] = {
    { "", "pids = default ; 4096\n" },
    { "\xef\xbb\xbf[Limits]\r\nTimeout=1.5m\r\nMEMORY : 1.5g ; why\r\n",
      "timeout = 90s\nmemory = 1536M\n" },
    { "[limits]\r  cpus = 0.5 # half\r  pids\xc2\xa0= none", "cpus = 0.5\npids = none\n" },
    { "[ limits ] ; note\nupload_budget = \"1 MiB\"", "upload-budget = 1M\n" },
    { "[sandbox]\nallow-emulation = True\nisolation=MicroVM",
      "isolation = microvm\nallow-emulation = yes\n" },
    { "[paths]\nread =\n  /a/./b/, /c d\n\n  ; note\n  '/e,f'\n  hide = ~/g",
      "read = /a/b\nread = \"/c d\"\nread = \"/e,f\"\nhide = /home/me/g\n" },
    { "[environment]\nenv = A, B C=x, y\n  D=\" q ;\"\nenv = A = 1",
      "env = A=1\nenv = B\nenv = \"C=x, y\"\nenv = \"D= q ;\"\n" },
    { "[environment]\nenv = U=http://a/#b;c", "env = \"U=http://a/#b;c\"\n" },
    { "[secrets]\nsecret = A@X.test, A@y.test:8443 B",
      "secret = A@x.test\nsecret = A@y.test:8443\nsecret = B\n" },
    { "[recording]\nno-content = ./data/, *.csv", "no-content = data/\nno-content = *.csv\n" },
    { "[network]\nallow = a.test\n  b.test:443\n  [::1]:80\n  c:80",
      "allow = b.test:443\nallow = [::1]:80\nallow = c:80\n" },
    { "[host [::1]:80]\nallow = get, post /a;b", "[host [::1]:80]\nallow = GET POST /a;b\n" },
    { "[host " LONG_HOST "]\ndeny = PUT", "[host " LONG_HOST "]\n" },
    { "[paths]\nhide = /a\n  [network]\nallow = a.test", "allow = a.test\n" },

    { "[limits]\n\nmemroy = 1G", "p.ini:3: unknown key 'memroy'; did you mean 'memory'?" },
    { "[limits]\nzzz = 1", "p.ini:2: unknown key 'zzz'; [limits] takes timeout, memory," },
    { "[limits]\nhide = /a", "p.ini:2: 'hide' belongs under [paths]" },
    { "[limits]\nhyde = /a", "did you mean 'hide', under [paths]?" },
    { "timeout = 1", "p.ini:1: 'timeout' belongs under [limits]" },
    { "[paths]\nhide = /a\n  raed = /b", "p.ini:3: unknown key 'raed'; did you mean 'read'?" },
    { "[host a.test]\nbodys = hash", "did you mean 'bodies'?" },
    { "[limts]", "p.ini:1: unknown section [limts]; did you mean [limits]?" },
    { "[limits", "p.ini:1: the section's closing ] is missing" },
    { "[host]", "[host] needs a name" },
    { "[host a b]", "write a section as" },
    { "[limits]\ntimeout 5\nzzz = 1", "p.ini:2: expected KEY = VALUE" },
    { "[limits]\ntimeout", "p.ini:2: expected KEY = VALUE" },
    { "[limits]\ntimeout =", "p.ini:2: timeout: the value is missing" },
    { "[limits]\npids = 1\npids = 2", "p.ini:3: pids: it takes one value, and line 2 has set it" },
    { "[limits]\nmemory = 512", "add a unit" },
    { "[limits]\nupload-budget = 0", "write an amount, or none" },
    { "[limits]\ncpus = nan", "not a number of CPUs" },
    { "[sandbox]\nisolation = vm", "expected namespace or microvm, not 'vm'" },
    { "[paths]\nhide = /a /b", "looks like several paths" },
    { "[paths]\nhide = \".env, .git\"", "quote each path by itself" },
    { "[paths]\nhide = *.pem", "is a pattern" },
    { "[paths]\nhide = $HOME/a", "variables are not expanded" },
    { "[paths]\nhide = \"/a", "the closing \" is missing" },
    { "[paths]\nhide = \u201c/a\u201d", "curly quotes" },
    { "[secrets]\nsecret = A=value", "give only the name A, never its value" },
    { "[secrets]\nsecret = A@*", "name the host" },
    { "[secrets]\nsecret = A, A@x.test", "both given to the job and kept from it" },
    { "[secrets]\nAPI_KEY = api.test", "[secrets] takes secret" },
};

static void files_are_read_or_refused_with_the_line(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(mem_drop) char *result = read_back(span_of(cases[i][0]));

        if (!strstr(result, cases[i][1]))
            fail_msg("%s\ngave\n%s", cases[i][0], result);
    }
}

static void long_lines_are_whole_and_huge_files_refused(void **state)
{
    AUTO(mem_drop) char *entry = mem_printf("env = A=%0100000d\n", 7);
    AUTO(buf_free) struct buf text = { 0 };

    (void)state;
    buf_printf(&text, "[environment]\n%s", entry);
    AUTO(mem_drop) char *whole = read_back(buf_span(&text));

    assert_non_null(strstr(whole, entry));
    for (int i = 0; i < 11; i++)
        buf_add_text(&text, entry);
    AUTO(mem_drop) char *refused = read_back(buf_span(&text));

    assert_string_equal(refused, "p.ini: a policy is at most 1 MiB");
}

static void any_flag_values_load_back_the_same(void **state)
{
    static const char *const pieces[] = {
        "a", " ",  ";",    "#", ",",      "\"",     "'",      "\\",   "\n", "\r",  "=",
        "/", "\t", "\xff", "é", "\u00a0", "\ufeff", "\u201c", "\033", "[",  "\x1a"
    };
    static const char *const flags[][2] = { { "env", "A=" },      { "read", "/" },
                                            { "no-content", "" }, { "image", "" },
                                            { "workspace", "/" }, { "no-exec", "" },
                                            { "ca", "/" } };

    (void)state;
    srandom(3);
    for (int round = 0; round < 600; round++) {
        AUTO(policy_free) struct policy p = { 0 };
        AUTO(buf_free) struct buf canonical = { 0 };

        policy_init(&p);
        for (size_t i = 0; i < COUNT_OF(flags); i++) {
            AUTO(buf_free) struct buf value = { 0 };

            buf_add_text(&value, flags[i][1]);
            for (long n = 1 + random() % 5; n; n--)
                buf_add_text(&value, pieces[random() % COUNT_OF(pieces)]);
            assert_int_equal(policy_set_flag(&p, flags[i][0], value.data, NULL), 0);
        }
        for (int kind = 0; kind < LIMIT_KINDS; kind++)
            if (random() % 2)
                p.limits[kind] =
                    (struct limit){ (kind == LIMIT_MEMORY ? 1 << 20 : 10) + random() % 4000000,
                                    true };
        policy_format(&p, &canonical);
        AUTO(mem_drop) char *again = read_back(buf_span(&canonical));

        assert_string_equal(again, canonical.data);
    }
}

static void spliced_files_are_refused_or_load_back(void **state)
{
    size_t loaded = 0;

    (void)state;
    srandom(4);
    for (int round = 0; round < 2000; round++) {
        AUTO(buf_free) struct buf text = { 0 };

        buf_printf(&text, "%s\n%s", cases[random() % 14][0], cases[random() % 14][0]);
        for (long n = random() % 3; n; n--)
            text.data[random() % text.len] = "\n =:[]\"\\;,a\xff"[random() % 13];
        AUTO(mem_drop) char *first = read_back(buf_span(&text));

        if (span_starts(span_of(first), "p.ini:"))
            continue;
        AUTO(mem_drop) char *second = read_back(span_of(first));

        assert_string_equal(first, second);
        loaded++;
    }
    assert_in_range(loaded, 200, 1800);
}

static void a_files_relative_paths_follow_the_workspace(void **state)
{
    AUTO(policy_free) struct policy p = { 0 };
    struct error err;

    (void)state;
    policy_init(&p);
    assert_int_equal(policy_parse(&p, span_of("[paths]\nhide = .env\nread = ../data"), "p", &err),
                     0);
    assert_int_equal(policy_set_flag(&p, "workspace", "/srv/app", &err), 0);
    assert_int_equal(policy_validate(&p, &err), 0);
    assert_string_equal(p.hide.items[0], "/srv/app/.env");
    assert_string_equal(p.read.items[0], "/srv/data");
    assert_int_equal(policy_set_flag(&p, "label", "a=b", &err), -ENOENT);
    assert_int_equal(policy_set_flag(&p, "user", "root", &err), 0);
    assert_int_equal(policy_validate(&p, &err), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_are_read_or_refused_with_the_line),
        cmocka_unit_test(long_lines_are_whole_and_huge_files_refused),
        cmocka_unit_test(any_flag_values_load_back_the_same),
        cmocka_unit_test(spliced_files_are_refused_or_load_back),
        cmocka_unit_test(a_files_relative_paths_follow_the_workspace),
    };

    setenv("HOME", "/home/me", 1);
    unsetenv("SUDO_USER");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
