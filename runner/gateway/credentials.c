/* A value is as long as its placeholder, so headers change in place. */
#include "runner/gateway/credentials.h"

#include <strings.h>

#include "base/base64.h"
#include "base/cleanup.h"

static bool swap(const struct secret *secret, char *text, size_t len)
{
    size_t secret_len = strlen(secret->placeholder);
    const char *end = text + len;
    bool swapped = false;

    while ((text = memmem(text, (size_t)(end - text), secret->placeholder, secret_len))) {
        text = mempcpy(text, secret->value, secret_len);
        swapped = true;
    }
    return swapped;
}

static bool swap_in_basic(const struct secret *secret, struct http_field *header)
{
    static const char scheme[] = "Basic ";
    AUTO(buf_free) struct buf plain = { 0 };
    struct buf value = { 0 };

    if (strncasecmp(header->value, scheme, strlen(scheme)) != 0)
        return false;
    const char *encoded = header->value + strlen(scheme);

    encoded += strspn(encoded, " ");
    if (!base64_decode(&plain, span_of(encoded)) || plain.len == 0 ||
        !swap(secret, plain.data, plain.len))
        return false;
    buf_add_text(&value, scheme);
    base64_encode(&value, buf_span(&plain));
    free(header->value);
    header->value = buf_take(&value);
    return true;
}

bool credentials_insert(const struct secret *secret, struct http_fields *headers)
{
    bool used = false;

    for (size_t i = 0; i < headers->count; i++) {
        struct http_field *header = &headers->items[i];

        if (strcasecmp(header->name, "Host") != 0)
            used |=
                swap(secret, header->value, strlen(header->value)) || swap_in_basic(secret, header);
    }
    return used;
}
