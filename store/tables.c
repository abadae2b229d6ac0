/* Routes events to the plain tables, and writes those that have a row for each event. */
#include "store/tables_state.h"

#include <endian.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/mem.h"
#include "store/describe.h"
#include "store/json.h"

struct tables *tables_new(sqlite3 *db, const char *schema, const struct run_start *start)
{
    struct tables *t = mem_alloc(sizeof(*t));

    t->rows = (struct rows){ .db = db, .schema = schema, .run_id = start->id };
    t->start = start;
    t->last_ns = start->started_ns;
    t->tree = tree_new();
    return t;
}

void tables_free(struct tables *t)
{
    if (!t)
        return;
    rows_free(&t->rows);
    sqlite3_finalize(t->close_connection);
    tree_free(t->tree);
    tables_free_processes(t);
    map_clear(&t->files, free);
    map_clear(&t->connections, NULL);
    free(t);
}

const struct tree *tables_tree(const struct tables *t)
{
    return t->tree;
}

int tables_status(const struct tables *t, struct error *err)
{
    return rows_status(&t->rows, err);
}

static struct rows *begin_timed(struct tables *t, enum schema_id table, const struct event *e)
{
    row_begin(&t->rows, table);
    row_int(&t->rows, (int64_t)e->seq);
    row_text(&t->rows, format_time(e->time_ns).text);
    return &t->rows;
}

static struct rows *begin_caused(struct tables *t, enum schema_id table, const struct event *e)
{
    struct rows *r = begin_timed(t, table, e);

    row_text(r, event_kind_name(e->kind));
    row_int_if(r, e->process != 0, e->process);
    row_int_if(r, e->pid != 0, e->pid);
    return r;
}

/* Ends the row with these fields; the list ends in 0. */
static void end_with(struct rows *r, const struct event *e, const enum event_field *fields)
{
    for (; *fields; fields++)
        row_field(r, e, *fields);
    row_end(r);
}

static void add_connection(struct tables *t, const struct event *e)
{
    static const enum event_field fields[] = {
        FIELD_HOST,    FIELD_ADDRESS, FIELD_PORT,       FIELD_PROTOCOL,
        FIELD_VERDICT, FIELD_RULE,    FIELD_CONNECTION,
    };
    static const enum event_field rest[] = { FIELD_BYTES_RECEIVED, FIELD_METHOD, FIELD_URL,
                                             FIELD_STATUS,         FIELD_REASON, 0 };
    struct rows *r = begin_caused(t, TABLE_CONNECTIONS, e);
    int64_t number = event_int(e, FIELD_CONNECTION);

    row_text(r, format_errno(e->result).text);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        row_field(r, e, fields[i]);
    row_field(r, e, e->kind == EV_NET_DATAGRAM ? FIELD_SIZE : FIELD_BYTES_SENT);
    end_with(r, e, rest);
    if (e->kind == EV_NET_CONNECT && number && !e->result)
        map_put(&t->connections, MAP_KEY(number), (void *)(uintptr_t)e->seq);
    t->connection_count++;
}

/* The traffic goes on the row of the connection's net.connect, if there was one. */
static void close_connection(struct tables *t, const struct event *e)
{
    int64_t number = event_int(e, FIELD_CONNECTION);
    uintptr_t seq = (uintptr_t)map_remove(&t->connections, MAP_KEY(number));
    struct rows *r = &t->rows;

    if (!seq) {
        add_connection(t, e);
        return;
    }
    if (r->rc == 0 && !t->close_connection) {
        AUTO(mem_drop)
        char *sql =
            mem_printf("UPDATE %s.connections SET bytes_sent = ?, bytes_received = ? WHERE seq = ?",
                       r->schema);

        r->rc = db_prepare(r->db, sql, &t->close_connection, &r->err);
    }
    if (r->rc < 0)
        return;
    sqlite3_bind_int64(t->close_connection, 1, event_int(e, FIELD_BYTES_SENT));
    sqlite3_bind_int64(t->close_connection, 2, event_int(e, FIELD_BYTES_RECEIVED));
    sqlite3_bind_int64(t->close_connection, 3, (int64_t)seq);
    r->rc = db_step(t->close_connection, &r->err);
}

