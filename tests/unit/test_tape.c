/* Events on a tape: order, seeking, size, live reading, and what the tables make of them. */
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/mem.h"
#include "store/block.h"
#include "store/db.h"
#include "store/json.h"
#include "store/summary.h"
#include "store/verify.h"
#include "tests/support/fixture.h"
#include "tests/support/unit.h"

static time_t wall_clock_step;

/* Stands in for the C library's, so that a test can step the wall clock. */
int clock_gettime(clockid_t clock, struct timespec *out)
{
    int rc = (int)syscall(SYS_clock_gettime, clock, out);

    if (clock == CLOCK_REALTIME)
        out->tv_sec += wall_clock_step;
    return rc;
}

static enum verify_verdict verdict(struct tape *t)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };

    assert_ok(verify_tape(t, NULL, &report, &err));
    if (report.problems.count)
        fail_msg("%s", report.problems.items[0]);
    return report.verdict;
}

static int64_t query(struct tape *t, const char *sql)
{
    sqlite3 *db = NULL;
    int64_t value = 0;

    assert_ok(tape_tables(t, &db, &err));
    assert_ok(db_query_int(db, sql, &value, &err));
    return value;
}

static struct event event_at(struct tape_cursor *c, uint64_t seq)
{
    struct event e;

    tape_cursor_seek(c, seq);
    assert_int_equal(tape_next(c, &e, NULL), 1);
    return e;
}

static void the_run_comes_back_exactly(void **state)
{
    static const char argv[] = "sh\0\xff\n\0\0";
    AUTO(fixture_free)
    struct fixture f = { .start.workspace = mem_strdup("/w\xfe"), .start.terminal = true };

    (void)state;
    buf_add(&f.start.argv, argv, sizeof(argv) - 1);
    f.start.labels = json_pack("{s:s}", "team", "b\xc3\xa4r");
    f.end = (struct run_end){
        .status = RUN_SIGNALED, .signal = 9, .cpu_us = 5, .details = json_pack("{s:i}", "n", 1)
    };
    fixture_begin(&f, "");
    struct tape *t = fixture_seal(&f, -1);

    assert_true(span_equal(buf_span(&tape_start(t)->argv), span_from(argv, sizeof(argv) - 1)));
    assert_string_equal(tape_start(t)->workspace, "/w\xfe");
    assert_null(tape_start(t)->image);
    assert_true(tape_start(t)->terminal);
    assert_string_equal(json_string_value(json_object_get(tape_start(t)->labels, "team")),
                        "b\xc3\xa4r");
    assert_int_equal(tape_end(t)->status, RUN_SIGNALED);
    assert_int_equal(tape_end(t)->exit_code, -1);
    assert_int_equal(tape_end(t)->signal, 9);
    assert_int_equal(json_object_size(tape_end(t)->details), 1);
    assert_string_equal(tape_citation(t), f.citation);
    assert_int_equal(verdict(t), VERIFY_COMPLETE);
}

static void a_cursor_seeks_and_skips(void **state)
{
    AUTO(fixture_free) struct fixture f = { .step_ns = 1000 };
    uint64_t count = 3 * BLOCK_MAX_EVENTS + 5, seed = 1, found = 0;
    struct event e;

    (void)state;
    fixture_begin(&f, "job");
    for (uint64_t seq = 1; seq <= count; seq++)
        fixture_emit(&f, seq == 9000 ? EV_PIPE_CREATE : EV_IO_RESIZE, 1,
                     INT_OF(ROWS, (int64_t)seq));
    struct tape *t = fixture_seal(&f, 0);
    AUTO(tape_cursor_drop) struct tape_cursor *c = NULL;

    assert_int_equal(tape_event_count(t), count);
    assert_ok(tape_events(t, 0, &c, &err));
    for (uint64_t i = 0, seq; i < 30; i++) {
        seq = i < 4 ? i * BLOCK_MAX_EVENTS + i % 2 + !i : 1 + next_random(&seed) % count;
        e = event_at(c, seq);
        assert_int_equal(e.seq, seq);
        assert_int_equal(event_int(&e, FIELD_ROWS), seq);
        assert_ok(tape_seq_at(t, e.time_ns + (int64_t)(i % 2) * 999, &found, &err));
        assert_int_equal(found, seq);
    }
    assert_ok(tape_seq_at(t, 0, &found, &err));
    assert_int_equal(found, 0);
    tape_cursor_only(c, EVENT_BIT(EV_PIPE_CREATE));
    assert_int_equal(event_at(c, 1).seq, 9000);
    assert_int_equal(tape_next(c, &e, NULL), 0);
    tape_interrupt(t);
    assert_int_equal(tape_next(c, &e, NULL), -ECANCELED);
}

