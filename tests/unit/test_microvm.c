/* The host's side of a guest's stream, fed by a guest that lies. */
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/gateway/names.h"
#include "runner/microvm/claims.h"
#include "runner/microvm/intake.h"
#include "runner/microvm/order.h"
#include "store/json.h"
#include "store/verify.h"
#include "tests/support/fixture.h"
#include "tests/support/unit.h"

struct host {
    struct fixture fixture;
    struct redactor *redactor;
    struct intake *intake;
    int root_fd;
    struct buf sent; /* frames */
};

static void keep_frame(void *frames, enum frame_type type, uint32_t id, struct span body)
{
    wire_add(frames, type, id, body);
}

static void meet_guest(struct host *h)
{
    intake_free(h->intake);
    h->intake = intake_new(&(struct intake_spec){ h->fixture.sink, h->redactor, 100, 0, h->root_fd,
                                                  geteuid() + 1, keep_frame, &h->sent });
}

/* The scratch store doubles as the share. */
static void host_begin(struct host *h)
{
    fixture_begin(&h->fixture, "job");
    h->redactor = redactor_new(NULL, h->fixture.sink);
    h->root_fd = open(h->fixture.scratch, O_PATH | O_CLOEXEC);
    meet_guest(h);
}

static void host_free(struct host *h)
{
    intake_free(h->intake);
    redactor_free(h->redactor);
    fixture_free(&h->fixture);
    close(h->root_fd);
    buf_free(&h->sent);
}

/* Returns what was wrong with the first frame that was refused, or NULL. */
static const char *feed(struct host *h, struct span stream)
{
    const char *wrong = NULL;
    struct frame f;

    buf_clear(&h->sent);
    for (int rc; !wrong && (rc = wire_take(&stream, &f)) != 0;)
        wrong = rc < 0 || f.type < FRAME_EVENT || f.type > FRAME_OUTPUT
                    ? "no frame for the intake"
                    : intake_take(h->intake, &f);
    return wrong;
}

static void add_event(struct buf *stream, struct event e)
{
    AUTO(buf_free) struct buf body = { 0 };

    wire_add_event(&body, &e);
    wire_add(stream, FRAME_EVENT, 0, buf_span(&body));
}

static struct event version_of(const char *text, enum content_keep kept)
{
    static struct content_ref ref;
    struct event e = { .kind = EV_FILE_WRITE, .process = 1, .pid = 2 };

    ref = (struct content_ref){ hash_of(text, strlen(text)), strlen(text), kept, false };
    event_set_text(&e, FIELD_PATH, "/work/file");
    event_set_content(&e, &ref);
    return e;
}

static void add_honest_run(struct buf *stream)
{
    const uint32_t keep = KEEP_TAPE;
    const uint64_t hole = 5;
    const struct wire_file file = { 1, 2, 3, 4 };

    add_event(stream, (struct event){ .kind = EV_PROCESS_START, .process = 1, .pid = 2 });
    add_event(stream, (struct event){
                          .kind = EV_PROCESS_EXEC,
                          .process = 1,
                          .count = 2,
                          .values = { TEXT_OF(PATH, "/bin/sh"), BYTES_OF(ARGV, "sh\0job\0") } });
    wire_add(stream, FRAME_BEGIN, 0, WIRE_BODY(keep));
    wire_add(stream, FRAME_BEGIN, 1, WIRE_BODY(keep));
    wire_add(stream, FRAME_WRITE, 0, span_of("hello"));
    wire_add(stream, FRAME_HOLE, 1, WIRE_BODY(hole));
    wire_add(stream, FRAME_KEEP, 0, WIRE_EMPTY);
    wire_add(stream, FRAME_ABANDON, 1, WIRE_EMPTY);
    wire_add(stream, FRAME_RECALL, KEEP_SHARED, WIRE_BODY(file));
    add_event(stream, version_of("hello", KEEP_TAPE));
    add_event(stream,
              (struct event){ .kind = EV_FILE_RENAME,
                              .count = 2,
                              .values = { TEXT_OF(PATH, "/work/file"), TEXT_OF(TO, "/work/b") } });
    wire_add(stream, FRAME_OUTPUT, 1, span_of("done\n"));
    add_event(stream, (struct event){ .kind = EV_PROCESS_EXIT,
                                      .process = 1,
                                      .count = 2,
                                      .values = { INT_OF(EXIT_CODE, 0), INT_OF(CPU_US, 9) } });
}

