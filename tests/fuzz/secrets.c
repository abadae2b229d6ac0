/* What takes secrets out of bytes that a job or a server chose: redaction, scrubbing and masking.
 */
#include "recorder/replace.h"
#include "runner/gateway/scrub.h"
#include "store/mask.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "real/value-0123456789"
#define PLACEHOLDER "REDACTED_KEY_xxxxxxxx"

static struct replacer *replacer;

static void open_replacer(void)
{
    replacer = replacer_new();
    replacer_add_encoded(replacer, span_of(SECRET), PLACEHOLDER);
    replacer_compile(replacer);
}

static void append(void *out, const char *data, size_t len, bool replaced)
{
    (void)replaced;
    buf_add(out, data, len);
}

static struct span take(struct span *rest, bool in_pieces)
{
    struct span all = *rest;

    if (in_pieces)
        return fuzz_piece(rest);
    rest->len = 0;
    return all;
}

static void redact(struct span rest, bool in_pieces, struct buf *out)
{
    struct replace_stream s = {
        .replacer = replacer, .joins_lines = true, .output = append, .context = out
    };

    while (rest.len) {
        struct span piece = take(&rest, in_pieces);

        replace_write(&s, piece.data, piece.len);
    }
    replace_end(&s);
}

static bool run_redact(struct span input)
{
    AUTO(buf_free) struct buf whole = { 0 };
    AUTO(buf_free) struct buf pieces = { 0 };

    redact(input, false, &whole);
    redact(input, true, &pieces);
    REQUIRE(whole.len == input.len && span_equal(buf_span(&whole), buf_span(&pieces)));
    REQUIRE(!fuzz_contains(buf_span(&whole), SECRET));
    return !span_equal(input, buf_span(&whole));
}

static void prepare_redact(void)
{
    open_replacer();
    SEED("a=" SECRET SECRET "\n");
    SEED("real/val\r\nue-0123456789 real%2Fvalue-0123456789 real/value-012");
    SEED("cmVhbC92YWx1\nZS0wMTIzNDU2Nzg5");
}

FUZZ_TARGET(redact, 3000);

static bool scrub(enum scrub_format format, struct span rest, bool in_pieces, struct buf *out)
{
    struct scrubber *s = scrubber_new(replacer, format, append, out);
    bool sound = true;

    while (sound && rest.len)
        sound = scrubber_write(s, take(&rest, in_pieces));
    sound = sound && scrubber_end(s);
    scrubber_free(s);
    return sound;
}

/* The first byte chooses the format. */
static bool run_scrub(struct span input)
{
    AUTO(buf_free) struct buf whole = { 0 };
    AUTO(buf_free) struct buf pieces = { 0 };
    unsigned char first = 0;

    span_read(&input, &first, 1);
    enum scrub_format format = first % (SCRUB_FRAMES + 1);
    bool sound = scrub(format, input, false, &whole);

    if (!scrub(format, input, true, &pieces) || !sound)
        return false;
    REQUIRE(span_equal(buf_span(&whole), buf_span(&pieces)));
    REQUIRE(format == SCRUB_DEFLATED || whole.len <= input.len);
    /* A frame's header may happen to complete what its payload does not. */
    REQUIRE(format == SCRUB_FRAMES || !fuzz_contains(buf_span(&whole), SECRET));
    return !fuzz_contains(buf_span(&whole), "real");
}

static void prepare_scrub(void)
{
    open_replacer();
    SEED("\0before " SECRET " after");
    SEED("\1x\1\1\25\0\352\377" SECRET "\115\305\6\53");
    SEED("\2\1\5real/\211\2hi\200\176\0\20value-0123456789\201\202maskhi"
         "\202\177\0\0\0\0\0\0\0\1x");
}

FUZZ_TARGET(scrub, 3000);

static bool run_mask(struct span input)
{
    AUTO(mem_drop) char *exact = mem_resize(NULL, MAX(input.len, 1), 1);
    AUTO(buf_free) struct buf pieces = { 0 };
    struct mask_stream stream = { 0 };

    span_read(&(struct span){ input.data, input.len }, exact, input.len);
    bool changed = mask_bytes(exact, input.len);

    REQUIRE(changed == !span_equal(input, span_from(exact, input.len)));
    for (size_t i = 0; i < input.len; i++)
        REQUIRE(exact[i] == input.data[i] || exact[i] == '*');
    for (struct span rest = input; rest.len;)
        mask_stream_write(&stream, fuzz_piece(&rest), &pieces);
    mask_stream_end(&stream, &pieces);
    REQUIRE(span_equal(buf_span(&pieces), span_from(exact, input.len)));
    return changed;
}

static void prepare_mask(void)
{
    SEED("\33[1mAKIA"
         "AAAAAAAAAAAAAAAA eyJa.eyJb.c %3Dsk_test_"
         "aaaaaaaaaaaaaaaa\n");
    SEED("Authorization: Bearer abc\n{\"cookie\": \"a=b\"} https://user:word@host/\n");
    SEED("DB_PASSWORD='abcdefghi' f(token=abcdefghi(1))\0--api-key\0abcdefghi\0");
    SEED("-----BEGIN TEST PRIVATE KEY-----\nProc-Type: 4\n+AAAA\\nBBBB\n"
         "-----END TEST PRIVATE KEY-----\n");
}

FUZZ_TARGET(mask, 3000);
