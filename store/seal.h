/* The hash chain, and the statement that the seal signs. */
#pragma once

#include "store/block.h"
#include "store/key.h"
#include "store/run_info.h"
#include "store/schema.h"

/* The chain starts at the hash of the start record. */
struct hash chain_link(const struct hash *previous, const struct block_info *info,
                       struct span packed);

struct seal {
    char id[RUN_ID_LEN + 1];
    struct hash start, end; /* of the two JSON records */
    uint64_t events;
    struct hash chain;
    struct hash tables[PLAIN_TABLES];
    struct public_key key;
};

void seal_write(const struct seal *seal, struct buf *out);
/* False unless `text` is exactly what seal_write gives for some seal. */
bool seal_read(struct span text, struct seal *out);

/* `digest` is the hash of the statement. */
void citation_make(const char *id, const struct hash *digest, char out[CITATION_SIZE]);
