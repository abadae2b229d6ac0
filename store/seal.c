/* The hash chain and the sealed statement. */
#include "store/seal.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"

struct hash chain_link(const struct hash *previous, const struct block_info *info,
                       struct span packed)
{
    uint64_t numbers[] = { htole64(info->first_seq), htole64(info->count), htole64(info->last_ns),
                           htole64(info->kinds), htole64(info->size) };
    struct hasher h;

    hasher_start(&h);
    hasher_add(&h, previous->bytes, HASH_BYTES);
    hasher_add(&h, numbers, sizeof(numbers));
    hasher_add(&h, packed.data, packed.len);
    return hasher_finish(&h);
}

void seal_write(const struct seal *seal, struct buf *out)
{
    char hex[HASH_HEX_SIZE];

    buf_printf(out, "sandtape seal %d\nrun %s\n", TAPE_FORMAT, seal->id);
    buf_printf(out, "start %s\n", hex_encode(seal->start.bytes, HASH_BYTES, hex));
    buf_printf(out, "end %s\n", hex_encode(seal->end.bytes, HASH_BYTES, hex));
    buf_printf(out, "events %" PRIu64 "\n", seal->events);
    buf_printf(out, "chain %s\n", hex_encode(seal->chain.bytes, HASH_BYTES, hex));
    for (size_t i = 0; i < PLAIN_TABLES; i++)
        buf_printf(out, "table %s %s\n", schema_tables[i].name,
                   hex_encode(seal->tables[i].bytes, HASH_BYTES, hex));
    buf_printf(out, "key %s\n", hex_encode(seal->key.bytes, KEY_BYTES, hex));
}

/* The last word of the next line. */
static struct span next_value(struct span *text)
{
    struct span line = span_of(""), word = span_of("");

    span_split(text, '\n', &line);
    while (span_split(&line, ' ', &word))
        ;
    return word;
}

/* Takes the values loosely, then holds the text against what they would be written as. */
bool seal_read(struct span text, struct seal *out)
{
    AUTO(buf_free) struct buf again = { 0 };
    struct span rest = text;
    struct seal seal = { 0 };

    next_value(&rest);
    struct span word = next_value(&rest);

    if (!run_id_valid(word))
        return false;
    memcpy(seal.id, word.data, RUN_ID_LEN);
    hex_decode(next_value(&rest), seal.start.bytes, HASH_BYTES);
    hex_decode(next_value(&rest), seal.end.bytes, HASH_BYTES);
    word = next_value(&rest);
    for (size_t i = 0; i < word.len; i++)
        seal.events = seal.events * 10 + (uint8_t)(word.data[i] - '0');
    hex_decode(next_value(&rest), seal.chain.bytes, HASH_BYTES);
    for (size_t i = 0; i < PLAIN_TABLES; i++)
        hex_decode(next_value(&rest), seal.tables[i].bytes, HASH_BYTES);
    hex_decode(next_value(&rest), seal.key.bytes, KEY_BYTES);
    seal_write(&seal, &again);
    *out = seal;
    return span_equal(text, buf_span(&again));
}

void citation_make(const char *id, const struct hash *digest, char out[CITATION_SIZE])
{
    char hex[33];

    snprintf(out, CITATION_SIZE, "sandtape:%.16s:%s", id, hex_encode(digest->bytes, 16, hex));
}
