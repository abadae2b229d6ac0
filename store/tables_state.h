/* What the parts of tables.h share. */
#pragma once

#include "base/map.h"
#include "store/tables.h"

struct tables {
    struct rows rows;
    const struct run_start *start;
    struct tree *tree;
    struct map processes;   /* those still alive, by number */
    struct map files;       /* what is yet to be added to the table, by path */
    size_t file_bytes;      /* that this map takes */
    struct map connections; /* the `seq` of each one that is open, by number */
    sqlite3_stmt *close_connection;
    int64_t last_ns;
    uint64_t events, process_count, connection_count, denials, gaps, packages;
    uint64_t stdout_bytes, stderr_bytes;
};

void tables_add_process(struct tables *t, const struct event *e);
void tables_flush_processes(struct tables *t);
void tables_free_processes(struct tables *t);

/* After the tree has taken the event in. */
void tables_add_file(struct tables *t, const struct event *e);
void tables_flush_files(struct tables *t);

/* Appends arguments as a shell line; past 32 KiB it is cut and ends in " ...". */
void tables_command(struct buf *out, struct span argv);
