/* Builds a new tape in memory, so that its file appears whole. */
#include "store/blank_tape.h"

#include "base/mem.h"
#include "store/tables.h"
#include "store/tape_file.h"

struct blank_tape {
    sqlite3 *db;
};

int blank_tape_new(struct blank_tape **out, struct error *err)
{
    AUTO(blank_tape_drop) struct blank_tape *b = mem_alloc(sizeof(*b));
    AUTO(mem_drop)
    char *marks = mem_printf("PRAGMA page_size = 4096; PRAGMA journal_mode = OFF; BEGIN; PRAGMA "
                             "application_id = %d; PRAGMA user_version = %d",
                             TAPE_APPLICATION_ID, TAPE_FORMAT);
    int rc = db_open(":memory:", DB_CREATE, &b->db, err);

    if (rc == 0)
        rc = db_exec(b->db, marks, err);
    for (int table = 0; table < SCHEMA_TABLES && rc == 0; table++)
        rc = schema_create(b->db, "main", table, err);
    if (rc == 0)
        *out = TAKE(b);
    return rc;
}

void blank_tape_free(struct blank_tape *b)
{
    if (b)
        sqlite3_close_v2(b->db);
    free(b);
}

static int put_start(sqlite3 *db, struct span start_json, struct error *err)
{
    AUTO(stmt_drop) sqlite3_stmt *insert = NULL;
    int rc = db_prepare(db, "INSERT INTO manifest (start_json) VALUES (?)", &insert, err);

    if (rc < 0)
        return rc;
    db_bind_text(insert, 1, start_json);
    return db_step(insert, err);
}

int blank_tape_fill(struct blank_tape *b, const struct run_start *start, struct span start_json,
                    struct buf *image, struct error *err)
{
    AUTO(tables_drop) struct tables *tables = tables_new(b->db, "main", start);
    int rc = put_start(b->db, start_json, err);

    if (rc < 0 || (rc = tables_flush(tables, NULL, err)) < 0 ||
        (rc = db_exec(b->db, "COMMIT", err)) < 0)
        return rc;
    db_image(b->db, image);
    return 0;
}
