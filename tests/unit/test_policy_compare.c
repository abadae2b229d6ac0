/* Which policies stay within a bound. */
#include "tests/support/unit.h"

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/policy/compare.h"

static const struct {
    const char *policy, *bound, *excess;
} cases[] = {
    { "", "", "" },
    { "[limits]\nmemory = 64M", "[limits]\nmemory = 128M", "" },
    { "[limits]\nmemory = 256M", "[limits]\nmemory = 128M", "memory" },
    { "[limits]\npids = none", "", "pids" },
    { "[limits]\ncpus = 2", "", "" },
    { "", "[paths]\nworkspace = /a\nread = /b", "" },
    { "[paths]\nworkspace = /a", "", "workspace" },
    { "[paths]\nworkspace = /a", "[paths]\nworkspace = /b", "workspace" },
    { "[paths]\nread = /a, /b", "[paths]\nread = /b", "read" },
    { "[paths]\nhide = /a, /b", "[paths]\nhide = /b", "" },
    { "", "[paths]\nhide = /b", "hide" },
    { "[environment]\nenv = A=1", "[environment]\nenv = A=2", "env" },
    { "[secrets]\nsecret = KEY", "[secrets]\nsecret = KEY@a.example", "secret" },
    { "", "[programs]\nno-exec = curl", "no-exec" },
    { "", "[recording]\nno-content = *.key", "no-content" },
    { "[recording]\nrecord = audit", "", "record" },
    { "[recording]\nsensor = ptrace", "", "" },
    { "", "[sandbox]\nisolation = microvm", "isolation" },
    { "[sandbox]\nimage = other", "", "image" },
    { "", "[network]\nallow = a.example", "" },
    { "[network]\nallow = a.example", "[network]\nallow = a.example", "" },
    { "[network]\nallow = b.example", "[network]\nallow = a.example", "network" },
};

static void the_setting_that_allows_more_is_named(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(policy_free) struct policy p = { 0 }, bound = { 0 };

        policy_init(&p);
        policy_init(&bound);
        assert_ok(policy_parse(&p, span_of(cases[i].policy), "policy", &err));
        assert_ok(policy_parse(&bound, span_of(cases[i].bound), "bound", &err));
        const char *excess = policy_excess(&p, &bound) ?: "";

        if (strcmp(excess, cases[i].excess) != 0)
            fail_msg("case %zu: '%s', not '%s'", i, excess, cases[i].excess);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(the_setting_that_allows_more_is_named) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
