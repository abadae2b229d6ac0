/* Bytes as a tape holds them: one LZ4 block if that is shorter, and otherwise as they are. */
#pragma once

#include "base/buf.h"

/* The result is `bytes` itself or lies in `scratch`. */
struct span packed_from(struct span bytes, struct buf *scratch);
/* The reverse, for untrusted input; the caller bounds `size`. False if it is not `size` bytes. */
bool packed_expand(struct span packed, size_t size, struct buf *scratch, struct span *out);
