/* The tree of files that events describe. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mem.h"
#include "store/tree.h"

struct step {
    enum event_kind kind;
    const char *path;
    const char *text; /* the content, or the second path */
};

static void apply(struct tree *t, struct step step, bool swap)
{
    struct event e = { .kind = step.kind };
    struct content_ref content = { .sha256 = hash_of(step.text, span_of(step.text).len) };

    event_set_text(&e, FIELD_PATH, step.path);
    event_set_flag(&e, FIELD_SWAP, swap);
    if (step.kind == EV_FILE_ORIGINAL && !step.text)
        event_set_int(&e, FIELD_MODE, S_IFDIR | 0755);
    else if (step.kind == EV_FILE_ORIGINAL || step.kind == EV_FILE_WRITE)
        event_set_content(&e, &content);
    else
        event_set_text(&e, FIELD_TO, step.text);
    tree_apply(t, &e);
}

static int describe(void *out, struct span path, const struct tree_node *before,
                    const struct tree_node *after)
{
    buf_printf(out, "%c%.*s ", !before ? '+' : !after ? '-' : '~', SPAN_ARG(path));
    return 0;
}

static const struct {
    const char *name;
    struct step steps[6];
    const char *changes;
} cases[] = {
    { "a file made and deleted is no change",
      { { EV_FILE_CREATE, "/w/a", NULL }, { EV_FILE_DELETE, "/w/a", NULL } },
      "" },
    { "the same content again is no change",
      { { EV_FILE_ORIGINAL, "/w/a", "x" }, { EV_FILE_WRITE, "/w/a", "x" } },
      "" },
    { "a write shows through every hard link",
      { { EV_FILE_ORIGINAL, "/w/a", "x" },
        { EV_FILE_LINK, "/w/a", "/w/b" },
        { EV_FILE_WRITE, "/w/b", "y" } },
      "~/w/a +/w/b " },
    { "a renamed folder takes its files along",
      { { EV_FILE_ORIGINAL, "/w/d", NULL },
        { EV_FILE_ORIGINAL, "/w/d/f", "x" },
        { EV_FILE_RENAME, "/w/d", "/w/e" } },
      "-/w/d -/w/d/f +/w/e +/w/e/f " },
    { "a folder renamed and back is no change",
      { { EV_FILE_ORIGINAL, "/w/d", NULL },
        { EV_FILE_ORIGINAL, "/w/d/f", "x" },
        { EV_FILE_RENAME, "/w/d", "/w/e" },
        { EV_FILE_RENAME, "/w/e", "/w/d" } },
      "" },
    { "a rename onto another name of the file does nothing",
      { { EV_FILE_CREATE, "/a", NULL },
        { EV_FILE_LINK, "/a", "/b" },
        { EV_FILE_RENAME, "/a", "/b" } },
      "+/a +/b " },
    { "paths are sorted bytewise",
      { { EV_DIR_CREATE, "/a", NULL },
        { EV_FILE_CREATE, "/a/b", NULL },
        { EV_FILE_CREATE, "/a.c", NULL },
        { EV_FILE_CREATE, "/a0", NULL } },
      "+/a +/a.c +/a/b +/a0 " },
    { "senseless paths are ignored",
      { { EV_FILE_CREATE, "/w/../x", NULL },
        { EV_FILE_CREATE, "relative", NULL },
        { EV_FILE_CREATE, "/w//x", NULL },
        { EV_DIR_DELETE, "/", NULL },
        { EV_FILE_RENAME, "/w", "/w/inside" } },
      "" },
};

static void changes_are_the_net_effect(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(tree_drop) struct tree *t = tree_new();
        AUTO(buf_free) struct buf changes = { 0 };

        for (const struct step *step = cases[i].steps; step->kind; step++)
            apply(t, *step, false);
        tree_changes(t, describe, &changes);
        if (strcmp(buf_text(&changes), cases[i].changes) != 0)
            fail_msg("%s: got '%s'", cases[i].name, buf_text(&changes));
    }
}

