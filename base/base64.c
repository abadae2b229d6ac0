/* Base64 through OpenSSL's block coder, which needs no providers. */
#include "base/base64.h"

#include <limits.h>
#include <openssl/evp.h>

#include "base/mem.h"

void base64_encode(struct buf *out, struct span bytes)
{
    buf_reserve(out, 0);
    for (struct span part; bytes.len && span_take(&bytes, MIN(bytes.len, 3 << 20), &part);) {
        unsigned char *at = (unsigned char *)buf_reserve(out, part.len / 3 * 4 + 4);

        buf_resize(out, out->len + (size_t)EVP_EncodeBlock(at, (const unsigned char *)part.data,
                                                           (int)part.len));
    }
}

bool base64_decode(struct buf *out, struct span text)
{
    size_t padding = span_ends(text, "==") ? 2 : span_ends(text, "=");
    unsigned char *at = (unsigned char *)buf_reserve(out, text.len / 4 * 3);

    if (text.len == 0)
        return true;
    if (text.len % 4 || text.len > INT_MAX || memchr(text.data, '=', text.len - padding))
        return false;
    int len = EVP_DecodeBlock(at, (const unsigned char *)text.data, (int)text.len);
    bool whole = len >= 0 && (size_t)len == text.len / 4 * 3;

    buf_resize(out, out->len + (whole ? (size_t)len - padding : 0));
    return whole;
}
