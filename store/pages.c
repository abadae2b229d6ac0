/* The leaf pages and records of SQLite's file format. Every byte is untrusted. */
#include "store/pages.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "base/mem.h"

enum {
    TABLE_LEAF = 13,
    AT_CELL_COUNT = 3,
    AT_CELLS = 8,
    MAX_CELLS = (PAGES_PAGE_BYTES - AT_CELLS) / 2,
    LINK_BYTES = 4,
    MAX_LOCAL_BYTES = PAGES_PAGE_BYTES - 35,
    MIN_LOCAL_BYTES = (PAGES_PAGE_BYTES - 12) * 32 / 255 - 23,
    SPILL_BYTES = PAGES_PAGE_BYTES - LINK_BYTES,
    MAX_ROW_BYTES = 64 << 20,
    SPILL_READS_PER_PAGE = 8,
};

int pages_open(struct pages *p, const char *path)
{
    struct stat st;

    p->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (p->fd < 0 || fstat(p->fd, &st) < 0)
        return error_code(errno);
    p->count = (uint64_t)st.st_size / PAGES_PAGE_BYTES;
    p->spills_left = SPILL_READS_PER_PAGE * p->count;
    return 0;
}

void pages_close(struct pages *p)
{
    fd_drop(&p->fd);
    buf_free(&p->payload);
}

/* Pages count from 1. */
static int read_page(const struct pages *p, uint64_t number, uint8_t *out)
{
    ssize_t len = pread(p->fd, out, PAGES_PAGE_BYTES, (off_t)(number - 1) * PAGES_PAGE_BYTES);

    return len == PAGES_PAGE_BYTES ? 0 : error_code(len < 0 ? errno : EIO);
}

static uint64_t big_endian(const void *data, size_t len)
{
    uint64_t value = 0;

    for (size_t i = 0; i < len; i++)
        value = value << 8 | ((const uint8_t *)data)[i];
    return value;
}

static bool take_varint(struct span *rest, uint64_t *out)
{
    uint8_t byte = 0x80;

    *out = 0;
    for (int i = 0; i < 9 && (byte & 0x80); i++) {
        if (!span_read(rest, &byte, 1))
            return false;
        *out = i < 8 ? *out << 7 | (byte & 0x7f) : *out << 8 | byte;
    }
    return true;
}

/* Gathers as much of a row as the file still has. */
static int read_payload(struct pages *p, struct span cell, uint64_t size)
{
    uint64_t rounded = MIN_LOCAL_BYTES + (size - MIN_LOCAL_BYTES) % SPILL_BYTES;
    uint64_t local = size <= MAX_LOCAL_BYTES      ? size
                     : rounded <= MAX_LOCAL_BYTES ? rounded
                                                  : MIN_LOCAL_BYTES;
    uint8_t spill[PAGES_PAGE_BYTES] = { 0 };
    struct span head;

    buf_clear(&p->payload);
    if (size > MAX_ROW_BYTES || !span_take(&cell, local, &head))
        return 0;
    buf_add_span(&p->payload, head);
    span_read(&cell, spill, LINK_BYTES);
    while (p->payload.len < size && p->spills_left) {
        uint64_t next = big_endian(spill, LINK_BYTES);

        if (next == 0 || next > p->count)
            break;
        int rc = read_page(p, next, spill);

        if (rc < 0)
            return rc;
        p->spills_left--;
        buf_add(&p->payload, spill + LINK_BYTES, MIN(SPILL_BYTES, size - p->payload.len));
    }
    return 0;
}

static void read_column(uint64_t type, struct span *body, struct pages_row *row, size_t i)
{
    static const uint8_t sizes[] = { 0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0 };
    uint64_t size = type < COUNT_OF(sizes) ? sizes[type] : (type - COUNT_OF(sizes)) / 2;

    row->types[i] = "niiiiiiriinnbt"[type < COUNT_OF(sizes) ? type : COUNT_OF(sizes) + type % 2];
    row->whole += row->whole == i && size <= body->len;
    span_take(body, MIN(size, body->len), &row->bytes[i]);
    if (row->types[i] != 'i' || row->whole <= i)
        return;
    uint64_t sign = size ? UINT64_C(1) << (8 * size - 1) : 0;

    row->numbers[i] = (int64_t)((big_endian(row->bytes[i].data, size) ^ sign) - sign) + (type == 9);
}

static bool read_record(struct span body, struct pages_row *row)
{
    struct span header = body;
    uint64_t header_bytes, type;

    if (!take_varint(&header, &header_bytes) || !span_take(&body, header_bytes, &header) ||
        !take_varint(&header, &header_bytes))
        return false;
    for (size_t i = 0; i < PAGES_MAX_COLUMNS && take_varint(&header, &type); i++)
        read_column(type, &body, row, i);
    return header.len == 0;
}

static int read_cell(struct pages *p, size_t index, struct pages_row *row)
{
    size_t at = MIN(big_endian(p->leaf + AT_CELLS + 2 * index, 2), PAGES_PAGE_BYTES);
    struct span cell = span_from(p->leaf + at, PAGES_PAGE_BYTES - at);
    uint64_t size, rowid;

    if (!take_varint(&cell, &size) || !take_varint(&cell, &rowid))
        return 0;
    row->rowid = (int64_t)rowid;
    return read_payload(p, cell, size) ?: read_record(buf_span(&p->payload), row);
}

int pages_next(struct pages *p, struct pages_row *out)
{
    int rc = 0;

    while (rc == 0 && p->place / MAX_CELLS < p->count) {
        uint64_t page = p->place / MAX_CELLS + 1, index = p->place % MAX_CELLS;

        if (p->loaded != page && (rc = read_page(p, page, p->leaf)) < 0)
            return rc;
        p->loaded = page;
        if (p->leaf[0] != TABLE_LEAF || index >= big_endian(p->leaf + AT_CELL_COUNT, 2)) {
            p->place = page * MAX_CELLS;
            continue;
        }
        *out = (struct pages_row){ .place = p->place++ };
        rc = read_cell(p, index, out);
    }
    return rc;
}
