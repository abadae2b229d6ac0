/* Opens a tape and reads what it says of its run. Nothing in it is trusted. */
#include "store/tape_private.h"

#include "base/mem.h"
#include "base/path.h"
#include "store/json.h"
#include "store/json_bounds.h"
#include "store/tape_file.h"

static json_t *parse_record(struct span text, struct error *err)
{
    return json_load_bounded(text, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, err);
}

static int read_start(struct tape *t, struct span text, struct error *err)
{
    struct error why;
    AUTO(json_drop) json_t *object = parse_record(text, &why);

    if (!object)
        return error_fail(err, EBADMSG, "%s is altered: its start record %s", t->path, why.text);
    if (!run_start_from_json(object, &t->start))
        return error_fail(err, EBADMSG, "%s is altered: its start record is malformed", t->path);
    t->start_digest = hash_of(text.data, text.len);
    return 0;
}

/* A seal that makes no sense leaves the tape readable, as interrupted, for verify to refuse. */
static void read_seal(struct tape *t, sqlite3_stmt *row)
{
    struct span end_json = db_column(row, 1), statement = db_column(row, 2);
    AUTO(json_drop) json_t *object = parse_record(end_json, NULL);

    t->sealed = seal_read(statement, &t->seal) && run_end_from_json(object, &t->end);
    t->seal_malformed = !t->sealed && (end_json.data || statement.data || db_column(row, 3).data);
    if (!t->sealed)
        return;
    t->end_digest = hash_of(end_json.data, end_json.len);
    t->digest = hash_of(statement.data, statement.len);
    citation_make(t->start.id, &t->digest, t->citation);
}

/* The lock is asked first: if it is gone by then, the seal is there to be read, or never will be.
 */
static int read_state(struct tape *t, struct error *err)
{
    static const char sql[] =
        "SELECT start_json, end_json, seal, signature, first_seq, count, last_ns FROM main.manifest"
        " LEFT JOIN main.blocks ON first_seq = (SELECT max(first_seq) FROM main.blocks)";
    bool running = tape_file_is_running(t->path);
    AUTO(stmt_drop) sqlite3_stmt *row = NULL;
    int rc = db_prepare(t->db, sql, &row, err);

    if (rc < 0 || (rc = db_step(row, err)) < 0)
        return rc;
    if (rc == 0)
        return error_fail(err, EBADMSG, "%s is altered: it has no start record", t->path);
    if (!t->start.id[0] && (rc = read_start(t, db_column(row, 0), err)) < 0)
        return rc;
    int64_t first_seq = sqlite3_column_int64(row, 4), count = sqlite3_column_int64(row, 5);
    int64_t last_ns = sqlite3_column_int64(row, 6);

    t->events =
        first_seq > 0 && count > 0 ? (uint64_t)first_seq - 1 + MIN(count, BLOCK_MAX_EVENTS) : 0;
    t->last_event_ns = MAX(0, MIN(last_ns, RUN_MAX_NS));
    t->end = (struct run_end){
        .status = running ? RUN_RUNNING : RUN_INTERRUPTED,
        .exit_code = -1,
        .duration_ns = t->last_event_ns,
    };
    read_seal(t, row);
    return 0;
}

static int check_citation(const struct tape *t, const char *cited, struct error *err)
{
    if (!t->sealed)
        return error_fail(err, EBADMSG, "the citation does not match: run %s has no seal",
                          t->start.id);
    if (span_ends(span_of(t->citation), cited))
        return 0;
    error_format(err, 0, "the citation does not match run %s, whose digest is %s", t->start.id,
                 strrchr(t->citation, ':') + 1);
    error_remedy(err, "Either the citation is wrong, or the tape was replaced.");
    return -EBADMSG;
}

static int is_interrupted(void *tape)
{
    return ((struct tape *)tape)->interrupted;
}

int tape_open(struct store *store, const char *name, struct tape **out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(tape_drop) struct tape *t = mem_alloc(sizeof(*t));
    AUTO(buf_free) struct buf path = { 0 };
    char cited[33], id[RUN_ID_LEN + 1];
    int rc = tape_find(store, name, &path, cited, id, err);

    if (rc < 0)
        return rc;
    t->store = store;
    t->path = realpath(path.data, NULL) ?: buf_take(&path);
    if ((rc = tape_file_open(t->path, &t->db, err)) < 0 || (rc = read_state(t, err)) < 0)
        return rc;
    if (id[0] && strcmp(id, t->start.id) != 0)
        return error_fail(err, EBADMSG, "%s was replaced: it holds run %s", t->path, t->start.id);
    if (cited[0] && (rc = check_citation(t, cited, err)) < 0)
        return rc;
    t->content.db = t->db;
    sqlite3_progress_handler(t->db, 10000, is_interrupted, t);
    *out = TAKE(t);
    return 0;
}

void tape_free(struct tape *t)
{
    if (!t)
        return;
    content_tables_free(&t->content);
    shared_free(t->shared);
    tombstones_free(t->tombstones);
    tree_drop(&t->tree);
    sqlite3_close_v2(t->db);
    run_start_free(&t->start);
    run_end_free(&t->end);
    free(t->path);
    free(t);
}

int tape_refresh(struct tape *t, struct error *err)
{
    uint64_t events = t->events;

    if (t->end.status != RUN_RUNNING)
        return 0;
    int rc = read_state(t, err);

    return rc < 0 ? rc : t->events != events || t->end.status != RUN_RUNNING;
}

void tape_interrupt(struct tape *t)
{
    t->interrupted = true;
}

int tape_check_interrupt(const struct tape *t, struct error *err)
{
    return t->interrupted ? error_fail(err, ECANCELED, "reading %s was cancelled", t->path) : 0;
}

const char *tape_path(const struct tape *t)
{
    return t->path;
}

const struct run_start *tape_start(const struct tape *t)
{
    return &t->start;
}

const struct run_end *tape_end(const struct tape *t)
{
    return &t->end;
}

int64_t tape_span_ns(const struct tape *t)
{
    return MAX(t->end.duration_ns, t->last_event_ns);
}

const char *tape_citation(const struct tape *t)
{
    return t->sealed ? t->citation : NULL;
}

uint64_t tape_event_count(const struct tape *t)
{
    return t->events;
}

struct store *tape_store(const struct tape *t)
{
    return t->store;
}

const struct hash *tape_start_digest(const struct tape *t)
{
    return &t->start_digest;
}

const struct hash *tape_digest(const struct tape *t)
{
    return t->sealed ? &t->digest : NULL;
}

const struct public_key *tape_signer(const struct tape *t)
{
    return t->sealed ? &t->seal.key : NULL;
}
