/* Jobs in the broker's database. `phase < 3` lets SQLite use the index of jobs that are open. */
#include "store/broker/jobs.h"

#include "base/clock.h"
#include "base/mem.h"
#include "store/broker/sql.h"

#define JOB_COLUMNS \
    "seq, id, tenant, principal, token, runtime, definition, idempotency_key, fingerprint," \
    " check_id, status, phase, created_ns, expires_ns, started_ns, finished_ns, approver," \
    " approved_ns, stored_bytes, boot, reason"
#define SELECT_JOB "SELECT " JOB_COLUMNS ", request, report FROM jobs"
#define SELECT_BRIEF \
    "SELECT " JOB_COLUMNS ", json_remove(request, '$.inputs')," \
    " json_remove(report, '$.artifacts', '$.rejected_artifacts') FROM jobs"

void job_free(struct job *j)
{
    free(j->idempotency_key);
    free(j->reason);
    json_decref(j->request);
    json_decref(j->report);
    *j = (struct job){ 0 };
}

void job_list_free(struct job_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        job_free(&list->items[i]);
    free(list->items);
}

static void read_job(struct sql_row *row, void *out)
{
    struct job *j = out;

    j->seq = sql_take_int(row);
    SQL_TAKE_TEXT(row, j->id);
    SQL_TAKE_TEXT(row, j->tenant);
    SQL_TAKE_TEXT(row, j->principal);
    SQL_TAKE_TEXT(row, j->token);
    SQL_TAKE_TEXT(row, j->runtime);
    SQL_TAKE_TEXT(row, j->definition);
    j->idempotency_key = sql_take_dup(row);
    SQL_TAKE_TEXT(row, j->fingerprint);
    SQL_TAKE_TEXT(row, j->check_id);
    SQL_TAKE_TEXT(row, j->status);
    j->phase = (enum job_phase)sql_take_int(row);
    j->created_ns = sql_take_int(row);
    j->expires_ns = sql_take_int(row);
    j->started_ns = sql_take_int(row);
    j->finished_ns = sql_take_int(row);
    SQL_TAKE_TEXT(row, j->approver);
    j->approved_ns = sql_take_int(row);
    j->stored_bytes = sql_take_int(row);
    SQL_TAKE_TEXT(row, j->boot);
    j->reason = sql_take_dup(row);
    j->request = sql_take_json(row);
    j->report = sql_take_json(row);
}

static void add_job(struct sql_row *row, void *context)
{
    struct job_list *list = context;

    read_job(row, ARRAY_PUSH(list->items, list->count));
}

static int hold_inputs(struct broker_db *db, const char *id, const char *request, struct error *err)
{
    int rc = sql_change(db,
                        SQL("INSERT INTO needs SELECT json_extract(value, '$.id'), ?"
                            " FROM json_each(?, '$.inputs')",
                            TEXT(id), TEXT(request)),
                        err);

    if (rc <= 0)
        return rc;
    return sql_change(db,
                      SQL("UPDATE inputs SET used_ns = ?"
                          " WHERE id IN (SELECT input FROM needs WHERE job = ?)",
                          INT(clock_wall_ns()), TEXT(id)),
                      err);
}

int job_add(struct broker_db *db, const struct job *j, const char *code, struct error *err)
{
    AUTO(mem_drop) char *request = json_dumps(j->request, JSON_COMPACT);
    int64_t bytes = (int64_t)strlen(code);
    int rc = sql_begin(db, SQL_SYNCED, err);

    if (rc < 0)
        return rc;
    rc = sql_change(
        db,
        SQL("INSERT INTO jobs (id, tenant, principal, token, runtime, definition,"
            " idempotency_key, fingerprint, check_id, status, phase, created_ns,"
            " expires_ns, stored_bytes, request)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            TEXT(j->id), TEXT(j->tenant), TEXT(j->principal), TEXT(j->token), TEXT(j->runtime),
            TEXT(j->definition), TEXT(j->idempotency_key), TEXT(j->fingerprint), TEXT(j->check_id),
            TEXT(j->phase == PHASE_AWAITING ? "awaiting_approval" : "queued"), INT(j->phase),
            INT(j->created_ns), INT(j->expires_ns), INT(bytes), TEXT(request)),
        err);
    if (rc >= 0)
        rc = sql_change(db, SQL("INSERT INTO codes VALUES (?, ?)", TEXT(j->id), TEXT(code)), err);
    if (rc >= 0)
        rc = hold_inputs(db, j->id, request, err);
    if (rc >= 0)
        rc = sql_charge_storage(db, j->tenant, bytes, err);
    return sql_end(db, MIN(rc, 0), err);
}

