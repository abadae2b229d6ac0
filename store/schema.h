/* The tables of a tape. */
#pragma once

#include "store/db.h"

enum {
    TAPE_APPLICATION_ID = 0x53544150, /* "STAP" */
    TAPE_FORMAT = 1,
};

/* The plain tables come first, in the order in which the seal lists them. */
enum schema_id {
    TABLE_RUN,
    TABLE_PROCESSES,
    TABLE_FILES,
    TABLE_CHANGES,
    TABLE_CONNECTIONS,
    TABLE_DENIALS,
    TABLE_USAGE,
    TABLE_PACKAGES,
    TABLE_NOTICES,
    TABLE_MANIFEST,
    TABLE_BLOCKS,
    TABLE_CHUNKS,
    TABLE_CONTENTS,
    TABLE_TOMBSTONES,
    SCHEMA_TABLES,
    PLAIN_TABLES = TABLE_MANIFEST,
};

struct schema_table {
    const char *name;
    const char *columns; /* what follows the name in CREATE TABLE */
};

extern const struct schema_table schema_tables[SCHEMA_TABLES];

/* `schema` is "main", "temp" or the name of an attached database. */
int schema_create(sqlite3 *db, const char *schema, enum schema_id table, struct error *err);
/* The table that this text of sqlite_schema defines exactly; -1 for any other text. */
int schema_identify(struct span sql);
