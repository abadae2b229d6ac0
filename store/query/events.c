/*
 * The virtual table of events. This file is compiled twice: into the program, and with
 * SANDTAPE_EXTENSION into the loadable extension, where its calls go to the host's SQLite.
 */
#include "store/query/events.h"

#ifdef SANDTAPE_EXTENSION
#include <sqlite3ext.h>
SQLITE_EXTENSION_INIT1
#else
#include <sqlite3.h>
#endif

#include "base/mem.h"
#include "base/units.h"
#include "store/describe.h"
#include "store/query/cell.h"

enum column {
    COLUMN_RUN_ID,
    COLUMN_SEQ,
    COLUMN_TIME,
    COLUMN_KIND,
    COLUMN_RESULT,
    COLUMN_PID,
    COLUMN_PROCESS,
    COLUMN_RUN, /* hidden: the function's argument */
    COLUMN_FIRST_FIELD,
};

/* The constraints that narrow the reading, each a bit of the plan, in the order of their values. */
enum hint {
    HINT_RUN,
    HINT_KIND,
    HINT_AT,
    HINT_FROM,
    HINT_TO,
    HINTS
};

#define AS_NUMBER(number, tag, name, type) number,
static const enum event_field fields[] = { EVENT_FIELDS(AS_NUMBER) };

struct source {
    struct store *store;
    bool owns_store;
    struct tape *tape;
};

struct table {
    sqlite3_vtab base;
    struct source *source;
    char *own_path; /* of the connection's file */
};

struct cursor {
    sqlite3_vtab_cursor base;
    struct tape *tape;
    struct tape *opened; /* kept for the next search, which is likely on the same run */
    char *opened_name;
    struct tape_cursor *events;
    struct event event;
    uint64_t last_seq;
    bool done;
    struct buf text;
};

static int table_connect(sqlite3 *db, void *source, int argc, const char *const *argv,
                         sqlite3_vtab **out, char **message)
{
    AUTO(buf_free) struct buf sql = { 0 };

    (void)argc, (void)argv, (void)message;
    buf_add_text(&sql, "CREATE TABLE x(run_id TEXT, seq INTEGER, time TEXT, kind TEXT, result TEXT,"
                       " pid INTEGER, process INTEGER, run HIDDEN");
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        buf_printf(&sql, ", \"%s\" %s", event_field_name(fields[i]),
                   cell_is_number(fields[i]) ? "INTEGER" : "TEXT");
    buf_add_char(&sql, ')');
    int code = sqlite3_declare_vtab(db, sql.data);

    if (code != SQLITE_OK)
        return code;
    /* It opens files by name, so no view or trigger of a stranger's database may use it. */
    sqlite3_vtab_config(db, SQLITE_VTAB_DIRECTONLY);
    struct table *table = mem_alloc(sizeof(*table));

    table->source = source;
    table->own_path = mem_strdup(sqlite3_db_filename(db, "main") ?: "");
    *out = &table->base;
    return SQLITE_OK;
}

static int table_disconnect(sqlite3_vtab *base)
{
    free(((struct table *)base)->own_path);
    free(base);
    return SQLITE_OK;
}

static enum hint hint_of(sqlite3_index_info *info, int i)
{
    int column = info->aConstraint[i].iColumn, op = info->aConstraint[i].op;

    if (op == SQLITE_INDEX_CONSTRAINT_EQ && column == COLUMN_RUN)
        return HINT_RUN;
    if (op == SQLITE_INDEX_CONSTRAINT_EQ && column == COLUMN_KIND)
        return sqlite3_stricmp(sqlite3_vtab_collation(info, i), "BINARY") == 0 ? HINT_KIND : HINTS;
    if (column != COLUMN_SEQ)
        return HINTS;
    if (op == SQLITE_INDEX_CONSTRAINT_GE || op == SQLITE_INDEX_CONSTRAINT_GT)
        return HINT_FROM;
    if (op == SQLITE_INDEX_CONSTRAINT_LE || op == SQLITE_INDEX_CONSTRAINT_LT)
        return HINT_TO;
    return op == SQLITE_INDEX_CONSTRAINT_EQ ? HINT_AT : HINTS;
}

