/* A tape survives a failed write at any point, and no change to its bytes goes unnoticed. */
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>

#include "base/io.h"
#include "base/mem.h"
#include "store/db.h"
#include "store/json.h"
#include "store/summary.h"
#include "store/verify.h"
#include "tests/support/fixture.h"
#include "tests/support/unit.h"

/* Counts down to the write that fails; with `disk_stays_full`, all later ones do too. */
static atomic_long writes_left = -1;
static atomic_bool has_failed;
static bool disk_stays_full;

static ssize_t faulty_pwrite(int fd, const void *data, size_t len, off_t offset)
{
    if (writes_left-- != 0 && !(has_failed && disk_stays_full))
        return pwrite(fd, data, len, offset);
    has_failed = true;
    errno = disk_stays_full ? ENOSPC : EIO;
    return -1;
}

static void inject_faults(void)
{
    AUTO(db_drop) sqlite3 *db = NULL;

    assert_ok(db_open(":memory:", DB_CREATE, &db, &err));
    sqlite3_vfs *vfs = sqlite3_vfs_find("unix");

    assert_int_equal(vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)faulty_pwrite), 0);
}

/* Goes on whatever the sink says, as a job does until it is ended. */
static void record_job(struct sink *sink)
{
    for (uint32_t i = 1; i < 20; i++) {
        AUTO(mem_drop) char *path = mem_printf("/work/file%u", i);
        struct event e = { .kind = EV_FILE_WRITE, .process = i };
        struct content_ref ref;

        sink_put(sink, span_of(path), i % 5 ? KEEP_TAPE : KEEP_SHARED, &ref);
        event_set_text(&e, FIELD_PATH, path);
        event_set_content(&e, &ref);
        sink_emit(sink, &e);
    }
}

/* Returns false once the run needs fewer writes than this. */
static bool survives_fault(struct fixture *f, long write)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };
    AUTO(summary_free) struct summary s = { 0 };
    AUTO(tape_drop) struct tape *t = NULL;
    struct error failure;

    has_failed = false;
    writes_left = write;
    fixture_begin(f, "job");
    record_job(f->sink);
    int rc =
        writer_seal(f->writer, &(struct run_end){ .status = RUN_EXITED }, f->citation, &failure);

    if (rc < 0) {
        assert_contains(failure.text, "write the tape");
        assert_int_equal(poll(&(struct pollfd){ writer_failure_fd(f->writer), POLLIN, 0 }, 1, 0),
                         1);
    }
    writer_free(TAKE(f->writer));
    run_start_free(&f->start);
    bool failed = atomic_exchange(&has_failed, false);

    writes_left = -1;
    assert_ok(tape_open(f->store, f->id, &t, &err));
    assert_ok(summary_load(t, &s, &err));
    assert_ok(verify_tape(t, NULL, &report, &err));
    if (report.problems.count)
        fail_msg("after write %ld failed: %s", write, report.problems.items[0]);
    assert_int_equal(report.shared_missing, 0);
    assert_int_equal(report.verdict, rc == 0 ? VERIFY_COMPLETE : VERIFY_INCOMPLETE);
    assert_int_equal(tape_end(t)->status, rc == 0 ? RUN_EXITED : RUN_INTERRUPTED);
    assert_true(rc < 0 || report.events == 19);
    return failed;
}

static void each_write_fails_in_turn(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };

    (void)state;
    inject_faults();
    for (int full = 0; full < 2; full++) {
        long write = 0;

        disk_stays_full = full;
        while (survives_fault(&f, write))
            write++;
        assert_in_range(write, 20, 200);
    }
}

static int add_piece(void *out, const void *data, size_t len)
{
    buf_printf(out, "%zu:", len);
    buf_add(out, data, data ? len : 0);
    return 0;
}

/* Appends all that commands can show of a tape; false unless it opens and verifies. */
static bool read_verified(struct store *store, const char *path, struct buf *out)
{
    AUTO(tape_drop) struct tape *t = NULL;
    AUTO(verify_report_free) struct verify_report report = { 0 };
    AUTO(summary_free) struct summary s = { 0 };
    AUTO(tape_cursor_drop) struct tape_cursor *c = NULL;
    AUTO(json_drop) json_t *details = NULL;
    struct content_ref ref;

    if (tape_open(store, path, &t, NULL) < 0)
        return false;
    if (summary_load(t, &s, NULL) == 0 && summary_details(&s, &details, NULL) == 0)
        json_write(out, details, false);
    tape_events(t, 1, &c, NULL);
    for (struct event e; c && tape_next(c, &e, NULL) > 0;) {
        event_write_json(out, &e);
        if (event_content(&e, &ref))
            tape_content(t, &ref, add_piece, out, NULL);
    }
    return verify_tape(t, NULL, &report, NULL) == 0 && report.verdict == VERIFY_COMPLETE;
}

static void a_changed_byte_is_detected_or_changes_nothing(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(buf_free) struct buf file = { 0 };
    AUTO(buf_free) struct buf truth = { 0 };
    uint64_t seed = 2026;
    int rounds = 400, detected = 0;

    (void)state;
    fixture_begin(&f, "job");
    fixture_exec(&f, 1, 0, "sh job.sh");
    fixture_write(&f, 1, "/work/report.csv", "total,120\n");
    fixture_print(&f, EV_IO_STDOUT, "done\n");
    fixture_fail(&f, EV_NET_DNS, 1, EACCES, TEXT_OF(HOST, "a.test"), TEXT_OF(VERDICT, "denied"));
    fixture_exit(&f, 1, 0);
    AUTO(mem_drop) char *path = mem_strdup(tape_path(fixture_seal(&f, 0)));
    AUTO(fd_drop) int fd = open(path, O_RDWR | O_CLOEXEC);

    assert_int_equal(io_read_all(fd, SIZE_MAX, &file), 0);
    assert_true(read_verified(f.store, path, &truth));
    for (int round = 0; round < rounds; round++) {
        AUTO(buf_free) struct buf seen = { 0 };
        size_t at = round < 100 ? (size_t)round : next_random(&seed) % file.len;

        /* Most of a small tape is free space. */
        while (round % 10 && round >= 100 && !file.data[at])
            at = next_random(&seed) % file.len;
        char changed = (char)(file.data[at] ^ (1 + next_random(&seed) % 255));

        assert_int_equal(pwrite(fd, &changed, 1, (off_t)at), 1);
        if (!read_verified(f.store, path, &seen))
            detected++;
        else if (!span_equal(buf_span(&seen), buf_span(&truth)))
            fail_msg("byte %zu, as %#x, changes the tape unnoticed", at, (uint8_t)changed);
        assert_int_equal(pwrite(fd, file.data + at, 1, (off_t)at), 1);
    }
    assert_in_range(detected, rounds / 2, rounds);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_write_fails_in_turn),
        cmocka_unit_test(a_changed_byte_is_detected_or_changes_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
