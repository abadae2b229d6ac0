/* The parts of a tape: pages, blocks, the two JSON records, the seal, and the names of runs. */
#include "broker/reference.h"
#include "store/block.h"
#include "store/block_model.h"
#include "store/describe.h"
#include "store/json.h"
#include "store/packed.h"
#include "store/pages.h"
#include "store/seal.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/fixture.h"

#define RUN_ID "7kq2m9x4c1vtb8rn"

static struct block *first, *second;

/* Each part of the input is the beginning of a page. */
static int spread_over_pages(struct span input)
{
    AUTO(buf_free) struct buf file = { 0 };

    while (input.len) {
        char page[PAGES_PAGE_BYTES] = { 0 };
        struct span part = fuzz_part(&input);

        span_read(&part, page, MIN(part.len, sizeof(page)));
        buf_add(&file, page, sizeof(page));
    }
    return fuzz_memfd(buf_span(&file));
}

static bool run_pages(struct span input)
{
    AUTO(fd_drop) int fd = spread_over_pages(input);
    AUTO(mem_drop) char *path = mem_printf("/proc/self/fd/%d", fd);
    AUTO(pages_close) struct pages pages = { .fd = -1 };
    struct pages_row row;
    bool any_whole = false;
    int rc = pages_open(&pages, path);

    while (rc >= 0 && (rc = pages_next(&pages, &row)) > 0) {
        size_t columns = strlen(row.types), bytes = 0;

        for (size_t i = 0; i < columns; i++)
            bytes += row.bytes[i].len;
        REQUIRE(row.whole <= columns && bytes < pages.payload.len);
        any_whole |= columns && row.whole == columns;
    }
    REQUIRE(rc == 0);
    return any_whole;
}

static void prepare_pages(void)
{
#define ONE_CELL "\x0d\0\0\0\x01\0\0\0\0\x0a"
    /* A blob of 4,997 bytes: 905 in the leaf, then the number of the page that has the rest. */
    char spilled[1024] = ONE_CELL "\xa7\x08\x01\x03\xce\x16";
    static const char link[] = "\0\0\0\x02" FUZZ_BREAK "\0\0\0\0rest";
    size_t at = sizeof(ONE_CELL) - 1 + 6 + 905;

    SEED(ONE_CELL "\x06\x01\x03\x01\x11\x05hi");
    memcpy(spilled + at, link, sizeof(link));
    fuzz_seed(span_from(spilled, at + sizeof(link)));
}

FUZZ_TARGET(pages, 2000);

static bool same_event(const struct event *a, const struct event *b)
{
    bool same = a->time_ns == b->time_ns && a->kind == b->kind && a->result == b->result &&
                a->process == b->process && a->pid == b->pid && a->count == b->count;

    for (unsigned i = 0; same && i < a->count; i++)
        same = a->values[i].field == b->values[i].field &&
               a->values[i].number == b->values[i].number &&
               span_equal(a->values[i].bytes, b->values[i].bytes);
    return same;
}

/* A later version may add fields, which this one reads but does not write. */
static bool has_known_fields(const struct event *e)
{
    for (unsigned i = 0; i < e->count; i++)
        if (event_field_type(e->values[i].field) == TYPE_NONE)
            return false;
    return true;
}

static void check_shown(const struct event *e)
{
    AUTO(buf_free) struct buf text = { 0 };

    describe_event(&text, e, "/work");
    REQUIRE(fuzz_is_safe(buf_span(&text), ""));
    buf_clear(&text);
    event_write_json(&text, e);
    REQUIRE(fuzz_is_safe(buf_span(&text), "") && fuzz_is_json(buf_span(&text)));
}

static void check_round_trip(void)
{
    AUTO(buf_free) struct buf coded = { 0 };
    AUTO(buf_free) struct buf scratch = { 0 };
    AUTO(buf_free) struct buf expanded = { 0 };
    struct block_info info = { 0 };
    struct event e, again;
    struct span back;

    block_reset(second);
    for (size_t i = 0; i < block_count(first); i++) {
        block_get(first, i, 0, &e);
        check_shown(&e);
        if (!has_known_fields(&e))
            return;
        block_add(second, &e);
    }
    block_encode(second, &coded, &info);
    REQUIRE(packed_expand(packed_from(buf_span(&coded), &scratch), info.size, &expanded, &back));
    REQUIRE(block_decode(second, back, &info));
    for (size_t i = 0; i < block_count(first); i++) {
        block_get(first, i, 0, &e);
        block_get(second, i, 0, &again);
        REQUIRE(same_event(&e, &again));
    }
}

/* The input is a block_info, and the block. With a `size` of 0 it is taken as not compressed. */
static bool run_block(struct span input)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    struct block_info info;

    if (!span_read(&input, &info, sizeof(info)) || info.size > BLOCK_MAX_BYTES ||
        (info.size && !packed_expand(input, info.size, &scratch, &input)))
        return false;
    if (!block_decode(first, input, &info))
        return false;
    REQUIRE(block_count(first) == info.count);
    check_round_trip();
    return true;
}

