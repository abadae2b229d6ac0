/* The parts of the terminal interface that need no terminal. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <locale.h>
#include <stdio.h>

#include "store/tree.h"
#include "tests/support/fixture.h"
#include "tui/content.h"
#include "tui/document.h"
#include "tui/run.h"

enum {
    PATHS = 9,
    STEPS = 60,
};

static void text_is_fitted_by_columns(void **state)
{
    static const struct {
        const char *text;
        int width;
        enum text_fit fit;
        const char *expected;
    } cases[] = {
        { "ab", 4, FIT_LEFT, "ab  " },
        { "ab", 4, FIT_RIGHT, "  ab" },
        { "abcd", 4, FIT_LEFT, "abcd" },
        { "abcde", 4, FIT_LEFT, "abc…" },
        { "abcde", 4, FIT_TAIL, "…cde" },
        { "日本語", 4, FIT_LEFT, "日… " },
        { "日本語", 4, FIT_TAIL, "…語 " },
        { BAD "abcde", 3, FIT_TAIL, BAD "…de" },
        { "e\xcc\x81", 2, FIT_LEFT, "e\xcc\x81 " },
        { "ab", -3, FIT_LEFT, "" },
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(buf_free) struct buf line = { 0 };

        buf_add_text(&line, cases[i].text);
        text_resize(&line, 0, cases[i].width, cases[i].fit);
        assert_string_equal(buf_text(&line), cases[i].expected);
    }
}

static void a_job_cannot_forge_a_style_or_a_link(void **state)
{
    AUTO(buf_free) struct buf line = { 0 };

    (void)state;
    text_job(&line, span_of(ALARM HANG "\003000000011\n"));
    assert_string_equal(line.data, "\\x01k\\x02\\x03000000011\\n");
}

static void lines_wrap_under_their_hanging_point(void **state)
{
    AUTO(document_free) struct document d = { 0 };

    (void)state;
    buf_add_text(&d.text, "ab " HANG "0123456789012345678901\n\n日本語日本語\n");
    assert_int_equal(document_height(&d, 40, 100), 3);
    assert_int_equal(document_height(&d, 10, 100), 4 + 1 + 2);
    assert_int_equal(document_height(&d, 10, 2), 2);
    assert_true(document_find(&d, span_of("本語"), 0));
    assert_int_equal(d.top, 5);
}

static void every_action_has_a_key(void **state)
{
    AUTO(buf_free) struct buf help = { 0 };
    bool bound[ACTION_COUNT] = { [ACT_NONE] = true, [ACT_PICK] = true };

    (void)state;
    for (int key = 1; key < 1024; key++) {
        int code = key < 128 ? key : SPECIAL_KEY(key);

        bound[keys_action(code, false)] = bound[keys_action(code, true)] = true;
    }
    for (int action = 0; action < ACTION_COUNT; action++)
        assert_true(bound[action]);
    keys_help(&help, 80);
    assert_true(text_shows(buf_span(&help), span_of("f F                next, previous failure")));
}

static void a_changed_secret_is_a_change_but_stays_masked(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(buf_free) struct buf out = { 0 };
    struct content_ref before, after;

    (void)state;
    fixture_begin(&f, "job");
    sink_put(f.sink, span_of("same\nAuthorization: Bearer firstfirstfirst\n"), KEEP_TAPE, &before);
    sink_put(f.sink, span_of("same\nAuthorization: Bearer otherotherother\n"), KEEP_TAPE, &after);
    struct tape *t = fixture_seal(&f, 0);

    content_add_diff(&out, t, &before, &after, false);
    assert_true(text_shows(buf_span(&out), span_of("2 -Authorization: ")));
    assert_true(text_shows(buf_span(&out), span_of("2 +Authorization: ")));
    content_add_diff(&out, t, &before, &after, true);
    assert_true(text_shows(buf_span(&out), span_of("+00000020  2a 2a")));
    assert_false(text_shows(buf_span(&out), span_of("first")));
    assert_false(text_shows(buf_span(&out), span_of("other")));
}

static struct run *index_all(struct fixture *f)
{
    static const struct verify_report verified;
    struct run *r = NULL;
    struct error err;

    fixture_seal(f, 0);
    fixture_check(run_load(f->store, f->id, &r, &err), &err);
    r->report = &verified; /* so that no thread starts */
    while (run_is_busy(r))
        run_work(r, 0);
    return r;
}

static void a_search_finds_what_spans_two_pieces_of_output(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };

    (void)state;
    fixture_begin(&f, "job");
    fixture_print(&f, EV_IO_STDOUT, "a Nee");
    fixture_print(&f, EV_IO_STDERR, "dle");
    uint64_t seq = fixture_print(&f, EV_IO_STDOUT, "DLE in hay");
    struct run *r = index_all(&f);

    run_search(r, span_of("needle"));
    while (run_is_busy(r))
        run_work(r, 0);
    assert_int_equal(r->search.matches.count, 1);
    assert_int_equal(r->search.matches.items[0], seq);
    run_free(r);
}

