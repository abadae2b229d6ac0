/* Content on a tape and in the store: chunks, holes, sharing, the budget and the recall cache. */
#include <sys/stat.h>

#include "base/mem.h"
#include "store/chunker.h"
#include "store/shared.h"
#include "store/summary.h"
#include "store/verify.h"
#include "tests/support/fixture.h"
#include "tests/support/unit.h"

static void add_noise(struct buf *out, size_t len, uint64_t *seed)
{
    char *at = buf_reserve(out, len);

    for (size_t i = 0; i < len; i++)
        at[i] = (char)(next_random(seed) | 1);
    buf_resize(out, out->len + len);
}

static struct content_ref put(struct fixture *f, struct span bytes, enum content_keep keep)
{
    struct event e = { .kind = EV_FILE_READ };
    struct content_ref ref;

    assert_int_equal(sink_put(f->sink, bytes, keep, &ref), 0);
    event_set_content(&e, &ref);
    fixture_event(f, &e);
    return ref;
}

static void assert_holds(struct tape *t, const struct content_ref *ref, struct span bytes)
{
    AUTO(buf_free) struct buf back = { 0 };
    struct hash sha256 = hash_of(bytes.data, bytes.len);

    assert_true(hash_equal(&ref->sha256, &sha256));
    assert_ok(tape_content_read(t, ref, SIZE_MAX, &back, &err));
    assert_true(span_equal(buf_span(&back), bytes));
}

static int64_t query(const char *path, const char *sql)
{
    AUTO(db_drop) sqlite3 *db = NULL;
    int64_t value = 0;

    assert_ok(db_open(path, DB_WRITE, &db, &err));
    assert_ok(db_query_int(db, sql, &value, &err));
    return value;
}

/* Pieces of noise, of zeros and of holes, whose lengths lie near the edges of chunks. */
static void write_pieces(struct sink_content *c, struct buf *bytes, uint64_t *seed)
{
    static const size_t lengths[] = { 0,
                                      1,
                                      4096,
                                      CHUNK_BYTES - 1,
                                      CHUNK_BYTES,
                                      CHUNK_BYTES,
                                      CHUNK_BYTES + 1,
                                      2 * (size_t)CHUNK_BYTES };

    buf_reserve(bytes, 0);
    for (uint64_t left = next_random(seed) % 4; left > 0; left--) {
        size_t len = lengths[next_random(seed) % COUNT_OF(lengths)], at = bytes->len;
        uint64_t sort = next_random(seed) % 5;

        add_noise(bytes, len, seed);
        if (sort < 3)
            memset(bytes->data + at, sort == 2 ? 'x' : 0, len);
        sink_content_write(c, sort == 0 ? NULL : bytes->data + at, len);
    }
}

static void any_mix_of_pieces_comes_back(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    struct buf contents[150] = { 0 };
    struct content_ref refs[COUNT_OF(contents)];
    uint64_t seed = 42;

    (void)state;
    fixture_begin(&f, "job");
    for (size_t i = 0; i < COUNT_OF(contents); i++) {
        struct sink_content *c = sink_content_begin(f.sink, i % 3 ? KEEP_TAPE : KEEP_SHARED);

        write_pieces(c, &contents[i], &seed);
        assert_int_equal(sink_content_end(c, &refs[i]), 0);
    }
    struct tape *t = fixture_seal(&f, 0);

    for (size_t i = 0; i < COUNT_OF(contents); i++) {
        assert_holds(t, &refs[i], buf_span(&contents[i]));
        buf_free(&contents[i]);
    }
}