/* SQLite tests each row again, so a hint may let too many through but never too few. */
static int table_plan(sqlite3_vtab *base, sqlite3_index_info *info)
{
    static const double narrows_by[HINTS] = { 1, 10, 1e4, 2, 2 };
    bool lacks_run = false;
    int arguments = 0;

    (void)base;
    info->estimatedCost = 1e6;
    for (enum hint hint = 0; hint < HINTS; hint++)
        for (int i = 0; i < info->nConstraint && !(info->idxNum >> hint & 1); i++) {
            if (hint_of(info, i) != hint)
                continue;
            if (hint == HINT_RUN)
                lacks_run = !info->aConstraint[i].usable;
            if (!info->aConstraint[i].usable)
                continue;
            info->idxNum |= 1 << hint;
            info->aConstraintUsage[i].argvIndex = ++arguments;
            info->aConstraintUsage[i].omit = hint == HINT_RUN;
            info->estimatedCost /= narrows_by[hint];
        }
    info->estimatedRows = (sqlite3_int64)info->estimatedCost + 1;
    info->orderByConsumed = info->nOrderBy == 1 && info->aOrderBy[0].iColumn == COLUMN_SEQ &&
                            !info->aOrderBy[0].desc && info->idxNum == 0;
    return lacks_run ? SQLITE_CONSTRAINT : SQLITE_OK;
}

static int cursor_open(sqlite3_vtab *base, sqlite3_vtab_cursor **out)
{
    (void)base;
    *out = mem_alloc(sizeof(struct cursor));
    return SQLITE_OK;
}

static int cursor_close(sqlite3_vtab_cursor *base)
{
    struct cursor *c = (struct cursor *)base;

    tape_cursor_free(c->events);
    tape_free(c->opened);
    free(c->opened_name);
    buf_free(&c->text);
    free(c);
    return SQLITE_OK;
}

static int fail(struct cursor *c, const struct error *err)
{
    sqlite3_free(c->base.pVtab->zErrMsg);
    c->base.pVtab->zErrMsg = sqlite3_mprintf("%s", err->text);
    return SQLITE_ERROR;
}

static int cursor_next(sqlite3_vtab_cursor *base)
{
    struct cursor *c = (struct cursor *)base;
    struct error err;
    int rc = tape_next(c->events, &c->event, &err);

    c->done = rc <= 0 || c->event.seq > c->last_seq;
    return rc < 0 ? fail(c, &err) : SQLITE_OK;
}

static int choose_tape(struct cursor *c, const char *name, struct error *err)
{
    struct table *table = (struct table *)c->base.pVtab;
    struct source *source = table->source;
    struct tape *tape = name ? NULL : source->tape;
    int rc = 0;

    if (!name && !tape && (!source->owns_store || !*table->own_path))
        return error_fail(err, EINVAL,
                          "`events` needs a run: pass --run RUN, or write events(RUN)");
    if (!name)
        name = table->own_path;
    if (!tape && (!c->opened || strcmp(name, c->opened_name) != 0)) {
        tape_cursor_free(TAKE(c->events));
        tape_free(TAKE(c->opened));
        free(c->opened_name);
        c->opened_name = mem_strdup(name);
        if (!source->store)
            rc = store_open(false, &source->store, err);
        if (rc == 0)
            rc = tape_open(source->store, name, &c->opened, err);
    }
    c->tape = tape ?: c->opened;
    return rc < 0 || c->events ? rc : tape_events(c->tape, 1, &c->events, err);
}

static uint64_t kinds_named(sqlite3_value *value)
{
    const char *name = value ? (const char *)sqlite3_value_text(value) : NULL;

    for (unsigned kind = 0; name && kind < EVENT_KIND_LIMIT; kind++)
        if (event_kind_name(kind) && strcmp(event_kind_name(kind), name) == 0)
            return EVENT_BIT(kind);
    return UINT64_MAX;
}

static uint64_t seq_bound(sqlite3_value *value, uint64_t otherwise)
{
    if (!value || sqlite3_value_type(value) != SQLITE_INTEGER)
        return otherwise;
    return (uint64_t)MAX(sqlite3_value_int64(value), 0);
}

