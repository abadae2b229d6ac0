/* One thread makes these charges, so a row can be read before the transaction that changes it. */
#include "store/broker/box_charges.h"

#include <stdio.h>

#include "base/mem.h"
#include "store/broker/sql.h"

#define FILES "" /* in place of a tape's ID */
#define SELECT_CHARGE "SELECT seq, tenant, tape, cpu_ms, bytes FROM box_charges"

enum {
    MEASURED_AT_ONCE = 200
};

struct charge {
    int64_t seq;
    char tenant[NAME_SIZE], tape[ID_SIZE];
    int64_t cpu_ms, bytes;
};

struct charge_page {
    struct charge items[MEASURED_AT_ONCE];
    size_t count;
};

static void read_charge(struct sql_row *row, void *out)
{
    struct charge *c = out;

    c->seq = sql_take_int(row);
    SQL_TAKE_TEXT(row, c->tenant);
    SQL_TAKE_TEXT(row, c->tape);
    c->cpu_ms = sql_take_int(row);
    c->bytes = sql_take_int(row);
}

static int settle(struct broker_db *db, const struct charge *was, int64_t cpu_ms, int64_t bytes,
                  struct error *err)
{
    cpu_ms = MAX(cpu_ms, was->cpu_ms);
    if (cpu_ms == was->cpu_ms && bytes == was->bytes)
        return 0;
    int rc = sql_begin(db, SQL_UNSYNCED, err);

    if (rc < 0)
        return rc;
    rc =
        sql_change(db,
                   SQL("INSERT INTO box_charges (tenant, tape, cpu_ms, bytes)"
                       " VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET cpu_ms = ?3, bytes = ?4",
                       TEXT(was->tenant), TEXT(was->tape), INT(cpu_ms), INT(bytes)),
                   err);
    if (rc >= 0)
        rc = sql_charge_storage(db, was->tenant, bytes - was->bytes, err);
    if (rc >= 0 && cpu_ms > was->cpu_ms)
        rc = sql_charge_cpu(db, was->tenant, cpu_ms - was->cpu_ms, err);
    return sql_end(db, MIN(rc, 0), err);
}

static int charge(struct broker_db *db, const char *tenant, const char *tape, int64_t cpu_ms,
                  int64_t bytes, struct error *err)
{
    struct charge was = { 0 };

    snprintf(was.tenant, sizeof(was.tenant), "%s", tenant);
    snprintf(was.tape, sizeof(was.tape), "%s", tape);
    int rc =
        sql_rows(db, SQL(SELECT_CHARGE " WHERE tenant = ? AND tape = ?", TEXT(tenant), TEXT(tape)),
                 read_charge, &was, err);

    return rc < 0 ? rc : settle(db, &was, cpu_ms, bytes, err);
}

int box_charge_files(struct broker_db *db, const char *tenant, int64_t bytes, struct error *err)
{
    return charge(db, tenant, FILES, 0, bytes, err);
}

int box_charge_tape(struct broker_db *db, const char *tenant, const char *id, int64_t cpu_ms,
                    struct error *err)
{
    return charge(db, tenant, id, cpu_ms, broker_tape_bytes(db->store, id), err);
}

static void add_charge(struct sql_row *row, void *context)
{
    struct charge_page *page = context;

    read_charge(row, &page->items[page->count++]);
}

int box_charges_remeasure(struct broker_db *db, int64_t *cursor, struct error *err)
{
    struct charge_page page = { .count = 0 };
    int rc = sql_rows(db,
                      SQL(SELECT_CHARGE " WHERE seq > ? AND tape != ? AND bytes > 0"
                                        " ORDER BY seq LIMIT ?",
                          INT(*cursor), TEXT(FILES), INT(MEASURED_AT_ONCE)),
                      add_charge, &page, err);

    *cursor = page.count == MEASURED_AT_ONCE ? page.items[page.count - 1].seq : 0;
    for (const struct charge *c = page.items; c < page.items + page.count && rc >= 0; c++)
        rc = settle(db, c, 0, broker_tape_bytes(db->store, c->tape), err);
    return MIN(rc, 0);
}