static void add_denial(struct tables *t, const struct event *e)
{
    AUTO(buf_free) struct buf text = { 0 };
    struct rows *r = begin_caused(t, TABLE_DENIALS, e);
    struct span args = event_bytes(e, FIELD_ARGS);

    row_text(r, format_errno(e->result).text);
    if (e->kind == EV_SYSCALL_DENIED) {
        for (uint64_t arg; span_read(&args, &arg, sizeof(arg));)
            buf_printf(&text, "%s%#" PRIx64, text.len ? ", " : "", le64toh(arg));
        row_field(r, e, FIELD_SYSCALL);
        row_text(r, text.data);
    } else if (event_has(e, FIELD_VERDICT)) {
        describe_peer(&text, event_bytes(e, FIELD_HOST), event_bytes(e, FIELD_ADDRESS),
                      event_int(e, FIELD_PORT));
        row_bytes(r, event_has(e, FIELD_URL) ? event_bytes(e, FIELD_URL) : buf_span(&text));
        row_field(r, e, FIELD_RULE);
    } else {
        row_field(r, e, FIELD_PATH);
        row_field(r, e, FIELD_TO);
    }
    row_end(r);
    t->denials++;
}

static void add_crash(struct tables *t, const struct event *e)
{
    AUTO(buf_free) struct buf lines = { 0 };
    struct rows *r = begin_caused(t, TABLE_NOTICES, e);

    for (struct span rest = event_bytes(e, FIELD_FRAMES), frame; span_split(&rest, '\0', &frame);)
        buf_printf(&lines, "%s%.*s", lines.data ? "\n" : "", SPAN_ARG(frame));
    row_text(r, format_signal((int)event_int(e, FIELD_SIGNAL)).text);
    row_field(r, e, FIELD_SIGNAL);
    row_text(r, lines.data);
    row_end(r);
}

static void add_run_wide(struct tables *t, const struct event *e)
{
    static const enum event_field usage[] = { FIELD_CPU_US,      FIELD_ANON_BYTES,
                                              FIELD_CACHE_BYTES, FIELD_READ_BYTES,
                                              FIELD_WRITE_BYTES, FIELD_DISK_BYTES,
                                              FIELD_PROCESSES,   0 };
    static const enum event_field package[] = { FIELD_MANAGER, FIELD_NAME,     FIELD_VERSION,
                                                FIELD_PATH,    FIELD_INFERRED, 0 };
    static const enum event_field limit[] = { FIELD_LIMIT, FIELD_VALUE, FIELD_PATH, 0 };
    static const enum event_field gap[] = { FIELD_REASON, FIELD_COUNT, FIELD_PATH, 0 };

    if (e->kind == EV_USAGE)
        end_with(begin_timed(t, TABLE_USAGE, e), e, usage);
    else if (e->kind == EV_PACKAGE_INSTALL)
        end_with(begin_timed(t, TABLE_PACKAGES, e), e, package);
    else
        end_with(begin_caused(t, TABLE_NOTICES, e), e, e->kind == EV_LIMIT_HIT ? limit : gap);
    t->packages += e->kind == EV_PACKAGE_INSTALL;
    t->gaps += e->kind == EV_RECORD_GAP;
}

void tables_add(struct tables *t, const struct event *e)
{
    t->events++;
    t->last_ns = e->time_ns;
    tree_apply(t->tree, e);
    if (event_is_denial(e))
        add_denial(t, e);
    switch (e->kind) {
    case EV_PROCESS_EXEC:
        tables_add_file(t, e);
        __attribute__((fallthrough));
    case EV_PROCESS_START:
    case EV_PROCESS_EXIT:
        tables_add_process(t, e);
        break;
    case EV_PROCESS_CRASH:
        add_crash(t, e);
        break;
    case EV_FILE_READ ... EV_DIR_DELETE:
        tables_add_file(t, e);
        break;
    case EV_NET_DNS ... EV_NET_LISTEN:
    case EV_NET_HTTP:
        add_connection(t, e);
        break;
    case EV_NET_CLOSE:
        close_connection(t, e);
        break;
    case EV_IO_STDOUT:
        t->stdout_bytes += (uint64_t)event_int(e, FIELD_SIZE);
        break;
    case EV_IO_STDERR:
        t->stderr_bytes += (uint64_t)event_int(e, FIELD_SIZE);
        break;
    case EV_LIMIT_HIT ... EV_RECORD_GAP:
        add_run_wide(t, e);
        break;
    default:
        break;
    }
}

