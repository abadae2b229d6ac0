/* Checks stored content against its hashes, and looks for a file among what the run produced. */
#include "store/verify_state.h"

#include <inttypes.h>

#include "base/mem.h"

static int count_piece(void *context, const void *data, size_t len)
{
    struct check *c = context;

    (void)data;
    c->report->content_bytes += len;
    verify_advance(c, len);
    return 0;
}

static int hash_piece(void *context, const void *data, size_t len)
{
    struct check *c = context;

    hasher_add(&c->output, data ?: zero_chunk, len);
    c->output_bytes += len;
    return 0;
}

static bool is_wanted(const struct check *c, const struct hash *sha256)
{
    return c->options->file && hash_equal(sha256, c->options->file);
}

static void note_file(struct check *c, const struct event *e, const struct content_ref *ref)
{
    struct span path = event_bytes(e, FIELD_PATH);

    if (c->options->file && e->kind == EV_IO_STDOUT &&
        tape_content(c->tape, ref, hash_piece, c, NULL) < 0)
        c->output_lost = true;
    if (e->kind != EV_FILE_WRITE || e->result || !path.len || !is_wanted(c, &ref->sha256))
        return;
    free(c->report->file_path);
    c->report->file_path = mem_dup(path.data, path.len);
    c->report->file_seq = e->seq;
}

/* Two events may give one hash with different sizes or places, and each claim is checked. */
static bool is_new_claim(struct check *c, const struct content_ref *ref)
{
    struct hasher h;

    hasher_start(&h);
    hasher_add(&h, ref->sha256.bytes, HASH_BYTES);
    hasher_add(&h, &ref->size, sizeof(ref->size));
    hasher_add(&h, &ref->kept, sizeof(ref->kept));
    struct hash claim = hasher_finish(&h);
    bool known = hash_set_has(&c->contents, &claim);

    hash_set_add(&c->contents, &claim);
    return !known;
}

int verify_content(struct check *c, const struct event *e)
{
    const struct tombstones *stones = c->tape->tombstones;
    struct span path = event_bytes(e, FIELD_PATH);
    struct content_ref ref;

    if (!event_content(e, &ref))
        return 0;
    note_file(c, e, &ref);
    if (ref.kept == KEEP_HASH || (ref.kept == KEEP_SHARED && c->options->skip_shared) ||
        !is_new_claim(c, &ref))
        return 0;
    int rc = tape_content(c->tape, &ref, count_piece, c, c->err);

    if (rc == 0)
        c->report->contents++;
    else if (rc == -ENODATA && stones && tombstone_find(stones, &ref.sha256))
        c->report->erased++;
    else if (rc == -ENODATA && ref.kept == KEEP_SHARED)
        c->report->shared_missing++;
    else if (rc == -ENODATA || rc == -EBADMSG)
        verify_problem(c, "event %" PRIu64 " (%s%s%.*s): %s", e->seq,
                       event_kind_name(e->kind) ?: "?", path.len ? " " : "",
                       (int)MIN(path.len, 300), path.data ?: "", c->err->text);
    else
        return rc;
    return 0;
}

int verify_other_chunks(struct check *c)
{
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    AUTO(buf_free) struct buf packed = { 0 };
    AUTO(buf_free) struct buf scratch = { 0 };
    char hex[HASH_HEX_SIZE];
    int rc = db_prepare(c->tape->db, "SELECT sha256 FROM main.chunks", &rows, c->err);

    while (rc >= 0 && (rc = db_step(rows, c->err)) > 0) {
        struct span key = db_column(rows, 0), bytes;
        struct hash sha256 = { 0 };
        uint64_t size = 0;
        bool named = span_read(&key, sha256.bytes, HASH_BYTES) && key.len == 0;

        if (named && hash_set_has(&c->chunks, &sha256))
            continue;
        rc = content_row_get(&c->tape->content, ROW_CHUNK, &sha256, &size, &packed, c->err);
        if (rc >= 0 &&
            !(named && rc && tape_chunk_intact(&sha256, size, buf_span(&packed), &scratch, &bytes)))
            verify_problem(c, "chunk %s does not match its hash", hex_encode(sha256.bytes, 8, hex));
        verify_advance(c, packed.len);
    }
    return rc;
}

static int find_final(void *context, struct span path, const struct tree_node *node)
{
    struct check *c = context;

    if (!node->has_content || (!node->written && node->original) ||
        !is_wanted(c, &node->content.sha256))
        return 0;
    free(c->report->file_path);
    c->report->file_path = mem_dup(path.data, path.len);
    c->report->file_final = true;
    return 1;
}

void verify_find_file(struct check *c)
{
    struct hash output = hasher_finish(&c->output);

    c->report->file_asked = true;
    c->report->file_is_output = c->output_bytes && !c->output_lost && is_wanted(c, &output);
    tree_walk(tables_tree(c->tables), span_of("/"), find_final, c);
}
