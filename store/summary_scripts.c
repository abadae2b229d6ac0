/*
 * Finds what a run wrote, ran and deleted. The `files` table gives the candidates, and only if
 * there are any are the events read, for the order in which things happened to them.
 */
#include "store/summary.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/path.h"
#include "store/describe.h"
#include "store/tape_private.h"

struct candidate {
    bool written, ran, listed;
};

struct hunt {
    struct map candidates; /* by path */
    struct map scripts;    /* by process: the name of the file that it interprets */
};

static void hunt_free(struct hunt *h)
{
    map_clear(&h->candidates, free);
    map_clear(&h->scripts, free);
}

static int load_candidates(struct hunt *h, struct tape *t, struct error *err)
{
    static const char sql[] = "SELECT path FROM main.files WHERE output_sha256 IS NOT NULL AND "
                              "(execs OR (reads AND deletes))";
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    int rc = db_prepare(t->db, sql, &rows, err);

    while (rc >= 0 && (rc = db_step(rows, err)) > 0)
        if (db_column(rows, 0).len)
            free(map_put(&h->candidates, db_column(rows, 0), mem_alloc(sizeof(struct candidate))));
    return rc;
}

static void follow_process(struct hunt *h, const struct event *e)
{
    struct span name = argv_script(event_bytes(e, FIELD_ARGV));

    free(name.len ? map_put(&h->scripts, MAP_KEY(e->process), mem_dup(name.data, name.len))
                  : map_remove(&h->scripts, MAP_KEY(e->process)));
}

/* Returns whether the event completes a candidate's story. */
static bool follow_file(struct hunt *h, struct candidate *c, const struct event *e)
{
    struct span path = event_bytes(e, FIELD_PATH);
    const char *script = map_get(&h->scripts, MAP_KEY(e->process));

    if (e->kind == EV_FILE_WRITE)
        c->written = true;
    if (e->kind == EV_PROCESS_EXEC ||
        (e->kind == EV_FILE_READ && script && span_is(path_name(path), script)))
        c->ran |= c->written;
    return c->ran && (e->kind == EV_FILE_DELETE || span_starts(path, "/memfd:"));
}

static void follow(struct hunt *h, struct summary *s, const struct event *e)
{
    bool arrives = e->kind == EV_FILE_RENAME;
    struct span path = event_bytes(e, arrives ? FIELD_TO : FIELD_PATH);
    struct candidate *c = path.len ? map_get(&h->candidates, path) : NULL;

    if (e->kind == EV_PROCESS_EXEC || e->kind == EV_PROCESS_EXIT)
        follow_process(h, e);
    if (c && arrives)
        c->written = true;
    if (!c || c->listed || !follow_file(h, c, e))
        return;
    AUTO(mem_drop) char *text = mem_dup(path.data, path.len);

    c->listed = true;
    if (s->deleted_script_count++ < SUMMARY_MAX_ITEMS)
        strlist_add(&s->deleted_scripts, text);
}

int summary_load_scripts(struct summary *s, struct error *err)
{
    AUTO(hunt_free) struct hunt h = { 0 };
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct event e;
    int rc = load_candidates(&h, s->tape, err);

    if (rc < 0 || !map_count(&h.candidates) || (rc = tape_events(s->tape, 1, &cursor, err)) < 0)
        return rc;
    tape_cursor_only(cursor, EVENT_BIT(EV_PROCESS_EXEC) | EVENT_BIT(EV_PROCESS_EXIT) |
                                 EVENT_BIT(EV_FILE_READ) | EVENT_BIT(EV_FILE_WRITE) |
                                 EVENT_BIT(EV_FILE_RENAME) | EVENT_BIT(EV_FILE_DELETE));
    while ((rc = tape_next(cursor, &e, err)) > 0)
        if (!e.result)
            follow(&h, s, &e);
    return rc;
}
