/* The Merkle tree, signed notes, and a ledger that notices every change. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>

#include "base/io.h"
#include "base/mem.h"
#include "store/ledger/chronicle.h"
#include "tests/support/fixture.h"

static void assert_root(const struct merkle *tree, const char *expected)
{
    struct hash root = merkle_root(tree);
    char hex[HASH_HEX_SIZE];

    assert_string_equal(hex_encode(&root, HASH_BYTES, hex), expected);
}

static void the_published_merkle_vector_matches(void **state)
{
    const struct span leaves[] = { { "", 0 }, { "\x00", 1 }, { "\x10", 1 } };
    struct merkle tree = { 0 };

    (void)state;
    assert_root(&tree, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    for (size_t i = 0; i < COUNT_OF(leaves); i++) {
        struct hash leaf = merkle_leaf(leaves[i]);

        merkle_add(&tree, &leaf);
    }
    assert_root(&tree, "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77");
}

static struct hash root_by_definition(const struct hash *leaves, size_t count)
{
    uint8_t node[1 + 2 * HASH_BYTES] = { 1 };
    size_t split = 1;

    if (count == 1)
        return *leaves;
    while (split * 2 < count)
        split *= 2;
    struct hash halves[] = { root_by_definition(leaves, split),
                             root_by_definition(leaves + split, count - split) };

    memcpy(node + 1, halves, sizeof(halves));
    return hash_of(node, sizeof(node));
}

static void every_size_agrees_with_the_recursive_definition(void **state)
{
    struct hash leaves[130];
    struct merkle tree = { 0 };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(leaves); i++) {
        leaves[i] = merkle_leaf(MAP_KEY(i));
        merkle_add(&tree, &leaves[i]);
        struct hash got = merkle_root(&tree), expected = root_by_definition(leaves, i + 1);

        assert_memory_equal(&got, &expected, HASH_BYTES);
    }
}

static void a_note_opens_only_unchanged_and_with_its_key(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(key_drop) struct key *key = NULL;
    AUTO(buf_free) struct buf note = { 0 };
    AUTO(buf_free) struct buf mailed = { 0 };
    struct checkpoint made = { "example.com/log", 42, hash_of("x", 1) }, read;
    struct public_key stranger = { { 1 } };
    struct error err;

    (void)state;
    fixture_store(&f);
    fixture_check(key_open(f.store, &key, &err), &err);
    fixture_check(note_sign(&note, &made, key, &err), &err);
    assert_int_equal(note_open(buf_span(&note), &stranger, 1, &read, &err), -ENOKEY);

    buf_add_text(&mailed, "\xef\xbb\xbf\r\n");
    for (struct span rest = buf_span(&note), line; span_split(&rest, '\n', &line);)
        buf_printf(&mailed, "  %.*s \r\n", SPAN_ARG(line));
    buf_add_text(&mailed, "\xe2\x80\x94 witness.example AAAAAAAAAAAA");
    assert_int_equal(note_open(buf_span(&mailed), key_public(key), 1, &read, &err), 0);
    assert_memory_equal(&read, &made, sizeof(made));

    for (size_t i = 0; i + 4 < note.len; i++) {
        note.data[i] ^= 1;
        assert_true(note_open(buf_span(&note), key_public(key), 1, &read, &err) < 0);
        note.data[i] ^= 1;
        assert_true(note_open(span_from(note.data, i), key_public(key), 1, &read, &err) < 0);
    }
}

static size_t count_problems(struct store *store)
{
    AUTO(chronicle_free) struct chronicle c = { 0 };
    struct error err;

    fixture_check(chronicle_load(store, &(struct chronicle_options){ .check = true }, &c, &err),
                  &err);
    return c.problems.count;
}

/* Gives a descriptor of the ledger, and its text. */
static int make_ledger(struct fixture *f, struct buf *text)
{
    struct error err;

    fixture_store(f);
    for (int i = 0; i < 2; i++)
        fixture_check(ledger_add(f->store, "approve", "0123456789abcdef", NULL, &err), &err);
    AUTO(mem_drop) char *path = store_file(f->store, "ledger.jsonl");
    int fd = open(path, O_RDWR | O_CLOEXEC);

    assert_true(io_read_all(fd, 1 << 20, text) >= 0);
    assert_int_equal(count_problems(f->store), 0);
    return fd;
}

static void a_change_to_any_byte_of_the_ledger_is_noticed(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(buf_free) struct buf text = { 0 };
    AUTO(fd_drop) int fd = make_ledger(&f, &text);

    (void)state;
    for (size_t i = 0; i < text.len; i++) {
        char flipped = (char)(text.data[i] ^ (1 << i % 7));

        assert_int_equal(pwrite(fd, &flipped, 1, (off_t)i), 1);
        assert_int_not_equal(count_problems(f.store), 0);
        assert_int_equal(pwrite(fd, &text.data[i], 1, (off_t)i), 1);
    }
}

static void a_torn_write_is_no_problem_but_a_lost_line_stays_one(void **state)
{
    AUTO(fixture_free) struct fixture f = { 0 };
    AUTO(buf_free) struct buf text = { 0 };
    AUTO(fd_drop) int fd = make_ledger(&f, &text);
    struct error err;

    (void)state;
    assert_int_equal(write(fd, text.data, 100), 100);
    assert_int_equal(count_problems(f.store), 0);
    fixture_check(ledger_add(f.store, "approve", NULL, NULL, &err), &err);
    assert_int_equal(count_problems(f.store), 0);

    assert_int_equal(ftruncate(fd, (off_t)text.len), 0);
    assert_int_equal(count_problems(f.store), 1);
    for (int i = 0; i < 3; i++)
        fixture_check(ledger_add(f.store, "approve", NULL, NULL, &err), &err);
    assert_int_equal(count_problems(f.store), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_published_merkle_vector_matches),
        cmocka_unit_test(every_size_agrees_with_the_recursive_definition),
        cmocka_unit_test(a_note_opens_only_unchanged_and_with_its_key),
        cmocka_unit_test(a_change_to_any_byte_of_the_ledger_is_noticed),
        cmocka_unit_test(a_torn_write_is_no_problem_but_a_lost_line_stays_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
