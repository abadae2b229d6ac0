/* The plan of a job's file system, and the walk that measures and removes its files. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/io.h"
#include "base/mem.h"
#include "runner/namespace/scratch.h"
#include "runner/namespace/view.h"
#include "runner/namespace/walk.h"

static char *top;

static int enter_new_folder(void **state)
{
    char pattern[] = "/tmp/sandtape-view-XXXXXX";

    (void)state;
    top = realpath(mkdtemp(pattern), NULL);
    return chdir(top) || setenv("SANDTAPE_SCRATCH", top, 1);
}

static int remove_folder(void **state)
{
    int rc = chdir("/") || walk_remove(AT_FDCWD, top);

    (void)state;
    free(top);
    return rc;
}

static void make_file(const char *path, const char *text)
{
    AUTO(fd_drop) int parent = walk_open_parent(AT_FDCWD, path, true);
    AUTO(fd_drop) int fd = openat(parent, walk_last_name(path), O_WRONLY | O_CREAT, 0755);

    assert_int_equal(io_write_all(fd, text, strlen(text)), 0);
}

static const struct {
    const char *path;
    const char *text;
    bool shown;
} files[] = {
    { "home/project/main.c", "", true },
    { "home/project/.env", "", true },
    { "home/project/.ssh/id", "", false },
    { "home/project/.ssh/known_hosts", "", true }, /* --read */
    { "home/project/.npmrc", "//r.example/:_authToken=${TOKEN}\r\n", true },
    { "home/project/pip.conf", "index-url = https://me:word@r.example/\r\n", false },
    { "home/project/dotfiles/aws/credentials", "", false }, /* ~/.aws leads here */
    { "home/project/private/key", "", false },              /* --hide */
    { "home/project/private-not/key", "", true },
    { "home/project/store/key", "", false },
    { "home/project-two/main.c", "", false },
    { "home/diary", "", false },
    { "home/bin/tool", "", true },
    { "home/share/photo", "", false },
    { "home/.local/bin/tool", "", true },
    { "home/.local/lib/module.py", "", true },
    { "home/.local/share/mail", "", false },
    { "home/.cargo/bin/cargo", "", true },
    { "home/.cargo/credentials.toml", "", false },
    { "home/.pyenv/versions/3/bin/python", "", true },
    { "home/.pyenv/shims/python", "", true },
    { "banned/bin/tool", "", false }, /* on PATH, but below --hide */
};

static void add_below_top(struct strlist *list, const char *path)
{
    AUTO(mem_drop) char *whole = mem_printf("%s/%s", top, path);

    strlist_add(list, whole);
}

static void the_innermost_rule_decides_what_is_shown(void **state)
{
    AUTO(strlist_free) struct strlist paths = { 0 }, envp = { 0 };
    AUTO(mem_drop) char *home = mem_printf("HOME=%s/home", top);
    AUTO(mem_drop)
    char *path = mem_printf(
        "PATH=%1$s/home/bin:%1$s/home/.local/bin:%1$s/home/.cargo/bin:%1$s/home/.pyenv/shims:"
        "%1$s/home:%1$s/banned/bin:%1$s:/tmp:/:relative::/no/such/folder",
        top);
    struct policy policy = { 0 };
    struct view view;
    struct error err;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        make_file(files[i].path, files[i].text);
    assert_int_equal(symlink("project/dotfiles/aws", "home/.aws"), 0);
    add_below_top(&paths, "home/project");
    add_below_top(&paths, "home/project/store");
    add_below_top(&policy.read, "home/project/.ssh/known_hosts");
    add_below_top(&policy.hide, "home/project/private");
    add_below_top(&policy.hide, "banned");
    strlist_add(&envp, home);
    strlist_add(&envp, path);
    const struct identity id = { .uid = 1000, .gid = 1000 };
    const struct sandbox_spec spec = {
        .policy = &policy,
        .owner = &(struct store_owner){ .uid = 1000, .name = "me", .home = strchr(home, '/') },
        .workspace = paths.items[0],
        .store_path = paths.items[1],
        .envp = envp.items,
    };

    assert_int_equal(view_plan(&view, &spec, &id, "/no/scratch", &err), 0);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        AUTO(mem_drop) char *whole = mem_printf("%s/%s", top, files[i].path);

        if (view_shows_host(&view, whole) != files[i].shown)
            fail_msg("%s is %s", files[i].path, files[i].shown ? "hidden" : "shown");
    }
    view_free(&view);
    strlist_free(&policy.read);
    strlist_free(&policy.hide);
}

static void removal_passes_any_depth_and_mode_and_follows_no_link(void **state)
{
    int fd = open(".", OPEN_FOLDER);

    (void)state;
    make_file("kept/file", "");
    for (int depth = 0; depth < 2500; depth++) {
        AUTO(fd_drop) int above = fd;

        assert_int_equal(mkdirat(above, "deep", 0700), 0);
        fd = openat(above, "deep", OPEN_FOLDER);
        assert_int_equal(symlinkat(top, fd, "link"), 0);
        if (depth > 1)
            assert_int_equal(fchmod(above, depth % 8 * 0100), 0);
    }
    close(fd);
    assert_int_equal(walk_remove(AT_FDCWD, "deep"), 0);
    assert_int_equal(access("deep", F_OK), -1);
    assert_int_equal(access("kept/file", F_OK), 0);
}

static void a_sweep_takes_only_what_nobody_holds(void **state)
{
    AUTO(scratch_remove) struct scratch live = { 0 }, killed = { 0 }, next = { 0 };
    struct error err;

    (void)state;
    assert_int_equal(scratch_create(NULL, &live, &err), 0);
    assert_int_equal(scratch_create(NULL, &killed, &err), 0);
    fd_drop(&killed.fd);
    assert_int_equal(scratch_create(NULL, &next, &err), 0);
    assert_int_equal(access(live.path, F_OK), 0);
    assert_int_equal(access(killed.path, F_OK), -1);
}

static void a_scratch_folder_that_others_can_enter_is_refused(void **state)
{
    AUTO(mem_drop) char *name = mem_printf("sandtape-scratch-%u", geteuid());
    struct scratch scratch = { 0 };
    struct error err;

    (void)state;
    assert_int_equal(mkdir(name, 0700) || chmod(name, 0777), 0);
    assert_int_equal(scratch_create(NULL, &scratch, &err), -EPERM);
}

#define IN_NEW_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_new_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_NEW_FOLDER(the_innermost_rule_decides_what_is_shown),
        IN_NEW_FOLDER(removal_passes_any_depth_and_mode_and_follows_no_link),
        IN_NEW_FOLDER(a_sweep_takes_only_what_nobody_holds),
        IN_NEW_FOLDER(a_scratch_folder_that_others_can_enter_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