static void a_replaced_folder_hides_what_was_there(void **state)
{
    AUTO(tree_drop) struct tree *t = tree_new();

    (void)state;
    apply(t, (struct step){ EV_FILE_ORIGINAL, "/w/d", NULL }, false);
    assert_true(tree_is_untouched(t, span_of("/w/d/f")));
    apply(t, (struct step){ EV_DIR_DELETE, "/w/d", NULL }, false);
    apply(t, (struct step){ EV_DIR_CREATE, "/w/d", NULL }, false);
    assert_false(tree_is_untouched(t, span_of("/w/d/f")));
    assert_true(tree_is_untouched(t, span_of("/w/other")));
}

static int check_name(void *tree, struct span path, const struct tree_node *node)
{
    AUTO(buf_free) struct buf name = { 0 };

    assert_ptr_equal(tree_find(tree, path), node);
    assert_true(tree_path_of(tree, node->id, &name));
    assert_ptr_equal(tree_find(tree, buf_span(&name)), node);
    return 0;
}

/* A tape may hold events in any order, possible or not. */
static void any_events_leave_a_consistent_tree(void **state)
{
    static const enum event_kind kinds[] = { EV_FILE_ORIGINAL, EV_FILE_CREATE, EV_FILE_WRITE,
                                             EV_FILE_DELETE,   EV_FILE_RENAME, EV_FILE_LINK,
                                             EV_FILE_SYMLINK,  EV_DIR_CREATE,  EV_DIR_DELETE };
    static const char *const paths[] = { "/a", "/b", "/a/a", "/a/b", "/b/a", "/a/a/a", "/b/a/b" };
    unsigned seed = 1;

    (void)state;
    for (int round = 0; round < 2000; round++) {
        AUTO(tree_drop) struct tree *t = tree_new();
        AUTO(buf_free) struct buf changes = { 0 };

        for (int i = 0; i < 20; i++) {
            struct step step = { kinds[rand_r(&seed) % COUNT_OF(kinds)],
                                 paths[rand_r(&seed) % COUNT_OF(paths)],
                                 paths[rand_r(&seed) % COUNT_OF(paths)] };

            if (step.kind == EV_FILE_ORIGINAL && rand_r(&seed) % 2)
                step.text = NULL;
            apply(t, step, rand_r(&seed) % 4 == 0);
        }
        tree_walk(t, span_of("/"), check_name, t);
        tree_changes(t, describe, &changes);
    }
}

static void a_folder_grows_shrinks_and_moves(void **state)
{
    AUTO(tree_drop) struct tree *t = tree_new();
    AUTO(buf_free) struct buf changes = { 0 };

    (void)state;
    apply(t, (struct step){ EV_DIR_CREATE, "/a", NULL }, false);
    for (int i = 0; i < 6000; i++) {
        AUTO(mem_drop) char *path = mem_printf("/a/%d", i % 3000);

        assert_int_equal(tree_find(t, span_of(path)) != NULL, i >= 3000);
        if (i < 3000 || i % 1000 != 7)
            apply(t, (struct step){ i < 3000 ? EV_FILE_WRITE : EV_FILE_DELETE, path, "" }, false);
    }
    apply(t, (struct step){ EV_FILE_RENAME, "/a", "/b" }, false);
    tree_changes(t, describe, &changes);
    assert_string_equal(buf_text(&changes), "+/b +/b/1007 +/b/2007 +/b/7 ");
}

static void depth_needs_no_stack(void **state)
{
    AUTO(tree_drop) struct tree *t = tree_new();
    AUTO(buf_free) struct buf path = { 0 };

    (void)state;
    while (path.len < TREE_MAX_PATH_BYTES)
        buf_add_text(&path, "/d");
    /* Each turn puts all that there is at the bottom of a new chain. */
    for (int i = 0; i < 12; i++) {
        apply(t, (struct step){ EV_FILE_RENAME, "/d", "/old" }, false);
        apply(t, (struct step){ EV_FILE_RENAME, "/old", path.data }, false);
    }
    assert_non_null(tree_find(t, buf_span(&path)));
    buf_add_text(&path, "/d/d");
    assert_non_null(tree_find(t, buf_span(&path)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changes_are_the_net_effect),
        cmocka_unit_test(a_replaced_folder_hides_what_was_there),
        cmocka_unit_test(any_events_leave_a_consistent_tree),
        cmocka_unit_test(a_folder_grows_shrinks_and_moves),
        cmocka_unit_test(depth_needs_no_stack),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
