/* Runs as a front end other than the command line starts them: on threads, with no streams. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mem.h"
#include "runner/limits.h"
#include "runner/run.h"
#include "tests/support/fixture.h"

static struct fixture fixture;
static char folder[] = "/tmp/sandtape-run-XXXXXX";
static struct policy policy;

static int set_up(void **state)
{
    (void)state;
    fixture_store(&fixture);
    if (!mkdtemp(folder))
        return -1;
    policy_init(&policy);
    policy.sensor = SENSOR_PTRACE;
    policy.workspace = mem_strdup(folder);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    fixture_free(&fixture);
    policy_free(&policy);
    return rmdir(folder);
}

struct attempt {
    struct run_request request;
    struct run_outcome outcome;
    struct error err;
    int rc;
};

static struct attempt attempt_for(char *const *argv)
{
    struct attempt a = { .request = RUN_REQUEST_INIT };

    a.request.store = fixture.store;
    a.request.policy = &policy;
    a.request.argv = argv;
    return a;
}

static void *attempt_run(void *attempt)
{
    struct attempt *a = attempt;

    a->rc = run_job(&a->request, &a->outcome, &a->err);
    return NULL;
}

static void assert_ended(const struct attempt *a, enum run_status status, int exit_status)
{
    if (a->rc < 0)
        fail_msg("%s", a->err.text);
    assert_int_equal(a->outcome.status, status);
    assert_int_equal(a->outcome.exit_status, exit_status);
}

static void principal_parent_and_id_are_sealed(void **state)
{
    struct attempt first = attempt_for((char *[]){ "true", NULL });
    struct attempt second = attempt_for((char *[]){ "sh", "-c", "cat; echo x; exit 4", NULL });
    AUTO(tape_drop) struct tape *tape = NULL;
    char id[RUN_ID_LEN + 1];

    (void)state;
    attempt_run(&first);
    assert_ended(&first, RUN_EXITED, 0);
    run_id_make(id);
    second.request.id = id;
    second.request.principal = "tenant/agent";
    second.request.parent = first.outcome.citation;
    attempt_run(&second);
    assert_ended(&second, RUN_EXITED, 4);
    assert_int_equal(tape_open(fixture.store, id, &tape, NULL), 0);
    assert_string_equal(tape_citation(tape), second.outcome.citation);
    assert_string_equal(tape_start(tape)->principal, "tenant/agent");
    assert_string_equal(tape_start(tape)->parent, first.outcome.citation);
}

static void cancelling_one_run_leaves_another_alone(void **state)
{
    struct attempt doomed = attempt_for((char *[]){ "sh", "-c", "echo; exec sleep 60", NULL });
    struct attempt other = attempt_for((char *[]){ "sh", "-c", "read x; exit $x", NULL });
    int cancel[2] = { -1, -1 }, ready[2] = { -1, -1 }, input[2] = { -1, -1 };
    pthread_t threads[2];
    char byte;

    (void)state;
    assert_true(pipe(cancel) == 0 && pipe(ready) == 0 && pipe(input) == 0);
    doomed.request.cancel_fd = cancel[0];
    doomed.request.stdio[1] = ready[1];
    other.request.stdio[0] = input[0];
    pthread_create(&threads[0], NULL, attempt_run, &doomed);
    pthread_create(&threads[1], NULL, attempt_run, &other);
    alarm(120);
    assert_int_equal(read(ready[0], &byte, 1), 1);
    close(cancel[1]);
    pthread_join(threads[0], NULL);
    assert_int_equal(write(input[1], "9\n", 2), 2);
    pthread_join(threads[1], NULL);
    assert_ended(&doomed, RUN_CANCELLED, 143);
    assert_ended(&other, RUN_EXITED, 9);
}

/* Feeds readings of a job that uses `cpus`; returns the second at which it is ended, or 0. */
static int second_when_ended(double cpus)
{
    AUTO(policy_free) struct policy one_cpu;
    struct limits *limits = NULL;
    int ended = 0;

    policy_init(&one_cpu);
    one_cpu.limits[LIMIT_CPUS] = (struct limit){ 1000, true };
    assert_int_equal(limits_create(&one_cpu, &(struct cgroup_home){ 0 }, &limits, NULL), 0);
    for (int64_t second = 1; second <= 100 && !ended; second++) {
        /* Idling first must earn it nothing. */
        int64_t busy_us = (int64_t)(1e6 * cpus) * MAX(second - 50, 0);
        struct reading r = { .usage = { .time_ns = second * 1000000000, .cpu_us = busy_us } };

        ended = limits_enforce(limits, &r, -1).end_job ? (int)second : 0;
    }
    limits_free(limits);
    return ended;
}

static void a_job_that_escapes_its_affinity_is_ended(void **state)
{
    (void)state;
    assert_int_equal(second_when_ended(1), 0);
    assert_int_equal(second_when_ended(2), 52);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(principal_parent_and_id_are_sealed),
        cmocka_unit_test(cancelling_one_run_leaves_another_alone),
        cmocka_unit_test(a_job_that_escapes_its_affinity_is_ended),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