static void appends_cost_only_what_they_add(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(buf_free) struct buf log = { 0 };
    struct content_ref last;
    uint64_t seed = 1;

    (void)state;
    fixture_begin(&f, "job");
    add_noise(&log, 2 << 20, &seed);
    for (int i = 0; i < 20; i++) {
        add_noise(&log, 100, &seed);
        last = put(&f, buf_span(&log), KEEP_TAPE);
    }
    struct tape *t = fixture_seal(&f, 0);

    assert_in_range(query(tape_path(t), "SELECT sum(size) FROM chunks"), 2 << 20,
                    (2 << 20) + 30000);
    assert_holds(t, &last, buf_span(&log));
}

static int count_piece(void *totals, const void *data, size_t len)
{
    ((size_t *)totals)[data != NULL] += len;
    return 0;
}

static void zeros_are_not_stored_and_come_back_as_holes(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    size_t totals[2] = { 0 };
    struct content_ref ref;

    (void)state;
    fixture_begin(&f, "job");
    struct sink_content *c = sink_content_begin(f.sink, KEEP_TAPE);

    sink_content_write(c, "head", 4);
    sink_content_write(c, NULL, (20 << 20) - 4);
    sink_content_write(c, "tail", 4);
    assert_int_equal(sink_content_end(c, &ref), 0);
    struct tape *t = fixture_seal(&f, 0);

    assert_in_range(
        query(tape_path(t),
              "SELECT sum(length(data)) + (SELECT length(list) FROM contents) FROM chunks"),
        1, 500);
    assert_ok(tape_content(t, &ref, count_piece, totals, &err));
    assert_int_equal(totals[true], 4096 + 4);
    assert_int_equal(totals[false], (20 << 20) - 4096);
}

static void going_over_the_budget_is_a_gap(void **state)
{
    AUTO(fixture_free) struct fixture f = { .options.content_budget_bytes = 10 };
    AUTO(buf_free) struct buf bytes = { 0 };

    (void)state;
    fixture_begin(&f, "job");
    assert_int_equal(put(&f, span_of("12345678"), KEEP_TAPE).kept, KEEP_TAPE);
    assert_int_equal(put(&f, span_of("12345678"), KEEP_TAPE).kept, KEEP_TAPE);
    assert_int_equal(put(&f, span_of("a system file"), KEEP_SHARED).kept, KEEP_SHARED);
    assert_int_equal(put(&f, span_of("private"), KEEP_HASH).kept, KEEP_HASH);
    struct content_ref lost = put(&f, span_of("abc"), KEEP_TAPE);

    assert_int_equal(lost.kept, KEEP_HASH);
    put(&f, span_of("def"), KEEP_TAPE);
    put(&f, span_of("ghi"), KEEP_TAPE);
    assert_int_equal(put(&f, span_of("ok"), KEEP_TAPE).kept, KEEP_TAPE);
    struct tape *t = fixture_seal(&f, 0);
    AUTO(summary_free) struct summary s = { 0 };

    assert_ok(summary_load(t, &s, &err));
    assert_false(s.complete);
    assert_int_equal(s.gap_count, 2);
    assert_contains(s.gaps[0].name, "content budget");
    assert_int_equal(s.gaps[0].value + s.gaps[1].value, 3);
    assert_int_equal(tape_content_read(t, &lost, 10, &bytes, NULL), -ENODATA);
}

static bool recall(struct fixture *f, const char *key, enum content_keep keep,
                   struct content_ref *ref)
{
    return f->sink->ops->recall(f->sink, span_of(key), keep, ref);
}