static void assert_intact(struct host *h)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };

    intake_free(TAKE(h->intake));
    struct tape *tape = fixture_seal(&h->fixture, 0);

    assert_ok(verify_tape(tape, &(struct verify_options){ 0 }, &report, &err));
    assert_string_equal(report.problems.count ? report.problems.items[0] : "", "");
    assert_true(report.sealed && report.events > 1000);
}

static void whatever_a_guest_sends_the_tape_is_intact(void **state)
{
    AUTO(host_free) struct host h = { 0 };
    AUTO(buf_free) struct buf honest = { 0 };
    uint64_t seed = 0x9e3779b97f4a7c15;
    unsigned refused = 0, rounds = 20000;

    (void)state;
    host_begin(&h);
    add_honest_run(&honest);
    assert_null(feed(&h, buf_span(&honest)));
    for (unsigned round = 0; round < rounds; round++) {
        AUTO(mem_drop) char *bytes = mem_dup(honest.data, honest.len);

        for (uint64_t n = 1 + next_random(&seed) % 3; n > 0; n--) {
            char *at = bytes + next_random(&seed) % honest.len;
            uint64_t value = next_random(&seed);

            *at = (char)(value & 1 ? *at ^ (1 << (value >> 1) % 8) : (char)(value >> 8));
        }
        meet_guest(&h);
        refused += feed(&h, span_from(bytes, honest.len)) != NULL;
    }
    assert_in_range(refused, rounds / 4, rounds - rounds / 10);
    assert_intact(&h);
}

static void a_guest_cannot_speak_for_the_host(void **state)
{
    const struct {
        struct event event;
        const char *wrong;
    } cases[] = {
        { { .kind = EV_NET_HTTP }, "only the host" },
        { { .kind = EV_SECRET_USE }, "only the host" },
        { { .kind = EV_IO_STDIN }, "only the host" },
        { { .kind = EV_NET_CONNECT, .count = 1, .values = { INT_OF(CONNECTION, 1) } },
          "only the host" },
        { version_of("never sent", KEEP_TAPE), "never sent" },
        { { .kind = EV_FILE_READ, .count = 1, .values = { INT_OF(KEPT, 1) } }, "never sent" },
        { { .kind = EVENT_KIND_LIMIT }, "malformed" },
        { { .kind = EV_PROCESS_EXEC, .count = 1, .values = { TEXT_OF(ARGV, "unended") } },
          "malformed" },
    };
    AUTO(host_free) struct host h = { 0 };
    AUTO(buf_free) struct buf stream = { 0 };
    char output[101] = "";

    (void)state;
    host_begin(&h);
    for (size_t i = 0; i < COUNT_OF(cases); i++, buf_clear(&stream)) {
        add_event(&stream, cases[i].event);
        const char *wrong = feed(&h, buf_span(&stream)) ?: "nothing";

        assert_contains(wrong, cases[i].wrong);
    }
    wire_add(&stream, FRAME_OUTPUT, 1, WIRE_BODY(output));
    assert_string_equal(feed(&h, buf_span(&stream)), "output past the limit");
}

