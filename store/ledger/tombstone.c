/* Tombstones, which are signed as the ledger's lines are. A tape's rows are untrusted. */
#include "store/ledger/tombstone.h"

#include "base/clock.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/units.h"
#include "store/json.h"
#include "store/ledger/line.h"

enum {
    CONTENTS_PER_TOMBSTONE = 10000 /* keeps a line within LEDGER_MAX_LINE */
};

struct tombstones {
    struct tombstone **items;
    size_t count;
    struct map by_content;
};

static bool take_row(struct tombstones *all, struct span line, const char *run_id)
{
    if (!line.data || line.len > LEDGER_MAX_LINE)
        return false;
    struct ledger_entry entry = line_parse(line, 0);
    AUTO(json_drop) json_t *json = entry.json;
    const json_t *contents = json_object_get(json, "sha256");
    struct public_key key;

    if (strcmp(entry.kind, "tombstone") != 0 || strcmp(ledger_text(json, "run"), run_id) != 0 ||
        !line_check(line, json, &key))
        return false;
    struct tombstone *t = mem_alloc(sizeof(*t));

    *t = (struct tombstone){ .who = mem_strdup(ledger_text(json, "by")),
                             .why = mem_strdup(ledger_text(json, "reason")),
                             .when = mem_strdup(ledger_text(json, "time")),
                             .key = key,
                             .count = json_array_size(contents) };
    *ARRAY_PUSH(all->items, all->count) = t;
    for (size_t i = 0; i < t->count; i++) {
        struct hash hash;

        if (!hex_decode(span_of(json_string_value(json_array_get(contents, i))), &hash, HASH_BYTES))
            return false;
        map_put(&all->by_content, MAP_KEY(hash), t);
    }
    return true;
}

int tombstones_load(sqlite3 *tape, const char *run_id, struct tombstones **out, struct error *err)
{
    AUTO(tombstones_drop) struct tombstones *all = mem_alloc(sizeof(*all));
    AUTO(stmt_drop) sqlite3_stmt *stmt = NULL;
    int rc = db_prepare(tape, "SELECT entry, rowid FROM tombstones ORDER BY rowid", &stmt, err);

    while (rc >= 0 && (rc = db_step(stmt, err)) > 0)
        if (!take_row(all, db_column(stmt, 0), run_id))
            return error_fail(err, EBADMSG, "tombstone %lld is altered, forged or of another run",
                              sqlite3_column_int64(stmt, 1));
    if (rc == 0)
        *out = TAKE(all);
    return rc;
}

void tombstones_free(struct tombstones *all)
{
    if (!all)
        return;
    for (size_t i = 0; i < all->count; i++) {
        free(all->items[i]->who);
        free(all->items[i]->why);
        free(all->items[i]->when);
        free(all->items[i]);
    }
    free(all->items);
    map_clear(&all->by_content, NULL);
    free(all);
}

const struct tombstone *tombstone_find(const struct tombstones *all, const struct hash *sha256)
{
    return all ? map_get(&all->by_content, MAP_KEY(*sha256)) : NULL;
}

const struct tombstone *tombstone_at(const struct tombstones *all, size_t index)
{
    return all && index < all->count ? all->items[index] : NULL;
}

int tombstone_add(sqlite3 *tape, const struct key *key, const char *run_id, const char *who,
                  const char *why, const struct hash *contents, size_t count, struct error *err)
{
    AUTO(stmt_drop) sqlite3_stmt *stmt = NULL;
    int rc = db_prepare(tape, "INSERT INTO tombstones VALUES (?)", &stmt, err);

    for (size_t first = 0; rc == 0 && first < count; first += CONTENTS_PER_TOMBSTONE) {
        AUTO(buf_free) struct buf line = { 0 };
        json_t *hashes = json_array();
        AUTO(json_drop)
        json_t *json =
            json_pack("{ss ss ss so so so}", "kind", "tombstone", "run", run_id, "time",
                      format_time(clock_wall_ns()).text, "by", json_from_bytes(span_of(who)),
                      "reason", json_from_bytes(span_of(why)), "sha256", hashes);
        char hex[HASH_HEX_SIZE];

        for (size_t i = first; i < MIN(count, first + CONTENTS_PER_TOMBSTONE); i++)
            json_array_append_new(hashes, json_string(hex_encode(&contents[i], HASH_BYTES, hex)));
        rc = line_sign(&line, json, key, err);
        if (rc < 0)
            break;
        db_bind_text(stmt, 1, span_from(line.data, line.len - 1));
        rc = db_step(stmt, err);
    }
    return rc;
}
