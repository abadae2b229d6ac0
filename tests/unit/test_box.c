/* The parts of a box that need no sandbox: parcels, folders, saved files and charges. */
#include "tests/support/unit.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"
#include "runner/box/folder.h"
#include "runner/box/layer.h"
#include "runner/box/notices.h"
#include "runner/box/parcel.h"
#include "store/broker/accounts.h"
#include "store/broker/box_charges.h"
#include "store/broker/sql.h"
#include "store/json.h"
#include "tests/support/fixture.h"

struct entry {
    mode_t mode;
    const char *name, *bytes;
};

#define FOLDER(name) \
    { \
        S_IFDIR | 0755, name, "" \
    }
#define END \
    { \
        0, "", "" \
    }

static int unpack(const struct entry *entries, const char *path)
{
    AUTO(fd_drop) int fd = memfd_create("parcel", MFD_CLOEXEC);
    char failed[PATH_MAX];

    for (const struct entry *e = entries; e->name; e++) {
        struct parcel_head head = { e->mode, (uint32_t)strlen(e->name), strlen(e->bytes) };

        assert_int_equal(io_write_all(fd, &head, sizeof(head)), 0);
        assert_true(dprintf(fd, "%s%s", e->name, e->bytes) >= 0);
    }
    lseek(fd, 0, SEEK_SET);
    return parcel_unpack(fd, path, "", failed);
}

static void a_parcel_writes_only_below_its_path(void **state)
{
    static const struct {
        int result;
        struct entry entries[6];
    } cases[] = {
        { -EPIPE, { { 0 } } },
        { -EPIPE, { FOLDER(""), { S_IFREG | 0644, "f", "x" } } },
        { -EBADMSG, { FOLDER(""), { S_IFREG | 0644, "../outside/f", "x" }, END } },
        { -EBADMSG, { FOLDER(""), FOLDER(".."), END, END } },
        { -EBADMSG, { FOLDER(""), { S_IFCHR | 0666, "device", "" }, END } },
        { -EBADMSG, { { S_IFLNK, "", "outside" } } },
        { -ENOTDIR,
          { FOLDER(""),
            { S_IFLNK, "l", "../outside" },
            FOLDER("l"),
            { S_IFREG | 0644, "f", "x" } } },
        { 0, { FOLDER(""), { S_IFLNK, "l", "../outside/f" }, { S_IFREG | 06755, "l", "x" }, END } },
    };
    AUTO(fixture_free) struct fixture f = { 0 };
    struct stat st;

    (void)state;
    fixture_store(&f);
    AUTO(mem_drop) char *outside = store_file(f.store, "outside");

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO(mem_drop) char *path = mem_printf("%s/%zu", store_path(f.store), i);
        AUTO(mem_drop) char *written = mem_printf("%s/l", path);

        assert_int_equal(mkdir(outside, 0700), 0);
        assert_int_equal(unpack(cases[i].entries, path), cases[i].result);
        assert_int_equal(rmdir(outside), 0);
        if (cases[i].result == 0) {
            assert_int_equal(lstat(written, &st), 0);
            assert_int_equal(st.st_mode & (S_IFMT | S_ISUID | S_ISGID), S_IFREG);
        }
    }
}

static void make_box(const struct box_caller *caller, const char *name, int64_t idle_ns)
{
    AUTO(folder_close) struct box_folder box = BOX_FOLDER_INIT;
    json_t *facts = json_pack("{ss ss}", "policy", "", "workspace", "/workspace");

    json_set_int(facts, "used_ns", clock_wall_ns() - idle_ns);
    json_set_int(facts, "expire_ns", 3600 * NS_PER_S);
    assert_ok(folder_draft(caller, FOLDER_BOX, name, facts, &box, &err));
    assert_ok(folder_publish(&box, &err));
}

static size_t count_boxes(const struct box_caller *caller)
{
    AUTO(json_drop) json_t *all = NULL;

    assert_ok(box_list(caller, &all, &err));
    return json_array_size(all);
}