static void playback_gives_the_same_screen_in_any_order(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(buf_free) struct buf line = { 0 };
    unsigned seed = 1;
    char text[32];

    (void)state;
    fixture_begin(&f, "job");
    for (int i = 1; i <= 20000; i++) {
        snprintf(text, sizeof(text), "\r%d of many", i);
        fixture_print(&f, EV_IO_STDOUT, text);
    }
    struct run *r = index_all(&f);

    for (int i = 0; i < 8; i++) {
        int seq = i ? rand_r(&seed) % 3000 + 1 : 20000;

        while (!playback_seek(r->playback, (uint64_t)seq, 0))
            continue;
        buf_clear(&line);
        screen_line_text(screen_line(playback_screen(r->playback), 0), &line);
        snprintf(text, sizeof(text), "%d of many", seq);
        assert_string_equal(line.data, text);
        assert_int_equal(playback_is_partial(r->playback), i == 0);
    }
    run_free(r);
}

static const char *path_of(int number)
{
    static const char *const paths[PATHS] = { "/w/a/x", "/w/a/y", "/w/a/z", "/w/b/x", "/w/b/y",
                                              "/w/b/z", "/w/c/x", "/w/c/y", "/w/c/z" };

    return paths[number];
}

/* Something that a job could do next, or an event of kind 0. Folders are /w/a, /w/b and /w/c. */
static void choose_event(const struct tree *tree, unsigned *seed, struct event *e)
{
    struct span path = span_of(path_of(rand_r(seed) % PATHS));
    struct span to = span_of(path_of(rand_r(seed) % PATHS));
    int choice = rand_r(seed) % 5;

    if (choice == 4 || !tree_find(tree, span_from(path.data, 4)))
        path.len = to.len = 4;
    bool exists = tree_find(tree, path), taken = tree_find(tree, to);

    event_set_bytes(e, FIELD_PATH, path);
    event_set_int(e, FIELD_MODE, path.len == 4 ? 040755 : 0100644);
    if (!exists) {
        e->kind = path.len == 4 ? EV_DIR_CREATE : EV_FILE_CREATE;
    } else if (choice < 3) {
        e->kind = choice ? EV_FILE_WRITE : EV_FILE_DELETE;
        event_set_content(e, &(struct content_ref){ .size = e->seq });
        event_set_bytes(e, FIELD_SHA256, span_of("0123456789abcdef0123456789abcdef"));
    } else if (!span_equal(path, to) && (to.len == 4 || tree_find(tree, span_from(to.data, 4)))) {
        e->kind = EV_FILE_RENAME;
        event_set_bytes(e, FIELD_TO, to);
        event_set_flag(e, FIELD_SWAP, taken && (to.len == 4 || rand_r(seed) % 2));
    }
}

/* 0 for no file, otherwise one more than the event that wrote it. */
static uint64_t indexed_content(const struct file_index *x, const char *path, uint32_t seq)
{
    for (uint32_t file = 1; file < x->count; file++) {
        AUTO(buf_free) struct buf name = { 0 };
        const struct file_state *state = file_state_at(x, file, seq);

        file_path(x, file, &name);
        if (strcmp(name.data, path) == 0)
            return state && state->present ? state->content_seq + 1 : 0;
    }
    return 0;
}

static void the_file_index_agrees_with_the_tree_at_every_event(void **state)
{
    (void)state;
    for (unsigned round = 0; round < 100; round++) {
        AUTO(tree_drop) struct tree *tree = tree_new();
        AUTO(file_index_free) struct file_index x = { 0 };
        uint64_t expected[STEPS][PATHS];
        unsigned seed = round;

        for (int step = 0; step < STEPS; step++) {
            struct event e = { .seq = (uint64_t)step + 1 };

            choose_event(tree, &seed, &e);
            tree_apply(tree, &e);
            if (e.kind)
                file_index_add(&x, &e, false);
            for (int i = 0; i < PATHS; i++) {
                const struct tree_node *node = tree_find(tree, span_of(path_of(i)));

                expected[step][i] = node ? node->content.size + 1 : 0;
            }
        }
        for (int i = 0; i < STEPS * PATHS; i++) {
            if (indexed_content(&x, path_of(i % PATHS), i / PATHS + 1) !=
                expected[i / PATHS][i % PATHS])
                fail_msg("round %u, event %d, %s", round, i / PATHS + 1, path_of(i % PATHS));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_fitted_by_columns),
        cmocka_unit_test(a_job_cannot_forge_a_style_or_a_link),
        cmocka_unit_test(lines_wrap_under_their_hanging_point),
        cmocka_unit_test(every_action_has_a_key),
        cmocka_unit_test(a_changed_secret_is_a_change_but_stays_masked),
        cmocka_unit_test(a_search_finds_what_spans_two_pieces_of_output),
        cmocka_unit_test(playback_gives_the_same_screen_in_any_order),
        cmocka_unit_test(the_file_index_agrees_with_the_tree_at_every_event),
    };

    setlocale(LC_CTYPE, "C.UTF-8");
    text_start();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