static struct wire_file put_file(const struct host *h, const char *name, mode_t mode)
{
    AUTO(fd_drop) int fd = openat(h->root_fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct stat st = { 0 };

    assert_true(io_write_all(fd, "system", 6) == 0 && fchmod(fd, mode) == 0 && fstat(fd, &st) == 0);
    return (struct wire_file){ 0, st.st_size, timespec_ns(st.st_mtim), timespec_ns(st.st_ctim) };
}

static bool read_answer(const struct host *h, struct wire_content *out)
{
    struct span rest = buf_span(&h->sent);
    struct frame f;

    assert_int_equal(wire_take(&rest, &f), 1);
    return wire_read(&f, out, sizeof(*out));
}

static bool ask(struct host *h, struct wire_file file, const char *path, struct wire_content *out)
{
    AUTO(buf_free) struct buf key = { 0 }, stream = { 0 };

    buf_add(&key, &file, sizeof(file));
    buf_add_text(&key, path);
    wire_add(&stream, FRAME_RECALL, KEEP_SHARED, buf_span(&key));
    assert_null(feed(h, buf_span(&stream)));
    return read_answer(h, out);
}

static void the_host_reads_system_files_itself_and_only_those_the_job_may(void **state)
{
    AUTO(host_free) struct host h = { 0 };
    AUTO(buf_free) struct buf stream = { 0 };
    const uint32_t shared = KEEP_SHARED;
    struct wire_content got = { 0 };

    (void)state;
    host_begin(&h);
    struct wire_file open = put_file(&h, "open", 0644), closed = put_file(&h, "closed", 0600);
    struct wire_file guessed = open;
    struct hash expected = hash_of("system", 6);

    assert_true(ask(&h, open, "/open", &got));
    assert_true(hash_equal(&got.sha256, &expected) && got.kept == KEEP_SHARED);
    guessed.ctime_ns++;
    assert_false(ask(&h, guessed, "/open", &got));
    assert_false(ask(&h, closed, "/closed", &got));
    assert_int_equal(symlinkat("open", h.root_fd, "link"), 0);
    assert_false(ask(&h, open, "/link", &got));

    /* What the guest sends goes on its own tape, within its budget, and never into the store. */
    wire_add(&stream, FRAME_BEGIN, 0, WIRE_BODY(shared));
    wire_add(&stream, FRAME_WRITE, 0, span_of("poison"));
    wire_add(&stream, FRAME_KEEP, 0, WIRE_EMPTY);
    assert_null(feed(&h, buf_span(&stream)));
    assert_true(read_answer(&h, &got));
    assert_int_equal(got.kept, KEEP_TAPE);
}

static void a_result_must_be_plausible_and_adds_no_key(void **state)
{
    static const struct {
        const char *members;
        bool sound;
    } cases[] = {
        { "\"status\":\"exited\",\"exit_code\":3,\"details\":{\"microvm\":1,\"hidden\":[]}", true },
        { "\"status\":\"signaled\",\"signal\":9", true },
        { "\"status\":\"exited\",\"exit_code\":256", false },
        { "\"status\":\"exited\"", false },
        { "\"status\":\"signaled\",\"signal\":4000", false },
        { "\"status\":\"running\",\"exit_code\":0", false },
        { "\"status\":\"interrupted\",\"exit_code\":0", false },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(mem_drop)
        char *text = mem_printf("{\"duration_ns\":1,\"cpu_us\":1,%s}", cases[i].members);
        AUTO(run_end_free) struct run_end end = { 0 };

        assert_int_equal(claims_read_end(span_of(text), &end, &(struct job_ending){ 0 }, NULL),
                         cases[i].sound);
        assert_int_equal(json_object_size(end.details), cases[i].sound ? 2 : 0);
    }
}

static void an_order_names_no_secret_and_no_way_upstream(void **state)
{
    static const char text[] = "[secrets]\nsecret = TOKEN@api.test\n[paths]\nhide = /private\n"
                               "[network]\nallow = api.test\nproxy = http://upstream.test:3128\n";
    char *const argv[] = { "job", "\xff", "", NULL };
    AUTO(policy_free) struct policy policy;
    AUTO(order_free) struct order order = { 0 };
    AUTO(buf_free) struct buf bytes = { 0 };
    const struct backend_job job = { .policy = &policy,
                                     .owner = &(struct store_owner){ 0 },
                                     .workspace = "/work",
                                     .cwd = "/work",
                                     .argv = argv,
                                     .envp = argv + 3 };

    (void)state;
    policy_init(&policy);
    assert_ok(policy_parse(&policy, span_of(text), "text", &err));
    order_format(&job, &(struct order_facts){ 0 }, &bytes);
    assert_null(memmem(bytes.data, bytes.len, "TOKEN", 5));
    assert_null(memmem(bytes.data, bytes.len, "upstream", 8));
    assert_null(memmem(bytes.data, bytes.len, "private", 7));
    assert_ok(order_parse(buf_span(&bytes), &order, &err));
    assert_int_equal(order.argv.count, 3);
    assert_string_equal(order.job.argv[1], "\xff");
    assert_true(network_decide_host(order.policy.network, "api.test", 443).allowed);
}

static void the_host_judges_the_name_that_a_guest_claims(void **state)
{
    static const struct {
        const char *address, *name;
        uint16_t port;
        bool allowed;
    } cases[] = {
        { "198.18.0.1", "api.test", 443, true },    { "198.18.0.1", "api.test", 22, false },
        { "198.18.0.1", "api.test", 0, false },     { "198.18.0.1", "other.test", 443, false },
        { "203.0.113.9", "api.test", 443, false },  { "198.18.0.1", "localhost", 80, false },
        { "198.18.0.1", "api.test\n", 443, false }, { "127.0.0.1", "api.test", 443, false },
    };
    struct network_rules *rules = network_rules_new();

    (void)state;
    assert_ok(network_rules_set(rules, NULL, "allow", "api.test:443", &err));
    assert_ok(network_rules_set(rules, NULL, "allow", "localhost", &err));
    struct names *names = names_new(rules);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct ip ip;

        assert_true(ip_parse(cases[i].address, &ip));
        assert_int_equal(
            names_claimed(names, &ip, span_of(cases[i].name), cases[i].port).decision.allowed,
            cases[i].allowed);
    }
    names_free(names);
    network_rules_free(rules);
}

