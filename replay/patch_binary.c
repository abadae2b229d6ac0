/* Streams content into git's binary patch format. */
#include "replay/patch_binary.h"

#define ZLIB_CONST
#include <inttypes.h>
#include <openssl/evp.h>
#include <zlib.h>

#include "base/mem.h"

enum {
    LINE_BYTES = 52
};

DEFINE_DROP(digest_drop, EVP_MD_CTX *, EVP_MD_CTX_free)

static int feed_digest(void *digest, const void *data, size_t len)
{
    return EVP_DigestUpdate(digest, data, len) ? 0 : -EIO;
}

int patch_blob_name(struct tape *t, const struct content_ref *ref, char name[BLOB_NAME_SIZE],
                    struct error *err)
{
    AUTO(digest_drop) EVP_MD_CTX *digest = EVP_MD_CTX_new();
    unsigned char sum[EVP_MAX_MD_SIZE] = { 0 };
    char header[32];

    if (ref) {
        int len = snprintf(header, sizeof(header), "blob %" PRIu64, ref->size);

        if (!digest || !EVP_DigestInit_ex(digest, EVP_sha1(), NULL))
            return error_fail(err, EIO, "OpenSSL offers no SHA-1, which a binary patch needs");
        feed_digest(digest, header, (size_t)len + 1);
        int rc = contents_stream(t, ref, feed_digest, digest, err);

        if (rc < 0)
            return rc;
        EVP_DigestFinal_ex(digest, sum, NULL);
    }
    hex_encode(sum, BLOB_NAME_SIZE / 2, name);
    return 0;
}

struct encoder {
    const struct patch_options *options;
    z_stream zip;
    uint8_t bytes[LINE_BYTES];
};

static int flush_line(struct encoder *e)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                 "abcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
    size_t count = LINE_BYTES - e->zip.avail_out, len = 1;
    char line[1 + LINE_BYTES / 4 * 5];

    line[0] = (char)(count <= 26 ? 'A' + count - 1 : 'a' + count - 27);
    for (size_t at = 0; at < count; at += 4, len += 5) {
        uint32_t group = 0;

        for (size_t i = at; i < at + 4; i++)
            group = group << 8 | (i < count ? e->bytes[i] : 0);
        for (size_t i = 5; i-- > 0; group /= 85)
            line[len + i] = digits[group % 85];
    }
    e->zip.next_out = e->bytes;
    e->zip.avail_out = LINE_BYTES;
    return count ? e->options->write(e->options->context, PATCH_DATA, span_from(line, len)) : 0;
}

static int squeeze(struct encoder *e, int flush)
{
    for (;;) {
        bool ended = deflate(&e->zip, flush) == Z_STREAM_END;

        if (!ended && e->zip.avail_out)
            return 0;
        int rc = flush_line(e);

        if (rc || ended)
            return rc;
    }
}

static int feed_encoder(void *encoder, const void *data, size_t len)
{
    struct encoder *e = encoder;

    e->zip.next_in = data;
    e->zip.avail_in = (uInt)len;
    return squeeze(e, Z_NO_FLUSH);
}

int patch_literal(struct tape *t, const struct content_ref *ref,
                  const struct patch_options *options, struct error *err)
{
    struct encoder e = { .options = options,
                         .zip = { .next_out = e.bytes, .avail_out = LINE_BYTES } };
    char header[32];

    if (deflateInit(&e.zip, Z_BEST_SPEED) != Z_OK)
        return error_set(err, ENOMEM, "start zlib");
    snprintf(header, sizeof(header), "literal %" PRIu64, ref ? ref->size : 0);
    int rc = options->write(options->context, PATCH_DATA, span_of(header));

    if (rc == 0 && ref)
        rc = contents_stream(t, ref, feed_encoder, &e, err);
    if (rc == 0)
        rc = squeeze(&e, Z_FINISH);
    deflateEnd(&e.zip);
    return rc ? rc : options->write(options->context, PATCH_DATA, span_of(""));
}
