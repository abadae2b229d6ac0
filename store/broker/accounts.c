/* Tenants, tokens and runtimes in the broker's database. */
#include "store/broker/accounts.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/mem.h"
#include "store/broker/sql.h"

int account_check_name(const char *what, const char *name, struct error *err)
{
    size_t len = 0;

    while (isalnum((unsigned char)name[len]) || (len && name[len] && strchr("._@-", name[len])))
        len++;
    if (len > 0 && len < NAME_SIZE && !name[len])
        return 0;
    return error_fail(err, EINVAL,
                      "'%.80s' cannot name a %s: use up to 64 letters, digits and '._@-', "
                      "starting with a letter or digit",
                      name, what);
}

#define JOBS_IN(phase) \
    "(SELECT count(*) FROM jobs WHERE phase < 3 AND phase = " #phase " AND tenant = name)"
#define SELECT_TENANT \
    "SELECT name, disabled, concurrency, queue, cpu_budget_ms, cpu_period_ns, storage_quota," \
    " period_start_ns, period_cpu_ms, storage_bytes," JOBS_IN(0) "," JOBS_IN(1) "," JOBS_IN( \
        2) " FROM tenants"

static void read_tenant(struct sql_row *row, void *out)
{
    struct tenant *t = out;

    SQL_TAKE_TEXT(row, t->name);
    t->disabled = sql_take_int(row);
    t->concurrency = sql_take_int(row);
    t->queue = sql_take_int(row);
    t->cpu_budget_ms = sql_take_int(row);
    t->cpu_period_ns = sql_take_int(row);
    t->storage_quota = sql_take_int(row);
    t->period_end_ns = sql_take_int(row) + t->cpu_period_ns;
    t->period_cpu_ms = sql_take_int(row);
    t->storage_bytes = sql_take_int(row);
    t->awaiting = sql_take_int(row);
    t->queued = sql_take_int(row);
    t->running = sql_take_int(row);
    if (t->period_end_ns <= clock_wall_ns())
        t->period_end_ns = t->period_cpu_ms = 0;
}

int tenant_find(struct broker_db *db, const char *name, struct tenant *out, struct error *err)
{
    return sql_rows(db, SQL(SELECT_TENANT " WHERE name = ?", TEXT(name)), read_tenant, out, err);
}

int tenant_get(struct broker_db *db, const char *name, struct tenant *out, struct error *err)
{
    int found = tenant_find(db, name, out, err);

    if (found != 0)
        return found < 0 ? found : 0;
    error_format(err, 0, "there is no tenant '%s'", name);
    error_remedy(err, "`sandtape tenant ls` lists them, and `sandtape tenant add` makes one.");
    return -ENOENT;
}

int tenant_put(struct broker_db *db, const struct tenant *t, struct error *err)
{
    int rc =
        sql_change(db,
                   SQL("INSERT INTO tenants (name, disabled, concurrency, queue, cpu_budget_ms,"
                       " cpu_period_ns, storage_quota) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)"
                       " ON CONFLICT DO UPDATE SET disabled = ?2, concurrency = ?3, queue = ?4,"
                       " cpu_budget_ms = ?5, cpu_period_ns = ?6, storage_quota = ?7",
                       TEXT(t->name), INT(t->disabled), INT(t->concurrency), INT(t->queue),
                       INT(t->cpu_budget_ms), INT(t->cpu_period_ns), INT(t->storage_quota)),
                   err);

    return MIN(rc, 0);
}

static void add_tenant(struct sql_row *row, void *context)
{
    struct tenant_list *list = context;

    read_tenant(row, ARRAY_PUSH(list->items, list->count));
}

int tenant_list(struct broker_db *db, struct tenant_list *out, struct error *err)
{
    return sql_rows(db, SQL(SELECT_TENANT " ORDER BY name"), add_tenant, out, err);
}

void tenant_list_free(struct tenant_list *list)
{
    free(list->items);
}

