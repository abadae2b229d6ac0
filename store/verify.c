/* Checks a tape's structure, seal and chain, and derives its plain tables afresh. */
#include "store/verify_state.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/mem.h"
#include "store/json.h"
#include "store/ledger/trust.h"

enum {
    MAX_PROBLEMS = 20
};

void verify_problem(struct check *c, const char *fmt, ...)
{
    char text[1200];
    va_list args;

    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    if (c->report->problems.count < MAX_PROBLEMS && !strlist_has(&c->report->problems, text))
        strlist_add(&c->report->problems, text);
}

int verify_absorb(struct check *c, int rc)
{
    if (rc != -EBADMSG && rc != -EINVAL)
        return MIN(rc, 0);
    verify_problem(c, "%s", c->err->text);
    return 0;
}

void verify_advance(struct check *c, uint64_t bytes)
{
    c->done += bytes;
    if (c->options->progress)
        c->options->progress(c->options->context, c->done, c->done < c->total ? c->total : 0);
}

/* The reader has seen that every table is there; here, that nothing else is. */
static int check_schema(struct check *c)
{
    static const char sql[] =
        "SELECT type, name, sql FROM main.sqlite_schema WHERE sql NOTNULL OR"
        " name NOT IN ('sqlite_autoindex_chunks_1', 'sqlite_autoindex_contents_1')";
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    int rc = db_prepare(c->tape->db, sql, &rows, c->err);

    while (rc >= 0 && (rc = db_step(rows, c->err)) > 0) {
        struct span type = db_column(rows, 0), name = db_column(rows, 1);

        if (schema_identify(db_column(rows, 2)) < 0)
            verify_problem(c, "the schema has a foreign %.*s, %.*s", SPAN_ARG(type),
                           SPAN_ARG(name));
    }
    return rc;
}

/* An index that disagreed with its table would answer queries with what no row holds. */
static int check_pages(struct check *c)
{
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    int rc = db_prepare(c->tape->db, "PRAGMA main.integrity_check(1)", &rows, c->err);

    if (rc < 0 || (rc = db_step(rows, c->err)) <= 0)
        return rc;
    struct span text = db_column(rows, 0), line = text;

    while (span_split(&text, '\n', &line) && span_starts(line, "***"))
        ;
    if (!span_is(line, "ok"))
        verify_problem(c, "the file's structure is damaged: %.*s", SPAN_ARG(line));
    return 0;
}

static bool is_trusted(const struct check *c, const struct public_key *key)
{
    for (size_t i = 0; i < c->options->key_count; i++)
        if (public_key_equal(key, &c->options->keys[i]))
            return true;
    return c->options->key_count == 0 && trust_has(c->tape->store, key);
}

static int check_seal(struct check *c)
{
    static const char sql[] = "SELECT seal, signature, count(*) FROM main.manifest";
    AUTO(stmt_drop) sqlite3_stmt *row = NULL;
    const struct tape *t = c->tape;
    int rc = db_prepare(t->db, sql, &row, c->err);

    if (rc < 0 || (rc = db_step(row, c->err)) <= 0)
        return rc;
    if (sqlite3_column_int64(row, 2) != 1)
        verify_problem(c, "table manifest has more than one row");
    if (t->seal_malformed)
        verify_problem(c, "the seal or the end record is malformed");
    if (!t->sealed)
        return 0;
    struct span statement = db_column(row, 0);
    struct hash digest = hash_of(statement.data ?: "", statement.len);

    if (!hash_equal(&digest, &t->digest) || !key_verify(&t->seal.key, statement, db_column(row, 1)))
        verify_problem(c, "the seal does not match its signature");
    if (strcmp(t->seal.id, t->start.id) != 0)
        verify_problem(c, "the seal is that of another run, %s", t->seal.id);
    if (!hash_equal(&t->seal.start, &t->start_digest))
        verify_problem(c, "the start record (manifest.start_json) is not the one that was sealed");
    if (!hash_equal(&t->seal.end, &t->end_digest))
        verify_problem(c, "the end record (manifest.end_json) is not the one that was sealed");
    c->report->trusted = is_trusted(c, &t->seal.key);
    return 0;
}

static int check_tombstones(struct check *c)
{
    struct tape *t = c->tape;
    const struct tombstone *stone;

    tombstones_free(TAKE(t->tombstones));
    int rc = tombstones_load(t->db, t->start.id, &t->tombstones, c->err);

    for (size_t i = 0; rc == 0 && (stone = tombstone_at(t->tombstones, i)); i++) {
        bool trusted =
            is_trusted(c, &stone->key) ||
            (t->sealed && public_key_equal(&stone->key, &t->seal.key) && c->report->trusted);

        *ARRAY_PUSH(c->report->erasures, c->report->erasure_count) = (struct verify_erasure){
            mem_strdup(stone->who),
            mem_strdup(stone->why),
            mem_strdup(stone->when),
            stone->count,
            stone->key,
            trusted,
        };
    }
    return rc;
}

static int check_events(struct check *c, const struct block *block)
{
    struct event e;
    int rc = tape_check_interrupt(c->tape, c->err);

    for (size_t i = 0; i < block_count(block) && rc == 0; i++) {
        block_get(block, i, c->tape->start.started_ns, &e);
        tables_add(c->tables, &e);
        c->report->gaps += e.kind == EV_RECORD_GAP;
        rc = verify_content(c, &e);
    }
    return rc;
}

