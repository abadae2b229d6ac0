/* Which variables a job gets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "runner/environment.h"

#define TRACE "0af7651916cd43dd8448eb211c80319c"
#define SPAN "b7ad6b7169203331"

static void traceparents_are_checked(void **state)
{
    static const struct {
        const char *text;
        bool valid;
    } cases[] = {
        { "00-" TRACE "-" SPAN "-01", true },
        { "00-" TRACE "-" SPAN "-00", true },
        { "01-" TRACE "-" SPAN "-01-more", true },
        { "00-" TRACE "-" SPAN "-01-more", false },
        { "01-" TRACE "-" SPAN "-01more", false },
        { "ff-" TRACE "-" SPAN "-01", false },
        { "00-00000000000000000000000000000000-" SPAN "-01", false },
        { "00-" TRACE "-0000000000000000-01", false },
        { "00-" TRACE "-B7AD6B7169203331-01", false },
        { "00-" TRACE "-" SPAN, false },
        { "", false },
        { NULL, false },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (traceparent_valid(cases[i].text) != cases[i].valid)
            fail_msg("%s", cases[i].text);
}

static void only_listed_and_asked_variables_pass(void **state)
{
    char *caller[] = { "PATH=/opt/bin", "PATHS=x",          "HOME=/root",     "TOKEN=t", "WANTED=w",
                       "LANG=C",        "TRACEPARENT=junk", "TRACESTATE=a=b", NULL };
    char *asked[] = { "WANTED", "UNSET", "LANG=de_DE", "CA=mine", "EMPTY=", NULL };
    char *gateway[] = { "CA=theirs", "OTHER_CA=a=b", NULL };
    static const char *const expected[] = {
        "PATH=/opt/bin", "HOME=/home/ada", "USER=ada",     "LOGNAME=ada", "PWD=/w",
        "LANG=de_DE",    "CA=mine",        "OTHER_CA=a=b", "WANTED=w",    "EMPTY=",
    };
    AUTO(strlist_free)
    struct strlist got = environment_build(&(struct environment_spec){
        .caller = caller,
        .user = "ada",
        .home = "/home/ada",
        .cwd = "/w",
        .gateway = &(struct strlist){ gateway, COUNT_OF(gateway) - 1 },
        .asked = &(struct strlist){ asked, COUNT_OF(asked) - 1 },
    });

    (void)state;
    assert_int_equal(got.count, COUNT_OF(expected));
    for (size_t i = 0; i < got.count; i++)
        assert_string_equal(got.items[i], expected[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(traceparents_are_checked),
        cmocka_unit_test(only_listed_and_asked_variables_pass),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
