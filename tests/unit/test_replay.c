/* What a replay makes of a hostile tape, and how it quotes and pairs what differs. */
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/io.h"
#include "base/mem.h"
#include "replay/rerun/differences.h"
#include "replay/rerun/excerpt.h"
#include "replay/rerun/rebuild.h"
#include "runner/namespace/walk.h"
#include "runner/policy/network.h"
#include "tests/support/fixture.h"

static const struct replacements none;

static void begin(struct fixture *f, const char *policy)
{
    f->start.policy = mem_strdup(policy);
    buf_add(&f->start.environment, "HOME=/home/job", sizeof("HOME=/home/job"));
    fixture_begin(f, "job");
    fixture_exec(f, 1, 0, "job");
}

static void log_name(struct buf *log, const char *path, uint32_t mode, int64_t size,
                     const char *target)
{
    struct log_name name = { .size = size, .mode = mode };
    struct log_entry entry = { .call = LOG_NAME,
                               .key_len = (uint16_t)strlen(path),
                               .data_len = (uint32_t)(sizeof(name) + strlen(target)) };

    buf_add(log, &entry, sizeof(entry));
    buf_add_text(log, path);
    buf_add(log, &name, sizeof(name));
    buf_add_text(log, target);
}

/* Rebuilds in root/ of the fixture's scratch folder. */
static int rebuild_in_scratch(struct fixture *f, struct error *err)
{
    AUTO(original_run_free) struct original_run original = { 0 };
    AUTO(mem_drop) char *root = mem_printf("%s/root", f->scratch);

    fixture_check(original_load(fixture_seal(f, 0), &(struct original_options){ .with = &none },
                                &original, err),
                  err);
    assert_int_equal(mkdir(root, 0700), 0);
    AUTO(fd_drop) int root_fd = open(root, OPEN_FOLDER);

    return rebuild(&original, root_fd, &(struct rebuild_options){ .with = &none }, err);
}

static mode_t mode_in_scratch(const struct fixture *f, const char *name)
{
    AUTO(mem_drop) char *path = mem_printf("%s/%s", f->scratch, name);
    struct stat st;

    return lstat(path, &st) < 0 ? 0 : st.st_mode;
}

static void no_name_leads_out_of_the_root(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(buf_free) struct buf log = { 0 };
    struct error err = { 0 };

    (void)state;
    begin(&f, "");
    fixture_emit(&f, EV_FILE_ORIGINAL, 1, TEXT_OF(PATH, "/out"), INT_OF(MODE, S_IFLNK | 0777),
                 TEXT_OF(TO, f.scratch));
    fixture_read(&f, 1, "/out/escaped", "x");
    fixture_read(&f, 1, "/../escaped", "x");
    fixture_read(&f, 1, "/work/input", "x");
    log_name(&log, "/up", S_IFLNK | 0777, 0, "..");
    log_name(&log, "/up/escaped", S_IFREG | 0644, 1, "");
    log_name(&log, "/up", S_IFDIR | 0777, 0, "");
    log_name(&log, "/out/escaped", S_IFDIR | 0755, 0, "");
    log_name(&log, "/work/../../escaped", S_IFREG | 0644, 1, "");
    log_name(&log, "../escaped", S_IFREG | 0644, 1, "");
    log_name(&log, "/work", S_IFLNK | 0777, 0, f.scratch);
    log_name(&log, "/work/setuid", S_IFREG | 06755, -5, "");
    log_name(&log, "/work/disk", S_IFBLK | 0666, 0, "");
    fixture_content(&f, EV_REPLAY_INPUTS, 0, NULL, buf_span(&log), KEEP_TAPE);
    fixture_check(rebuild_in_scratch(&f, &err), &err);

    assert_int_equal(mode_in_scratch(&f, "escaped"), 0);
    assert_int_equal(mode_in_scratch(&f, "input"), 0);
    assert_true(S_ISREG(mode_in_scratch(&f, "root/work/input")));
    assert_true(S_ISLNK(mode_in_scratch(&f, "root/up")));
    assert_int_equal(mode_in_scratch(&f, "root/work/setuid"), S_IFREG | 0755);
    assert_int_equal(mode_in_scratch(&f, "root/work/disk"), 0);
}

static void files_beyond_the_limit_are_refused(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    struct event e = { .kind = EV_FILE_ORIGINAL };
    struct content_ref huge = { .size = UINT64_C(1) << 39, .kept = KEEP_HASH };
    struct error err = { 0 };

    (void)state;
    begin(&f, "");
    event_set_text(&e, FIELD_PATH, "/work/huge");
    event_set_int(&e, FIELD_MODE, S_IFREG | 0644);
    event_set_content(&e, &huge);
    fixture_event(&f, &e);
    assert_int_equal(rebuild_in_scratch(&f, &err), -EFBIG);
    assert_int_equal(mode_in_scratch(&f, "root/work"), 0);
}