/* Goes on from the link that the block claims, so that only the blocks at fault are named. */
static bool check_link(struct check *c, sqlite3_stmt *row, struct hash *chain)
{
    struct block_info info = tape_block_info(row);
    struct hash link = chain_link(chain, &info, db_column(row, 6));
    struct span claimed = db_column(row, 5);
    uint64_t next_seq = c->report->events + 1;
    bool intact = span_equal(claimed, span_from(link.bytes, HASH_BYTES));

    if (info.first_seq > next_seq)
        verify_problem(c, "events %" PRIu64 " to %" PRIu64 " are missing", next_seq,
                       info.first_seq - 1);
    else if (info.first_seq < next_seq || !intact)
        verify_problem(
            c, "the block of events %" PRIu64 " to %" PRIu64 " does not match the hash chain",
            info.first_seq, info.first_seq + info.count - 1);
    c->report->events = info.first_seq + info.count - 1;
    c->report->blocks++;
    span_read(&claimed, chain->bytes, HASH_BYTES);
    return intact && info.first_seq == next_seq;
}

static int check_blocks(struct check *c)
{
    const struct tape *t = c->tape;
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    AUTO(block_drop) struct block *block = block_new();
    AUTO(buf_free) struct buf scratch = { 0 };
    struct hash chain = t->sealed ? t->seal.start : t->start_digest;
    int64_t last_ns = 0;
    int rc = db_prepare(t->db, "SELECT " BLOCK_COLUMNS " FROM main.blocks ORDER BY first_seq",
                        &rows, c->err);
    bool good = true;

    while (rc >= 0 && (rc = db_step(rows, c->err)) > 0) {
        struct block_info info = tape_block_info(rows);
        struct event first = { 0 };
        bool linked = check_link(c, rows, &chain);
        bool decoded = linked && tape_block_decode(rows, block, &scratch);

        if (decoded)
            block_get(block, 0, 0, &first);
        if (linked && (!decoded || first.time_ns < last_ns))
            verify_problem(c, "the block of events from %" PRIu64 " is malformed", info.first_seq);
        good = good && decoded;
        last_ns = decoded ? info.last_ns : last_ns;
        verify_advance(c, db_column(rows, 6).len);
        rc = decoded ? check_events(c, block) : 0;
    }
    if (rc == 0 && t->sealed && c->report->events != t->seal.events)
        verify_problem(c, "the tape has %" PRIu64 " events, but %" PRIu64 " were sealed",
                       c->report->events, t->seal.events);
    else if (rc == 0 && t->sealed && good && !hash_equal(&chain, &t->seal.chain))
        verify_problem(
            c, "the events were rewritten: their hash chain is not the one that was sealed");
    c->events_unreliable = rc < 0 || !good || (t->sealed && !hash_equal(&chain, &t->seal.chain));
    return rc;
}

static int check_tables(struct check *c)
{
    /* Their work is done, and listing the changes is the peak of memory. */
    hash_set_free(&c->contents);
    hash_set_free(&c->chunks);
    int rc = tables_flush(c->tables, c->tape->sealed ? &c->tape->end : NULL, c->err);

    for (int table = 0; table < PLAIN_TABLES && rc == 0; table++)
        rc = verify_absorb(c, verify_table(c, table));
    return rc;
}

static int prepare(struct check *c)
{
    int64_t pages = 0;
    int rc = db_open("", DB_CREATE, &c->expected, c->err);

    if (rc == 0)
        rc = db_exec(c->expected, "PRAGMA journal_mode = OFF; PRAGMA cache_size = -4096; BEGIN",
                     c->err);
    for (int table = 0; table < PLAIN_TABLES && rc == 0; table++)
        rc = schema_create(c->expected, "main", table, c->err);
    c->tables = tables_new(c->expected, "main", &c->tape->start);
    hasher_start(&c->output);
    db_query_int(c->tape->db, "PRAGMA main.page_count", &pages, NULL);
    c->total = (uint64_t)pages * 4096;
    return rc;
}

static enum verify_verdict verdict_of(const struct verify_report *r)
{
    if (r->problems.count)
        return VERIFY_ALTERED;
    if (r->sealed && !r->trusted)
        return VERIFY_UNTRUSTED;
    for (size_t i = 0; i < r->erasure_count; i++)
        if (!r->erasures[i].trusted)
            return VERIFY_UNTRUSTED;
    return r->sealed && !r->gaps ? VERIFY_COMPLETE : VERIFY_INCOMPLETE;
}

int verify_tape(struct tape *t, const struct verify_options *options, struct verify_report *out,
                struct error *err)
{
    static int (*const steps[])(
        struct check *) = { check_schema,        check_seal,   check_tombstones, check_blocks,
                            verify_other_chunks, check_tables, check_pages };
    static const struct verify_options defaults;
    struct error own_err;
    struct verify_report report = { 0 };
    struct check c = {
        .tape = t, .options = options ?: &defaults, .report = &report, .err = err ?: &own_err
    };
    /* One transaction, so that a running tape is seen at one moment. */
    int rc = db_exec(t->db, "BEGIN", c.err);

    if (rc == 0 && (rc = tape_refresh(t, c.err)) >= 0)
        rc = prepare(&c);
    t->checked_chunks = &c.chunks;
    for (size_t i = 0; i < COUNT_OF(steps) && rc == 0; i++)
        rc = verify_absorb(&c, steps[i](&c));
    if (rc == 0 && c.options->file)
        verify_find_file(&c);
    t->checked_chunks = NULL;
    db_exec(t->db, "COMMIT", NULL);
    tables_free(c.tables);
    sqlite3_close_v2(c.expected);
    hash_set_free(&c.contents);
    hash_set_free(&c.chunks);
    report.sealed = t->sealed;
    report.verdict = verdict_of(&report);
    if (rc < 0)
        verify_report_free(&report);
    else
        *out = report;
    return rc;
}
