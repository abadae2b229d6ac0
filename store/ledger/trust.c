/* The list of trusted keys, which is trusted.json in the store. */
#include "store/ledger/trust.h"

#include <fcntl.h>
#include <strings.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/io.h"
#include "base/mem.h"
#include "base/units.h"
#include "store/json.h"
#include "store/ledger/ledger.h"
#include "store/ledger/lock.h"

#define TRUST_FILE "trusted.json"

enum {
    MAX_FILE_BYTES = 16 << 20,
    MAX_NAME_BYTES = 200,
    MIN_PREFIX_DIGITS = 8,
};

const char *trust_role_name(enum trust_role role)
{
    return (const char *[]){ "current", "retired", "signer" }[role];
}

static json_t *key_json(const struct public_key *key)
{
    char hex[2 * KEY_BYTES + 1];

    return json_string(hex_encode(key, KEY_BYTES, hex));
}

static void push_key(struct trust_list *list, const struct public_key *key, enum trust_role role,
                     const char *name, const char *since)
{
    *ARRAY_PUSH(list->items, list->count) =
        (struct trusted_key){ *key, role, mem_strdup(name), mem_strdup(since) };
}

int trust_load(struct store *store, struct trust_list *out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(store, TRUST_FILE);
    AUTO(buf_free) struct buf text = { 0 };
    struct public_key key;

    if (key_of_store(store, &key, NULL) == 0)
        push_key(out, &key, TRUST_CURRENT, "this store", "");
    int rc = io_read_file(AT_FDCWD, path, MAX_FILE_BYTES, &text);

    if (rc < 0)
        return rc == -ENOENT ? 0 : error_set(err, rc, "read %s", path);
    AUTO(json_drop) json_t *keys = json_loadb(buf_text(&text), text.len, 0, NULL);

    if (!json_is_array(keys))
        return error_fail(err, EBADMSG, "%s is not a JSON list of keys", path);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const json_t *item = json_array_get(keys, i);
        bool retired = strcmp(ledger_text(item, "role"), trust_role_name(TRUST_RETIRED)) == 0;

        if (!hex_decode(span_of(ledger_text(item, "key")), &key, KEY_BYTES))
            return error_fail(err, EBADMSG, "item %zu of %s has no valid key", i + 1, path);
        if (!trust_find(out, &key))
            push_key(out, &key, retired ? TRUST_RETIRED : TRUST_SIGNER, ledger_text(item, "name"),
                     ledger_text(item, "since"));
    }
    return 0;
}

/* Leaves out the current key and `except`. */
static int save(struct store *store, const struct trust_list *list,
                const struct trusted_key *except, struct error *err)
{
    AUTO(json_drop) json_t *keys = json_array();
    AUTO(buf_free) struct buf text = { 0 };

    for (size_t i = 0; i < list->count; i++) {
        const struct trusted_key *k = &list->items[i];

        if (k->role != TRUST_CURRENT && k != except)
            json_array_append_new(keys, json_pack("{so ss ss ss}", "key", key_json(&k->key), "role",
                                                  trust_role_name(k->role), "name", k->name,
                                                  "since", k->since));
    }
    json_write(&text, keys, true);
    buf_add_char(&text, '\n');
    return store_put_file(store, TRUST_FILE, buf_span(&text), true, err);
}

void trust_list_free(struct trust_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].name);
        free(list->items[i].since);
    }
    free(list->items);
    *list = (struct trust_list){ 0 };
}

const struct trusted_key *trust_find(const struct trust_list *list, const struct public_key *key)
{
    for (size_t i = 0; i < list->count; i++)
        if (public_key_equal(&list->items[i].key, key))
            return &list->items[i];
    return NULL;
}

static bool has_role(struct store *store, const struct public_key *key, enum trust_role at_most)
{
    AUTO(trust_list_free) struct trust_list list = { 0 };

    trust_load(store, &list, NULL); /* the current key is there even if the rest is not */
    const struct trusted_key *found = trust_find(&list, key);

    return found && found->role <= at_most;
}

bool trust_has(struct store *store, const struct public_key *key)
{
    return has_role(store, key, TRUST_SIGNER);
}

bool trust_is_own(struct store *store, const struct public_key *key)
{
    return has_role(store, key, TRUST_RETIRED);
}

