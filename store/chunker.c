/* Cuts content into chunks. Content of one chunk is hashed once, and longer content twice. */
#include "store/chunker.h"

#include <endian.h>

#include "base/mem.h"

void chunker_start(struct chunker *c, chunker_put_fn *put, void *context)
{
    *c = (struct chunker){ .put = put, .context = context };
    hasher_start(&c->whole);
}

static void add_to_list(struct chunker *c, const struct hash *sha256)
{
    struct chunk_run run = { *sha256, htole32(1) };

    if (c->list.len) {
        struct chunk_run *last = (struct chunk_run *)(c->list.data + c->list.len) - 1;

        if (hash_equal(&last->sha256, sha256)) {
            last->repeat = htole32(le32toh(last->repeat) + 1);
            return;
        }
    }
    buf_add(&c->list, &run, sizeof(run));
}

static void put_chunk(struct chunker *c, struct span bytes)
{
    struct hash sha256 = { 0 };

    if (!is_zeros(bytes.data, bytes.len)) {
        sha256 = hash_of(bytes.data, bytes.len);
        if (!c->put(c->context, ROW_CHUNK, &sha256, bytes.len, bytes))
            c->put = NULL;
    }
    add_to_list(c, &sha256);
    if (c->list.len > CONTENT_MAX_LIST_BYTES || c->size > CONTENT_MAX_BYTES)
        c->put = NULL;
}

static void write_part(struct chunker *c, struct span part)
{
    hasher_add(&c->whole, part.data, part.len);
    c->size += part.len;
    while (part.len && c->put) {
        struct span piece = { 0 };

        if (c->chunk.len == CHUNK_BYTES) {
            put_chunk(c, buf_span(&c->chunk));
            buf_clear(&c->chunk);
            continue;
        }
        span_take(&part, MIN(part.len, CHUNK_BYTES - c->chunk.len), &piece);
        if (piece.len == CHUNK_BYTES && (part.len || c->list.len))
            put_chunk(c, piece);
        else
            buf_add_span(&c->chunk, piece);
    }
}

void chunker_write(struct chunker *c, const void *data, size_t len)
{
    if (data)
        write_part(c, span_from(data, len));
    for (size_t done = 0; !data && done < len; done += CHUNK_BYTES)
        write_part(c, span_from(zero_chunk, MIN(len - done, CHUNK_BYTES)));
}

bool chunker_finish(struct chunker *c, struct hash *sha256)
{
    struct span last = buf_span(&c->chunk);

    *sha256 = hasher_finish(&c->whole);
    if (!c->put || c->size == 0)
        return c->put != NULL;
    if (c->size <= CHUNK_BYTES && !is_zeros(last.data, last.len))
        return c->put(c->context, ROW_CHUNK, sha256, last.len, last);
    if (last.len)
        put_chunk(c, last);
    return c->put && c->put(c->context, ROW_LIST, sha256, c->size, buf_span(&c->list));
}

void chunker_free(struct chunker *c)
{
    buf_free(&c->chunk);
    buf_free(&c->list);
}
