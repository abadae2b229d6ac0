/* Apply and checkout with tapes that no honest run makes. All of it stays in a scratch folder. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>

#include "base/io.h"
#include "base/mem.h"
#include "replay/apply.h"
#include "replay/checkout.h"
#include "replay/state.h"
#include "tests/support/fixture.h"

/* The current folder is `top`, which holds `work`, `outside` and `outside/file`. */
struct scene {
    struct fixture f;
    char top[64];
    struct error err;
};

static void shell(const char *command)
{
    assert_int_equal(system(command), 0);
}

static int set_up(void **state)
{
    struct scene *s = *state = mem_alloc(sizeof(*s));

    snprintf(s->top, sizeof(s->top), "/tmp/sandtape-apply-XXXXXX");
    assert_true(mkdtemp(s->top) && chdir(s->top) == 0);
    shell("mkdir work outside && echo precious >outside/file");
    fixture_begin(&s->f, "job");
    fixture_exec(&s->f, 1, 0, "job");
    return 0;
}

/* Whatever a test did, `outside` is as it was. */
static int tear_down(void **state)
{
    struct scene *s = *state;
    AUTO(mem_drop) char *removal = mem_printf("rm -rf %s", s->top);

    shell("test \"$(ls -A outside; cat outside/file)\" = 'file\nprecious'");
    assert_int_equal(chdir("/"), 0);
    shell(removal);
    fixture_free(&s->f);
    free(s);
    return 0;
}

static int apply(struct scene *s, struct apply_options options)
{
    AUTO(apply_drop) struct apply *a = NULL;

    options.workspace = "work";
    int rc = apply_prepare(s->f.store, s->f.tape, &options, &a, &s->err);

    return rc < 0 ? rc : apply_commit(a, &s->err);
}

static int checkout(struct scene *s)
{
    AUTO(checkout_report_free) struct checkout_report report = { 0 };

    return checkout_write(s->f.tape, "out", &(struct checkout_options){ .seq = STATE_END }, &report,
                          &s->err);
}

static void names_and_links_do_not_lead_outside(void **state)
{
    struct scene *s = *state;

    fixture_write(&s->f, 1, "/work/../outside/file", "x");
    fixture_write(&s->f, 1, "/work/a/../../outside/new", "x");
    fixture_write(&s->f, 1, "../outside/new", "x");
    fixture_emit(&s->f, EV_FILE_SYMLINK, 1, TEXT_OF(PATH, "/work/l"), TEXT_OF(TO, "../outside"));
    fixture_write(&s->f, 1, "/work/l/file", "x");
    fixture_emit(&s->f, EV_FILE_SYMLINK, 1, TEXT_OF(PATH, "/work/m"),
                 TEXT_OF(TO, "../outside/file"));
    fixture_content(&s->f, EV_FILE_WRITE, 1, "/work/m", span_of("x"), KEEP_TAPE);
    fixture_seal(&s->f, 0);
    assert_int_equal(apply(s, (struct apply_options){ .force = true }), 0);
    assert_int_equal(checkout(s), 0);
    shell("for top in work out; do test \"$(cd $top && find . -type f | sort)\" = './l/file\n./m' "
          "|| exit; done");
}

static void a_link_on_the_host_is_not_followed_to_delete(void **state)
{
    struct scene *s = *state;

    shell("ln -s ../outside work/l");
    fixture_read(&s->f, 1, "/work/l/file", "precious\n");
    fixture_emit(&s->f, EV_FILE_DELETE, 1, TEXT_OF(PATH, "/work/l/file"));
    fixture_seal(&s->f, 0);
    assert_int_equal(apply(s, (struct apply_options){ .force = true }), 0);
}

static void a_link_in_place_of_the_stage_is_refused(void **state)
{
    struct scene *s = *state;
    AUTO(mem_drop) char *stage = mem_printf("work/.sandtape-apply-%s", s->f.id);

    assert_int_equal(symlink("../outside", stage), 0);
    fixture_write(&s->f, 1, "/work/new", "x");
    fixture_seal(&s->f, 0);
    assert_true(apply(s, (struct apply_options){ 0 }) < 0);
    shell("test ! -e work/new");
}

static void devices_and_set_id_bits_are_not_made(void **state)
{
    struct scene *s = *state;

    fixture_emit(&s->f, EV_FILE_CREATE, 1, TEXT_OF(PATH, "/work/disk"),
                 INT_OF(MODE, S_IFBLK | 0666));
    fixture_write(&s->f, 1, "/work/tool", "x");
    fixture_emit(&s->f, EV_FILE_ATTR, 1, TEXT_OF(PATH, "/work/tool"), INT_OF(MODE, 06755));
    fixture_emit(&s->f, EV_DIR_CREATE, 1, TEXT_OF(PATH, "/work/d"), INT_OF(MODE, S_IFDIR | 06755));
    fixture_seal(&s->f, 0);
    assert_int_equal(apply(s, (struct apply_options){ 0 }), 0);
    assert_int_equal(checkout(s), 0);
    shell("test \"$(stat -c %a work/* out/* | xargs)\" = '755 755 755 755'");
}

