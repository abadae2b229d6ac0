/* The readers of files on tapes that are long, deep or senseless. tests/e2e has the real runs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#include "base/mem.h"
#include "replay/history.h"
#include "replay/lineage.h"
#include "replay/lookup.h"
#include "replay/patch.h"
#include "replay/state.h"
#include "tests/support/fixture.h"

static void trace(struct tape *t, const char *path, struct lineage *out)
{
    struct error err;

    fixture_check(lineage_trace(t, span_of(path), &(struct lineage_options){ 0 }, out, &err), &err);
}

static const char *numbered(unsigned number)
{
    static char path[32];

    snprintf(path, sizeof(path), "/work/%u", number);
    return path;
}

/* Each file is made from the two before it, so the paths back to the first double at each step. */
static void a_deep_lattice_is_explained_once(void **state)
{
    enum {
        FILES = 3000
    };
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(lineage_free) struct lineage l = { 0 };
    AUTO(lineage_line_free) struct lineage_line line = { 0 };
    AUTO(buf_free) struct buf sources = { 0 };

    (void)state;
    fixture_begin(&f, "job");
    fixture_exec(&f, 1, 0, "job");
    fixture_emit(&f, EV_FILE_ORIGINAL, 0, TEXT_OF(PATH, "/work/0"));
    fixture_emit(&f, EV_FILE_ORIGINAL, 0, TEXT_OF(PATH, "/work/1"));
    for (unsigned n = 2; n < FILES; n++) {
        fixture_exec(&f, n, 1, "join");
        fixture_emit(&f, EV_FILE_READ, n, TEXT_OF(PATH, numbered(n - 1)));
        fixture_emit(&f, EV_FILE_READ, n, TEXT_OF(PATH, numbered(n - 2)));
        fixture_write(&f, n, numbered(n), "x");
    }
    trace(fixture_seal(&f, 0), numbered(FILES - 1), &l);
    assert_in_range(l.count, 3 * (FILES - 2), 5 * FILES);
    lineage_sources(&l, &sources);
    assert_memory_equal(sources.data, "/work/1\0/work/0", 16);
    for (size_t i = 0; i < l.count; i++) {
        lineage_describe(f.tape, &l, i, true, &line);
        assert_true(line.branches.len < 90);
    }
}

static void a_connection_gives_way_to_its_request(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(lineage_free) struct lineage l = { 0 };
    AUTO(buf_free) struct buf sources = { 0 };
    static const char expected[] = "https://a.test/x\0b.test:22";

    (void)state;
    fixture_begin(&f, "fetch");
    fixture_exec(&f, 1, 0, "fetch");
    fixture_emit(&f, EV_NET_CONNECT, 1, TEXT_OF(HOST, "a.test"), INT_OF(CONNECTION, 1));
    fixture_emit(&f, EV_NET_HTTP, 0, TEXT_OF(HOST, "a.test"), INT_OF(CONNECTION, 1),
                 TEXT_OF(URL, "https://a.test/x"));
    fixture_emit(&f, EV_NET_CONNECT, 1, TEXT_OF(HOST, "b.test"), INT_OF(PORT, 22));
    fixture_emit(&f, EV_NET_CONNECT, 1, TEXT_OF(HOST, "c.test"), TEXT_OF(VERDICT, "denied"));
    fixture_write(&f, 1, "/work/out", "x");
    fixture_emit(&f, EV_NET_CONNECT, 1, TEXT_OF(HOST, "later.test"));
    trace(fixture_seal(&f, 0), "/work/out", &l);
    lineage_sources(&l, &sources);
    assert_int_equal(sources.len, sizeof(expected));
    assert_memory_equal(sources.data, expected, sizeof(expected));
}

static const char *const paths[] = { "/work/a", "/work/b", "/work/a/c", "/work",
                                     "/",       "",        "a",         "/bin/sh" };