static void connect_pair(int ends[2])
{
    struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t len = sizeof(address);
    AUTO(fd_drop) int listener = socket(AF_INET, SOCK_STREAM, 0);

    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    assert_true(bind(listener, name, len) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, name, &len) == 0 && connect(ends[0], name, len) == 0);
    ends[1] = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
}

static void a_tunnel_keeps_an_end_apart_from_a_reset_and_holds_its_window(void **state)
{
    static const char flood[TUNNEL_WINDOW_BYTES + 1];
    const uint32_t credit = 1;
    AUTO(buf_free) struct buf sent = { 0 };
    struct loop *loop = loop_new();
    struct tunnels *all = tunnels_new(loop, keep_frame, &sent);
    char got[8];

    (void)state;
    for (uint32_t last = FRAME_CLOSE; last <= FRAME_RESET; last++) {
        int ends[2];

        connect_pair(ends);
        tunnels_add(all, last, ends[1]);
        assert_false(tunnels_take(all, &(struct frame){ FRAME_DATA, last, WIRE_BODY(flood) }));
        assert_false(tunnels_take(all, &(struct frame){ FRAME_CREDIT, last, WIRE_BODY(credit) }));
        assert_true(tunnels_take(all, &(struct frame){ FRAME_DATA, last, span_of("bytes") }));
        assert_true(tunnels_take(all, &(struct frame){ last, last, WIRE_EMPTY }));
        assert_int_equal(read(ends[0], got, sizeof(got)), 5);
        assert_int_equal(read(ends[0], got, sizeof(got)), last == FRAME_CLOSE ? 0 : -1);
        assert_int_equal(tunnels_has(all, last), last == FRAME_CLOSE);
        close(ends[0]);
    }
    tunnels_free(all);
    loop_free(loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whatever_a_guest_sends_the_tape_is_intact),
        cmocka_unit_test(a_guest_cannot_speak_for_the_host),
        cmocka_unit_test(the_host_reads_system_files_itself_and_only_those_the_job_may),
        cmocka_unit_test(a_result_must_be_plausible_and_adds_no_key),
        cmocka_unit_test(an_order_names_no_secret_and_no_way_upstream),
        cmocka_unit_test(the_host_judges_the_name_that_a_guest_claims),
        cmocka_unit_test(a_tunnel_keeps_an_end_apart_from_a_reset_and_holds_its_window),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