const char *role_name(enum role role)
{
    static const char *const names[ROLE_COUNT] = { "read", "run", "approve", "monitor" };

    return (unsigned)role < ROLE_COUNT ? names[role] : "unknown";
}

#define SELECT_TOKEN \
    "SELECT id, tenant, principal, role, created_ns, expires_ns, revoked_ns FROM tokens"
#define IN_FORCE \
    "revoked_ns = 0 AND (expires_ns = 0 OR expires_ns > ?2)" \
    " AND NOT EXISTS (SELECT 1 FROM tenants WHERE name = tenant AND disabled)"

static void read_token(struct sql_row *row, void *out)
{
    struct token *t = out;

    SQL_TAKE_TEXT(row, t->id);
    SQL_TAKE_TEXT(row, t->tenant);
    SQL_TAKE_TEXT(row, t->principal);
    t->role = (enum role)sql_take_int(row);
    t->created_ns = sql_take_int(row);
    t->expires_ns = sql_take_int(row);
    t->revoked_ns = sql_take_int(row);
}

/* A secret has 256 random bits, so a plain hash is as good as a slow one. */
static const char *hash_text(struct span text, char hex[HASH_HEX_SIZE])
{
    struct hash hash = hash_of(text.data, text.len);

    return hex_encode(hash.bytes, HASH_BYTES, hex);
}

int token_create(struct broker_db *db, struct token *t, char secret[TOKEN_SECRET_SIZE],
                 struct error *err)
{
    uint8_t random[HASH_BYTES];
    char hex[HASH_HEX_SIZE], id[ID_SIZE];

    if (getentropy(random, sizeof(random)) < 0)
        return error_set(err, errno, "get random bytes for a token");
    run_id_make(id);
    snprintf(t->id, sizeof(t->id), "%.8s", id);
    snprintf(secret, TOKEN_SECRET_SIZE, TOKEN_PREFIX "%s_%s", t->id,
             hex_encode(random, HASH_BYTES, hex));
    t->created_ns = clock_wall_ns();
    int rc =
        sql_change(db,
                   SQL("INSERT INTO tokens VALUES (?, ?, nullif(?, ''), ?, ?, ?, ?, 0)",
                       TEXT(t->id), TEXT(hash_text(span_of(secret), hex)), TEXT(t->tenant),
                       TEXT(t->principal), INT(t->role), INT(t->created_ns), INT(t->expires_ns)),
                   err);

    return MIN(rc, 0);
}

int token_authenticate(struct broker_db *db, struct span secret, struct token *out,
                       struct error *err)
{
    char hex[HASH_HEX_SIZE];

    return sql_rows(db,
                    SQL(SELECT_TOKEN " WHERE sha256 = ?1 AND " IN_FORCE,
                        TEXT(hash_text(secret, hex)), INT(clock_wall_ns())),
                    read_token, out, err);
}

int token_in_force(struct broker_db *db, const char *id, struct error *err)
{
    return sql_rows(
        db, SQL("SELECT 1 FROM tokens WHERE id = ?1 AND " IN_FORCE, TEXT(id), INT(clock_wall_ns())),
        NULL, NULL, err);
}

int token_revoke(struct broker_db *db, const char *id, struct error *err)
{
    int rc = sql_change(db,
                        SQL("UPDATE tokens SET revoked_ns = iif(revoked_ns, revoked_ns, ?)"
                            " WHERE id = ?",
                            INT(clock_wall_ns()), TEXT(id)),
                        err);

    if (rc != 0)
        return MIN(rc, 0);
    error_format(err, 0, "there is no token with the ID '%s'", id);
    error_remedy(err, "`sandtape token ls` lists them.");
    return -ENOENT;
}

static void add_token(struct sql_row *row, void *context)
{
    struct token_list *list = context;

    read_token(row, ARRAY_PUSH(list->items, list->count));
}

