/* Opens SQLite files defensively and with their owner's rights, and translates errors. */
#include "store/db.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/mem.h"
#include "store/db_gather.h"
#include "store/store.h"

enum {
    BUSY_TIMEOUT_MS = 10000,
    MAX_VALUE_BYTES = 64 << 20,
};

/* A file that SQLite makes is private, and a named pipe in a file's place does not hang it. */
static int owner_open(const char *path, int flags, int mode)
{
    AUTO(store_leave) int rights = store_enter();

    return open(path, flags | O_NONBLOCK | O_NOCTTY, mode & 0600);
}

static int owner_access(const char *path, int mode)
{
    AUTO(store_leave) int rights = store_enter();

    return faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}

static int owner_stat(const char *path, struct stat *out)
{
    AUTO(store_leave) int rights = store_enter();

    return stat(path, out);
}

static int owner_unlink(const char *path)
{
    AUTO(store_leave) int rights = store_enter();

    return unlink(path);
}

/* As root, SQLite hands each journal that it opens to the database's owner. */
static int owner_fchown(int fd, uid_t uid, gid_t gid)
{
    AUTO(store_leave) int rights = store_enter();

    return fchown(fd, uid, gid);
}

static int owner_fchmod(int fd, mode_t mode)
{
    AUTO(store_leave) int rights = store_enter();

    return fchmod(fd, mode);
}

/* SQLite opens journals and temporary files late, from whichever call first needs them. */
static void set_up_sqlite(void)
{
    static const struct {
        const char *name;
        sqlite3_syscall_ptr call;
    } calls[] = {
        { "open", (sqlite3_syscall_ptr)owner_open },
        { "access", (sqlite3_syscall_ptr)owner_access },
        { "stat", (sqlite3_syscall_ptr)owner_stat },
        { "unlink", (sqlite3_syscall_ptr)owner_unlink },
        { "fchown", (sqlite3_syscall_ptr)owner_fchown },
        { "fchmod", (sqlite3_syscall_ptr)owner_fchmod },
    };

    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    sqlite3_vfs *vfs = sqlite3_vfs_find("unix");

    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (!vfs || vfs->xSetSystemCall(vfs, calls[i].name, calls[i].call) != SQLITE_OK)
            abort();
    db_gather_register();
}

static void make_uri(struct buf *uri, const char *path, enum db_mode mode)
{
    buf_add_text(uri, path[0] == '/' ? "file://" : "file:");
    for (const char *at = path; *at; at++)
        buf_printf(uri, strchr("%?#", *at) ? "%%%02x" : "%c", *at);
    buf_add_text(uri, mode == DB_IMMUTABLE ? "?immutable=1"
                      : mode == DB_BULK    ? "?vfs=" DB_GATHER_VFS
                                           : "");
}

int db_open(const char *path, enum db_mode mode, sqlite3 **out, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static const int flags[] = {
        [DB_READ] = SQLITE_OPEN_READONLY,
        [DB_IMMUTABLE] = SQLITE_OPEN_READONLY,
        [DB_WRITE] = SQLITE_OPEN_READWRITE,
        [DB_BULK] = SQLITE_OPEN_READWRITE,
        [DB_CREATE] = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
    };
    AUTO(store_leave) int rights = store_enter();
    AUTO(buf_free) struct buf uri = { 0 };
    AUTO(db_drop) sqlite3 *db = NULL;

    pthread_once(&once, set_up_sqlite);
    make_uri(&uri, path, mode);
    if (sqlite3_open_v2(uri.data, &db, flags[mode] | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL))
        return error_set(err, sqlite3_system_errno(db) ?: EIO, "open %s", path);
    sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    sqlite3_db_config(db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    *out = TAKE(db);
    return 0;
}

int db_error(sqlite3 *db, struct error *err)
{
    int code = sqlite3_errcode(db), extended = sqlite3_extended_errcode(db);
    int errnum = sqlite3_system_errno(db) ?: errno;
    const char *path = sqlite3_db_filename(db, "main");

    if (!path || !*path)
        path = "a temporary database";
    switch (code) {
    case SQLITE_FULL:
        return error_set(err, ENOSPC, "%s", path);
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        if (extended == SQLITE_IOERR_SHORT_READ)
            return error_fail(err, EBADMSG, "%s is cut short", path);
        return error_set(err, errnum ?: EIO, "%s", path);
    case SQLITE_READONLY:
    case SQLITE_PERM:
        return error_set(err, EACCES, "%s", path);
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
        return error_fail(err, EBUSY, "%s is locked by another program", path);
    case SQLITE_INTERRUPT:
        return error_fail(err, ECANCELED, "reading %s was cancelled", path);
    case SQLITE_NOMEM:
        return error_set(err, ENOMEM, "%s", path);
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_TOOBIG:
        return error_fail(err, EBADMSG, "%s is damaged: %s", path, sqlite3_errmsg(db));
    default:
        return error_fail(err, code == SQLITE_CONSTRAINT ? EEXIST : EINVAL, "%s: %s", path,
                          sqlite3_errmsg(db));
    }
}

int db_exec(sqlite3 *db, const char *sql, struct error *err)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL) == SQLITE_OK ? 0 : db_error(db, err);
}

int db_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **out, struct error *err)
{
    if (sqlite3_prepare_v2(db, sql, -1, out, NULL) == SQLITE_OK)
        return 0;
    return error_code(db_error(db, err));
}

int db_step(sqlite3_stmt *stmt, struct error *err)
{
    int code = sqlite3_step(stmt);

    if (code == SQLITE_ROW)
        return 1;
    int rc = code == SQLITE_DONE ? 0 : db_error(sqlite3_db_handle(stmt), err);

    sqlite3_reset(stmt);
    return rc;
}

int db_query_int(sqlite3 *db, const char *sql, int64_t *out, struct error *err)
{
    AUTO(stmt_drop) sqlite3_stmt *stmt = NULL;
    int rc = db_prepare(db, sql, &stmt, err);

    if (rc < 0 || (rc = db_step(stmt, err)) < 0)
        return rc;
    *out = rc ? sqlite3_column_int64(stmt, 0) : 0;
    return 0;
}

void db_bind_text(sqlite3_stmt *stmt, int index, struct span text)
{
    sqlite3_bind_text64(stmt, index, text.data, text.len, SQLITE_STATIC, SQLITE_UTF8);
}

void db_bind_blob(sqlite3_stmt *stmt, int index, struct span bytes)
{
    sqlite3_bind_blob64(stmt, index, bytes.data, bytes.len, SQLITE_STATIC);
}

struct span db_column(sqlite3_stmt *stmt, int index)
{
    if (sqlite3_column_type(stmt, index) == SQLITE_NULL)
        return (struct span){ 0 };
    const void *data = sqlite3_column_blob(stmt, index);

    return data ? span_from(data, (size_t)sqlite3_column_bytes(stmt, index)) : span_of("");
}

char *db_column_dup(sqlite3_stmt *stmt, int index)
{
    struct span text = db_column(stmt, index);

    return text.data ? mem_dup(text.data, text.len) : NULL;
}
