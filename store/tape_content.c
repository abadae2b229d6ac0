/* Streams content from a tape, or from the store's shared content, and checks it as it goes. */
#include "store/tape_private.h"

#include <endian.h>

#include "base/mem.h"
#include "base/units.h"
#include "store/packed.h"

enum {
    PAGE_BYTES = 4096,
    STOPPED = 1,
};

struct reading {
    struct tape *tape;
    const struct content_ref *ref;
    tape_piece_fn *piece;
    void *context;
    struct error *err;
    struct buf row, scratch;
    struct hasher whole;
    uint64_t done;
};

bool tape_chunk_intact(const struct hash *sha256, uint64_t size, struct span packed,
                       struct buf *scratch, struct span *out)
{
    if (size == 0 || size > CHUNK_BYTES || !packed_expand(packed, size, scratch, out))
        return false;
    struct hash actual = hash_of(out->data, out->len);

    return hash_equal(&actual, sha256);
}

static int refuse(const struct reading *r, int errnum, const char *why)
{
    char hex[HASH_HEX_SIZE];

    return error_fail(r->err, errnum, "content %s %s", hex_encode(r->ref->sha256.bytes, 8, hex),
                      why);
}

static int refuse_altered(const struct reading *r)
{
    return refuse(r, EBADMSG, "is altered: it does not match its hash");
}

static int refuse_absent(const struct reading *r)
{
    struct tape *t = r->tape;
    char hex[HASH_HEX_SIZE];

    if (!t->tombstones)
        tombstones_load(t->db, t->start.id, &t->tombstones, NULL);
    const struct tombstone *stone =
        t->tombstones ? tombstone_find(t->tombstones, &r->ref->sha256) : NULL;

    if (stone)
        return error_fail(r->err, ENODATA, "content %s was erased by %s: %s",
                          hex_encode(r->ref->sha256.bytes, 8, hex), stone->who, stone->why);
    if (r->ref->kept == KEEP_TAPE)
        return refuse(r, ENODATA, "is missing from the tape");
    refuse(r, ENODATA, "is a system file that this store does not hold");
    error_remedy(r->err,
                 "`sandtape pack`, where the run was recorded, makes a tape that holds it.");
    return -ENODATA;
}

/* Returns 1 with the row in `out`, or 0 if it is nowhere. */
static int get_row(struct reading *r, enum content_row row, const struct hash *sha256,
                   uint64_t *size, struct buf *out)
{
    struct tape *t = r->tape;
    int rc = content_row_get(&t->content, row, sha256, size, out, r->err);

    if (rc != 0 || r->ref->kept != KEEP_SHARED)
        return rc;
    if (t->shared_rc <= 0 && (t->shared_rc = shared_open(t->store, false, &t->shared, r->err)) < 0)
        return t->shared_rc == -ENOENT ? 0 : t->shared_rc;
    t->shared_rc = 1;
    return content_row_get(shared_tables(t->shared), row, sha256, size, out, r->err);
}

/* Returns 1 with the checked bytes, or 0 if the chunk is nowhere. */
static int get_chunk(struct reading *r, const struct hash *sha256, struct span *out)
{
    uint64_t size = 0;
    int rc = get_row(r, ROW_CHUNK, sha256, &size, &r->row);

    if (rc > 0 && r->tape->checked_chunks)
        hash_set_add(r->tape->checked_chunks, sha256);
    if (rc > 0 && !tape_chunk_intact(sha256, size, buf_span(&r->row), &r->scratch, out))
        return refuse_altered(r);
    return rc;
}

static bool starts_with_hole(struct span bytes, size_t at)
{
    return bytes.len - at >= PAGE_BYTES && is_zeros(bytes.data + at, PAGE_BYTES);
}

/* Whole pages of zeros go as holes. */
static int deliver(struct reading *r, struct span bytes)
{
    int rc = tape_check_interrupt(r->tape, r->err);

    if (bytes.data == zero_chunk)
        return rc ?: r->piece(r->context, NULL, bytes.len);
    for (size_t start = 0, end; rc == 0 && start < bytes.len; start = end) {
        bool hole = starts_with_hole(bytes, start);

        for (end = start; end < bytes.len && starts_with_hole(bytes, end) == hole;)
            end = MIN(end + PAGE_BYTES, bytes.len);
        rc = r->piece(r->context, hole ? NULL : bytes.data + start, end - start);
    }
    return rc;
}

