/* What the broker makes of settings, of a pod's status, and of what a pod claims. */
#include "base/mem.h"
#include "broker/config.h"
#include "broker/kubernetes/client.h"
#include "broker/kubernetes/manifest.h"
#include "broker/kubernetes/trouble.h"
#include "runner/microvm/intake.h"
#include "runner/pod/place.h"
#include "store/json.h"
#include "tests/support/fixture.h"
#include "tests/support/unit.h"

/* JSON, written with apostrophes. */
static json_t *parse(const char *text)
{
    AUTO(mem_drop) char *copy = text ? mem_strdup(text) : NULL;

    for (char *at = copy; at && (at = strchr(at, '\''));)
        *at = '"';
    json_t *value = copy ? json_loads(copy, 0, NULL) : NULL;

    assert_true(value || !text);
    return value;
}

static void configure(struct broker_config *c)
{
    broker_config_init(c);
    assert_ok(broker_config_set(c, "launcher", "Kubernetes", &err));
    assert_ok(broker_config_set(c, "image", "sandtape:1", &err));
    assert_ok(broker_config_set(c, "worker-address", "broker:7412", &err));
}

static void a_wrong_setting_is_named(void **state)
{
    static const struct {
        const char *key, *value, *error;
    } cases[] = {
        { "launcher", "k8s", "neither local nor kubernetes" },
        { "launcher", "local", "needs `launcher = kubernetes`" },
        { "api", "http://api:8080", "api: write https://" },
        { "api", "https://api/v1", "without a path" },
        { "namespace", "a/../b", "namespace: 'a/../b'" },
        { "runtime-class", "", "runtime-class: ''" },
        { "image-pull-policy", "sometimes", "not IfNotPresent" },
        { "worker-address", "broker", "worker-address: write HOST:PORT" },
        { "pod-cpus", "none", "not a number of CPUs" },
        { "image-pull-policy", "never", "" },
        { "api", "HTTPS://[::1]/", "" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(broker_config_free) struct broker_config c;
        struct error why = { 0 };

        configure(&c);
        int rc = broker_config_set(&c, cases[i].key, cases[i].value, &why)
                     ?: broker_config_validate(&c, &why);

        assert_int_equal(rc < 0, cases[i].error[0] != '\0');
        assert_contains(why.text, cases[i].error);
    }
}

static void in_a_pod_the_service_account_is_the_default(void **state)
{
    AUTO(broker_config_free) struct broker_config c;
    AUTO(cluster_access_free) struct cluster_access access = { 0 };
    struct error why = { 0 };

    (void)state;
    configure(&c);
    assert_ok(broker_config_set(&c, "namespace", "jobs", &err));
    unsetenv("KUBERNETES_SERVICE_HOST");
    assert_true(cluster_access_find(&c.kubernetes, &access, &why) < 0);
    assert_contains(why.text, "`api` is not set");
    setenv("KUBERNETES_SERVICE_HOST", "2001:db8::1", 1);
    setenv("KUBERNETES_SERVICE_PORT", "443", 1);
    assert_ok(cluster_access_find(&c.kubernetes, &access, &err));
    assert_string_equal(access.address, "[2001:db8::1]:443");
    assert_string_equal(access.token_file, "/var/run/secrets/kubernetes.io/serviceaccount/token");
}

static void a_pod_requests_no_more_than_its_limits(void **state)
{
    AUTO(broker_config_free) struct broker_config c;
    AUTO(json_drop)
    json_t *wish = parse("{'run': 'r', 'job': 'j', 'millicpus': 50, 'memory_bytes': 1,"
                         " 'timeout_ms': 9223372036854775807, 'disk_bytes': 9223372036854775807}");

    (void)state;
    configure(&c);
    assert_ok(broker_config_set(&c, "request-memory", "8G", &err));
    AUTO(json_drop) json_t *job = manifest_for(&c.kubernetes, "s", wish, &(struct hash){ 0 });
    const json_t *pod = object_at(job, "spec.template.spec");

    assert_string_equal(text_at(pod, "containers.0.resources.requests.cpu"), "50m");
    assert_string_equal(text_at(pod, "containers.0.resources.requests.memory"), "257Mi");
    assert_string_equal(text_at(pod, "containers.0.resources.limits.ephemeral-storage"),
                        "1073742080Mi");
    assert_string_equal(text_at(pod, "dnsPolicy"), "ClusterFirst");
    assert_true(json_is_true(object_at(pod, "containers.0.securityContext.runAsNonRoot")));
    assert_null(object_at(pod, "runtimeClassName"));
    assert_int_equal(json_integer_value(object_at(job, "spec.activeDeadlineSeconds")), INT32_MAX);
}

#define STATE(state) "'containerStatuses': [{'state': {" state "}}]"
#define KILLED STATE("'terminated': {'exitCode': 137, 'reason': 'Error'}")
#define CONDITION(type, reason) \
    "'conditions': [{'type': '" type "', 'status': 'True', 'reason': '" reason "'}]"

static void a_status_is_told_by_its_first_cause(void **state)
{
    static const struct {
        const char *job, *pod, *phrase;
        bool final;
    } cases[] = {
        { NULL, NULL, "", false },
        { "{'status': 7}", "{'status': {'conditions': {}, 'containerStatuses': [null]}}", "",
          false },
        { NULL, "{'status': {'phase': 'Running', " STATE("'running': {}") "}}", "", false },
        { NULL, "{'status': {'phase': 'Failed', " KILLED "}}", "its worker ended with status 137",
          true },
        { NULL,
          "{'metadata': {'deletionTimestamp': 't'}, 'status': {" KILLED
          ", " CONDITION("DisruptionTarget", "PreemptionByScheduler") "}}",
          "its pod was evicted (PreemptionByScheduler)", true },
        { NULL, "{'metadata': {'deletionTimestamp': 't'}, 'status': {" KILLED "}}",
          "its pod was deleted", true },
        { "{'status': {" CONDITION("FailureTarget", "DeadlineExceeded") "}}",
          "{'metadata': {'deletionTimestamp': 't'}}",
          "its Job passed its deadline (DeadlineExceeded)", true },
        { "{'status': {" CONDITION("Failed", "BackoffLimitExceeded") "}}", NULL,
          "its Job failed (BackoffLimitExceeded)", true },
        { NULL, "{'status': {'phase': 'Failed', 'reason': 'OutOfcpu on node-7'}}",
          "its node refused or ended its pod (OutOfcpu)", true },
        { NULL, "{'status': {" STATE("'terminated': {'reason': 'StartError'}") "}}",
          "its worker could not be started (StartError)", true },
        { NULL, "{'status': {" STATE("'waiting': {'reason': 'Novel'}") "}}",
          "its container could not be created (Novel)", false },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(json_drop) json_t *job = parse(cases[i].job);
        AUTO(json_drop) json_t *pod = parse(cases[i].pod);
        struct trouble t = trouble_of(job, pod);

        assert_string_equal(t.phrase, cases[i].phrase);
        assert_int_equal(t.final, cases[i].final);
    }
}

static void a_place_keeps_only_known_members_of_the_right_types(void **state)
{
    static const char *const unsound[] = { "", "[]", "{}", "{\"sandbox\": {\"uid\": \"0\"}}",
                                           "{\"sandbox\": {}, \"notes\": [{}]}" };
    AUTO(json_drop) json_t *expected = parse("{'kernel': 'k', 'sandbox': {'uid': 5}}");
    AUTO(json_drop)
    json_t *place = place_read(
        span_of("{\"kernel\": \"k\", \"cwd\": \"/\", \"sandbox\": {\"uid\": 5, \"x\": 1}}"));

    (void)state;
    assert_true(json_equal(place, expected));
    for (size_t i = 0; i < COUNT_OF(unsound); i++)
        assert_null(place_read(span_of(unsound[i])));
}

static void keep_answer(void *answer, enum frame_type type, uint32_t id, struct span body)
{
    (void)type, (void)id;
    *(struct wire_content *)answer = (struct wire_content){ 0 };
    span_read(&body, answer, sizeof(struct wire_content));
}

static struct intake *meet_pod(struct fixture *f, struct wire_content *answer)
{
    fixture_begin(f, "job");
    struct intake *in = intake_new(&(struct intake_spec){
        .sink = f->sink, .root_fd = -1, .send = keep_answer, .context = answer });

    intake_take_system_files(in, 10);
    return in;
}

static void ask_for(struct intake *in, const char *text)
{
    struct hash sha256 = hash_of(text, strlen(text));

    assert_null(intake_take(in, &(struct frame){ FRAME_RECALL, KEEP_SHARED, WIRE_BODY(sha256) }));
}

static const char *send_system_file(struct intake *in, const char *text)
{
    const uint32_t keep = KEEP_SHARED;

    return intake_take(in, &(struct frame){ FRAME_BEGIN, 0, WIRE_BODY(keep) })
        ?: intake_take(in, &(struct frame){ FRAME_WRITE, 0, span_of(text) })
        ?: intake_take(in, &(struct frame){ FRAME_KEEP, 0, WIRE_EMPTY });
}

static void system_files_cross_once_within_a_budget_and_cannot_be_planted(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    struct wire_content answer;
    struct intake *in = meet_pod(&f, &answer);

    (void)state;
    ask_for(in, "libc");
    assert_int_equal(answer.size, 0);
    assert_null(send_system_file(in, "libc"));
    ask_for(in, "python");
    assert_null(send_system_file(in, "a forgery"));
    assert_int_equal(answer.kept, KEEP_SHARED);
    assert_null(send_system_file(in, "past the budget"));
    assert_int_equal(answer.kept, KEEP_TAPE);
    intake_free(in);
    fixture_seal(&f, 0);

    in = meet_pod(&f, &answer);
    ask_for(in, "libc");
    assert_true(answer.size == 4 && answer.kept == KEEP_SHARED);
    ask_for(in, "python");
    assert_int_equal(answer.size, 0);
    assert_non_null(send_system_file(in, "more than twice the budget"));
    intake_free(in);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_setting_is_named),
        cmocka_unit_test(in_a_pod_the_service_account_is_the_default),
        cmocka_unit_test(a_pod_requests_no_more_than_its_limits),
        cmocka_unit_test(a_status_is_told_by_its_first_cause),
        cmocka_unit_test(a_place_keeps_only_known_members_of_the_right_types),
        cmocka_unit_test(system_files_cross_once_within_a_budget_and_cannot_be_planted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
