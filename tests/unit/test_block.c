/* Blocks of events decode to what was coded, and malformed ones are refused. */
#include <stdio.h>

#include "base/mem.h"
#include "store/block.h"
#include "store/describe.h"
#include "store/json.h"
#include "tests/support/unit.h"

enum {
    POOL_BYTES = 600
};

static char pool[POOL_BYTES];

/* Any kind and any fields, unknown ones too, with values that often repeat. */
static struct event random_event(uint64_t *seed, int64_t time_ns)
{
    struct event e = {
        .time_ns = time_ns,
        .kind = next_random(seed) % 80,
        .result = next_random(seed) % 8 ? 0 : ENOENT,
        .process = next_random(seed) % 9 ? next_random(seed) % 4 : UINT32_MAX,
        .pid = (uint32_t)next_random(seed) >> next_random(seed) % 32,
    };

    for (uint64_t left = next_random(seed) % (EVENT_MAX_FIELDS + 1); left > 0; left--) {
        unsigned field = left == 1 ? FIELD_PATH : 1 + next_random(seed) % (left == 2 ? 255 : 70);
        enum field_type type = event_field_type(field) ?: field % 2 ? TYPE_INT : TYPE_TEXT;
        size_t len = type == TYPE_HASH ? HASH_BYTES : next_random(seed) % 6 * 8;

        if (type == TYPE_INT || type == TYPE_BOOL)
            event_set_int(&e, field, (int64_t)next_random(seed) >> next_random(seed) % 64);
        else
            event_set_bytes(&e, field, span_from(pool + next_random(seed) % 50 * 11, len));
    }
    return e;
}

static void code_random_block(uint64_t seed, size_t count, struct block *b, struct buf *coded,
                              struct block_info *info)
{
    for (size_t i = 0; i < count; i++) {
        struct event e = random_event(&seed, (int64_t)(i * i));

        assert_int_equal(block_add(b, &e), i + 1 == BLOCK_MAX_EVENTS);
    }
    buf_clear(coded);
    block_encode(b, coded, info);
    info->first_seq = 7;
}

static void assert_same_event(const struct event *got, const struct event *put)
{
    assert_int_equal(got->time_ns, 1000 + put->time_ns);
    assert_int_equal(got->kind, put->kind);
    assert_int_equal(got->result, put->result);
    assert_int_equal(got->process, put->process);
    assert_int_equal(got->pid, put->pid);
    assert_int_equal(got->count, put->count);
    for (unsigned i = 0; i < put->count; i++) {
        assert_true(event_has(got, put->values[i].field));
        assert_int_equal(event_int(got, put->values[i].field), put->values[i].number);
        assert_true(span_equal(event_bytes(got, put->values[i].field), put->values[i].bytes));
    }
}

static void random_events_come_back(void **state)
{
    static const size_t counts[] = { 1, 2, 50, BLOCK_MAX_EVENTS, 300, 1 };
    AUTO(block_drop) struct block *encoder = block_new();
    AUTO(block_drop) struct block *decoder = block_new();
    AUTO(buf_free) struct buf coded = { 0 };
    struct block_info info;

    (void)state;
    for (size_t round = 0; round < COUNT_OF(counts); round++) {
        uint64_t seed = round + 1;

        code_random_block(seed, counts[round], encoder, &coded, &info);
        assert_true(block_decode(decoder, buf_span(&coded), &info));
        assert_int_equal(block_count(decoder), counts[round]);
        for (size_t i = 0; i < counts[round]; i++) {
            struct event put = random_event(&seed, (int64_t)(i * i)), got;

            block_get(decoder, i, 1000, &got);
            assert_int_equal(got.seq, 7 + i);
            assert_same_event(&got, &put);
        }
    }
}

#define BLOCK(text) \
    { \
        text, sizeof(text) - 1 \
    }
/* One event at time 0, of no process, whose shapes stream has `len` bytes. */
#define STREAMS(count, len) count "\x00" len "\x01\x01\x02\x01\x03\x01"

