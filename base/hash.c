/*
 * SHA-256 through OpenSSL's direct interface. EVP would first load its providers, which costs
 * every command milliseconds, and would allocate for each of many small digests.
 */
#include "base/hash.h"

#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

_Static_assert(sizeof(SHA256_CTX) <= sizeof(struct hasher), "hasher holds a SHA256_CTX");

void hasher_start(struct hasher *h)
{
    SHA256_Init((SHA256_CTX *)h);
}

void hasher_add(struct hasher *h, const void *data, size_t len)
{
    SHA256_Update((SHA256_CTX *)h, data, len);
}

struct hash hasher_finish(struct hasher *h)
{
    struct hash out;

    SHA256_Final(out.bytes, (SHA256_CTX *)h);
    return out;
}

struct hash hash_of(const void *data, size_t len)
{
    struct hasher h;

    hasher_start(&h);
    hasher_add(&h, data, len);
    return hasher_finish(&h);
}

char *hex_encode(const void *data, size_t len, char *out)
{
    static const char digits[] = "0123456789abcdef";
    const uint8_t *bytes = data;

    for (size_t i = 0; i < len; i++) {
        out[2 * i] = digits[bytes[i] >> 4];
        out[2 * i + 1] = digits[bytes[i] & 15];
    }
    out[2 * len] = '\0';
    return out;
}

static int digit_value(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    c |= 0x20;
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

bool hex_decode(struct span text, void *out, size_t len)
{
    uint8_t *bytes = out;

    if (text.len != 2 * len)
        return false;
    for (size_t i = 0; i < len; i++) {
        int high = digit_value(text.data[2 * i]);
        int low = digit_value(text.data[2 * i + 1]);

        if (high < 0 || low < 0)
            return false;
        bytes[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}