static void shared_content_is_kept_once_and_recalled(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(verify_report_free) struct verify_report report = { 0 };
    struct content_ref ref, hashed;

    (void)state;
    fixture_begin(&f, "first");
    assert_false(recall(&f, "libc", KEEP_SHARED, &ref));
    ref = put(&f, span_of("a library"), KEEP_SHARED);
    hashed = put(&f, span_of("only hashed"), KEEP_HASH);
    f.sink->ops->remember(f.sink, span_of("libc"), &ref);
    f.sink->ops->remember(f.sink, span_of("libm"), &hashed);
    assert_int_equal(query(tape_path(fixture_seal(&f, 0)), "SELECT count(*) FROM chunks"), 0);
    AUTO(mem_drop) char *shared = store_file(f.store, SHARED_NAME);

    fixture_begin(&f, "second");
    assert_false(recall(&f, "libm", KEEP_SHARED, &hashed));
    assert_true(recall(&f, "libm", KEEP_HASH, &hashed));
    assert_false(recall(&f, "libc", KEEP_TAPE, &ref));
    assert_true(recall(&f, "libc", KEEP_SHARED, &ref));
    put(&f, span_of("a library"), KEEP_SHARED);
    assert_holds(fixture_seal(&f, 0), &ref, span_of("a library"));
    assert_int_equal(query(shared, "SELECT count(*) FROM chunks"), 1);

    query(shared, "UPDATE chunks SET data = x'00' || data");
    assert_ok(verify_tape(f.tape, NULL, &report, &err));
    assert_int_equal(report.verdict, VERIFY_ALTERED);
    verify_report_free(&report);
    query(shared, "DELETE FROM chunks");
    assert_ok(verify_tape(f.tape, NULL, &report, &err));
    assert_int_equal(report.verdict, VERIFY_COMPLETE);
    assert_int_equal(report.shared_missing, 1);
    fixture_begin(&f, "third");
    assert_false(recall(&f, "libc", KEEP_SHARED, &ref));
}

static void content_goes_on_the_tape_when_the_shared_file_is_stuck(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(shared_drop) struct shared *other = NULL;

    (void)state;
    fixture_begin(&f, "job");
    assert_ok(shared_open(f.store, true, &other, &err));
    assert_ok(db_exec(shared_tables(other)->db, "BEGIN IMMEDIATE", &err));
    struct content_ref ref = put(&f, span_of("a library"), KEEP_SHARED);
    struct tape *t = fixture_seal(&f, 0);

    assert_int_equal(query(tape_path(t), "SELECT count(*) FROM chunks"), 1);
    assert_holds(t, &ref, span_of("a library"));
}

static bool put_nowhere(void *context, enum content_row row, const struct hash *sha256,
                        uint64_t size, struct span bytes)
{
    (void)context, (void)row, (void)sha256, (void)size, (void)bytes;
    return true;
}

/* Goes on from content of this size and this many runs, which would take minutes to hash. */
static bool is_kept(uint64_t size, size_t runs)
{
    struct chunker c;
    struct hash sha256;

    chunker_start(&c, put_nowhere, NULL);
    c.size = size - 1;
    memset(buf_reserve(&c.list, runs * sizeof(struct chunk_run)), 0,
           runs * sizeof(struct chunk_run));
    buf_resize(&c.list, (runs - 1) * sizeof(struct chunk_run));
    chunker_write(&c, "x", 1);
    bool kept = chunker_finish(&c, &sha256);

    chunker_free(&c);
    return kept;
}

static void a_version_past_the_limits_is_only_hashed(void **state)
{
    const size_t most_runs = CONTENT_MAX_LIST_BYTES / sizeof(struct chunk_run);

    (void)state;
    assert_true(is_kept(UINT64_C(1) << 40, most_runs));
    assert_false(is_kept((UINT64_C(1) << 40) + 1, 2));
    assert_false(is_kept(UINT64_C(1) << 40, most_runs + 1));
    assert_int_equal(most_runs * CHUNK_BYTES >> 30, 28);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_of_pieces_comes_back),
        cmocka_unit_test(appends_cost_only_what_they_add),
        cmocka_unit_test(zeros_are_not_stored_and_come_back_as_holes),
        cmocka_unit_test(going_over_the_budget_is_a_gap),
        cmocka_unit_test(shared_content_is_kept_once_and_recalled),
        cmocka_unit_test(content_goes_on_the_tape_when_the_shared_file_is_stuck),
        cmocka_unit_test(a_version_past_the_limits_is_only_hashed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