static void a_policy_can_only_narrow_the_sandbox(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(original_run_free) struct original_run o = { 0 };
    struct error err = { 0 };

    (void)state;
    begin(&f, "[limits]\npids = none\ndisk = 900G\nmemory = 64M\n"
              "[sandbox]\nuser = root\nimage = theirs\n"
              "[paths]\nread = /root\n"
              "[environment]\nenv = AWS_SECRET_ACCESS_KEY\n[secrets]\nsecret = TOKEN@example.com\n"
              "[network]\nallow = example.com\nca = /etc/shadow\nproxy = http://192.0.2.1:80\n");
    fixture_check(
        original_load(fixture_seal(&f, 0), &(struct original_options){ .with = &none }, &o, &err),
        &err);
    assert_int_equal(o.policy.limits[LIMIT_PIDS].value, policy_default_limit(LIMIT_PIDS));
    assert_int_equal(o.policy.limits[LIMIT_DISK].value, policy_default_limit(LIMIT_DISK));
    assert_int_equal(o.policy.limits[LIMIT_MEMORY].value, 64 << 20);
    assert_false(o.policy.user_root || o.uid == 0 || o.policy.image || o.policy.network->proxy);
    assert_int_equal(o.policy.read.count + o.policy.env.count + o.policy.secret_count +
                         o.policy.network->ca_files.count,
                     0);
    assert_true(o.lacks_inputs);
}

static void the_first_place_of_a_difference_is_quoted(void **state)
{
    static const struct {
        struct span a, b;
        const char *where, *first, *second;
    } cases[] = {
#define S(literal) { (literal), sizeof(literal) - 1 }
        { S("a\nbc\nd\n"), S("a\nbx\nd\n"), "line 2", "bc", "bx" },
        { S("a\n"), S("a\nb\n"), "line 2", "(no more)", "b" },
        { S(""), S("\n"), "line 1", "(nothing)", "(an empty line)" },
        { S("ab"), S("ab\n"), "line 1", "ab (ends here)", "ab" },
        { S("\0\1\2"), S("\0\1\3\4"), "byte 2", "02", "03 04" },
        { S("0123456789012345678901234567890123456789012345678901234567890123456789a"),
          S("0123456789012345678901234567890123456789012345678901234567890123456789b"), "line 1",
          "...678901234567890123456789a", "...678901234567890123456789b" },
#undef S
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(excerpt_free) struct excerpt x = { 0 };

        assert_false(excerpt_find(cases[i].a, cases[i].a, &x));
        assert_true(excerpt_find(cases[i].a, cases[i].b, &x));
        assert_string_equal(x.where, cases[i].where);
        assert_string_equal(buf_text(&x.sides[0]), cases[i].first);
        assert_string_equal(buf_text(&x.sides[1]), cases[i].second);
    }
}

enum {
    WORKERS = 12
};

/* Workers in a shuffled order, of which the one numbered `odd` writes something else. */
static struct tape *parallel_run(struct fixture *f, unsigned *seed, unsigned odd)
{
    unsigned order[WORKERS] = { 0 };
    struct tape *copy;
    struct error err;

    for (unsigned i = 0; i < WORKERS; i++) {
        unsigned j = (unsigned)rand_r(seed) % (i + 1);

        order[i] = order[j];
        order[j] = i;
    }
    fixture_begin(f, "make");
    fixture_exec(f, 1, 0, "make");
    for (unsigned i = 0; i < WORKERS; i++) {
        AUTO(mem_drop) char *command = mem_printf("cc %c", 'a' + order[i]);
        AUTO(mem_drop) char *path = mem_printf("/work/%c.o", 'a' + order[i]);

        fixture_exec(f, i + 2, 1, command);
        fixture_write(f, i + 2, path, order[i] == odd ? "odd\n" : "usual\n");
    }
    for (unsigned i = 0; i < WORKERS; i++)
        fixture_exit(f, i + 2, 0);
    fixture_exit(f, 1, 0);
    fixture_seal(f, 0);
    fixture_check(tape_open(f->store, f->id, &copy, &err), &err);
    return copy;
}

static void only_the_real_difference_shows_in_any_order(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    unsigned seed = 6;
    AUTO(tape_drop) struct tape *first = parallel_run(&f, &seed, WORKERS);
    AUTO(trail_free) struct trail a = { 0 };
    struct error err;

    (void)state;
    fixture_check(trail_load(first, &a, &err), &err);
    for (unsigned odd = 0; odd <= WORKERS; odd += 3) {
        AUTO(tape_drop) struct tape *second = parallel_run(&f, &seed, odd);
        AUTO(trail_free) struct trail b = { 0 };
        AUTO(differences_free) struct differences d = { 0 };

        fixture_check(trail_load(second, &b, &err), &err);
        fixture_check(differences_of_replay(&a, &b, &d, &err), &err);
        assert_int_equal(d.count, odd < WORKERS);
        if (d.count)
            assert_int_equal(d.items[0].subject[0], 'a' + odd);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_name_leads_out_of_the_root),
        cmocka_unit_test(files_beyond_the_limit_are_refused),
        cmocka_unit_test(a_policy_can_only_narrow_the_sandbox),
        cmocka_unit_test(the_first_place_of_a_difference_is_quoted),
        cmocka_unit_test(only_the_real_difference_shows_in_any_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
