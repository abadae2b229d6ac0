/* The ledger's lines and head, the list of trusted keys, and checkpoints. */
#include <fcntl.h>

#include "base/io.h"
#include "runner/namespace/walk.h"
#include "store/json.h"
#include "store/ledger/chronicle.h"
#include "store/ledger/line.h"
#include "store/ledger/note.h"
#include "store/ledger/trust.h"
#include "tests/fuzz/fuzz.h"

#define RUN "\"run\":\"7kq2m9x4c1vtb8rn\""
#define HEX "\"00112233445566778899aabbccddeeff00112233445566778899aabbccddeeff\""

static struct store *store;
static struct key *key;
static int store_fd;

static void open_store(void)
{
    REQUIRE_OK(store_open(true, &store, &err));
    REQUIRE_OK(key_open(store, &key, &err));
    store_fd = open(store_path(store), OPEN_FOLDER);
}

/* Signs each line that is an object and has no "sig", so that the reader goes on to its meaning. */
static void sign_lines(struct span text, struct buf *out)
{
    for (struct span line; span_split(&text, '\n', &line);) {
        AUTO(json_drop) json_t *object = line_parse(line, 0).json;
        size_t start = out->len;
        struct public_key signer;

        if (!json_is_object(object) || json_object_get(object, "sig")) {
            buf_add_span(out, line);
            buf_add_char(out, '\n');
            continue;
        }
        REQUIRE_OK(line_sign(out, object, key, &err));
        line = span_from(out->data + start, out->len - start - 1);
        AUTO(json_drop) json_t *again = line_parse(line, 0).json;

        REQUIRE(line_check(line, again, &signer) && public_key_equal(&signer, key_public(key)));
    }
}

static void put_signed(const char *name, struct span text)
{
    AUTO(buf_free) struct buf lines = { 0 };

    sign_lines(text, &lines);
    fuzz_put_file(store_fd, name, buf_span(&lines));
}

/* The parts are the ledger, its head and the trusted keys. */
static bool run_ledger(struct span input)
{
    AUTO(chronicle_free) struct chronicle chronicle = { 0 };
    AUTO(trust_list_free) struct trust_list trusted = { 0 };
    struct error err = { 0 };

    put_signed(LEDGER_FILE, fuzz_part(&input));
    put_signed(LEDGER_HEAD_FILE, fuzz_part(&input));
    fuzz_put_file(store_fd, "trusted.json", input);
    if (trust_load(store, &trusted, &err) < 0 ||
        chronicle_load(store, &(struct chronicle_options){ .check = true }, &chronicle, &err) < 0)
        return false;
    chronicle_explain_absence(store, "7kq2m9x4c1vtb8rn", &err);
    ledger_add(store, "release", "7kq2m9x4c1vtb8rn", NULL, &err);
    return map_count(&chronicle.runs) > 0;
}

static void prepare_ledger(void)
{
    open_store();
    SEED("{\"n\":0,\"kind\":\"start\"," RUN ",\"start\":" HEX ",\"prev\":" HEX "}\n"
         "{\"n\":1,\"kind\":\"seal\"," RUN ",\"digest\":" HEX "}\n"
         "{\"n\":2,\"kind\":\"prune\"," RUN ",\"by\":\"a\",\"reason\":\"old\",\"time\":\"2026\"}"
         "" FUZZ_BREAK "{\"kind\":\"head\",\"size\":3,\"last_offset\":9,\"last\":" HEX "}"
         "" FUZZ_BREAK "[]");
    SEED("{\"n\":0,\"kind\":\"import\"," RUN ",\"start\":" HEX ",\"chain\":" HEX "}\n"
         "{\"n\":1,\"kind\":\"hold\"," RUN ",\"reason\":\"case\"}\n"
         "{\"n\":2,\"kind\":\"erase\"," RUN ",\"key\":" HEX
         ",\"sig\":\"AA==\"}" FUZZ_BREAK FUZZ_BREAK "[{\"key\":" HEX
         ",\"role\":\"retired\",\"name\":\"a\",\"since\":\"2026\"}]");
}

FUZZ_TARGET(ledger, 150);

static const struct checkpoint signed_one = { .origin = "example.test/log", .size = 12 };

/* NOTE stands for a note that the store's key has signed. */
static bool run_checkpoint(struct span input)
{
    static struct buf note;
    AUTO(buf_free) struct buf text = { 0 };
    struct checkpoint read;

    if (!note.len)
        REQUIRE_OK(note_sign(&note, &signed_one, key, &err));
    fuzz_substitute(&text, input, "NOTE", note.data);
    int rc = note_open(buf_span(&text), key_public(key), 1, &read, &(struct error){ 0 });

    if (rc == 0)
        REQUIRE(memcmp(&read, &signed_one, sizeof(read)) == 0);
    return rc == 0 || rc == -ENOKEY;
}

static void prepare_checkpoint(void)
{
    open_store();
    SEED("\xef\xbb\xbf\r\nNOTE\xe2\x80\x94 witness AAAAAAAAAAA=\r\n");
    SEED("example.test/log\n12\nAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=\nmore\n\n"
         "\xe2\x80\x94 example.test/log AAAAAAAAAAA=\n");
}

FUZZ_TARGET(checkpoint, 1000);
