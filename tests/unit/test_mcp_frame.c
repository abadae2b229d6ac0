/* The framing of MCP messages, set against the JSON parser. */
#include "tests/support/unit.h"

#include "broker/mcp/frame.h"
#include "store/json.h"

static json_t *random_text(uint64_t *seed)
{
    static const char *const pieces[] = { "\"", "\\", "[", "}", ",", "\"id\":", " ", "é", "\n" };
    AUTO(buf_free) struct buf text = { 0 };

    for (int left = (int)(next_random(seed) % 6); left > 0; left--)
        buf_add_text(&text, pieces[next_random(seed) % 9]);
    return json_string(buf_text(&text));
}

/* Exactly `depth` levels, with an "id" that is not the message's in each object. */
static json_t *random_nest(uint64_t *seed, int depth)
{
    if (depth == 0)
        return random_text(seed);
    return next_random(seed) % 2
               ? json_pack("[oo]", random_text(seed), random_nest(seed, depth - 1))
               : json_pack("{si so}", "id", -1, "a", random_nest(seed, depth - 1));
}

static void feed_in_pieces(struct mcp_frame *f, struct span rest, uint64_t *seed)
{
    struct span piece;

    while (rest.len) {
        if (!span_take(&rest, 1 + next_random(seed) % 40, &piece))
            span_take(&rest, rest.len, &piece);
        assert_int_equal(mcp_frame_feed(f, &piece), rest.len == 0);
    }
}

static void depth_and_id_are_found_however_the_bytes_arrive(void **state)
{
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 500; round++) {
        int depth = FRAME_MAX_DEPTH - 3 + (int)(next_random(&seed) % 6);
        AUTO(json_drop) json_t *id = round % 3 ? random_text(&seed) : json_integer(round);
        AUTO(json_drop)
        json_t *message = json_pack("{so sO so}", "idea", random_text(&seed), "id", id, "params",
                                    random_nest(&seed, depth - 1));
        AUTO(buf_free) struct buf line = { 0 };
        AUTO(mcp_frame_reset) struct mcp_frame f = { 0 };
        AUTO(mem_drop) char *text = json_dumps(message, round % 2 ? JSON_COMPACT : 0);

        buf_printf(&line, "%s\n", text);
        feed_in_pieces(&f, buf_span(&line), &seed);
        AUTO(json_drop) json_t *found = mcp_frame_id(&f);

        assert_true(json_equal(found, id));
        assert_int_equal(f.fault != NULL, depth > FRAME_MAX_DEPTH);
        assert_string_equal(buf_text(&f.line), f.fault ? "" : text);
    }
}

static void a_line_past_the_limit_is_not_held(void **state)
{
    static char letters[1 << 20];
    AUTO(mcp_frame_reset) struct mcp_frame f = { 0 };
    struct span rest = span_of("\nnext");

    (void)state;
    memset(letters, 'x', sizeof(letters));
    for (size_t fed = 0; fed <= FRAME_MAX_BYTES; fed += sizeof(letters)) {
        assert_null(f.fault);
        assert_false(mcp_frame_feed(&f, &(struct span){ letters, sizeof(letters) }));
    }
    assert_true(mcp_frame_feed(&f, &rest));
    assert_non_null(f.fault);
    assert_int_equal(f.line.cap, 0);
    assert_true(span_is(rest, "next"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(depth_and_id_are_found_however_the_bytes_arrive),
        cmocka_unit_test(a_line_past_the_limit_is_not_held),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
