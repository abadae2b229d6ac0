/*
 * Ed25519 keys and their files, on libsodium: OpenSSL gives the same signatures, but takes several
 * milliseconds of every run to start its providers. These calls need no sodium_init.
 */
#include "store/key.h"

#include <ctype.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/random.h>

#include "base/base64.h"
#include "base/io.h"
#include "base/mem.h"

enum {
    MAX_KEY_FILE = 16384
};

struct key {
    uint8_t secret[crypto_sign_ed25519_SECRETKEYBYTES];
    struct public_key public;
};

/* RFC 8410 gives an Ed25519 key one encoding: a fixed prefix and its 32 bytes. */
struct pem_form {
    const char *label;
    struct span prefix;
};

static const struct pem_form private_form = {
    "PRIVATE KEY", { "\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20", 16 }
};
static const struct pem_form public_form = {
    "PUBLIC KEY", { "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00", 12 }
};

static void buf_wipe(struct buf *b)
{
    if (b->data)
        explicit_bzero(b->data, b->cap);
    buf_free(b);
}

static void pem_write(const struct pem_form *form, const uint8_t *bytes, struct buf *out)
{
    AUTO(buf_wipe) struct buf der = { 0 };

    buf_add_span(&der, form->prefix);
    buf_add(&der, bytes, KEY_BYTES);
    buf_printf(out, "-----BEGIN %s-----\n", form->label);
    base64_encode(out, buf_span(&der));
    buf_printf(out, "\n-----END %s-----\n", form->label);
}

static void add_unspaced(struct buf *out, const char *at, char end)
{
    for (; *at && *at != end; at++)
        if (!isspace((unsigned char)*at))
            buf_add_char(out, *at);
}

static bool pem_read(const struct pem_form *form, const char *text, uint8_t *bytes)
{
    AUTO(mem_drop) char *begin = mem_printf("-----BEGIN %s-----", form->label);
    AUTO(buf_wipe) struct buf body = { 0 };
    AUTO(buf_wipe) struct buf der = { 0 };
    const char *at = strstr(text, begin);

    if (!at)
        return false;
    add_unspaced(&body, at + strlen(begin), '-');
    if (!base64_decode(&der, buf_span(&body)) || der.len != form->prefix.len + KEY_BYTES ||
        memcmp(der.data, form->prefix.data, form->prefix.len) != 0)
        return false;
    memcpy(bytes, der.data + form->prefix.len, KEY_BYTES);
    return true;
}

static struct key *key_from_seed(uint8_t *seed)
{
    struct key *k = mem_alloc(sizeof(*k));

    crypto_sign_ed25519_seed_keypair(k->public.bytes, k->secret, seed);
    explicit_bzero(seed, KEY_BYTES);
    return k;
}

static int load(struct store *store, struct key **out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(store, "key.pem");
    AUTO(buf_wipe) struct buf text = { 0 };
    uint8_t seed[KEY_BYTES];
    int rc = io_read_file(AT_FDCWD, path, MAX_KEY_FILE, &text);

    if (rc < 0)
        return error_set(err, rc, "read the signing key %s", path);
    if (!pem_read(&private_form, buf_text(&text), seed)) {
        error_format(err, 0, "%s is not an Ed25519 private key", path);
        error_remedy(err, "Restore it from a backup, or move it away to have a new one made.");
        return -EBADMSG;
    }
    *out = key_from_seed(seed);
    return 0;
}

static int put_public(struct store *store, const struct key *k, bool replace, struct error *err)
{
    AUTO(buf_free) struct buf text = { 0 };

    public_key_pem(&k->public, &text);
    return store_put_file(store, "key.pub", buf_span(&text), replace, err);
}

/* The process that made the key may have failed before it wrote this half. Signing can go on. */
static void restore_public(struct store *store, const struct key *k)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(store, "key.pub");

    if (faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) < 0)
        put_public(store, k, false, NULL);
}

static int create(struct store *store, bool replace, struct key **out, struct error *err)
{
    AUTO(key_drop) struct key *k = NULL;
    AUTO(buf_wipe) struct buf text = { 0 };
    uint8_t seed[KEY_BYTES];

    if (getrandom(seed, sizeof(seed), 0) != sizeof(seed))
        return error_set(err, errno, "make a signing key");
    buf_reserve(&text, 256);
    pem_write(&private_form, seed, &text);
    k = key_from_seed(seed);
    int rc = store_put_file(store, "key.pem", buf_span(&text), replace, err);

    if (rc < 0 || (rc = put_public(store, k, true, err)) < 0)
        return rc;
    *out = TAKE(k);
    return 0;
}

int key_open(struct store *store, struct key **out, struct error *err)
{
    int rc = load(store, out, err);

    if (rc == 0)
        restore_public(store, *out);
    if (rc == -ENOENT)
        rc = create(store, false, out, err);
    return rc == -EEXIST ? load(store, out, err) : rc;
}

int key_replace(struct store *store, struct key **out, struct error *err)
{
    return create(store, true, out, err);
}

void key_free(struct key *k)
{
    if (k)
        explicit_bzero(k, sizeof(*k));
    free(k);
}

const struct public_key *key_public(const struct key *k)
{
    return &k->public;
}

int key_sign(const struct key *k, struct span message, uint8_t signature[SIGNATURE_BYTES],
             struct error *err)
{
    if (crypto_sign_ed25519_detached(signature, NULL, (const uint8_t *)message.data, message.len,
                                     k->secret) != 0)
        return error_fail(err, EIO, "could not make an Ed25519 signature");
    return 0;
}

bool key_verify(const struct public_key *key, struct span message, struct span signature)
{
    return signature.len == SIGNATURE_BYTES &&
           crypto_sign_ed25519_verify_detached((const uint8_t *)signature.data,
                                               (const uint8_t *)(message.data ?: ""), message.len,
                                               key->bytes) == 0;
}

/* A copy of a store may come without its private key. */
int key_of_store(struct store *store, struct public_key *out, struct error *err)
{
    AUTO(key_drop) struct key *k = NULL;
    int rc = load(store, &k, err);

    if (rc == -ENOENT) {
        AUTO(mem_drop) char *path = store_file(store, "key.pub");

        return public_key_read(path, out, err);
    }
    if (rc == 0)
        *out = k->public;
    return rc;
}

static bool hex_read(const char *text, struct public_key *out)
{
    AUTO(buf_free) struct buf digits = { 0 };

    add_unspaced(&digits, text + (span_starts(span_of(text), "\xef\xbb\xbf") ? 3 : 0), '\0');
    return hex_decode(buf_span(&digits), out->bytes, KEY_BYTES);
}

int public_key_read(const char *name, struct public_key *out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(buf_wipe) struct buf text = { 0 };

    if (hex_read(name, out))
        return 0;
    int rc = io_read_file(AT_FDCWD, name, MAX_KEY_FILE, &text);

    if (rc < 0 && rc != -EFBIG)
        return error_set(err, rc, "read the public key %s", name);
    if (hex_read(buf_text(&text), out) || pem_read(&public_form, buf_text(&text), out->bytes))
        return 0;
    error_format(err, 0, "%s is not an Ed25519 public key", name);
    error_remedy(err, "Give the key.pub of the store that made the tape, or its 64 hex digits.");
    return -EINVAL;
}

void public_key_pem(const struct public_key *key, struct buf *out)
{
    pem_write(&public_form, key->bytes, out);
}