int trust_add(struct store *store, const struct public_key *key, const char *name,
              struct error *err)
{
    AUTO(lock_drop) int lock = lock_take(store, LOCK_ADMIN, LOCK_EX, err);
    AUTO(trust_list_free) struct trust_list list = { 0 };
    int rc = lock < 0 ? lock : trust_load(store, &list, err);

    if (rc < 0)
        return rc;
    if (!*name || strlen(name) > MAX_NAME_BYTES || !utf8_valid(span_of(name)))
        return error_fail(err, EINVAL, "a signer's name is 1 to %d bytes of UTF-8", MAX_NAME_BYTES);
    const struct trusted_key *known = trust_find(&list, key);

    if (known)
        return error_fail(err, EEXIST, "that key is trusted already, as '%s'", known->name);
    rc = ledger_add(store, "trust", NULL,
                    json_pack("{so ss}", "signer", key_json(key), "name", name), err);
    push_key(&list, key, TRUST_SIGNER, name, format_time(clock_wall_ns()).text);
    return rc < 0 ? rc : save(store, &list, NULL, err);
}

static bool is_named(const struct trusted_key *k, const char *which)
{
    char hex[2 * KEY_BYTES + 1];

    return strcmp(k->name, which) == 0 ||
           (strlen(which) >= MIN_PREFIX_DIGITS &&
            strncasecmp(hex_encode(&k->key, KEY_BYTES, hex), which, strlen(which)) == 0);
}

int trust_remove(struct store *store, const char *which, struct public_key *removed,
                 struct error *err)
{
    AUTO(lock_drop) int lock = lock_take(store, LOCK_ADMIN, LOCK_EX, err);
    AUTO(trust_list_free) struct trust_list list = { 0 };
    const struct trusted_key *found = NULL;
    int rc = lock < 0 ? lock : trust_load(store, &list, err);

    if (rc < 0)
        return rc;
    for (size_t i = 0; i < list.count; i++) {
        if (!is_named(&list.items[i], which))
            continue;
        if (found)
            return error_fail(err, EINVAL, "'%s' fits several keys; give the key's digits", which);
        found = &list.items[i];
    }
    if (!found)
        return error_fail(err, ENOENT, "no trusted key is called '%s'", which);
    if (found->role != TRUST_SIGNER)
        return error_fail(err, EPERM, "'%s' is a key of this store, and has signed its ledger",
                          which);
    *removed = found->key;
    rc = ledger_add(store, "distrust", NULL,
                    json_pack("{so ss}", "signer", key_json(removed), "name", found->name), err);
    return rc < 0 ? rc : save(store, &list, found, err);
}

/* The old key's word for the new one, so that whoever trusts the first can follow. */
static int endorse(const struct key *old, const struct public_key *new, struct buf *out,
                   struct error *err)
{
    uint8_t signature[SIGNATURE_BYTES];
    char hex[2 * KEY_BYTES + 1];
    AUTO(mem_drop)
    char *text = mem_printf("sandtape successor 1\n%s\n", hex_encode(new, KEY_BYTES, hex));
    int rc = key_sign(old, span_of(text), signature, err);

    if (rc == 0)
        base64_encode(out, span_from(signature, sizeof(signature)));
    return rc;
}

int trust_rotate(struct store *store, struct public_key *retired, struct public_key *current,
                 struct error *err)
{
    AUTO(lock_drop) int lock = lock_take(store, LOCK_ADMIN, LOCK_EX, err);
    AUTO(trust_list_free) struct trust_list list = { 0 };
    AUTO(key_drop) struct key *old = NULL;
    AUTO(key_drop) struct key *new = NULL;
    AUTO(buf_free) struct buf endorsement = { 0 };
    int rc = lock < 0 ? lock : key_open(store, &old, err);

    if (rc >= 0)
        rc = trust_load(store, &list, err);
    if (rc < 0)
        return rc;
    /* The old key is listed before it is replaced, so that no crash leaves its seals untrusted. */
    *retired = *key_public(old);
    push_key(&list, retired, TRUST_RETIRED, "this store", format_time(clock_wall_ns()).text);
    rc = save(store, &list, NULL, err);
    if (rc == 0)
        rc = key_replace(store, &new, err);
    if (rc == 0)
        rc = endorse(old, key_public(new), &endorsement, err);
    if (rc < 0)
        return rc;
    *current = *key_public(new);
    return ledger_add(
        store, "rotate", NULL,
        json_pack("{so ss}", "retired", key_json(retired), "endorsement", endorsement.data), err);
}