static void a_step_of_the_wall_clock_keeps_the_order(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    int64_t last_ns = clock_wall_ns(), first_ns = last_ns;
    struct event e;

    (void)state;
    fixture_begin(&f, "job");
    for (int i = 0; i < 6; i++) {
        wall_clock_step = i % 2 ? -3600 : 86400;
        fixture_exec(&f, i + 1, 0, "date");
    }
    /* A sensor may also hand in an event later than one that happened after it. */
    fixture_event(&f, &(struct event){ .kind = EV_USAGE, .time_ns = 1 });
    wall_clock_step = 0;
    struct tape *t = fixture_seal(&f, 0);
    AUTO(tape_cursor_drop) struct tape_cursor *c = NULL;

    assert_ok(tape_events(t, 1, &c, &err));
    for (uint64_t seq = 1; seq <= 13; seq++, last_ns = e.time_ns) {
        e = event_at(c, seq);
        assert_in_range(e.time_ns, last_ns, first_ns + 600 * NS_PER_S);
    }
}

static void large_events_are_whole_or_a_gap(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(mem_drop) char *argv = mem_alloc(EVENT_MAX_BYTES + 1);
    struct span six = span_from(argv, 6 << 20);

    (void)state;
    memset(argv, 'a', six.len - 1);
    fixture_begin(&f, "job");
    fixture_emit(&f, EV_PROCESS_EXEC, 1, { FIELD_ARGV, 0, six });
    fixture_emit(&f, EV_PROCESS_EXEC, 2, { FIELD_ARGV, 0, span_from(argv, EVENT_MAX_BYTES + 1) });
    fixture_emit(&f, EV_PROCESS_START, 3, INT_OF(PARENT, 1));
    struct tape *t = fixture_seal(&f, 0);
    AUTO(tape_cursor_drop) struct tape_cursor *c = NULL;

    assert_int_equal(query(t, "SELECT length(command) FROM processes WHERE process = 3"), 260);
    assert_ok(tape_events(t, 1, &c, &err));
    struct event e = event_at(c, 1);

    assert_true(span_equal(event_bytes(&e, FIELD_ARGV), six));
    assert_int_equal(event_at(c, 3).kind, EV_RECORD_GAP);
    assert_int_equal(
        query(t, "SELECT length(command) < 40000 AND command LIKE '% ...' FROM processes"), 1);
    assert_int_equal(verdict(t), VERIFY_INCOMPLETE);
}

enum {
    THREADS = 4,
    EACH = 3000,
};

static void *emit_many(void *fixture)
{
    static uint32_t started;
    uint32_t process = __atomic_add_fetch(&started, 1, __ATOMIC_RELAXED);
    char text[2000] = "";

    for (int i = 0; i < EACH; i++) {
        snprintf(text, sizeof(text), "%d", i);
        fixture_content(fixture, EV_IO_STDOUT, process, NULL, span_from(text, 10 + i % 1990),
                        KEEP_TAPE);
    }
    return NULL;
}

static void threads_share_one_sink(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    pthread_t threads[THREADS];
    int counts[THREADS + 1] = { 0 };

    (void)state;
    fixture_begin(&f, "job");
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, emit_many, &f), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    struct tape *t = fixture_seal(&f, 0);
    AUTO(tape_cursor_drop) struct tape_cursor *c = NULL;

    assert_ok(tape_events(t, 1, &c, &err));
    for (struct event e; tape_next(c, &e, NULL) > 0;)
        assert_int_equal(event_int(&e, FIELD_SIZE), 10 + counts[e.process]++ % 1990);
    assert_int_equal(tape_event_count(t), THREADS * EACH);
    assert_int_equal(query(t, "SELECT count(*) FROM chunks"), EACH);
    assert_int_equal(verdict(t), VERIFY_COMPLETE);
}

static void await_events(struct tape *t, uint64_t count)
{
    for (int tries = 0; tape_event_count(t) < count; tries++) {
        assert_in_range(tries, 0, 3000);
        usleep(10000);
        assert_ok(tape_refresh(t, &err));
    }
}

