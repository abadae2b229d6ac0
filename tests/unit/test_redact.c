/* Declared secrets: their values, their placeholders, and the sink that keeps them off a tape. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/mem.h"
#include "recorder/redact.h"
#include "runner/policy/secrets.h"
#include "tests/support/text_sink.h"

#define VALUE "hunter2-hunter2-hunter2"

struct fixture {
    struct policy policy;
    struct secrets secrets;
    struct text_sink tape;
    struct redactor *redactor;
    struct sink *sink;
    const char *placeholder;
};

static int set_up(void **state)
{
    struct fixture *f = *state = mem_alloc(sizeof(*f));

    setenv("KEY", VALUE, 1);
    setenv("KEPT", "only-for-the-api", 1);
    policy_init(&f->policy);
    assert_int_equal(policy_set_flag(&f->policy, "secret", "KEY", NULL), 0);
    assert_int_equal(policy_set_flag(&f->policy, "secret", "KEPT@API.test:443", NULL), 0);
    assert_int_equal(secrets_load(&f->policy, &f->secrets, NULL), 0);
    f->tape = text_sink_make();
    f->redactor = redactor_new(f->secrets.all, &f->tape.sink);
    f->sink = redactor_sink(f->redactor);
    f->placeholder = f->secrets.items[0].placeholder;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    redactor_free(f->redactor);
    text_sink_free(&f->tape);
    secrets_free(&f->secrets);
    policy_free(&f->policy);
    free(f);
    return 0;
}

static void events_are_redacted_and_say_so(void **state)
{
    struct fixture *f = *state;
    struct event e = { .kind = EV_PROCESS_EXEC };
    AUTO(mem_drop)
    char *expected = mem_printf(
        "process.exec path=/bin/x\nprocess.exec path=/tmp/%s argv=x\\x00-k%s\\x00 redacted=1\n",
        f->placeholder, f->placeholder);

    event_set_text(&e, FIELD_PATH, "/bin/x");
    sink_emit(f->sink, &e);
    event_set_text(&e, FIELD_PATH, "/tmp/" VALUE);
    event_set_bytes(&e, FIELD_ARGV, span_from("x\0-k" VALUE, sizeof("x\0-k" VALUE)));
    sink_emit(f->sink, &e);
    assert_string_equal(f->tape.events.data, expected);
    assert_int_equal(e.seq, 2);
    assert_true(span_is(event_bytes(&e, FIELD_PATH), "/tmp/" VALUE));
}

static void content_is_redacted_before_it_is_hashed(void **state)
{
    struct fixture *f = *state;
    struct sink_content *c = sink_content_begin(f->sink, KEEP_HASH);
    AUTO(buf_free) struct buf expected = { 0 };
    struct content_ref ref;

    sink_content_write(c, "hunt", 4);
    sink_content_write(c, NULL, 3);
    for (const char *at = VALUE; *at; at++)
        sink_content_write(c, at, 1);
    assert_int_equal(sink_content_end(c, &ref), 0);
    buf_printf(&expected, "hunt%c%c%c%s", 0, 0, 0, f->placeholder);
    struct hash hash = hash_of(expected.data, expected.len);

    assert_true(ref.redacted && hash_equal(&ref.sha256, &hash));
    assert_int_equal(sink_put(f->sink, span_of("hunter and gatherer"), KEEP_TAPE, &ref), 0);
    assert_false(ref.redacted);
}

static void a_secret_may_straddle_events_of_interleaved_streams(void **state)
{
    struct fixture *f = *state;
    AUTO(mem_drop) char *expected = mem_printf("> warning!%s\nhun", f->placeholder);

    redactor_io(f->redactor, EV_IO_STDOUT, span_of("> hunter2-hun"));
    redactor_io(f->redactor, EV_IO_STDERR, span_of("warning!"));
    redactor_io(f->redactor, EV_IO_STDOUT, span_of("ter2-hunter2\nhun"));
    redactor_io(f->redactor, EV_IO_STDIN, span_of(""));
    assert_int_equal(redactor_finish(f->redactor), 0);
    assert_string_equal(f->tape.content.data, expected);
    assert_string_equal(f->tape.events.data, "io.stdout size=2 kept=1\n"
                                             "io.stderr size=8 kept=1\n"
                                             "io.stdout size=24 kept=1 redacted=1\n"
                                             "io.stdin size=0 kept=1\n"
                                             "io.stdout size=3 kept=1\n");
}

static void a_tape_does_not_confirm_guesses_at_a_withheld_value(void **state)
{
    struct fixture *f = *state;
    struct content_ref ref;

    redactor_io(f->redactor, EV_IO_STDOUT, span_of("only-for"));
    sink_put(f->sink, span_of("only-for"), KEEP_TAPE, &ref);
    assert_string_equal(f->tape.content.data, "only-foronly-for");
    redactor_io(f->redactor, EV_IO_STDOUT, span_of("-the-"));
    redactor_io(f->redactor, EV_IO_STDOUT, span_of("api"));
    assert_string_equal(f->tape.content.data + 16, f->secrets.items[1].placeholder + 8);
}

static void only_this_runs_files_are_recalled(void **state)
{
    struct fixture *f = *state;
    struct content_ref stored, recalled;

    assert_false(f->sink->ops->recall(f->sink, span_of("file"), KEEP_SHARED, &recalled));
    sink_put(f->sink, span_of(VALUE), KEEP_HASH, &stored);
    f->sink->ops->remember(f->sink, span_of("file"), &stored);
    assert_false(f->sink->ops->recall(f->sink, span_of("file"), KEEP_SHARED, &recalled));
    assert_true(f->sink->ops->recall(f->sink, span_of("file"), KEEP_HASH, &recalled));
    assert_true(recalled.redacted);
}

static void without_secrets_nothing_is_in_the_way(void **state)
{
    struct fixture *f = *state;
    struct redactor *r = redactor_new(NULL, &f->tape.sink);

    assert_ptr_equal(redactor_sink(r), &f->tape.sink);
    redactor_io(r, EV_IO_STDOUT, span_of("hunt"));
    assert_string_equal(f->tape.content.data, "hunt");
    redactor_free(r);
}

static void the_description_of_a_run_is_redacted(void **state)
{
    struct fixture *f = *state;
    AUTO(run_start_free)
    struct run_start start = {
        .workspace = mem_strdup("/" VALUE),
        .policy = mem_strdup("env = A=" VALUE),
        .labels = json_pack("{ss}", "k" VALUE, VALUE),
        .details = json_pack("{s[{ss}]}", "mounts", "path", VALUE),
    };

    buf_add(&start.argv, VALUE, sizeof(VALUE));
    buf_add(&start.environment, "A=" VALUE, sizeof("A=" VALUE));
    redact_start(f->secrets.all, &start);
    AUTO(mem_drop)
    char *labels = json_dumps(start.labels, 0), *details = json_dumps(start.details, 0);
    const char *texts[] = { start.workspace,        start.policy, start.argv.data,
                            start.environment.data, labels,       details };

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_true(!strstr(texts[i], "hunter2") && strstr(texts[i], f->placeholder));
}

static void the_job_never_gets_a_value_that_has_a_host(void **state)
{
    struct fixture *f = *state;
    const struct secret *kept = &f->secrets.items[1];
    AUTO(strlist_free) struct strlist environment = { 0 };

    strlist_add(&environment, "KEPT=only-for-the-api");
    strlist_add(&environment, "URL=/only-for-the-api");
    secrets_set_environment(&f->secrets, &environment);
    assert_int_equal(environment.count, 3);
    assert_string_equal(environment.items[0] + strlen("KEPT="), kept->placeholder);
    assert_string_equal(environment.items[1] + strlen("URL=/"), kept->placeholder);
    assert_string_equal(environment.items[2], "KEY=" VALUE);
    assert_int_equal(strlen(kept->placeholder), strlen(kept->value));
    assert_true(secret_goes_to(kept, "api.test", 443));
    assert_false(secret_goes_to(kept, "api.test", 8443));
    assert_false(secret_goes_to(kept, "x.api.test", 443));
}

static void unusable_values_are_refused(void **state)
{
    static const char *const cases[][3] = {
        { "KEY", NULL, "not set" },
        { "KEY", "", "empty" },
        { "KEY", "1234567\n", "too short" },
        { "KEPT", "from-a-file\n", "line break" },
        { "KEY", "u:only-for-the-api", "would give the job the value of KEPT" },
    };
    struct fixture *f = *state;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(mem_drop) char *before = mem_strdup(getenv(cases[i][0]));
        struct secrets secrets = { 0 };
        struct error err;

        cases[i][1] ? setenv(cases[i][0], cases[i][1], 1) : unsetenv(cases[i][0]);
        assert_true(secrets_load(&f->policy, &secrets, &err) < 0);
        assert_non_null(strstr(err.text, cases[i][2]));
        setenv(cases[i][0], before, 1);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(events_are_redacted_and_say_so),
        TEST(content_is_redacted_before_it_is_hashed),
        TEST(a_secret_may_straddle_events_of_interleaved_streams),
        TEST(a_tape_does_not_confirm_guesses_at_a_withheld_value),
        TEST(only_this_runs_files_are_recalled),
        TEST(without_secrets_nothing_is_in_the_way),
        TEST(the_description_of_a_run_is_redacted),
        TEST(the_job_never_gets_a_value_that_has_a_host),
        TEST(unusable_values_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
