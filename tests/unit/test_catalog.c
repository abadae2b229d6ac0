/* Searches of the catalog give what a plain look through every run would. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mem.h"
#include "base/path.h"
#include "store/retention/retention.h"
#include "tests/support/fixture.h"

enum {
    RUNS = 70 /* two batches of postings */
};

static const char *const paths[] = {
    "/work/a.csv", "/work/b.csv",  "/work/data/a.csv", "/work/data/[x].txt",
    "/tmp/data",   "/work/\xff\n", "/work/rare",
};
static const char *const globs[] = {
    "a.csv",     "*.csv", "/work/a.csv", "data", "data/", "/work/*/a.?sv", "[ab].csv",
    "\\[x].txt", "\xff*", "rare",        "*",    "/",     "csv",           "/a.csv",
};

struct model {
    char id[RUN_ID_LEN + 1];
    unsigned read, wrote; /* a bit for each path */
    bool gone;
};

static int note_id(void *context, const struct catalog_run *run)
{
    buf_printf(context, "%s ", run->id);
    return 0;
}

static bool any_matches(const char *glob, unsigned bits)
{
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if ((bits >> i & 1) && path_matches(glob, span_of(paths[i])))
            return true;
    return false;
}

static void assert_searches(struct store *store, const struct model *runs)
{
    AUTO(catalog_drop) struct catalog *catalog = NULL;
    struct error err;

    fixture_check(catalog_open(store, NULL, &catalog, &err), &err);
    for (size_t i = 0; i < COUNT_OF(globs) * (COUNT_OF(globs) + 1); i++) {
        AUTO(catalog_filter_free) struct catalog_filter filter = { 0 };
        AUTO(buf_free) struct buf found = { 0 };
        AUTO(buf_free) struct buf expected = { 0 };
        const char *read = globs[i % COUNT_OF(globs)];
        const char *wrote = i < COUNT_OF(globs) ? NULL : globs[i / COUNT_OF(globs) - 1];

        strlist_add(&filter.read, read);
        if (wrote)
            strlist_add(&filter.wrote, wrote);
        for (size_t run = RUNS; run-- > 0;)
            if (!runs[run].gone && any_matches(read, runs[run].read) &&
                (!wrote || any_matches(wrote, runs[run].wrote)))
                buf_printf(&expected, "%s ", runs[run].id);
        fixture_check(catalog_list(catalog, &filter, note_id, &found, &err), &err);
        assert_string_equal(buf_text(&found), buf_text(&expected));
    }
}

static void add_run(struct fixture *f, struct model *run, size_t number, unsigned *seed)
{
    run->read = ((unsigned)rand_r(seed) & (unsigned)rand_r(seed) >> 8 & 63) | (number % 66 == 1)
                                                                                  << 6;
    run->wrote = (unsigned)rand_r(seed) & 63;
    fixture_begin(f, "job");
    memcpy(run->id, f->id, sizeof(run->id));
    /* One run is too large to be indexed as it ends, so it is indexed after later ones. */
    for (int i = 0; number == 1 && i < 6000; i++)
        fixture_fail(f, EV_FILE_READ, 1, ENOENT, TEXT_OF(PATH, "/work/a.csv"));
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (run->read >> i & 1)
            fixture_read(f, 1, paths[i], "in");
        if (run->wrote >> i & 1)
            fixture_content(f, EV_FILE_WRITE, 1, paths[i], span_of("out"), KEEP_TAPE);
    }
    /* So many terms that a wide glob reads all postings, rather than look for each. */
    for (int i = 0; (run->read & 1) && i < 20; i++) {
        AUTO(mem_drop) char *path = mem_printf("/work/a.csv/%zu.%d", number, i);

        fixture_content(f, EV_FILE_READ, 1, path, span_of("in"), KEEP_HASH);
    }
    if (number % 10 == 9)
        fixture_abandon(f);
    else
        fixture_seal(f, 0);
}

static void searches_agree_with_a_model_as_runs_come_and_go(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(prune_report_free) struct prune_report report = { 0 };
    struct model runs[RUNS] = { 0 };
    char *doomed[RUNS / 7 + 1] = { 0 };
    unsigned seed = 8;
    struct error err;

    (void)state;
    for (size_t i = 0; i < RUNS; i++)
        add_run(&f, &runs[i], i, &seed);
    assert_searches(f.store, runs);

    for (size_t i = 0; i < RUNS / 7; i++) {
        doomed[i] = runs[7 * i].id;
        runs[7 * i].gone = true;
    }
    fixture_check(retention_prune(f.store,
                                  &(struct prune_options){ .runs = doomed, .reason = "test" },
                                  &report, &err),
                  &err);
    assert_searches(f.store, runs);

    assert_int_equal(catalog_rebuild(f.store, NULL, &err), RUNS - RUNS / 7);
    assert_searches(f.store, runs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(searches_agree_with_a_model_as_runs_come_and_go),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