static void emit_nonsense(struct fixture *f, unsigned *seed)
{
    static const enum event_kind kinds[] = {
        EV_PROCESS_START, EV_PROCESS_EXEC, EV_PROCESS_EXIT,     EV_PROCESS_REDIRECT, EV_PIPE_CREATE,
        EV_FILE_READ,     EV_FILE_CREATE,  EV_FILE_WRITE,       EV_FILE_DELETE,      EV_FILE_RENAME,
        EV_FILE_LINK,     EV_FILE_SYMLINK, EV_FILE_ORIGINAL,    EV_FILE_ATTR,        EV_DIR_CREATE,
        EV_NET_CONNECT,   EV_NET_HTTP,     EV_PROCESS_REDIRECT, EV_FILE_WRITE,
    };
    static const enum event_field numbers[] = { FIELD_PARENT, FIELD_FD, FIELD_PIPE,
                                                FIELD_CONNECTION };
    static const enum event_field flags[] = { FIELD_UNLINKED, FIELD_SWAP, FIELD_ORIGINAL,
                                              FIELD_AMENDED };
    struct event e = { .kind = kinds[rand_r(seed) % COUNT_OF(kinds)], .process = rand_r(seed) % 5 };
    struct content_ref content;

    event_set_text(&e, FIELD_PATH, paths[rand_r(seed) % (rand_r(seed) % 4 ? 2 : COUNT_OF(paths))]);
    event_set_text(&e, FIELD_TO, paths[rand_r(seed) % COUNT_OF(paths)]);
    event_set_text(&e, FIELD_HOST, "h");
    event_set_bytes(&e, FIELD_ARGV, span_from("sh\0-c\0\x80\x80", rand_r(seed) % 2 ? 9 : 0));
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (rand_r(seed) % 4)
            event_set_int(&e, numbers[i], rand_r(seed) % 5 - 1);
        event_set_flag(&e, flags[i], rand_r(seed) % 6 == 0);
    }
    if (rand_r(seed) % 8 == 0)
        event_set_int(&e, FIELD_MODE, rand_r(seed) & 0177777);
    if (rand_r(seed) % 4 &&
        sink_put(f->sink, span_from("a\n\0", rand_r(seed) % 4), KEEP_TAPE, &content) == 0)
        event_set_content(&e, &content);
    fixture_event(f, &e);
}

static size_t read_path(struct tape *t, const char *path, uint64_t seq, bool all)
{
    AUTO(lineage_free) struct lineage l = { 0 };
    AUTO(lineage_line_free) struct lineage_line line = { 0 };
    AUTO(history_free) struct history h = { 0 };
    AUTO(lookup_free) struct lookup found = { 0 };

    assert_int_equal(history_load(t, span_of(path), &h, NULL), 0);
    lookup_at(t, path, seq, &found, NULL);
    lineage_trace(t, span_of(path), &(struct lineage_options){ seq, all }, &l, NULL);
    for (size_t i = 1; i < l.count; i++) {
        assert_true(l.steps[i].parent < i && l.steps[i].first < i);
        assert_int_equal(l.steps[i].depth, l.steps[l.steps[i].parent].depth + 1);
        lineage_describe(t, &l, i, false, &line);
    }
    return l.count;
}

static int skip_line(void *context, enum patch_role role, struct span line)
{
    (void)context, (void)role, (void)line;
    return 0;
}

static void senseless_events_do_no_harm(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    const struct patch_options options = { true, true, skip_line, NULL };
    size_t steps = 0;

    (void)state;
    for (unsigned round = 1; round <= 12; round++) {
        unsigned seed = round;

        fixture_begin(&f, "job");
        for (int i = 0; i < 300; i++)
            emit_nonsense(&f, &seed);
        struct tape *t = fixture_seal(&f, 0);

        for (uint64_t seq = 10; seq <= 300; seq += 10) {
            AUTO(changes_free) struct changes c = { 0 };
            struct patch_result result;

            steps += read_path(t, paths[seq / 10 % 3], seq, round % 2);
            assert_int_equal(changes_load(t, seq - 10, seq, &(struct selection){ 0 }, &c, NULL), 0);
            for (size_t i = 0; i < c.count; i++)
                assert_int_equal(patch_write(t, &c.items[i], &options, &result, NULL), 0);
        }
    }
    assert_true(steps > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_deep_lattice_is_explained_once),
        cmocka_unit_test(a_connection_gives_way_to_its_request),
        cmocka_unit_test(senseless_events_do_no_harm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