static int read_run(struct reading *r, const struct chunk_run *run)
{
    struct span bytes = span_from(zero_chunk, MIN(CHUNK_BYTES, r->ref->size - r->done));
    bool hole = is_zeros(run->sha256.bytes, HASH_BYTES);
    int rc = hole ? 1 : get_chunk(r, &run->sha256, &bytes);

    if (rc <= 0)
        return rc ?: refuse_absent(r);
    rc = run->repeat ? 0 : refuse_altered(r);
    for (uint32_t i = le32toh(run->repeat); i > 0 && rc == 0; i--) {
        size_t expected = MIN(CHUNK_BYTES, r->ref->size - r->done);

        if (expected == 0 || (!hole && bytes.len != expected))
            return refuse_altered(r);
        bytes.len = expected;
        hasher_add(&r->whole, bytes.data, bytes.len);
        r->done += bytes.len;
        rc = deliver(r, bytes);
    }
    return rc;
}

static int read_list(struct reading *r)
{
    AUTO(buf_free) struct buf list = { 0 };
    uint64_t size = 0;
    int rc = get_row(r, ROW_LIST, &r->ref->sha256, &size, &list);

    if (rc <= 0)
        return rc ?: refuse_absent(r);
    if (size != r->ref->size || size > CONTENT_MAX_BYTES)
        return refuse_altered(r);
    struct span rest = buf_span(&list);
    struct chunk_run run;

    hasher_start(&r->whole);
    for (rc = 0; rc == 0 && span_read(&rest, &run, sizeof(run));)
        rc = read_run(r, &run);
    struct hash actual = hasher_finish(&r->whole);

    if (rc == 0 && (rest.len || r->done != size || !hash_equal(&actual, &r->ref->sha256)))
        return refuse_altered(r);
    return rc;
}

static int read_content(struct reading *r)
{
    const struct content_ref *ref = r->ref;
    struct span bytes = { 0 };

    if (ref->size == 0) {
        struct hash empty = hash_of("", 0);

        return hash_equal(&empty, &ref->sha256) ? 0 : refuse_altered(r);
    }
    if (ref->kept == KEEP_HASH)
        return refuse(r, ENODATA, "was not kept: the tape has only its hash");
    int rc = ref->size <= CHUNK_BYTES ? get_chunk(r, &ref->sha256, &bytes) : 0;

    if (rc <= 0)
        return rc ?: read_list(r);
    return bytes.len == ref->size ? deliver(r, bytes) : refuse_altered(r);
}

int tape_content(struct tape *t, const struct content_ref *ref, tape_piece_fn *piece, void *context,
                 struct error *err)
{
    struct reading r = { .tape = t, .ref = ref, .piece = piece, .context = context, .err = err };
    int rc = read_content(&r);

    buf_free(&r.row);
    buf_free(&r.scratch);
    return rc;
}

struct collector {
    struct buf *out;
    size_t room;
};

static int collect(void *context, const void *data, size_t len)
{
    struct collector *c = context;
    size_t taken = MIN(len, c->room);

    buf_add(c->out, data ?: zero_chunk, taken);
    c->room -= taken;
    return taken < len ? STOPPED : 0;
}

int tape_content_read(struct tape *t, const struct content_ref *ref, size_t max_bytes,
                      struct buf *out, struct error *err)
{
    struct collector c = { out, max_bytes };

    buf_reserve(out, 0);
    int rc = tape_content(t, ref, collect, &c, err);

    return MIN(rc, 0);
}

int tape_output(struct tape *t, uint64_t kinds, tape_piece_fn *piece, void *context,
                struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *c = NULL;
    struct content_ref ref;
    struct event e;
    int rc = tape_events(t, 1, &c, err);

    if (rc == 0)
        tape_cursor_only(c, kinds);
    while (rc == 0 && (rc = tape_next(c, &e, err)) > 0)
        rc = event_content(&e, &ref) ? tape_content(t, &ref, piece, context, err) : 0;
    return rc;
}

int tape_output_read(struct tape *t, uint64_t kinds, size_t max_bytes, struct buf *out,
                     struct error *err)
{
    struct collector c = { out, max_bytes };

    buf_reserve(out, 0);
    int rc = tape_output(t, kinds, collect, &c, err);

    return MIN(rc, 0);
}