static void an_altered_tape_changes_nothing(void **state)
{
    struct scene *s = *state;
    sqlite3 *db = NULL;

    fixture_write(&s->f, 1, "/work/new", "honest\n");
    fixture_seal(&s->f, 0);
    AUTO(mem_drop) char *path = mem_strdup(tape_path(s->f.tape));

    tape_free(TAKE(s->f.tape));
    assert_int_equal(chmod(path, 0600), 0);
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, "UPDATE run SET principal = 'other'", NULL, NULL, NULL), 0);
    sqlite3_close(db);
    assert_int_equal(tape_open(s->f.store, path, &s->f.tape, &s->err), 0);
    assert_int_equal(apply(s, (struct apply_options){ .force = true, .incomplete = true }),
                     -EBADMSG);
    shell("test -z \"$(ls -A work)\"");
}

static void an_interrupted_tape_needs_consent(void **state)
{
    struct scene *s = *state;

    fixture_write(&s->f, 1, "/work/new", "x");
    fixture_abandon(&s->f);
    assert_int_equal(apply(s, (struct apply_options){ 0 }), -ENODATA);
    assert_int_equal(apply(s, (struct apply_options){ .incomplete = true }), 0);
    shell("test -f work/new");
}

static void a_gap_counts_only_where_it_may_hide_a_change(void **state)
{
    static const struct {
        const char *path;
        int rc;
    } cases[] = { { "/tmp/big", 0 }, { "/work/big", -ENODATA }, { "", -ENODATA } };
    struct scene *s = *state;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (i)
            fixture_begin(&s->f, "job");
        fixture_emit(&s->f, EV_RECORD_GAP, 0, TEXT_OF(REASON, "lost"),
                     TEXT_OF(PATH, cases[i].path));
        fixture_seal(&s->f, 0);
        assert_int_equal(apply(s, (struct apply_options){ 0 }), cases[i].rc);
    }
}

static void a_strangers_tape_does_not_choose_the_folder(void **state)
{
    struct scene *s = *state;
    AUTO(fixture_free) struct fixture stranger = { 0 };
    AUTO(tape_drop) struct tape *tape = NULL;
    AUTO(apply_drop) struct apply *a = NULL;
    AUTO(mem_drop) char *path = mem_printf("%s/outside/new", s->top);

    stranger.start.workspace = mem_printf("%s/outside", s->top);
    fixture_begin(&stranger, "job");
    fixture_write(&stranger, 0, path, "x");
    assert_int_equal(tape_open(s->f.store, tape_path(fixture_seal(&stranger, 0)), &tape, &s->err),
                     0);
    assert_int_equal(apply_prepare(s->f.store, tape, &(struct apply_options){ 0 }, &a, &s->err),
                     -EPERM);
    assert_int_equal(apply_prepare(s->f.store, tape, &(struct apply_options){ .workspace = "work" },
                                   &a, &s->err),
                     0);
    assert_int_equal(apply_commit(a, &s->err), 0);
    shell("test -f work/new");
}

static void a_change_after_the_preview_is_still_a_conflict(void **state)
{
    struct scene *s = *state;
    AUTO(apply_drop) struct apply *a = NULL;

    fixture_write(&s->f, 1, "/work/a", "job");
    fixture_write(&s->f, 1, "/work/b", "job");
    assert_int_equal(apply_prepare(s->f.store, fixture_seal(&s->f, 0),
                                   &(struct apply_options){ .workspace = "work" }, &a, &s->err),
                     0);
    shell("echo host >work/b");
    assert_int_equal(apply_commit(a, &s->err), -EBUSY);
    shell("test \"$(ls -A work; cat work/b)\" = 'b\nhost'");
}

static void the_store_is_never_written(void **state)
{
    struct scene *s = *state;
    AUTO(apply_drop) struct apply *a = NULL;
    const struct apply_options options = { .workspace = store_path(s->f.store), .force = true };

    fixture_write(&s->f, 1, "/work/key.pub", "planted");
    assert_int_equal(apply_prepare(s->f.store, fixture_seal(&s->f, 0), &options, &a, &s->err), 0);
    assert_int_equal(apply_plan(a)->items[0].state, APPLY_SKIPPED);
}

int main(void)
{
#define SCENE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        SCENE(names_and_links_do_not_lead_outside),
        SCENE(a_link_on_the_host_is_not_followed_to_delete),
        SCENE(a_link_in_place_of_the_stage_is_refused),
        SCENE(devices_and_set_id_bits_are_not_made),
        SCENE(an_altered_tape_changes_nothing),
        SCENE(an_interrupted_tape_needs_consent),
        SCENE(a_gap_counts_only_where_it_may_hide_a_change),
        SCENE(a_strangers_tape_does_not_choose_the_folder),
        SCENE(a_change_after_the_preview_is_still_a_conflict),
        SCENE(the_store_is_never_written),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