static void malformed_blocks_are_refused(void **state)
{
    static const struct {
        const char *name;
        struct span coded;
        bool good;
    } cases[] = {
        { "an event with no fields",
          BLOCK(STREAMS("\x04", "\x04") "\0\x0d\0\0"
                                        "\0\0\0"),
          true },
        { "an empty path",
          BLOCK(STREAMS("\x05", "\x06") "\x09\x03"
                                        "\0\x0d\0\x01\x01\x03"
                                        "\0\0\0"
                                        "\0\0\0"),
          true },
        { "nothing", BLOCK(""), false },
        { "a byte left over",
          BLOCK(STREAMS("\x04", "\x04") "\0\x0d\0\0"
                                        "\0\0\0"
                                        "x"),
          false },
        { "a byte left in a stream",
          BLOCK(STREAMS("\x04", "\x05") "\0\x0d\0\0\0"
                                        "\0\0\0"),
          false },
        { "a shape that is not defined",
          BLOCK(STREAMS("\x04", "\x01") "\x01"
                                        "\0\0\0"),
          false },
        { "another kind than the row's",
          BLOCK(STREAMS("\x04", "\x04") "\0\x0c\0\0"
                                        "\0\0\0"),
          false },
        { "another time than the row's",
          BLOCK(STREAMS("\x04", "\x04") "\0\x0d\0\0"
                                        "\x01\0\0"),
          false },
        { "a negative process",
          BLOCK(STREAMS("\x04", "\x04") "\0\x0d\0\0"
                                        "\0\x01\x02"),
          false },
        { "a path that is a number",
          BLOCK(STREAMS("\x05", "\x06") "\x09\x01"
                                        "\0\x0d\0\x01\x01\x01"
                                        "\0\0\0"
                                        "\0"),
          false },
        { "a string that is not defined",
          BLOCK(STREAMS("\x05", "\x06") "\x09\x01"
                                        "\0\x0d\0\x01\x01\x03"
                                        "\0\0\0"
                                        "\x01"),
          false },
        { "a prefix of nothing",
          BLOCK(STREAMS("\x05", "\x06") "\x09\x03"
                                        "\0\x0d\0\x01\x01\x03"
                                        "\0\0\0"
                                        "\0\x01\0"),
          false },
        { "text that is not there",
          BLOCK(STREAMS("\x05", "\x06") "\x09\x03"
                                        "\0\x0d\0\x01\x01\x03"
                                        "\0\0\0"
                                        "\0\0\x01"),
          false },
    };
    const struct block_info info = { .first_seq = 1,
                                     .count = 1,
                                     .kinds = EVENT_BIT(EV_FILE_DELETE) };
    AUTO(block_drop) struct block *b = block_new();

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (block_decode(b, cases[i].coded, &info) != cases[i].good)
            fail_msg("%s", cases[i].name);
}

/* Whatever still decodes must be safe to show. */
static void damaged_blocks_are_refused_or_harmless(void **state)
{
    AUTO(block_drop) struct block *b = block_new();
    AUTO(buf_free) struct buf coded = { 0 };
    AUTO(buf_free) struct buf text = { 0 };
    struct block_info info;
    uint64_t seed = 99;
    int refused = 0, rounds = 1500;

    (void)state;
    code_random_block(5, 8, b, &coded, &info);
    for (int round = 0; round < rounds; round++) {
        size_t len = round % 10 ? coded.len : next_random(&seed) % coded.len;
        AUTO(mem_drop) char *copy = mem_dup(coded.data, len);
        struct event e;

        copy[next_random(&seed) % (len + 1)] ^= (char)(1 << next_random(&seed) % 8);
        refused += !block_decode(b, span_from(copy, len), &info);
        for (size_t i = 0; i < block_count(b); i++) {
            block_get(b, i, 0, &e);
            AUTO(json_drop) json_t *object = event_json(&e);

            assert_non_null(object);
            buf_clear(&text);
            describe_event(&text, &e, "/work");
            assert_null(strpbrk(text.data, "\033\n\r\a"));
        }
    }
    assert_in_range(refused, rounds / 4, rounds - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_events_come_back),
        cmocka_unit_test(malformed_blocks_are_refused),
        cmocka_unit_test(damaged_blocks_are_refused_or_harmless),
    };
    uint64_t seed = 3;

    for (size_t i = 0; i < POOL_BYTES; i++)
        pool[i] = i % 11 < 5 ? '/' : (char)next_random(&seed);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