static int cursor_filter(sqlite3_vtab_cursor *base, int plan, const char *text, int argc,
                         sqlite3_value **argv)
{
    struct cursor *c = (struct cursor *)base;
    sqlite3_value *hints[HINTS] = { 0 };
    struct error err;

    (void)text;
    for (int hint = 0, used = 0; hint < HINTS && used < argc; hint++)
        if (plan >> hint & 1)
            hints[hint] = argv[used++];
    const char *name = hints[HINT_RUN] ? (const char *)sqlite3_value_text(hints[HINT_RUN]) : NULL;

    c->done = true;
    if (hints[HINT_RUN] && !name)
        return SQLITE_OK;
    if (choose_tape(c, name, &err) < 0)
        return fail(c, &err);
    c->last_seq = seq_bound(hints[HINT_AT] ?: hints[HINT_TO], UINT64_MAX);
    tape_cursor_only(c->events, kinds_named(hints[HINT_KIND]));
    tape_cursor_seek(c->events, MAX(seq_bound(hints[HINT_AT] ?: hints[HINT_FROM], 1), 1));
    return cursor_next(base);
}

static int cursor_done(sqlite3_vtab_cursor *base)
{
    return ((struct cursor *)base)->done;
}

static void give_field(struct cursor *c, sqlite3_context *context, enum event_field field)
{
    const struct event_value *value = event_find(&c->event, field);

    if (value && cell_is_number(field)) {
        sqlite3_result_int64(context, value->number);
    } else if (value) {
        buf_clear(&c->text);
        cell_text(&c->text, value);
        sqlite3_result_text64(context, buf_text(&c->text), c->text.len, SQLITE_TRANSIENT,
                              SQLITE_UTF8);
    }
}

static int cursor_column(sqlite3_vtab_cursor *base, sqlite3_context *context, int column)
{
    struct cursor *c = (struct cursor *)base;
    const struct event *e = &c->event;

    if (column >= COLUMN_FIRST_FIELD)
        give_field(c, context, fields[column - COLUMN_FIRST_FIELD]);
    else if (column == COLUMN_RUN_ID || column == COLUMN_RUN)
        sqlite3_result_text(context, tape_start(c->tape)->id, -1, SQLITE_TRANSIENT);
    else if (column == COLUMN_SEQ)
        sqlite3_result_int64(context, (sqlite3_int64)e->seq);
    else if (column == COLUMN_TIME)
        sqlite3_result_text(context, format_time(e->time_ns).text, -1, SQLITE_TRANSIENT);
    else if (column == COLUMN_KIND)
        sqlite3_result_text(context, event_kind_text(e->kind).text, -1, SQLITE_TRANSIENT);
    else if (column == COLUMN_RESULT)
        sqlite3_result_text(context, format_errno(e->result).text, -1, SQLITE_TRANSIENT);
    else if (e->process || e->pid)
        sqlite3_result_int64(context, column == COLUMN_PID ? e->pid : e->process);
    return SQLITE_OK;
}

static int cursor_rowid(sqlite3_vtab_cursor *base, sqlite3_int64 *out)
{
    *out = (sqlite3_int64)((struct cursor *)base)->event.seq;
    return SQLITE_OK;
}

static void source_free(void *pointer)
{
    struct source *source = pointer;

    if (source->owns_store)
        store_free(source->store);
    free(source);
}

int events_table_register(struct sqlite3 *db, struct store *store, struct tape *tape)
{
    /* With no xCreate it is there without CREATE VIRTUAL TABLE, and writes nothing. */
    static const sqlite3_module module = {
        .xConnect = table_connect,
        .xBestIndex = table_plan,
        .xDisconnect = table_disconnect,
        .xOpen = cursor_open,
        .xClose = cursor_close,
        .xFilter = cursor_filter,
        .xNext = cursor_next,
        .xEof = cursor_done,
        .xColumn = cursor_column,
        .xRowid = cursor_rowid,
    };
    struct source *source = mem_alloc(sizeof(*source));

    *source = (struct source){ store, !store, tape };
    return sqlite3_create_module_v2(db, "events", &module, source, source_free);
}

#ifdef SANDTAPE_EXTENSION
__attribute__((visibility("default"))) int sqlite3_sandtape_init(sqlite3 *db, char **message,
                                                                 const sqlite3_api_routines *api);

int sqlite3_sandtape_init(sqlite3 *db, char **message, const sqlite3_api_routines *api)
{
    (void)message;
    SQLITE_EXTENSION_INIT2(api)
    return events_table_register(db, NULL, NULL);
}
#endif