static void put_run(struct tables *t, const struct run_end *end, struct change_counts changes)
{
    const struct run_start *start = t->start;
    const uint64_t counts[] = {
        t->events,       t->process_count,    changes.created, changes.modified,
        changes.deleted, t->connection_count, t->denials,      t->gaps,
        t->packages,     t->stdout_bytes,     t->stderr_bytes,
    };
    const char *texts[] = { start->image, start->parent, start->isolation, start->sensor,
                            start->record };
    AUTO(mem_drop) char *labels = json_dumps(start->labels, JSON_COMPACT | JSON_SORT_KEYS);
    AUTO(buf_free) struct buf command = { 0 };
    struct hash policy = hash_of(start->policy ?: "", span_of(start->policy).len);
    struct rows *r = &t->rows;

    tables_command(&command, buf_span(&start->argv));
    row_begin(r, TABLE_RUN);
    row_text(r, end ? run_status_name(end->status) : "unsealed");
    row_int_if(r, end && end->exit_code >= 0, end ? end->exit_code : 0);
    row_int_if(r, end && end->signal, end ? end->signal : 0);
    row_text(r, command.data);
    row_text(r, start->principal);
    row_text(r, start->hostname);
    row_text(r, start->workspace);
    row_text(r, format_time(start->started_ns).text);
    row_int(r, (end ? end->duration_ns : t->last_ns - start->started_ns) / NS_PER_MS);
    row_int_if(r, end != NULL, end ? end->cpu_us / 1000 : 0);
    row_int_if(r, end != NULL, end ? end->peak_memory_bytes : 0);
    row_text(r, labels);
    row_text(r, start->traceparent);
    row_hash(r, start->policy ? policy.bytes : NULL);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        row_text(r, texts[i]);
    row_int(r, end && end->replayable);
    row_int(r, end && !t->gaps);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        row_int(r, (int64_t)counts[i]);
    row_end(r);
}

int tables_flush(struct tables *t, const struct run_end *end, struct error *err)
{
    AUTO(mem_drop) char *clear_run = mem_printf("DELETE FROM %s.run", t->rows.schema);
    struct change_counts changes = { 0 };

    tables_flush_processes(t);
    tables_flush_files(t);
    if (end)
        changes = tables_put_changes(&t->rows, t->tree);
    if (t->rows.rc == 0)
        t->rows.rc = db_exec(t->rows.db, clear_run, &t->rows.err);
    put_run(t, end, changes);
    return rows_status(&t->rows, err);
}

static void encode_value(struct buf *out, sqlite3_stmt *row, int column)
{
    static const char tags[] = { [SQLITE_INTEGER] = 'i',
                                 [SQLITE_FLOAT] = 'f',
                                 [SQLITE_TEXT] = 't',
                                 [SQLITE_BLOB] = 'b',
                                 [SQLITE_NULL] = 'n' };
    int type = sqlite3_column_type(row, column);
    struct span bytes = type == SQLITE_INTEGER ? (struct span){ 0 } : db_column(row, column);
    uint64_t number =
        htole64(type == SQLITE_INTEGER ? (uint64_t)sqlite3_column_int64(row, column) : bytes.len);
    char *at = buf_reserve(out, 1 + sizeof(number) + bytes.len);

    at[0] = tags[type];
    memcpy(at + 1, &number, sizeof(number));
    if (bytes.len)
        memcpy(at + 1 + sizeof(number), bytes.data, bytes.len);
    out->len += 1 + sizeof(number) + bytes.len;
}

int tables_digest(sqlite3 *db, enum schema_id table, struct hash *out, struct error *err)
{
    AUTO(mem_drop)
    char *sql = mem_printf("SELECT * FROM main.%s ORDER BY 2", schema_tables[table].name);
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    AUTO(buf_free) struct buf row = { 0 };
    struct hasher h;
    int rc = db_prepare(db, sql, &rows, err);

    hasher_start(&h);
    while (rc >= 0 && (rc = db_step(rows, err)) > 0) {
        buf_clear(&row);
        for (int i = 0, count = sqlite3_column_count(rows); i < count; i++)
            encode_value(&row, rows, i);
        hasher_add(&h, row.data, row.len);
    }
    *out = hasher_finish(&h);
    return rc;
}
