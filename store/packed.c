/* LZ4 for blocks and chunks. */
#include "store/packed.h"

#include <lz4.h>

struct span packed_from(struct span bytes, struct buf *scratch)
{
    int room = LZ4_compressBound((int)bytes.len);

    buf_clear(scratch);
    int len = LZ4_compress_default(bytes.data, buf_reserve(scratch, room), (int)bytes.len, room);

    return len > 0 && (size_t)len < bytes.len ? span_from(scratch->data, len) : bytes;
}

bool packed_expand(struct span packed, size_t size, struct buf *scratch, struct span *out)
{
    if (packed.len >= size) {
        *out = packed;
        return packed.len == size;
    }
    buf_clear(scratch);
    *out = span_from(buf_reserve(scratch, size), size);
    return packed.len &&
           LZ4_decompress_safe(packed.data, scratch->data, (int)packed.len, (int)size) == (int)size;
}