static void no_name_leads_to_the_box_of_another_scope(void **state)
{
    static const char *const bad[] = { "", ".", "..", "../acme/b", "b/", "_", ".b", "b\n", "é" };
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(strlist_free) struct strlist theirs = { 0 }, ours = { 0 };

    (void)state;
    fixture_store(&f);
    const struct box_caller owner = { f.store, NULL, NULL }, acme = { f.store, "acme", NULL },
                            rival = { f.store, "rival", NULL };

    make_box(&owner, "b", 0);
    make_box(&acme, "b", 0);
    assert_int_equal(box_remove(&rival, "b", NULL), -ENOENT);
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        const struct box_caller odd = { f.store, bad[i], NULL };

        assert_int_equal(box_remove(&rival, bad[i], NULL), -EINVAL);
        assert_int_equal(box_remove(&odd, "b", NULL), -EINVAL);
        assert_int_equal(count_boxes(&odd), 0);
    }
    assert_ok(notice_add(&acme, "0123456789abcdef", &err));
    assert_ok(box_remove(&acme, "b", &err));
    assert_int_equal(count_boxes(&acme), 0);
    assert_int_equal(count_boxes(&owner), 1);
    notice_list(&rival, &theirs);
    notice_list(&acme, &ours);
    assert_int_equal(theirs.count, 0);
    assert_int_equal(ours.count, 1);
}

static void an_unused_box_goes_unless_its_keeper_holds_it(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(folder_close) struct box_folder box = BOX_FOLDER_INIT;

    (void)state;
    fixture_store(&f);
    const struct box_caller owner = { f.store, NULL, NULL };

    make_box(&owner, "old", 3601 * NS_PER_S);
    make_box(&owner, "kept", 0);
    assert_ok(folder_open(&owner, FOLDER_BOX, "kept", &box, &err));
    AUTO(fd_drop) int lock_fd = folder_lock(&box);

    json_set_int(box.facts, "used_ns", 1);
    assert_ok(folder_write_facts(&box, &err));
    assert_int_equal(count_boxes(&owner), 1);
    fd_drop(&lock_fd);
    assert_int_equal(count_boxes(&owner), 0);
}

static void put_file(int dir_fd, const char *name, struct span bytes)
{
    AUTO(fd_drop) int fd = io_open_beneath(dir_fd, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);

    assert_int_equal(io_write_all(fd, bytes.data, bytes.len), 0);
}

static void saved_files_are_checked_and_tidied_when_opened(void **state)
{
    static const char *const damaged[] = { "1", "1 relative", "1 /a/../b", "7 /missing" };
    static const char index[] = "1 /workspace/f\0"
                                "0 /workspace/gone";
    AUTO(fixture_free) struct fixture f = { 0 };
    struct layer *layer = NULL;

    (void)state;
    fixture_store(&f);
    AUTO(mem_drop) char *path = store_file(f.store, "files");

    assert_int_equal(mkdir(path, 0700), 0);
    AUTO(fd_drop) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    put_file(fd, "1", span_of("saved"));
    put_file(fd, "2", span_of("left by a killed keeper"));
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        put_file(fd, "index", span_from(damaged[i], strlen(damaged[i]) + 1));
        assert_int_equal(layer_open(dup(fd), &layer, NULL), -EIO);
    }
    assert_int_equal(faccessat(fd, "2", F_OK, 0), 0);
    put_file(fd, "index", span_from(index, sizeof(index)));
    assert_ok(layer_open(dup(fd), &layer, &err));
    assert_int_equal(layer_bytes(layer), strlen("saved"));
    assert_int_equal(faccessat(fd, "2", F_OK, 0), -1);
    layer_free(layer);
}

static void a_total_is_charged_once_also_in_an_older_state(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(broker_db_drop) struct broker_db *db = NULL;
    struct tenant t = { .name = "acme", .cpu_period_ns = 3600 * NS_PER_S };

    (void)state;
    fixture_begin(&f, "box background b");
    fixture_seal(&f, 0);
    assert_ok(broker_db_open(f.store, &db, &err));
    assert_ok(tenant_put(db, &t, &err));
    assert_ok(db_exec(db->sqlite, "DROP TABLE box_charges; PRAGMA user_version = 1", &err));
    broker_db_free(TAKE(db));
    assert_ok(broker_db_open(f.store, &db, &err));
    assert_ok(box_charge_files(db, "acme", 5000, &err));
    assert_ok(box_charge_files(db, "acme", 3000, &err));
    assert_ok(box_charge_tape(db, "acme", f.id, 100, &err));
    assert_ok(box_charge_tape(db, "acme", f.id, 250, &err));
    assert_ok(box_charge_tape(db, "acme", f.id, 0, &err));
    assert_ok(tenant_get(db, "acme", &t, &err));
    assert_int_equal(t.period_cpu_ms, 250);
    assert_int_equal(t.storage_bytes, 3000 + broker_tape_bytes(f.store, f.id));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_parcel_writes_only_below_its_path),
        cmocka_unit_test(no_name_leads_to_the_box_of_another_scope),
        cmocka_unit_test(an_unused_box_goes_unless_its_keeper_holds_it),
        cmocka_unit_test(saved_files_are_checked_and_tidied_when_opened),
        cmocka_unit_test(a_total_is_charged_once_also_in_an_older_state),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
