/*
 * Reads the rows of an SQLite file page by page, without its trees. SQLite itself refuses a file
 * that is cut short, and could not reach a row whose parent page is gone. Rows come in no order,
 * from any table, and stale copies come too.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"

enum {
    PAGES_PAGE_BYTES = 4096, /* as in every tape */
    PAGES_MAX_COLUMNS = 7,
};

/* `types` has a letter for each column: n, i, r, t or b. Rows with more columns are passed over. */
struct pages_row {
    uint64_t place;
    int64_t rowid;
    char types[PAGES_MAX_COLUMNS + 1];
    int64_t numbers[PAGES_MAX_COLUMNS];
    struct span bytes[PAGES_MAX_COLUMNS];
    size_t whole; /* how many columns are; the next has what is left of it */
};

struct pages {
    int fd;
    uint64_t count;
    uint64_t place;       /* of the next row; may be set to 0, or to that of an earlier one */
    uint64_t spills_left; /* bounds the work that rows which share their pages can cause */
    uint64_t loaded;
    uint8_t leaf[PAGES_PAGE_BYTES];
    struct buf payload;
};

/* Each returns a negative errno if the file cannot be read. */
int pages_open(struct pages *p, const char *path);
/* 1 with a row that is valid until the next call, or 0 at the end. */
int pages_next(struct pages *p, struct pages_row *out);
void pages_close(struct pages *p); /* serves AUTO, from { .fd = -1 } */
