/*
 * A replacement is as long as what it replaces, so frame headers can be set aside and put back at
 * the same offsets. A WebSocket frame is: flags and opcode; a mask bit and a length, where 126 and
 * 127 announce two and eight more bytes; a mask of four bytes if that bit is set; the payload.
 */
#include "runner/gateway/scrub.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/mem.h"

enum {
    SLICE_BYTES = 16 * 1024,
    GZIP_OR_ZLIB = MAX_WBITS + 32,
    FRAME_FINAL = 0x80,
    FRAME_CONTROL = 0x08,
    FRAME_MASKED = 0x80,
    FRAME_LENGTH = 0x7f,
    MAX_SHORT_LENGTH = 125,
    MASK_BYTES = 4,
    MAX_ASIDE_BYTES = 1 << 20,
};

/* Precedes `len` bytes that go out before the payload byte at `offset`. */
struct aside {
    uint64_t offset, len;
};

struct scrubber {
    enum scrub_format format;
    struct replace_stream replace;
    replace_output_fn *output;
    void *context;

    z_stream zlib;
    bool mid_member;

    struct buf header; /* of the current frame; for a control frame, its payload too */
    bool in_payload, is_control;
    uint64_t payload_left;
    unsigned char mask[MASK_BYTES];
    size_t mask_at;
    struct buf asides;
    uint64_t offset_in, offset_out;
};

/* Passes on scrubbed payload, with each header that falls within it or just after it. */
static void weave(void *scrubber, const char *data, size_t len, bool replaced)
{
    struct scrubber *s = scrubber;
    struct span payload = span_from(data, len), asides = buf_span(&s->asides), part;
    struct aside next;

    for (struct span rest = asides; span_read(&rest, &next, sizeof(next)); asides = rest) {
        if (!span_take(&payload, next.offset - s->offset_out, &part))
            break;
        s->offset_out = next.offset;
        if (part.len)
            s->output(s->context, part.data, part.len, replaced);
        span_take(&rest, next.len, &part);
        s->output(s->context, part.data, part.len, false);
    }
    if (asides.len < s->asides.len) {
        memmove(s->asides.data, asides.data, asides.len);
        buf_resize(&s->asides, asides.len);
    }
    s->offset_out += payload.len;
    if (payload.len)
        s->output(s->context, payload.data, payload.len, replaced);
}

struct scrubber *scrubber_new(const struct replacer *secrets, enum scrub_format format,
                              replace_output_fn *output, void *context)
{
    struct scrubber *s = mem_alloc(sizeof(*s));

    s->format = format;
    s->replace = (struct replace_stream){ .replacer = secrets, .output = weave, .context = s };
    s->output = output;
    s->context = context;
    if (format == SCRUB_DEFLATED && inflateInit2(&s->zlib, GZIP_OR_ZLIB) != Z_OK)
        abort(); /* out of memory */
    return s;
}

void scrubber_free(struct scrubber *s)
{
    if (!s)
        return;
    if (s->format == SCRUB_DEFLATED)
        inflateEnd(&s->zlib);
    replace_abandon(&s->replace);
    buf_free(&s->header);
    buf_free(&s->asides);
    free(s);
}

static void write_plain(struct scrubber *s, const char *data, size_t len)
{
    s->offset_in += len;
    if (s->replace.replacer)
        replace_write(&s->replace, data, len);
    else
        weave(s, data, len, false);
}

/*
 * Not replace_end, which also replaces the mere start of a secret: a job could then have guesses
 * echoed, and learn the secret a byte at a time.
 */
static void release_held(struct scrubber *s)
{
    weave(s, buf_text(&s->replace.held), s->replace.held.len, s->replace.past_replaced > 0);
    replace_abandon(&s->replace);
}

