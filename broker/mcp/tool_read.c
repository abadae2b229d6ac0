/* Tools that give a file or an output stream, a page at a time. */
#include <inttypes.h>

#include "base/base64.h"
#include "base/escape.h"
#include "base/mem.h"
#include "base/units.h"
#include "broker/mcp/tool.h"
#include "broker/reference.h"
#include "replay/contents.h"
#include "replay/lookup.h"
#include "replay/state.h"
#include "store/mask.h"
#include "store/summary.h"

enum {
    DEFAULT_PAGE_BYTES = 32 * 1024,
    MAX_PAGE_BYTES = 256 * 1024,
    MAX_CHARACTER_BYTES = 4,
    MAX_IMAGE_BYTES = 3 << 20,
    PAGE_FULL = 1,
};

#define PAGE_ARGUMENTS \
    { "offset", TOOL_INTEGER, .max = INT64_MAX, \
      .help = "The byte to start at: 0, or the last page's `next_offset`." }, \
    { \
        "max_bytes", TOOL_INTEGER, .min = MAX_CHARACTER_BYTES, .max = MAX_PAGE_BYTES, \
                                   .help = "The size of the page; by default 32768." \
    }
#define PAGE_OUTPUT "size:integer offset:integer content:string next_offset:integer?"

struct page {
    uint64_t offset, skipped;
    size_t max_bytes;
    struct buf bytes; /* up to a character more than `max_bytes` */
    struct mask_stream mask;
};

static struct page page_asked(const struct tool_call *call)
{
    return (struct page){ .offset = (uint64_t)tool_integer(call, "offset", 0),
                          .max_bytes =
                              (size_t)tool_integer(call, "max_bytes", DEFAULT_PAGE_BYTES) };
}

static void page_free(struct page *p)
{
    buf_free(&p->bytes);
    buf_free(&p->mask.held);
}

static int page_add(void *page, const void *data, size_t len)
{
    struct page *p = page;
    size_t skip = MIN(len, p->offset - p->skipped);
    size_t room = p->max_bytes + MAX_CHARACTER_BYTES - p->bytes.len, take = MIN(len - skip, room);
    char *to = buf_reserve(&p->bytes, take);

    if (data)
        memcpy(to, (const char *)data + skip, take);
    else
        memset(to, 0, take);
    buf_resize(&p->bytes, p->bytes.len + take);
    p->skipped += skip;
    return take == room ? PAGE_FULL : 0;
}

/* A page ends between characters, so that text stays text. */
static size_t page_length(const struct page *p)
{
    size_t len = 0;
    uint32_t code;

    while (len < p->bytes.len) {
        size_t step = utf8_decode(span_from(p->bytes.data + len, p->bytes.len - len), &code) ?: 1;

        if (len + step > p->max_bytes)
            break;
        len += step;
    }
    return len;
}

static void page_describe(const struct page *p, uint64_t size, json_t *result)
{
    size_t len = page_length(p);
    uint64_t next = p->offset + len;

    json_set_int(result, "size", (int64_t)size);
    json_set_int(result, "offset", (int64_t)p->offset);
    json_set_bytes(result, "content", span_from(buf_text(&p->bytes), len));
    json_object_set_new(result, "next_offset",
                        len && next < size ? json_integer((json_int_t)next) : json_null());
}

static int find_file(const struct tool_call *call, struct tape *t, struct lookup *out,
                     struct error *err)
{
    const char *typed = tool_text(call, "path");
    AUTO(mem_drop) char *path = state_absolute(t, typed);
    int64_t at = tool_integer(call, "at", -1);

    if (at >= 0 && (uint64_t)at > tape_event_count(t))
        return error_fail(err, EINVAL, "`at` is past the run's last event, which is %" PRIu64,
                          tape_event_count(t));
    int rc = lookup_at(t, path, at < 0 ? STATE_END : (uint64_t)at, out, err);

    if (rc == -ENOENT) {
        error_format(err, 0, "%s is not on the tape: the job neither read nor changed it", typed);
        error_remedy(err, "search_events with kind \"file\" lists the files that it did. For any "
                          "other, run `cat FILE >/dev/null`, in the same box if there is one, and "
                          "name that run.");
    }
    const char *absence = rc == 0 ? contents_absence(t, &out->content) : NULL;

    return absence ? error_fail(err, ENODATA, "%s: %s", typed, absence) : rc;
}

