/* Finds out which runs the catalog must look at: from the ledger, and from the folder of tapes. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/dir.h"
#include "base/mem.h"
#include "store/catalog/private.h"
#include "store/ledger/ledger.h"
#include "store/ledger/merkle.h"

struct follower {
    struct catalog *catalog;
    struct error *err;
    uint64_t offset;  /* of the last line taken in */
    struct hash leaf; /* its hash */
    bool anchored;    /* that line has been met again, or there is none */
    bool moved;
};

static sqlite3_stmt *about_run(struct catalog *c, const char *sql, const char *id, int64_t number,
                               struct error *err)
{
    sqlite3_stmt *stmt = catalog_statement(c, sql, err);

    if (stmt) {
        db_bind_text(stmt, 1, span_of(id));
        sqlite3_bind_int64(stmt, 2, number);
    }
    return stmt;
}

static int mark(struct catalog *c, const char *id, enum catalog_todo todo, struct error *err)
{
    static const char sql[] = "INSERT INTO catalog_runs(run_id, todo) VALUES (?1, ?2)"
                              " ON CONFLICT (run_id) DO UPDATE SET todo = ?2";

    return catalog_step(c, about_run(c, sql, id, todo, err), err);
}

static int forget(struct catalog *c, const char *id, struct error *err)
{
    sqlite3_stmt *stmt = about_run(
        c, "DELETE FROM catalog_runs WHERE run_id = ?1 AND ?2 RETURNING slot", id, 1, err);
    int rc = catalog_step(c, stmt, err);

    if (rc <= 0)
        return rc;
    int64_t slot = sqlite3_column_int64(stmt, 0);

    sqlite3_reset(stmt);
    return catalog_forget(c, slot, err);
}

static int take_entry(struct catalog *c, struct span kind, const char *id, struct error *err)
{
    static const char hold[] = "UPDATE catalog_runs SET held = ?2 WHERE run_id = ?1";

    if (span_is(kind, "seal"))
        return mark(c, id, TODO_SEALED, err);
    if (span_is(kind, "start") || span_is(kind, "import") || span_is(kind, "erase"))
        return mark(c, id, TODO_LOOK, err);
    if (span_is(kind, "hold") || span_is(kind, "release"))
        return catalog_step(c, about_run(c, hold, id, span_is(kind, "hold"), err), err);
    return span_is(kind, "prune") ? forget(c, id, err) : 0;
}

static int follow_entry(void *context, const struct ledger_entry *e)
{
    struct follower *f = context;
    struct hash leaf = merkle_leaf(e->line);

    if (!f->anchored) {
        f->anchored = hash_equal(&leaf, &f->leaf);
        return !f->anchored;
    }
    f->offset = e->offset;
    f->leaf = leaf;
    f->moved = true;
    return e->run ? take_entry(f->catalog, span_of(e->kind), e->run, f->err) : 0;
}

int catalog_follow_ledger(struct catalog *c, struct error *err)
{
    sqlite3_stmt *stmt =
        catalog_statement(c, "SELECT ledger_offset, ledger_leaf FROM catalog_state", err);
    int rc = catalog_step(c, stmt, err);

    if (rc <= 0)
        return rc < 0 ? rc : -ESTALE;
    struct follower f = { c, err, .offset = (uint64_t)sqlite3_column_int64(stmt, 0) };
    struct span leaf = db_column(stmt, 1);

    f.anchored = !span_read(&leaf, &f.leaf, HASH_BYTES);
    sqlite3_reset(stmt);
    rc = ledger_read(c->store, f.offset, follow_entry, &f, err);
    if (rc < 0 || !f.anchored)
        return rc < 0 ? rc : -ESTALE;
    if (!f.moved)
        return 0;
    stmt = catalog_statement(c, "UPDATE catalog_state SET ledger_offset = ?, ledger_leaf = ?", err);
    if (stmt) {
        sqlite3_bind_int64(stmt, 1, (int64_t)f.offset);
        db_bind_blob(stmt, 2, MAP_KEY(f.leaf));
    }
    return catalog_step(c, stmt, err);
}

/* Whether the tape's file is not as the row remembers it. A missing one has no size or time. */
static bool has_changed(int folder, sqlite3_stmt *row)
{
    char name[] = "0123456789abcdef.tape";
    struct span id = db_column(row, 0);
    struct stat st;

    if (!span_read(&id, name, RUN_ID_LEN) || fstatat(folder, name, &st, 0) < 0)
        st = (struct stat){ 0 };
    return st.st_size != sqlite3_column_int64(row, 1) ||
           timespec_ns(st.st_mtim) != sqlite3_column_int64(row, 2);
}

int catalog_follow_folder(struct catalog *c, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_file(c->store, "tapes");
    AUTO(fd_drop) int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO(strlist_free) struct strlist ids = { 0 };
    AUTO(strlist_free) struct strlist suspects = { 0 };
    int rc = store_list(c->store, &ids, err);
    AUTO(mem_drop) bool *known = mem_alloc(ids.count + 1);
    sqlite3_stmt *stmt =
        catalog_statement(c, "SELECT run_id, bytes, mtime_ns, todo FROM catalog_runs", err);

    while (rc >= 0 && (rc = catalog_step(c, stmt, err)) > 0) {
        const char *id = db_column(stmt, 0).data ?: "";
        char **listed =
            ids.count ? bsearch(&id, ids.items, ids.count, sizeof(id), dir_compare_names) : NULL;

        if (listed)
            known[listed - ids.items] = true;
        if (sqlite3_column_int(stmt, 3) == TODO_NOTHING && has_changed(folder, stmt))
            strlist_add(&suspects, id);
    }
    for (size_t i = 0; i < ids.count; i++)
        if (!known[i])
            strlist_add(&suspects, ids.items[i]);
    for (size_t i = 0; rc >= 0 && i < suspects.count; i++)
        rc = mark(c, suspects.items[i], TODO_LOOK, err);
    return rc;
}
