/* Appends to the ledger, under a lock on its file, and reads it back. */
#include "store/ledger/ledger.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/units.h"
#include "store/json.h"
#include "store/ledger/line.h"
#include "store/ledger/lock.h"
#include "store/ledger/merkle.h"

enum {
    RESERVE_BYTES = 128 * 1024,
    RESERVE_EVERY = 64, /* entries */
};

/* The locked ledger, and where it ends. */
struct tail {
    struct store *store;
    const struct key *key;
    int fd;
    struct ledger_head at;
    uint64_t bytes;
    bool anchored; /* the head's own entry has been met */
};

static int follow_line(void *context, struct span line, uint64_t offset, uint64_t next_offset)
{
    struct tail *t = context;
    struct hash leaf = merkle_leaf(line);

    if (!t->anchored && !hash_equal(&leaf, &t->at.last))
        return 1;
    t->at = (struct ledger_head){ t->at.size + t->anchored, offset, leaf };
    t->bytes = next_offset;
    t->anchored = true;
    return 0;
}

static int put_entry(struct tail *t, const char *kind, const char *run_id, json_t *details,
                     struct error *err)
{
    AUTO(buf_free) struct buf line = { 0 };
    AUTO(json_drop)
    json_t *entry = json_pack("{sI ss ss ss*}", "index", (json_int_t)t->at.size, "time",
                              format_time(clock_wall_ns()).text, "kind", kind, "run", run_id);

    if (!entry)
        return error_fail(err, EINVAL, "the entry's kind or run is not valid text");
    json_object_update_missing(entry, details);
    json_set_hash(entry, "prev", &t->at.last);
    int rc = line_sign(&line, entry, t->key, err);

    if (rc < 0)
        return rc;
    /* Room is set aside, so that a full disk can still take the tombstones that free it. */
    if (t->at.size % RESERVE_EVERY == 0)
        fallocate(t->fd, FALLOC_FL_KEEP_SIZE, (off_t)t->bytes, RESERVE_BYTES);
    ssize_t written = pwrite(t->fd, line.data, line.len, (off_t)t->bytes);

    if (written != (ssize_t)line.len)
        return error_set(err, written < 0 ? errno : ENOSPC, "write " LEDGER_FILE);
    return follow_line(t, span_from(line.data, line.len - 1), t->bytes, t->bytes + line.len);
}

static int sync_tail(struct tail *t, struct error *err)
{
    if (fdatasync(t->fd) < 0)
        return error_set(err, errno, "sync " LEDGER_FILE);
    return head_write(t->store, t->key, &t->at, err);
}

/*
 * Finds the end, reading only from the head's entry on. If the two disagree, recording must go on,
 * but a new head would cover up the fact; so it becomes an entry that no later check can miss.
 */
static int find_end(struct tail *t, struct error *err)
{
    struct ledger_head head = { 0 };
    int head_rc = head_read(t->store, t->key, &head);
    uint64_t file_bytes = (uint64_t)lseek(t->fd, 0, SEEK_END);
    int rc = 0;

    if (head_rc == -ENOENT && file_bytes == 0) {
        t->anchored = true;
        return head_write(t->store, t->key, &t->at, err);
    }
    if (head_rc == 0) {
        t->at = head;
        t->anchored = head.size == 0;
        rc = line_scan(t->fd, head.last_offset, file_bytes, follow_line, t, err);
    }
    bool broken = !t->anchored;

    if (rc >= 0 && broken) {
        t->at = (struct ledger_head){ 0 };
        t->anchored = true;
        rc = line_scan(t->fd, 0, file_bytes, follow_line, t, err);
    }
    /* What has no newline was left by a write that failed, and was never an entry. */
    if (rc >= 0 && t->bytes < file_bytes && ftruncate(t->fd, (off_t)t->bytes) < 0)
        rc = error_set(err, errno, "drop a torn line from " LEDGER_FILE);
    if (rc < 0 || !broken)
        return rc;
    AUTO(json_drop) json_t *details = json_object();

    if (head_rc == 0)
        json_set_int(details, "expected_size", (int64_t)head.size);
    rc = put_entry(t, "break", NULL, details, err);
    return rc < 0 ? rc : sync_tail(t, err);
}

/* A NULL `kind` adds nothing. `key` is the caller's copy of the store's key, or NULL. */
static int append(struct store *store, const struct key *key, const char *kind, const char *run_id,
                  json_t *details, bool sync, struct error *err)
{
    AUTO(lock_drop) int fd = lock_take(store, LEDGER_FILE, LOCK_EX, err);
    AUTO(key_drop) struct key *fresh = NULL;
    struct public_key current;
    int rc = fd;

    /* The key may have been rotated since the caller loaded it. */
    if (rc >= 0 && (!key || key_of_store(store, &current, NULL) < 0 ||
                    !public_key_equal(&current, key_public(key))))
        rc = key_open(store, &fresh, err);
    struct tail tail = { .store = store, .key = fresh ? fresh : key, .fd = fd };

    if (rc >= 0)
        rc = find_end(&tail, err);
    if (rc >= 0 && kind)
        rc = put_entry(&tail, kind, run_id, details, err);
    if (rc >= 0 && sync)
        rc = sync_tail(&tail, err);
    return rc < 0 ? error_wrap(err, rc, "add to the ledger") : 0;
}

int ledger_add_start(struct store *store, const struct key *key, const struct run_start *start,
                     struct span start_json, struct error *err)
{
    AUTO(json_drop) json_t *details = json_object();
    struct hash digest = hash_of(start_json.data, start_json.len);

    json_set_bytes(details, "by", span_of(start->principal));
    json_set_hash(details, "start", &digest);
    return append(store, key, "start", start->id, details, false, err);
}

void ledger_settle(struct store *store, const struct key *key)
{
    append(store, key, NULL, NULL, NULL, true, NULL);
}

int ledger_add_seal(struct store *store, const struct key *key, const char *id,
                    const struct hash *digest, struct error *err)
{
    AUTO(json_drop) json_t *details = json_object();

    json_set_hash(details, "digest", digest);
    return append(store, key, "seal", id, details, true, err);
}

int ledger_add(struct store *store, const char *kind, const char *run_id, json_t *details,
               struct error *err)
{
    AUTO(json_drop) json_t *owned = details ? details : json_object();

    if (!json_object_get(owned, "by"))
        json_set_bytes(owned, "by", span_of(store_owner(store)->name));
    return append(store, NULL, kind, run_id, owned, true, err);
}

struct reading {
    ledger_visit_fn *visit;
    void *context;
};

static int read_line(void *context, struct span line, uint64_t offset, uint64_t next_offset)
{
    const struct reading *r = context;
    struct ledger_entry entry = line_parse(line, offset);
    int rc = r->visit(r->context, &entry);

    (void)next_offset;
    json_decref(entry.json);
    return rc;
}

int ledger_read(struct store *store, uint64_t offset, ledger_visit_fn *visit, void *context,
                struct error *err)
{
    return line_scan_ledger(store, offset, read_line, &(struct reading){ visit, context }, err);
}