static void a_reader_follows_a_live_tape_to_its_seal(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(tape_drop) struct tape *live = NULL;
    AUTO(tape_cursor_drop) struct tape_cursor *c = NULL;
    struct event e;

    (void)state;
    fixture_begin(&f, "job");
    assert_ok(tape_open(f.store, "last", &live, &err));
    assert_ok(tape_events(live, 1, &c, &err));
    assert_int_equal(tape_end(live)->status, RUN_RUNNING);
    assert_int_equal(tape_next(c, &e, NULL), 0);
    fixture_write(&f, 1, "/work/a", "first");
    await_events(live, 2);
    assert_int_equal(event_at(c, 2).kind, EV_FILE_WRITE);
    assert_int_equal(query(live, "SELECT created = 1 AND status = 'running' FROM run"), 1);
    assert_int_equal(verdict(live), VERIFY_INCOMPLETE);
    /* The same path on both sides of a commit: the tables must not depend on where that fell. */
    fixture_content(&f, EV_FILE_WRITE, 2, "/work/a", span_of("second"), KEEP_TAPE);
    fixture_write(&f, 1, "/work/b", "third");
    AUTO(mem_drop) char *wal = mem_printf("%s-wal", tape_path(fixture_seal(&f, 0)));

    assert_int_equal(access(wal, F_OK), -1);
    assert_int_equal(tape_refresh(live, NULL), 1);
    assert_string_equal(tape_citation(live), f.citation);
    assert_int_equal(tape_next(c, &e, NULL), 1);
    assert_int_equal(e.seq, 3);
    assert_int_equal(query(live, "SELECT count(*) FROM changes"), 2);
    assert_int_equal(
        query(live, "SELECT writes = 3 AND writer = 2 FROM files WHERE path = '/work/a'"), 1);
    assert_int_equal(verdict(live), VERIFY_COMPLETE);
}

static void a_stuck_reader_stops_neither_the_run_nor_its_seal(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(tape_drop) struct tape *live = NULL;
    AUTO(db_drop) sqlite3 *stuck = NULL;

    (void)state;
    fixture_begin(&f, "job");
    assert_ok(tape_open(f.store, "last", &live, &err));
    fixture_write(&f, 1, "/work/a", "first");
    await_events(live, 2);
    assert_ok(db_open(tape_path(live), DB_READ, &stuck, &err));
    assert_ok(db_exec(stuck, "BEGIN; SELECT * FROM run", &err));
    fixture_write(&f, 1, "/work/b", "second");
    await_events(live, 4);
    assert_int_equal(verdict(fixture_seal(&f, 0)), VERIFY_COMPLETE);
    assert_int_equal(query(f.tape, "SELECT count(*) FROM changes"), 2);
}

static void an_abandoned_tape_shows_all_that_it_holds(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };

    (void)state;
    fixture_begin(&f, "job");
    fixture_exec(&f, 1, 0, "sh job.sh");
    fixture_write(&f, 1, "/tmp/scratch", "x");
    fixture_write(&f, 1, "/work/out", "hello");
    fixture_fail(&f, EV_FILE_CREATE, 1, EROFS, TEXT_OF(PATH, "/usr/x"));
    struct tape *t = fixture_abandon(&f);
    AUTO(summary_free) struct summary s = { 0 };

    assert_int_equal(tape_end(t)->status, RUN_INTERRUPTED);
    assert_null(tape_citation(t));
    assert_ok(summary_load(t, &s, &err));
    assert_false(s.complete);
    assert_int_equal(s.counts.created, 2);
    assert_int_equal(s.counts.processes, 1);
    assert_string_equal(s.changes[0].path, "/work/out");
    assert_string_equal(s.denials[0].target, "/usr/x");
    assert_int_equal(verdict(t), VERIFY_INCOMPLETE);
}

static void a_tape_that_never_appeared_leaves_its_id_free(void **state)
{
    AUTO(fixture_free) struct fixture f = { .start.id = "0123456789abcdef" };
    AUTO(writer_drop) struct writer *second = NULL;

    (void)state;
    fixture_store(&f);
    AUTO(mem_drop) char *path = store_tape_path(f.store, f.start.id);
    AUTO(mem_drop) char *journal = mem_printf("%s-wal", path);
    AUTO(mem_drop) char *draft = mem_printf("%s-new", path);

    assert_int_equal(mknod(journal, S_IFREG | 0600, 0), 0);
    assert_int_equal(mknod(draft, S_IFREG | 0600, 0), 0);
    fixture_begin(&f, "job");
    assert_int_equal(writer_create(f.store, &f.start, NULL, &second, NULL), -EEXIST);
    assert_int_equal(verdict(fixture_seal(&f, 0)), VERIFY_COMPLETE);
}

