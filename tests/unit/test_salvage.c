/* Wherever a tape is cut or damaged, what is salvaged is a true beginning of it, and says so. */
#include <fcntl.h>

#include "base/io.h"
#include "base/mem.h"
#include "store/block.h"
#include "store/json.h"
#include "store/salvage.h"
#include "store/verify.h"
#include "tests/support/fixture.h"
#include "tests/support/unit.h"

enum {
    PAGE = 4096,
    EVENTS = 3 * BLOCK_MAX_EVENTS + 10,
};

struct scene {
    struct fixture f;
    struct buf file;
    char *broken, *salvaged;
};

static void scene_free(struct scene *s)
{
    fixture_free(&s->f);
    buf_free(&s->file);
    free(s->broken);
    free(s->salvaged);
}

static void write_noise(struct fixture *f, size_t len, uint64_t seed)
{
    AUTO(buf_free) struct buf noise = { 0 };

    while (noise.len < len)
        buf_add_char(&noise, (char)next_random(&seed));
    fixture_content(f, EV_FILE_WRITE, 1, "/work/noise", buf_span(&noise), KEEP_TAPE);
}

static void record(struct scene *s, int events)
{
    uint64_t seed = 7;

    s->f.step_ns = 1000;
    fixture_begin(&s->f, "job");
    for (int i = 0; i < events; i++) {
        if (i % 2000 == 1)
            write_noise(&s->f, i % 4000 == 1 ? 70000 : 300, next_random(&seed));
        else
            fixture_emit(&s->f, EV_PIPE_CREATE, 1, INT_OF(PIPE, next_random(&seed) % 9999));
    }
    assert_int_equal(io_read_file(AT_FDCWD, tape_path(fixture_seal(&s->f, 0)), SIZE_MAX, &s->file),
                     0);
    s->broken = store_file(s->f.store, "broken.tape");
    s->salvaged = store_file(s->f.store, "salvaged.tape");
}

static int salvage(struct scene *s, size_t len, struct salvage_report *out)
{
    AUTO(fd_drop) int fd = open(s->broken, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    struct error err;

    unlink(s->salvaged);
    assert_int_equal(io_write_all(fd, s->file.data, len), 0);
    int rc = salvage_write(s->f.store, s->broken, s->salvaged, out, &err);

    assert_int_equal(access(s->salvaged, F_OK) == 0, rc == 0);
    if (rc < 0)
        assert_contains(err.text, "no start record");
    return rc;
}

/* Returns whether it has lost its content. */
static bool assert_same_event(struct event *got, const struct event *truth)
{
    bool lost = event_int(got, FIELD_KEPT) != event_int(truth, FIELD_KEPT);

    assert_true(got->kind == truth->kind && got->time_ns == truth->time_ns &&
                event_int(got, FIELD_PIPE) == event_int(truth, FIELD_PIPE) &&
                span_equal(event_bytes(got, FIELD_SHA256), event_bytes(truth, FIELD_SHA256)));
    return lost;
}

static void assert_true_beginning(struct scene *s, const struct salvage_report *r)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };
    AUTO(tape_drop) struct tape *t = NULL;
    AUTO(tape_cursor_drop) struct tape_cursor *got = NULL;
    AUTO(tape_cursor_drop) struct tape_cursor *truth = NULL;
    struct event e, original;
    uint64_t lost = 0;

    assert_ok(tape_open(s->f.store, s->salvaged, &t, &err));
    assert_ok(verify_tape(t, NULL, &report, &err));
    assert_int_equal(report.verdict, VERIFY_INCOMPLETE);
    assert_int_equal(report.events, r->events + 1);
    assert_string_equal(tape_start(t)->id, s->f.id);
    assert_ok(tape_events(t, 1, &got, &err));
    assert_ok(tape_events(s->f.tape, 1, &truth, &err));
    while (tape_next(got, &e, NULL) > 0 && e.seq <= r->events &&
           tape_next(truth, &original, NULL) > 0)
        lost += assert_same_event(&e, &original);
    assert_int_equal(e.kind, EV_RECORD_GAP);
    assert_int_equal(lost, r->hash_only);
}

static void a_longer_piece_gives_more_of_the_run(void **state)
{
    AUTO(scene_free) struct scene s = { 0 };
    struct salvage_report r = { 0 };
    uint64_t most = 0, gains = 0;

    (void)state;
    record(&s, EVENTS);
    assert_int_equal(salvage(&s, (size_t)3 * PAGE, &r), -EBADMSG);
    for (size_t sixteenths = 4; sixteenths <= 16; sixteenths++) {
        assert_int_equal(salvage(&s, s.file.len * sixteenths / 16, &r), 0);
        assert_true_beginning(&s, &r);
        assert_int_equal(r.sealed_events, EVENTS);
        assert_in_range(r.events, most, EVENTS);
        gains += r.events > most;
        most = r.events;
    }
    assert_in_range(gains, 2, 13);
    assert_int_equal(r.events, EVENTS);
    assert_int_equal(r.hash_only, 0);
}

static void an_event_outlives_its_content(void **state)
{
    AUTO(scene_free) struct scene s = { 0 };
    struct salvage_report r;

    (void)state;
    record(&s, 10);
    assert_int_equal(salvage(&s, s.file.len - (size_t)8 * PAGE, &r), 0);
    assert_true_beginning(&s, &r);
    assert_true(r.events == 10 && r.hash_only == 1);
}

static void the_beginning_of_a_long_start_record_is_enough(void **state)
{
    AUTO(scene_free) struct scene s = { 0 };
    struct salvage_report r;

    (void)state;
    for (int i = 0; i < 500; i++)
        buf_printf(&s.f.start.environment, "VARIABLE_%d=some value%c", i, '\0');
    record(&s, 10);
    assert_int_equal(salvage(&s, s.file.len - PAGE, &r), 0);
    assert_true_beginning(&s, &r);
    assert_true(r.events == 10 && r.start_cut);
}

static void damaged_pages_are_passed_over(void **state)
{
    AUTO(scene_free) struct scene s = { 0 };
    struct salvage_report r;
    uint64_t seed = 2026;
    int salvaged = 0;

    (void)state;
    record(&s, 10);
    for (int round = 0; round < 40; round++) {
        /* A page has its header and its list of rows first, and the rows last. */
        size_t page = next_random(&seed) % 20, offset = next_random(&seed) % 12;

        s.file.data[page * PAGE + (round % 2 ? offset : PAGE - 1 - 20 * offset)] =
            (char)next_random(&seed);
        if (salvage(&s, s.file.len, &r) < 0)
            break;
        assert_true_beginning(&s, &r);
        salvaged++;
    }
    assert_in_range(salvaged, 5, 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_longer_piece_gives_more_of_the_run),
        cmocka_unit_test(an_event_outlives_its_content),
        cmocka_unit_test(the_beginning_of_a_long_start_record_is_enough),
        cmocka_unit_test(damaged_pages_are_passed_over),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
