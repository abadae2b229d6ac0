/*
 * The plain tables of an unsealed tape lack its changes and its status, which only the end settles.
 * Temporary tables of the same names stand in for those two.
 */
#include "store/tape_private.h"

#include <inttypes.h>

#include "base/mem.h"
#include "store/tables.h"

int tape_unshadow(struct tape *t, struct error *err)
{
    if (!t->shadowed)
        return 0;
    t->shadowed = false;
    return db_exec(t->db, "DROP TABLE IF EXISTS temp.run; DROP TABLE IF EXISTS temp.changes", err);
}

/* Damage ends the events here; verify is what reports it. */
static int grow_tree(struct tape *t, struct error *err)
{
    AUTO(tape_cursor_drop) struct tape_cursor *c = NULL;
    struct event e;
    int rc = tape_events(t, t->tree_events + 1, &c, err);

    if (!t->tree)
        t->tree = tree_new();
    while (rc >= 0 && (rc = tape_next(c, &e, err)) > 0) {
        tree_apply(t->tree, &e);
        t->tree_events = e.seq;
    }
    return rc == -EBADMSG ? 0 : rc;
}

static int fill_shadows(struct tape *t, struct error *err)
{
    AUTO(rows_free) struct rows rows = { .db = t->db, .schema = "temp", .run_id = t->start.id };
    int rc = schema_create(t->db, "temp", TABLE_RUN, err);

    if (rc < 0 || (rc = schema_create(t->db, "temp", TABLE_CHANGES, err)) < 0)
        return rc;
    struct change_counts counts = tables_put_changes(&rows, t->tree);
    AUTO(mem_drop)
    char *sql =
        mem_printf("INSERT INTO temp.run SELECT * FROM main.run LIMIT 1; UPDATE temp.run SET "
                   "status = '%s', complete = 0, created = %" PRIu64 ", modified = %" PRIu64
                   ", deleted = %" PRIu64,
                   run_status_name(t->end.status), counts.created, counts.modified, counts.deleted);

    return rows_status(&rows, err) ?: db_exec(t->db, sql, err);
}

static int shadow(struct tape *t, struct error *err)
{
    int rc = grow_tree(t, err);

    if (rc < 0 || (rc = tape_unshadow(t, err)) < 0 ||
        (rc = db_exec(t->db, "SAVEPOINT shadow", err)) < 0)
        return rc;
    if ((rc = fill_shadows(t, err)) < 0) {
        db_exec(t->db, "ROLLBACK TO shadow; RELEASE shadow", NULL);
        return rc;
    }
    t->shadowed = true;
    t->shadowed_status = t->end.status;
    return db_exec(t->db, "RELEASE shadow", err);
}

int tape_tables(struct tape *t, sqlite3 **out, struct error *err)
{
    int rc = 0;

    if (t->sealed)
        rc = tape_unshadow(t, err);
    else if (!t->shadowed || t->tree_events != t->events || t->shadowed_status != t->end.status)
        rc = shadow(t, err);
    if (rc == 0)
        *out = t->db;
    return rc;
}
