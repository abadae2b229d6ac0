/* Signed JSON lines, and the ledger's head. What is read is untrusted until it is checked. */
#include "store/ledger/line.h"

#include <fcntl.h>

#include "base/base64.h"
#include "base/io.h"
#include "base/mem.h"
#include "store/json.h"
#include "store/ledger/trust.h"

#define SIGNING_CONTEXT "sandtape ledger 1\n"
#define SIGNATURE_MEMBER ",\"sig\":\""

enum {
    SIGNATURE_CHARS = 88,
    SCAN_BYTES = 32 * 1024,
    HEAD_BYTES = 512, /* always, so that writing it changes one sector and no metadata */
};

const char *ledger_text(const json_t *entry, const char *member)
{
    const char *text = json_string_value(json_object_get(entry, member));

    return text ? text : "";
}

int line_sign(struct buf *out, json_t *object, const struct key *key, struct error *err)
{
    AUTO(buf_free) struct buf message = { 0 };
    uint8_t signature[SIGNATURE_BYTES];
    char hex[2 * KEY_BYTES + 1];

    json_object_set_new(object, "key", json_string(hex_encode(key_public(key), KEY_BYTES, hex)));
    buf_add_text(&message, SIGNING_CONTEXT);
    json_write(&message, object, false);
    if (message.len > LEDGER_MAX_LINE - 256)
        return error_fail(err, E2BIG, "a ledger entry may take at most 1 MiB");
    int rc = key_sign(key, buf_span(&message), signature, err);

    if (rc < 0)
        return rc;
    buf_add(out, message.data + strlen(SIGNING_CONTEXT), message.len - strlen(SIGNING_CONTEXT) - 1);
    buf_add_text(out, SIGNATURE_MEMBER);
    base64_encode(out, span_from(signature, sizeof(signature)));
    buf_add_text(out, "\"}\n");
    return 0;
}

bool line_check(struct span line, const json_t *object, struct public_key *signer)
{
    const size_t tail = strlen(SIGNATURE_MEMBER) + SIGNATURE_CHARS + 2;
    AUTO(buf_free) struct buf message = { 0 };
    AUTO(buf_free) struct buf signature = { 0 };
    struct span body;

    if (line.len < tail || !span_take(&line, line.len - tail, &body) ||
        !span_starts(line, SIGNATURE_MEMBER) || !span_ends(line, "\"}") ||
        !hex_decode(span_of(ledger_text(object, "key")), signer, KEY_BYTES) ||
        !base64_decode(&signature, span_of(ledger_text(object, "sig"))))
        return false;
    buf_add_text(&message, SIGNING_CONTEXT);
    buf_add_span(&message, body);
    buf_add_char(&message, '}');
    return key_verify(signer, buf_span(&message), buf_span(&signature));
}

int line_scan(int fd, uint64_t from, uint64_t to, line_fn *visit, void *context, struct error *err)
{
    AUTO(buf_free) struct buf line = { 0 };
    char chunk[SCAN_BYTES];

    for (uint64_t at = from; at < to;) {
        ssize_t got = pread(fd, chunk, MIN(sizeof(chunk), to - at), (off_t)at);

        if (got <= 0)
            return got < 0 ? error_set(err, errno, "read the ledger") : 0;
        struct span rest = span_from(chunk, (size_t)got);
        struct span part;

        while (span_split(&rest, '\n', &part)) {
            uint64_t next = at + (uint64_t)got - rest.len;

            buf_add(&line, part.data, MIN(part.len, LEDGER_MAX_LINE - line.len));
            if (rest.len == 0 && chunk[got - 1] != '\n')
                break;
            int rc = visit(context, buf_span(&line), from, next);

            if (rc != 0)
                return rc;
            buf_clear(&line);
            from = next;
        }
        at += (uint64_t)got;
    }
    return 0;
}

int line_scan_ledger(struct store *store, uint64_t from, line_fn *visit, void *context,
                     struct error *err)
{
    AUTO(mem_drop) char *path = store_file(store, LEDGER_FILE);
    AUTO(fd_drop) int fd = -1;

    {
        AUTO(store_leave) int rights = store_enter();

        fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd < 0)
            return errno == ENOENT ? 0 : error_set(err, errno, "open %s", path);
    }
    return line_scan(fd, from, (uint64_t)lseek(fd, 0, SEEK_END), visit, context, err);
}

struct ledger_entry line_parse(struct span line, uint64_t offset)
{
    json_t *json = json_loadb(line.data, line.len, JSON_REJECT_DUPLICATES, NULL);
    const char *run = ledger_text(json, "run");
    bool is_id = strlen(run) == RUN_ID_LEN &&
                 strspn(run, "0123456789abcdefghijklmnopqrstuvwxyz") == RUN_ID_LEN;

    return (struct ledger_entry){ line, offset, json, ledger_text(json, "kind"),
                                  is_id ? run : NULL };
}

int head_read(struct store *store, const struct key *key, struct ledger_head *out)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(store, LEDGER_HEAD_FILE);
    AUTO(buf_free) struct buf text = { 0 };
    struct public_key signer;
    struct span line;
    int rc = io_read_file(AT_FDCWD, path, HEAD_BYTES, &text);
    struct span rest = buf_span(&text);

    if (rc == -ENOENT || (rc >= 0 && text.len == 0))
        return -ENOENT;
    if (rc < 0 || !span_split(&rest, '\n', &line))
        return -EBADMSG;
    AUTO(json_drop) json_t *json = line_parse(line, 0).json;

    if (strcmp(ledger_text(json, "kind"), "head") != 0 || !line_check(line, json, &signer) ||
        !hex_decode(span_of(ledger_text(json, "last")), &out->last, HASH_BYTES))
        return -EBADMSG;
    if (!(key && public_key_equal(&signer, key_public(key))) && !trust_is_own(store, &signer))
        return -EBADMSG;
    out->size = (uint64_t)json_integer_value(json_object_get(json, "size"));
    out->last_offset = (uint64_t)json_integer_value(json_object_get(json, "last_offset"));
    return 0;
}

int head_write(struct store *store, const struct key *key, const struct ledger_head *head,
               struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(store, LEDGER_HEAD_FILE);
    AUTO(buf_free) struct buf text = { 0 };
    AUTO(json_drop) json_t *json = json_pack("{ss}", "kind", "head");

    json_set_int(json, "size", (int64_t)head->size);
    json_set_int(json, "last_offset", (int64_t)head->last_offset);
    json_set_hash(json, "last", &head->last);
    int rc = line_sign(&text, json, key, err);

    if (rc < 0)
        return rc;
    buf_printf(&text, "%*s\n", (int)(HEAD_BYTES - 1 - text.len), "");
    AUTO(fd_drop) int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW);

    /* A head that lags is harmless, so only a new file is synced. */
    if (fd < 0 || lseek(fd, 0, SEEK_END) != HEAD_BYTES)
        return store_put_file(store, LEDGER_HEAD_FILE, buf_span(&text), true, err);
    if (pwrite(fd, text.data, text.len, 0) != (ssize_t)text.len)
        return error_set(err, errno, "write %s", path);
    return 0;
}