static void processes_come_as_a_tree(void **state)
{
    static const uint32_t parents[] = { 0, 0, 1, 1, 2, 77, 3, 4 },
                          order[] = { 1, 2, 4, 7, 3, 6, 5 };
    static const unsigned depths[] = { 0, 1, 2, 3, 1, 2, 0 };
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(process_list_free) struct process_list list = { 0 };

    (void)state;
    fixture_begin(&f, "job");
    fixture_exec(&f, 1, 0, "sh it's");
    for (uint32_t process = 2; process < COUNT_OF(parents); process++)
        fixture_emit(&f, EV_PROCESS_START, process, INT_OF(PARENT, parents[process]));
    fixture_fail(&f, EV_PROCESS_EXEC, 2, ENOENT, TEXT_OF(PATH, "/bin/none"));
    fixture_exit(&f, 2, 127);
    assert_ok(summary_processes(fixture_seal(&f, 0), &list, &err));
    assert_int_equal(list.count, COUNT_OF(order));
    for (size_t i = 0; i < list.count; i++) {
        assert_int_equal(list.items[i].process, order[i]);
        assert_int_equal(list.items[i].depth, depths[i]);
    }
    assert_int_equal(list.items[0].descendants, 5);
    assert_int_equal(list.items[0].end_ns, -1);
    assert_string_equal(list.items[1].command, "sh $'it\\'s'");
    assert_int_equal(list.items[1].exit_code, 127);
}

static void the_result_is_bounded_and_says_so(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(buf_free) struct buf text = { 0 };
    AUTO(json_drop) json_t *result = NULL;

    (void)state;
    fixture_begin(&f, "job");
    for (int i = 0; i <= SUMMARY_MAX_ITEMS; i++) {
        AUTO(mem_drop) char *path = mem_printf("/work/%d", i);

        fixture_write(&f, 1, path, "x");
    }
    while (text.len < RESULT_MAX_OUTPUT)
        buf_add_text(&text, "\xe2\x82\xac");
    fixture_print(&f, EV_IO_STDOUT, text.data);
    fixture_print(&f, EV_IO_STDERR, "\xff");
    struct tape *t = fixture_seal(&f, 0);
    AUTO(summary_free) struct summary s = { 0 };

    assert_ok(summary_load(t, &s, &err));
    assert_ok(summary_result(&s, &result, &err));
    assert_int_equal(json_array_size(json_object_get(result, "changes")), SUMMARY_MAX_ITEMS);
    assert_true(json_is_true(json_object_get(result, "changes_truncated")));
    assert_int_equal(json_string_length(json_object_get(result, "stdout")), RESULT_MAX_OUTPUT - 1);
    assert_null(json_object_get(result, "stdout_b64"));
    assert_true(json_is_true(json_object_get(result, "stdout_truncated")));
    assert_string_equal(json_string_value(json_object_get(result, "stderr_b64")), "/w==");
    assert_true(json_is_false(json_object_get(result, "stderr_truncated")));
}

static void *open_key(void *store)
{
    struct key *k = NULL;

    key_open(store, &k, NULL);
    return k;
}

static void those_who_race_for_the_key_get_the_same(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    struct public_key published;
    pthread_t threads[8];
    struct key *keys[COUNT_OF(threads)];

    (void)state;
    fixture_store(&f);
    AUTO(mem_drop) char *path = store_file(f.store, "key.pub");

    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, open_key, f.store), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], (void **)&keys[i]);
    assert_ok(public_key_read(path, &published, &err));
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        assert_true(keys[i] && public_key_equal(key_public(keys[i]), &published));
        key_free(keys[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_run_comes_back_exactly),
        cmocka_unit_test(a_cursor_seeks_and_skips),
        cmocka_unit_test(a_step_of_the_wall_clock_keeps_the_order),
        cmocka_unit_test(large_events_are_whole_or_a_gap),
        cmocka_unit_test(threads_share_one_sink),
        cmocka_unit_test(a_reader_follows_a_live_tape_to_its_seal),
        cmocka_unit_test(a_stuck_reader_stops_neither_the_run_nor_its_seal),
        cmocka_unit_test(an_abandoned_tape_shows_all_that_it_holds),
        cmocka_unit_test(a_tape_that_never_appeared_leaves_its_id_free),
        cmocka_unit_test(processes_come_as_a_tree),
        cmocka_unit_test(the_result_is_bounded_and_says_so),
        cmocka_unit_test(those_who_race_for_the_key_get_the_same),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