int job_find(struct broker_db *db, const char *tenant, const char *id, struct job *out,
             struct error *err)
{
    return sql_rows(
        db,
        SQL(SELECT_JOB " WHERE id = ?1 AND (?2 IS NULL OR tenant = ?2)", TEXT(id), TEXT(tenant)),
        read_job, out, err);
}

int job_find_key(struct broker_db *db, const char *tenant, const char *principal, const char *key,
                 struct job *out, struct error *err)
{
    return sql_rows(db,
                    SQL(SELECT_JOB " WHERE tenant = ? AND principal = ? AND idempotency_key = ?",
                        TEXT(tenant), TEXT(principal), TEXT(key)),
                    read_job, out, err);
}

static void read_code(struct sql_row *row, void *out)
{
    *(char **)out = sql_take_dup(row);
}

int job_code(struct broker_db *db, const char *id, char **out, struct error *err)
{
    return sql_rows(db, SQL("SELECT code FROM codes WHERE job = ?", TEXT(id)), read_code, out, err);
}

int job_list(struct broker_db *db, const struct job_query *q, struct job_list *out,
             struct error *err)
{
    return sql_rows(db,
                    SQL(q->status ? SELECT_BRIEF " WHERE tenant = ?1 AND status = ?4 AND seq < ?2"
                                                 " ORDER BY seq DESC LIMIT ?3"
                                  : SELECT_BRIEF
                            " WHERE tenant = ?1 AND seq < ?2 ORDER BY seq DESC LIMIT ?3",
                        TEXT(q->tenant), INT(q->before_seq), INT(q->limit), TEXT(q->status)),
                    add_job, out, err);
}

int jobs_running(struct broker_db *db, struct job_list *out, struct error *err)
{
    return sql_rows(db, SQL(SELECT_JOB " WHERE phase < 3 AND phase = 2"), add_job, out, err);
}

int jobs_expired(struct broker_db *db, struct job_list *out, struct error *err)
{
    return sql_rows(db,
                    SQL(SELECT_JOB " WHERE phase < 3 AND phase < 2 AND expires_ns < ? LIMIT 100",
                        INT(clock_wall_ns())),
                    add_job, out, err);
}

int jobs_waiting(struct broker_db *db, int64_t *count, struct error *err)
{
    return sql_int(db, SQL("SELECT count(*) FROM jobs WHERE phase < 3 AND phase < 2"), count, err);
}

int job_next(struct broker_db *db, struct job *out, struct error *err)
{
    return sql_rows(
        db,
        SQL(SELECT_JOB
            " WHERE seq = (SELECT oldest FROM (SELECT concurrency, served,"
            " (SELECT min(seq) FROM jobs AS queued"
            "  WHERE phase < 3 AND phase = 1 AND tenant = name"
            "  AND (json_extract(queued.request, '$.box') IS NULL OR NOT EXISTS (SELECT 1 FROM jobs"
            "   WHERE phase < 3 AND phase = 2 AND tenant = name"
            "   AND json_extract(request, '$.box')"
            "   = json_extract(queued.request, '$.box')))) AS oldest,"
            " (SELECT count(*) FROM jobs"
            "  WHERE phase < 3 AND phase = 2 AND tenant = name) AS running"
            " FROM tenants WHERE NOT disabled AND (cpu_budget_ms = 0"
            "  OR period_cpu_ms < cpu_budget_ms OR period_start_ns + cpu_period_ns <= ?)"
            " AND (storage_quota = 0 OR storage_bytes < storage_quota))"
            " WHERE oldest IS NOT NULL AND running < concurrency"
            " ORDER BY running, served, oldest LIMIT 1)",
            INT(clock_wall_ns())),
        read_job, out, err);
}

int job_approve(struct broker_db *db, const struct job *j, struct error *err)
{
    return sql_change(db,
                      SQL("UPDATE jobs SET status = 'queued', phase = 1, approver = ?,"
                          " approved_ns = ?, expires_ns = ? WHERE id = ? AND phase = 0",
                          TEXT(j->approver), INT(j->approved_ns), INT(j->expires_ns), TEXT(j->id)),
                      err);
}

