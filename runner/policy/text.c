/* Encodings and line ends of a policy file, which is untrusted. */
#include "runner/policy/text.h"

#include <iconv.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/mem.h"

static bool from_utf16(struct span text, struct buf *out)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    size_t room = 2 * text.len, left = text.len;
    char *from = (char *)text.data, *to = buf_reserve(out, room);

    if ((intptr_t)converter == -1)
        return false;
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    buf_resize(out, (size_t)(to - out->data));
    return left == 0;
}

int policy_text_tidy(struct span text, struct buf *out, struct error *err)
{
    static const char *const swaps[][2] = {
        { "\r\n", "\n" }, { "\r", "\n" }, { "\ufeff", "" }, { "\u00a0", " " }, { "\x1a", "" },
    };
    AUTO(buf_free) struct buf converted = { 0 };
    struct span taken = { 0 };

    if ((span_starts(text, "\xff\xfe") || span_starts(text, "\xfe\xff")) &&
        from_utf16(text, &converted))
        text = buf_span(&converted);
    if (text.len > POLICY_MAX_BYTES)
        return error_fail(err, EFBIG, "a policy is at most 1 MiB");
    if (text.len && memchr(text.data, '\0', text.len))
        return error_fail(err, EINVAL, "this is not a text file in UTF-8");
    while (text.len) {
        size_t i = 0;

        while (i < COUNT_OF(swaps) && !span_starts(text, swaps[i][0]))
            i++;
        span_take(&text, i < COUNT_OF(swaps) ? strlen(swaps[i][0]) : 1, &taken);
        buf_add_span(out, i < COUNT_OF(swaps) ? span_of(swaps[i][1]) : taken);
    }
    return 0;
}