int token_list(struct broker_db *db, struct token_list *out, struct error *err)
{
    return sql_rows(db, SQL(SELECT_TOKEN " ORDER BY tenant, created_ns"), add_token, out, err);
}

void token_list_free(struct token_list *list)
{
    free(list->items);
}

int runtime_put(struct broker_db *db, const char *name, const json_t *definition, struct error *err)
{
    AUTO(mem_drop) char *text = json_dumps(definition, JSON_COMPACT | JSON_SORT_KEYS);
    char sha256[HASH_HEX_SIZE];

    hash_text(span_of(text), sha256);
    int rc = sql_change(
        db, SQL("INSERT OR IGNORE INTO definitions VALUES (?, ?)", TEXT(sha256), TEXT(text)), err);

    if (rc >= 0)
        rc = sql_change(db,
                        SQL("INSERT INTO runtimes VALUES (?1, ?2)"
                            " ON CONFLICT DO UPDATE SET definition = ?2",
                            TEXT(name), TEXT(sha256)),
                        err);
    return MIN(rc, 0);
}

static int no_runtime(const char *name, struct error *err)
{
    error_format(err, 0, "there is no runtime '%s'", name);
    error_remedy(err, "`sandtape runtime ls` lists them, and `sandtape runtime add` makes one.");
    return -ENOENT;
}

int runtime_remove(struct broker_db *db, const char *name, struct error *err)
{
    int rc = sql_change(db, SQL("DELETE FROM runtimes WHERE name = ?", TEXT(name)), err);

    return rc == 0 ? no_runtime(name, err) : MIN(rc, 0);
}

int runtime_grant(struct broker_db *db, const char *name, const char *tenant, bool granted,
                  struct error *err)
{
    struct tenant known;
    int rc =
        sql_rows(db, SQL("SELECT 1 FROM runtimes WHERE name = ?", TEXT(name)), NULL, NULL, err);

    if (rc == 0)
        return no_runtime(name, err);
    if (rc < 0 || (rc = tenant_get(db, tenant, &known, err)) < 0)
        return rc;
    rc = sql_change(db,
                    SQL(granted ? "INSERT OR IGNORE INTO grants VALUES (?, ?)"
                                : "DELETE FROM grants WHERE tenant = ? AND runtime = ?",
                        TEXT(tenant), TEXT(name)),
                    err);
    return MIN(rc, 0);
}

static void read_definition(struct sql_row *row, void *out)
{
    *(json_t **)out = sql_take_json(row);
}

static void add_runtime(struct sql_row *row, void *context)
{
    struct runtime_list *list = context;
    struct runtime_record *r = ARRAY_PUSH(list->items, list->count);

    SQL_TAKE_TEXT(row, r->name);
    SQL_TAKE_TEXT(row, r->sha256);
    r->definition = sql_take_json(row);
    r->tenants = sql_take_dup(row);
}

int runtime_list(struct broker_db *db, const char *tenant, const char *name,
                 struct runtime_list *out, struct error *err)
{
    return sql_rows(db,
                    SQL("SELECT name, sha256, json,"
                        " (SELECT group_concat(tenant) FROM grants WHERE runtime = name)"
                        " FROM runtimes JOIN definitions ON sha256 = definition"
                        " WHERE (?2 IS NULL OR name = ?2) AND (?1 IS NULL OR"
                        " name IN (SELECT runtime FROM grants WHERE tenant = ?1)) ORDER BY name",
                        TEXT(tenant), TEXT(name)),
                    add_runtime, out, err);
}

void runtime_list_free(struct runtime_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        json_decref(list->items[i].definition);
        free(list->items[i].tenants);
    }
    free(list->items);
}

int runtime_definition(struct broker_db *db, const char *sha256, json_t **out, struct error *err)
{
    return sql_rows(db, SQL("SELECT json FROM definitions WHERE sha256 = ?", TEXT(sha256)),
                    read_definition, out, err);
}