int job_start(struct broker_db *db, const struct job *j, struct error *err)
{
    int rc = sql_begin(db, SQL_SYNCED, err);

    if (rc < 0)
        return rc;
    rc = sql_change(db,
                    SQL("UPDATE jobs SET status = 'running', phase = 2, started_ns = ?, boot = ?"
                        " WHERE id = ?",
                        INT(clock_wall_ns()), TEXT(j->boot), TEXT(j->id)),
                    err);
    if (rc >= 0)
        rc = sql_change(db,
                        SQL("UPDATE tenants SET served = (SELECT max(served) + 1 FROM tenants)"
                            " WHERE name = ?",
                            TEXT(j->tenant)),
                        err);
    return sql_end(db, MIN(rc, 0), err);
}

int job_requeue(struct broker_db *db, const char *id, struct error *err)
{
    return sql_change(
        db,
        SQL("UPDATE jobs SET status = 'queued', phase = 1, started_ns = 0 WHERE id = ?", TEXT(id)),
        err);
}

int job_set_reason(struct broker_db *db, const char *id, const char *reason, struct error *err)
{
    return sql_change(
        db,
        SQL("UPDATE jobs SET reason = ? WHERE id = ? AND reason IS NULL", TEXT(reason), TEXT(id)),
        err);
}

static int measure(struct broker_db *db, const struct job *j, struct error *err)
{
    int64_t bytes = broker_tape_bytes(db->store, j->id);

    if (j->check_id[0])
        bytes += broker_tape_bytes(db->store, j->check_id);
    if (bytes == j->stored_bytes)
        return 0;
    int rc = sql_change(
        db, SQL("UPDATE jobs SET stored_bytes = ? WHERE id = ?", INT(bytes), TEXT(j->id)), err);

    return rc < 0 ? rc : sql_charge_storage(db, j->tenant, bytes - j->stored_bytes, err);
}

int job_finish(struct broker_db *db, const struct job *j, const struct job_end *end,
               struct error *err)
{
    AUTO(mem_drop) char *report = end->report ? json_dumps(end->report, JSON_COMPACT) : NULL;
    /* The end of a job that ran can be read from its tape again. */
    int rc = sql_begin(db, j->phase == PHASE_RUNNING ? SQL_UNSYNCED : SQL_SYNCED, err);

    if (rc < 0)
        return rc;
    rc = sql_change(db,
                    SQL("UPDATE jobs SET status = ?, phase = 3, finished_ns = ?,"
                        " reason = ?, report = ? WHERE id = ?",
                        TEXT(end->status), INT(clock_wall_ns()), TEXT(end->reason), TEXT(report),
                        TEXT(j->id)),
                    err);
    if (rc >= 0)
        rc = sql_change(db, SQL("DELETE FROM codes WHERE job = ?", TEXT(j->id)), err);
    if (rc >= 0)
        rc = sql_change(db, SQL("DELETE FROM needs WHERE job = ?", TEXT(j->id)), err);
    if (rc >= 0)
        rc = measure(db, j, err);
    if (rc >= 0 && end->cpu_ms > 0)
        rc = sql_charge_cpu(db, j->tenant, end->cpu_ms, err);
    return sql_end(db, MIN(rc, 0), err);
}

int jobs_remeasure(struct broker_db *db, int64_t *cursor, struct error *err)
{
    AUTO(job_list_free) struct job_list jobs = { 0 };
    int rc = sql_rows(db,
                      SQL("SELECT " JOB_COLUMNS ", NULL, NULL"
                          " FROM jobs WHERE seq > ?"
                          " ORDER BY seq LIMIT 200",
                          INT(*cursor)),
                      add_job, &jobs, err);

    *cursor = jobs.count == 200 ? jobs.items[jobs.count - 1].seq : 0;
    if (rc <= 0 || (rc = sql_begin(db, SQL_UNSYNCED, err)) < 0)
        return rc;
    for (size_t i = 0; i < jobs.count && rc >= 0; i++)
        if (jobs.items[i].phase == PHASE_ENDED && jobs.items[i].stored_bytes)
            rc = measure(db, &jobs.items[i], err);
    return sql_end(db, MIN(rc, 0), err);
}