static bool write_deflated(struct scrubber *s, struct span bytes)
{
    unsigned char plain[SLICE_BYTES];

    s->zlib.next_in = (const unsigned char *)bytes.data;
    s->zlib.avail_in = (unsigned)bytes.len;
    do {
        s->zlib.next_out = plain;
        s->zlib.avail_out = sizeof(plain);
        s->mid_member |= s->zlib.avail_in > 0;
        int rc = inflate(&s->zlib, Z_SYNC_FLUSH);

        if (rc != Z_OK && rc != Z_STREAM_END && rc != Z_BUF_ERROR)
            return false;
        write_plain(s, (const char *)plain, sizeof(plain) - s->zlib.avail_out);
        if (rc == Z_STREAM_END) {
            s->mid_member = false;
            inflateReset(&s->zlib);
        }
    } while (s->zlib.avail_in || s->zlib.avail_out == 0);
    return true;
}

static void set_header_aside(struct scrubber *s)
{
    struct aside aside = { s->offset_in, s->header.len };

    buf_add(&s->asides, &aside, sizeof(aside));
    buf_add_span(&s->asides, buf_span(&s->header));
    if (s->asides.len > MAX_ASIDE_BYTES)
        release_held(s);
    else if (s->offset_in == s->offset_out)
        weave(s, "", 0, false);
}

/* False until the header is whole. */
static bool parse_frame_header(struct scrubber *s)
{
    unsigned char *header = (unsigned char *)s->header.data;

    if (s->header.len < 2)
        return false;
    size_t short_length = header[1] & FRAME_LENGTH;
    size_t length_bytes = short_length <= MAX_SHORT_LENGTH ? 0 : short_length == 126 ? 2 : 8;
    size_t mask_bytes = header[1] & FRAME_MASKED ? MASK_BYTES : 0;

    if (s->header.len < 2 + length_bytes + mask_bytes)
        return false;
    s->payload_left = length_bytes ? 0 : short_length;
    for (size_t i = 0; i < length_bytes; i++)
        s->payload_left = s->payload_left << 8 | header[2 + i];
    memset(s->mask, 0, sizeof(s->mask));
    memcpy(s->mask, header + 2 + length_bytes, mask_bytes);
    memset(header + 2 + length_bytes, 0, mask_bytes);
    s->mask_at = 0;
    s->is_control = header[0] & FRAME_CONTROL && length_bytes == 0;
    if (!s->is_control)
        set_header_aside(s);
    return true;
}

static void write_payload(struct scrubber *s, struct span *rest)
{
    char plain[SLICE_BYTES];
    size_t len = MIN(MIN(rest->len, s->payload_left), sizeof(plain));

    for (size_t i = 0; i < len; i++)
        plain[i] = (char)(rest->data[i] ^ s->mask[s->mask_at++ % MASK_BYTES]);
    *rest = span_from(rest->data + len, rest->len - len);
    s->payload_left -= len;
    if (s->is_control)
        buf_add(&s->header, plain, len);
    else
        write_plain(s, plain, len);
}

/* A control frame may come between the fragments of a message, and is no part of it. */
static void end_frame(struct scrubber *s)
{
    if (s->is_control) {
        if (s->replace.replacer)
            replacer_apply(s->replace.replacer, s->header.data + 2, s->header.len - 2);
        set_header_aside(s);
    } else if (s->header.data[0] & FRAME_FINAL) {
        release_held(s);
    }
    buf_clear(&s->header);
    s->in_payload = false;
}

static void write_frames(struct scrubber *s, struct span rest)
{
    struct span byte;

    while (rest.len) {
        if (s->in_payload) {
            write_payload(s, &rest);
        } else if (span_take(&rest, 1, &byte)) {
            buf_add_span(&s->header, byte);
            s->in_payload = parse_frame_header(s);
        }
        if (s->in_payload && s->payload_left == 0)
            end_frame(s);
    }
}

bool scrubber_write(struct scrubber *s, struct span bytes)
{
    if (s->format == SCRUB_DEFLATED)
        return write_deflated(s, bytes);
    if (s->format == SCRUB_FRAMES)
        write_frames(s, bytes);
    else
        write_plain(s, bytes.data, bytes.len);
    return true;
}

bool scrubber_end(struct scrubber *s)
{
    release_held(s);
    return !s->mid_member;
}
