/* An input is a file and a row. The file comes first and goes last. */
#include "store/broker/inputs.h"

#include <dirent.h>
#include <fcntl.h>

#include "base/mem.h"
#include "store/broker/sql.h"

#define SELECT_INPUT \
    "SELECT seq, id, tenant, principal, name, size, sha256, created_ns, used_ns FROM inputs"

static char *file_path(struct store *store, const char *id)
{
    return mem_printf("%s/broker/inputs/%s", store_path(store), id);
}

static int open_file(struct store *store, const char *id, int flags)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = file_path(store, id);

    return open(path, flags | O_CLOEXEC, 0400);
}

int input_file_create(struct store *store, const char *id, struct error *err)
{
    int fd = open_file(store, id, O_WRONLY | O_CREAT | O_EXCL);

    return fd < 0 ? store_error(store, errno, err) : fd;
}

int input_file_open(struct store *store, const char *id, struct error *err)
{
    int fd = open_file(store, id, O_RDONLY);

    return fd < 0 ? error_set(err, errno, "open input %s", id) : fd;
}

int input_file_sync(struct store *store, int fd, struct error *err)
{
    AUTO(fd_drop) int folder = open_file(store, "", O_RDONLY | O_DIRECTORY);

    return folder < 0 || fsync(fd) < 0 || fsync(folder) < 0 ? store_error(store, errno, err) : 0;
}

void input_file_remove(struct store *store, const char *id)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = file_path(store, id);

    unlink(path);
}

int input_add(struct broker_db *db, const struct input *in, struct error *err)
{
    int rc = sql_begin(db, SQL_SYNCED, err);

    if (rc < 0)
        return rc;
    rc = sql_change(db,
                    SQL("INSERT INTO inputs VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?7)",
                        TEXT(in->id), TEXT(in->tenant), TEXT(in->principal), TEXT(in->name),
                        INT(in->size), TEXT(in->sha256), INT(in->created_ns)),
                    err);
    if (rc >= 0)
        rc = sql_charge_storage(db, in->tenant, in->size + INPUT_OVERHEAD_BYTES, err);
    return sql_end(db, MIN(rc, 0), err);
}

static void read_input(struct sql_row *row, void *out)
{
    struct input *in = out;

    in->seq = sql_take_int(row);
    SQL_TAKE_TEXT(row, in->id);
    SQL_TAKE_TEXT(row, in->tenant);
    SQL_TAKE_TEXT(row, in->principal);
    SQL_TAKE_TEXT(row, in->name);
    in->size = sql_take_int(row);
    SQL_TAKE_TEXT(row, in->sha256);
    in->created_ns = sql_take_int(row);
    in->used_ns = sql_take_int(row);
}

int input_find(struct broker_db *db, const char *tenant, const char *id, struct input *out,
               struct error *err)
{
    return sql_rows(db, SQL(SELECT_INPUT " WHERE id = ? AND tenant = ?", TEXT(id), TEXT(tenant)),
                    read_input, out, err);
}

static void add_input(struct sql_row *row, void *context)
{
    struct input_list *list = context;

    read_input(row, ARRAY_PUSH(list->items, list->count));
}

int input_list(struct broker_db *db, const char *tenant, int64_t before_seq, int limit,
               struct input_list *out, struct error *err)
{
    return sql_rows(db,
                    SQL(SELECT_INPUT " WHERE tenant = ? AND seq < ? ORDER BY seq DESC LIMIT ?",
                        TEXT(tenant), INT(before_seq), INT(limit)),
                    add_input, out, err);
}

void input_list_free(struct input_list *list)
{
    free(list->items);
}

int input_remove(struct broker_db *db, const struct input *in, struct error *err)
{
    int rc = sql_begin(db, SQL_SYNCED, err);

    if (rc < 0)
        return rc;
    rc = sql_change(db,
                    SQL("DELETE FROM inputs WHERE id = ?1"
                        " AND NOT EXISTS (SELECT 1 FROM needs WHERE input = ?1)",
                        TEXT(in->id)),
                    err);
    if (rc == 0)
        rc = error_fail(err, EBUSY, "input %s is needed by a job that has not ended", in->id);
    if (rc > 0)
        rc = sql_charge_storage(db, in->tenant, -in->size - INPUT_OVERHEAD_BYTES, err);
    rc = sql_end(db, MIN(rc, 0), err);
    if (rc == 0)
        input_file_remove(db->store, in->id);
    return rc;
}

int inputs_expire(struct broker_db *db, int64_t before_ns, struct error *err)
{
    AUTO(input_list_free) struct input_list old = { 0 };
    int rc = sql_rows(db,
                      SQL(SELECT_INPUT " WHERE used_ns < ?"
                                       " AND id NOT IN (SELECT input FROM needs) LIMIT 32",
                          INT(before_ns)),
                      add_input, &old, err);

    for (size_t i = 0; i < old.count && rc >= 0; i++)
        rc = input_remove(db, &old.items[i], err);
    return MIN(rc, 0);
}

int inputs_tidy(struct broker_db *db, struct error *err)
{
    int fd = open_file(db->store, "", O_RDONLY | O_DIRECTORY), rc = 0;
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    if (!folder)
        return store_error(db->store, errno, err);
    for (struct dirent *entry; rc >= 0 && (entry = readdir(folder));) {
        rc = sql_rows(db, SQL("SELECT 1 FROM inputs WHERE id = ?", TEXT(entry->d_name)), NULL, NULL,
                      err);
        if (rc == 0 && entry->d_name[0] != '.')
            input_file_remove(db->store, entry->d_name);
    }
    closedir(folder);
    return MIN(rc, 0);
}
