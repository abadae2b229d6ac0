/* Hashes streamed content and cuts it into rows, as content.h lays them out. */
#pragma once

#include "store/content.h"

/* Stores one row; false when there is no room for it, and then the content is only hashed. */
typedef bool chunker_put_fn(void *context, enum content_row row, const struct hash *sha256,
                            uint64_t size, struct span bytes);

struct chunker {
    chunker_put_fn *put; /* NULL when nothing is stored, or no longer */
    void *context;
    struct hasher whole;
    uint64_t size;
    struct buf chunk; /* the last one, held until more follows or the content ends */
    struct buf list;
};

void chunker_start(struct chunker *c, chunker_put_fn *put, void *context);
void chunker_write(struct chunker *c, const void *data, size_t len); /* NULL `data` is zeros */
/* Gives the content's hash, and says whether all of it was stored. */
bool chunker_finish(struct chunker *c, struct hash *sha256);
void chunker_free(struct chunker *c);