static const char *image_type(struct span bytes)
{
    struct span riff;

    if (span_starts(bytes, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    if (span_starts(bytes, "\xff\xd8\xff"))
        return "image/jpeg";
    if (span_starts(bytes, "GIF87a") || span_starts(bytes, "GIF89a"))
        return "image/gif";
    if (span_starts(bytes, "RIFF") && span_take(&bytes, 8, &riff) && span_starts(bytes, "WEBP"))
        return "image/webp";
    return NULL;
}

static int attach_image(struct tool_call *call, struct tape *t, const struct content_ref *ref,
                        struct error *err)
{
    AUTO(buf_free) struct buf bytes = { 0 }, text = { 0 };

    if (ref->size > MAX_IMAGE_BYTES)
        return error_fail(err, EFBIG, "the file has %s, and an image may have at most 3 MiB",
                          format_size(ref->size).text);
    int rc = ref->size ? tape_content_read(t, ref, MAX_IMAGE_BYTES + 1, &bytes, err) : 0;
    const char *type = image_type(buf_span(&bytes));

    if (rc < 0)
        return rc;
    if (!type)
        return error_fail(err, EINVAL, "the file is not a PNG, JPEG, GIF or WebP image");
    base64_encode(&text, buf_span(&bytes));
    call->block =
        json_pack("{s:s, s:s, s:s}", "type", "image", "mimeType", type, "data", text.data);
    return 0;
}

static int read_file(struct tool_call *call, struct error *err)
{
    AUTO(tape_drop) struct tape *t = NULL;
    AUTO(lookup_free) struct lookup file = { 0 };
    AUTO(page_free) struct page page = page_asked(call);
    int rc = reference_open(call->store, tool_text(call, "run"), &t, err);

    if (rc < 0 || (rc = find_file(call, t, &file, err)) < 0)
        return rc;
    if (tool_switch(call, "image"))
        rc = attach_image(call, t, &file.content, err);
    else if (page.offset < file.content.size)
        rc = tape_content(t, &file.content, page_add, &page, err);
    if (rc < 0)
        return rc;
    call->result = json_pack("{s:b}", "redacted", file.content.redacted);
    json_set_masked(call->result, "path", span_of(file.path));
    json_set_hash(call->result, "sha256", &file.content.sha256);
    json_set_masked(call->result, "remark", span_of(file.remark));
    page_describe(&page, file.content.size, call->result);
    return 0;
}

const struct tool tool_read_file = {
    .name = "read_file",
    .title = "Read a file from a run",
    .description = "Read a file that a run wrote or read, as it was at the end or at any event. "
                   "A deleted file gives what it last held. Bytes that are not UTF-8 come in "
                   "`content_b64`; with `image`, a screenshot or a chart comes as a picture.",
    .arguments =
        (const struct tool_argument[]){
            TOOL_RUN_ARGUMENT,
            { "path", TOOL_TEXT, .required = true, .max = 16384,
              .help = "Absolute as the job saw it, or relative to its workspace." },
            { "at", TOOL_INTEGER, .max = INT64_MAX,
              .help = "As it was just after the event with this `seq`; 0 is before the run." },
            PAGE_ARGUMENTS,
            { "image", TOOL_SWITCH,
              .help = "Give a PNG, JPEG, GIF or WebP file as an image to look at." },
            { 0 },
        },
    .output = "path:string sha256:string redacted:boolean remark:string? " PAGE_OUTPUT,
    .call = read_file,
};

/* Masking keeps lengths, and starts at the first byte, so that no offset gets around it. */
static int page_add_masked(void *page, const void *data, size_t len)
{
    struct page *p = page;
    AUTO(mem_drop) char *zeros = data ? NULL : mem_alloc(len);
    AUTO(buf_free) struct buf masked = { 0 };

    mask_stream_write(&p->mask, span_from(data ?: zeros, len), &masked);
    return page_add(p, masked.data, masked.len);
}

static int read_output(struct tool_call *call, struct error *err)
{
    AUTO(tape_drop) struct tape *t = NULL;
    AUTO(page_free) struct page page = page_asked(call);
    AUTO(buf_free) struct buf rest = { 0 };
    bool errors = tool_switch(call, "stderr");
    struct summary_counts counts;
    int rc = reference_open(call->store, tool_text(call, "run"), &t, err);

    if (rc < 0 || (rc = summary_counts(t, &counts, err)) < 0)
        return rc;
    rc = tape_output(t, EVENT_BIT(errors ? EV_IO_STDERR : EV_IO_STDOUT), page_add_masked, &page,
                     err);
    if (rc < 0)
        return rc;
    mask_stream_end(&page.mask, &rest);
    page_add(&page, rest.data, rest.len);
    call->result = json_pack("{s:s}", "status", run_status_name(tape_end(t)->status));
    page_describe(&page, errors ? counts.stderr_bytes : counts.stdout_bytes, call->result);
    return 0;
}

const struct tool tool_read_output = {
    .name = "read_output",
    .title = "Read a run's output",
    .description = "Read any part of a run's standard output or error: for when a result says "
                   "`stdout_truncated` or `stderr_truncated`, or the run is still going.",
    .arguments =
        (const struct tool_argument[]){
            TOOL_RUN_ARGUMENT,
            { "stderr", TOOL_SWITCH, .help = "Standard error instead of standard output." },
            PAGE_ARGUMENTS,
            { 0 },
        },
    .output = "status:string " PAGE_OUTPUT,
    .call = read_output,
};
