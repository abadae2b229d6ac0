/* Signed notes and checkpoints, as in C2SP signed-note and tlog-checkpoint. */
#include "store/ledger/note.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/base64.h"

#define SIGNATURE_MARK "\xe2\x80\x94 " /* an em dash and a space */

enum {
    KEY_ID_BYTES = 4,
    ALGORITHM_ED25519 = 1,
};

static void add_typed_key(struct buf *out, const struct public_key *key)
{
    buf_add_char(out, ALGORITHM_ED25519);
    buf_add(out, key, KEY_BYTES);
}

/* The ID is the first KEY_ID_BYTES. */
static struct hash key_id(struct span name, const struct public_key *key)
{
    AUTO(buf_free) struct buf text = { 0 };

    buf_printf(&text, "%.*s\n", SPAN_ARG(name));
    add_typed_key(&text, key);
    return hash_of(text.data, text.len);
}

void note_verifier_key(struct buf *out, const char *name, const struct public_key *key)
{
    AUTO(buf_free) struct buf typed = { 0 };
    struct hash id = key_id(span_of(name), key);
    char hex[2 * KEY_ID_BYTES + 1];

    add_typed_key(&typed, key);
    buf_printf(out, "%s+%s+", name, hex_encode(&id, KEY_ID_BYTES, hex));
    base64_encode(out, buf_span(&typed));
}

int note_sign(struct buf *out, const struct checkpoint *c, const struct key *key, struct error *err)
{
    AUTO(buf_free) struct buf text = { 0 };
    uint8_t signature[KEY_ID_BYTES + SIGNATURE_BYTES];
    struct hash id = key_id(span_of(c->origin), key_public(key));

    buf_printf(&text, "%s\n%" PRIu64 "\n", c->origin, c->size);
    base64_encode(&text, span_from(&c->root, HASH_BYTES));
    buf_add_char(&text, '\n');
    memcpy(signature, &id, KEY_ID_BYTES);
    int rc = key_sign(key, buf_span(&text), signature + KEY_ID_BYTES, err);

    if (rc < 0)
        return rc;
    buf_printf(out, "%s\n" SIGNATURE_MARK "%s ", text.data, c->origin);
    base64_encode(out, span_from(signature, sizeof(signature)));
    buf_add_char(out, '\n');
    return 0;
}

static bool next_line(struct span *rest, struct span *line)
{
    if (!span_split(rest, '\n', line))
        return false;
    while (line->len && isspace((unsigned char)line->data[line->len - 1]))
        line->len--;
    while (line->len && isspace((unsigned char)*line->data))
        *line = span_from(line->data + 1, line->len - 1);
    return true;
}

static bool parse_body(struct span body, struct checkpoint *out)
{
    AUTO(buf_free) struct buf root = { 0 };
    struct span origin, size, encoded;

    if (!next_line(&body, &origin) || !next_line(&body, &size) || !next_line(&body, &encoded) ||
        origin.len >= ORIGIN_SIZE || size.len > 18 || (size.len > 1 && *size.data == '0') ||
        strspn(size.data, "0123456789") != size.len || !base64_decode(&root, encoded) ||
        root.len != HASH_BYTES)
        return false;
    *out = (struct checkpoint){ .size = strtoull(size.data, NULL, 10) };
    memcpy(out->origin, origin.data, origin.len);
    memcpy(&out->root, root.data, HASH_BYTES);
    return true;
}

/* 1 for a valid signature by a known key, 0 for one by an unknown key. */
static int check_signature(struct span line, struct span body, const struct public_key *keys,
                           size_t key_count, struct error *err)
{
    AUTO(buf_free) struct buf raw = { 0 };
    struct span mark, name;

    if (!span_starts(line, SIGNATURE_MARK) || !span_take(&line, strlen(SIGNATURE_MARK), &mark) ||
        !span_split(&line, ' ', &name) || !base64_decode(&raw, line) || raw.len <= KEY_ID_BYTES)
        return error_fail(err, EINVAL, "a signature line is malformed");
    for (size_t i = 0; i < key_count; i++) {
        struct hash id = key_id(name, &keys[i]);

        if (memcmp(&id, raw.data, KEY_ID_BYTES) != 0)
            continue;
        if (!key_verify(&keys[i], body, span_from(raw.data + KEY_ID_BYTES, raw.len - KEY_ID_BYTES)))
            return error_fail(err, EBADMSG, "its signature does not match its text");
        return 1;
    }
    return 0;
}

int note_open(struct span note, const struct public_key *keys, size_t key_count,
              struct checkpoint *out, struct error *err)
{
    AUTO(buf_free) struct buf body = { 0 };
    struct span line;
    int lines = 0, valid = 0;

    if (span_starts(note, "\xef\xbb\xbf"))
        span_take(&note, 3, &line);
    while (next_line(&note, &line) && (line.len || !body.len))
        if (line.len) {
            buf_add_span(&body, line);
            buf_add_char(&body, '\n');
        }
    if (!parse_body(buf_span(&body), out))
        return error_fail(err, EINVAL, "it does not start with an origin, a size and a root hash");
    while (next_line(&note, &line)) {
        int rc = line.len ? check_signature(line, buf_span(&body), keys, key_count, err) : 0;

        if (rc < 0)
            return rc;
        lines += line.len > 0;
        valid += rc;
    }
    if (!lines)
        return error_fail(err, EINVAL, "it has no signature line");
    return valid ? 0 : error_fail(err, ENOKEY, "no key of this store signed it");
}