static void seed_block(unsigned count, bool compressed)
{
    static const int64_t numbers[] = { 3, -1 };
    struct content_ref ref = { .size = 5, .kept = KEEP_TAPE };
    AUTO(buf_free) struct buf coded = { 0 };
    AUTO(buf_free) struct buf scratch = { 0 };
    AUTO(buf_free) struct buf input = { 0 };
    struct block_info info = { 0 };

    block_reset(second);
    for (unsigned i = 0; i < count; i++) {
        struct event e = { .kind = i % 2 ? EV_FILE_WRITE : EV_PROCESS_EXEC,
                           .time_ns = 100 * i,
                           .process = 1 + i / 3,
                           .pid = 2 + i / 3 };

        event_set_text(&e, FIELD_PATH, i % 3 ? "/work/out.txt" : "/work/other");
        event_set_content(&e, &ref);
        if (i % 2)
            event_set_bytes(&e, FIELD_WRITERS, span_from(numbers, sizeof(numbers)));
        else
            event_set_bytes(&e, FIELD_ARGV, span_from("sh\0-c", 6));
        block_add(second, &e);
    }
    block_encode(second, &coded, &info);
    info.size *= compressed;
    buf_add(&input, &info, sizeof(info));
    buf_add_span(&input, compressed ? packed_from(buf_span(&coded), &scratch) : buf_span(&coded));
    fuzz_seed(buf_span(&input));
}

static void prepare_block(void)
{
    first = block_new();
    second = block_new();
    seed_block(1, false);
    seed_block(6, false);
    seed_block(30, true);
}

FUZZ_TARGET(block, 4000);

static json_t *rewrite_record(const json_t *object)
{
    AUTO(run_start_free) struct run_start start = { 0 };
    AUTO(run_end_free) struct run_end end = { 0 };

    if (run_start_from_json(object, &start))
        return run_start_to_json(&start);
    return run_end_from_json(object, &end) ? run_end_to_json(&end) : NULL;
}

static bool run_run_record(struct span input)
{
    AUTO(json_drop) json_t *object = json_loadb(input.data, input.len, JSON_ALLOW_NUL, NULL);
    AUTO(json_drop) json_t *once = rewrite_record(object);
    AUTO(json_drop) json_t *twice = rewrite_record(once);
    AUTO(buf_free) struct buf text = { 0 };

    if (!once)
        return false;
    REQUIRE(json_equal(once, twice));
    json_write(&text, once, true);
    REQUIRE(fuzz_is_safe(buf_span(&text), "\n") && fuzz_is_json(buf_span(&text)));
    return true;
}

static void prepare_run_record(void)
{
    SEED("{\"id\":\"" RUN_ID "\",\"started_ns\":17,\"principal\":\"a\",\"workspace\":\"/w\","
         "\"workspace_b64\":\"L/8=\",\"argv\":[\"sh\",\"x\"],\"argv_b64\":[\"c2g=\",\"/w==\"],"
         "\"environment\":[\"A=b\"],\"terminal\":true,\"labels\":{\"k\":\"v\"},"
         "\"details\":{\"uid\":1.5}}");
    SEED("{\"status\":\"signaled\",\"exit_code\":null,\"signal\":9,\"duration_ns\":5,\"cpu_us\":1,"
         "\"peak_memory_bytes\":4096,\"replayable\":true,\"details\":{\"limits_hit\":[\"disk\"]}}");
}

FUZZ_TARGET(run_record, 2000);

static bool run_seal(struct span input)
{
    AUTO(buf_free) struct buf again = { 0 };
    char citation[CITATION_SIZE], id[RUN_ID_LEN + 1];
    struct seal seal;

    if (!seal_read(input, &seal))
        return false;
    seal_write(&seal, &again);
    REQUIRE(span_equal(input, buf_span(&again)));
    citation_make(seal.id, &seal.chain, citation);
    REQUIRE(reference_id(span_of(citation), id, NULL) == 0 && strcmp(id, seal.id) == 0);
    return true;
}

static void prepare_seal(void)
{
    AUTO(buf_free) struct buf text = { 0 };

    seal_write(&(struct seal){ .id = RUN_ID, .events = 120 }, &text);
    fuzz_seed(buf_span(&text));
}

FUZZ_TARGET(seal, 2000);

static struct fixture cited = { .own_home = true, .start.id = RUN_ID };

/* DIGEST stands for that of the store's one run, which differs each time. */
static bool run_citation(struct span input)
{
    AUTO(buf_free) struct buf name = { 0 };
    AUTO(tape_drop) struct tape *typed = NULL;
    AUTO(tape_drop) struct tape *remote = NULL;
    struct error err = { 0 };

    fuzz_substitute(&name, input, "DIGEST", strrchr(cited.citation, ':') + 1);
    const char *text = buf_text(&name);

    if (reference_open(cited.store, text, &remote, &err) == 0)
        REQUIRE(strcmp(text, RUN_ID) == 0 || strcasecmp(text, cited.citation) == 0);
    /* A path would be opened wherever it leads. */
    if (strchr(text, '/') || tape_open(cited.store, text, &typed, &err) < 0)
        return false;
    REQUIRE(strcmp(tape_citation(typed), cited.citation) == 0);
    return true;
}

static void prepare_citation(void)
{
    fixture_begin(&cited, "true");
    fixture_seal(&cited, 0);
    SEED("sandtape:" RUN_ID ":DIGEST");
    SEED("(`Sandtape:7KQ2M9X4CIVTB8RN: DIGEST`).");
    SEED(RUN_ID);
    SEED("7kq2");
    SEED("last");
}

FUZZ_TARGET(citation, 500);
