/* Creates, finishes and opens tape files. A file that is opened may be anything at all. */
#include "store/tape_file.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "base/units.h"
#include "store/schema.h"

/* Places in SQLite's file header. */
enum {
    HEADER_BYTES = 100,
    AT_PAGE_SIZE = 16,
    AT_JOURNAL_KIND = 18, /* two bytes: 1 for a rollback journal, 2 for WAL */
    AT_PAGE_COUNT = 28,
    AT_APPLICATION_ID = 68,
};

void db_image(sqlite3 *memory, struct buf *out)
{
    sqlite3_int64 size = 0;
    unsigned char *bytes = sqlite3_serialize(memory, "main", &size, 0);

    if (!bytes)
        abort();
    memset(bytes + AT_JOURNAL_KIND, 2, 2);
    buf_add(out, bytes, (size_t)size);
    sqlite3_free(bytes);
}

/* Without the link, `last` is found by opening every tape, so a failure here only costs time. */
static void point_last(struct store *store, const char *id)
{
    AUTO(mem_drop) char *last = store_file(store, "last");
    AUTO(mem_drop) char *draft = mem_printf("%s.%s", last, id);
    AUTO(mem_drop) char *target = mem_printf("tapes/%s.tape", id);

    if (symlink(target, draft) < 0 || rename(draft, last) < 0) {
        unlink(draft);
        unlink(last);
    }
}

/* A writer that was killed before its tape appeared leaves an empty journal, which is free. */
static int claim_journal(const char *path, const char *wal)
{
    struct stat st;

    if (access(path, F_OK) == 0)
        return -EEXIST;
    AUTO(fd_drop) int fd = open(wal, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &st) < 0)
        return errno == EWOULDBLOCK ? -EEXIST : error_code(errno);
    return st.st_size || access(path, F_OK) == 0 ? -EEXIST : fd_take(&fd);
}

int tape_file_create(struct store *store, const struct run_start *start, struct span image,
                     struct error *err)
{
    const char *id = start->id;
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_tape_path(store, id);
    AUTO(mem_drop) char *draft = mem_printf("%s-new", path);
    AUTO(mem_drop) char *wal = mem_printf("%s-wal", path);
    AUTO(fd_drop) int lock_fd = claim_journal(path, wal);

    if (lock_fd == -EEXIST)
        return error_fail(err, EEXIST, "the store has a run %s already", id);
    if (lock_fd < 0)
        return store_error(store, lock_fd, err);
    unlink(draft);
    AUTO(fd_drop) int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int rc = fd < 0 ? error_code(errno) : io_write_all(fd, image.data, image.len);

    if (rc == 0 && (close(fd_take(&fd)) < 0 || rename(draft, path) < 0))
        rc = error_code(errno);
    if (rc < 0) {
        unlink(draft);
        unlink(wal);
        return store_error(store, rc, err);
    }
    if (!run_is_background(start))
        point_last(store, id);
    return fd_take(&lock_fd);
}

static int sync_path(const char *path)
{
    AUTO(fd_drop) int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 || fsync(fd) < 0 ? error_code(errno) : 0;
}

/*
 * SQLite leaves WAL mode only when nobody else has the file open, and a follower always has. Once
 * the journal is empty it says nothing, so it can go, while those who have it open read on.
 */
static int drop_journal(const char *path, const char *wal)
{
    AUTO(mem_drop) char *shm = mem_printf("%s-shm", path);
    AUTO(fd_drop) int fd = open(path, O_WRONLY | O_CLOEXEC);

    if (fd < 0 || pwrite(fd, "\1\1", 2, AT_JOURNAL_KIND) != 2)
        return error_code(errno);
    unlink(wal);
    unlink(shm);
    return 0;
}

int tape_file_finish(struct store *store, sqlite3 **db, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = mem_strdup(sqlite3_db_filename(*db, "main"));
    AUTO(mem_drop) char *wal = mem_printf("%s-wal", path);
    AUTO(mem_drop) char *folder = mem_dup(path, (size_t)(strrchr(path, '/') - path) + 1);
    int logged = -1, copied = -2;

    sqlite3_busy_timeout(*db, 2000);
    sqlite3_wal_checkpoint_v2(*db, "main", SQLITE_CHECKPOINT_FULL, &logged, &copied);
    sqlite3_db_config(*db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    sqlite3_close_v2(TAKE(*db));
    int rc = logged >= 0 && logged == copied ? drop_journal(path, wal) : sync_path(wal);

    if (rc < 0 || (rc = sync_path(path)) < 0 || (rc = sync_path(folder)) < 0)
        return store_error(store, rc, err);
    return 0;
}

bool tape_file_is_running(const char *path)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *wal = mem_printf("%s-wal", path);
    AUTO(fd_drop) int fd = open(wal, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

static uint32_t header_number(const uint8_t *header, size_t at)
{
    uint32_t value;

    memcpy(&value, header + at, sizeof(value));
    return be32toh(value);
}

static int cut_short(const char *path, uint64_t size, uint64_t whole, struct error *err)
{
    error_format(err, 0, "%s is cut short: it has %s of its %s bytes", path,
                 format_count(size).text, format_count(whole).text);
    error_remedy(
        err, "Copy it again from where it was made, or keep what is left with `sandtape salvage`.");
    return -EBADMSG;
}

/* For a file with no journal, which therefore has no writer. Returns the mode to open it in. */
static int check_header(const char *path, const struct stat *st, struct error *err)
{
    AUTO(fd_drop) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    uint8_t header[HEADER_BYTES] = { 0 };
    ssize_t len = fd < 0 ? error_code(errno) : io_read_full(fd, header, sizeof(header));

    if (len < 0)
        return error_set(err, (int)len, "open %s", path);
    if (len == 0)
        return error_fail(err, EBADMSG, "%s is empty, not a tape", path);
    if (memcmp(header, "SQLite format 3", MIN((size_t)len, 16)) != 0)
        return error_fail(err, EBADMSG, "%s is not a tape", path);
    if (len < HEADER_BYTES)
        return error_fail(err, EBADMSG, "%s is cut short: it has only %zd bytes", path, len);
    if (header_number(header, AT_APPLICATION_ID) != TAPE_APPLICATION_ID)
        return error_fail(err, EBADMSG, "%s is an SQLite database, but not a tape", path);
    uint64_t page_size = header_number(header, AT_PAGE_SIZE) >> 16;
    uint64_t whole = (page_size == 1 ? 65536 : page_size) * header_number(header, AT_PAGE_COUNT);

    if ((uint64_t)st->st_size < whole)
        return cut_short(path, (uint64_t)st->st_size, whole, err);
    /* Opened in the usual way, a copy made without its journal would be given a new one. */
    return header[AT_JOURNAL_KIND] == 2 ? DB_IMMUTABLE : DB_READ;
}

/* A table that is defined otherwise could be a view or a virtual table that runs for ever. */
static int check_tables(sqlite3 *db, const char *path, struct error *err)
{
    AUTO(stmt_drop) sqlite3_stmt *rows = NULL;
    bool found[SCHEMA_TABLES] = { 0 };
    int rc = db_prepare(db, "SELECT sql FROM main.sqlite_schema WHERE type = 'table'", &rows, err);

    while (rc >= 0 && (rc = db_step(rows, err)) > 0) {
        int table = schema_identify(db_column(rows, 0));

        if (table >= 0)
            found[table] = true;
    }
    for (size_t i = 0; i < SCHEMA_TABLES && rc == 0; i++)
        if (!found[i])
            rc = error_fail(err, EBADMSG, "%s is altered: table %s is missing or redefined", path,
                            schema_tables[i].name);
    return rc;
}

static int open_checked(const char *path, enum db_mode mode, sqlite3 **out, struct error *err)
{
    AUTO(db_drop) sqlite3 *db = NULL;
    int64_t application = 0, format = 0;
    int rc = db_open(path, mode, &db, err);

    if (rc < 0 || (rc = db_exec(db, "BEGIN; PRAGMA cell_size_check = ON", err)) < 0 ||
        (rc = db_query_int(db, "PRAGMA application_id", &application, err)) < 0 ||
        (rc = db_query_int(db, "PRAGMA user_version", &format, err)) < 0)
        return rc;
    if (application != TAPE_APPLICATION_ID || format < 1)
        return error_fail(err, EBADMSG, "%s is an SQLite database, but not a tape", path);
    if (format > TAPE_FORMAT) {
        error_format(err, 0, "%s is a tape of format %d, and this sandtape reads up to format %d",
                     path, (int)format, TAPE_FORMAT);
        error_remedy(err, "Read it with a newer sandtape.");
        return -EPROTONOSUPPORT;
    }
    if ((rc = check_tables(db, path, err)) < 0 || (rc = db_exec(db, "COMMIT", err)) < 0)
        return rc == -EINVAL ? -EBADMSG : rc;
    *out = TAKE(db);
    return 0;
}

int tape_file_open(const char *path, sqlite3 **out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *wal = mem_printf("%s-wal", path);
    struct stat st, wal_st;
    bool journal = stat(wal, &wal_st) == 0;

    if (stat(path, &st) < 0)
        return error_set(err, errno, "open %s", path);
    if (!S_ISREG(st.st_mode))
        return error_fail(err, EBADMSG, "%s is %s, not a tape", path,
                          S_ISDIR(st.st_mode) ? "a folder" : "a pipe or a device");
    int mode = journal ? DB_READ : check_header(path, &st, err);
    int rc = mode < 0 ? mode : open_checked(path, mode, out, err);

    /*
     * Reading a journal takes a -shm file, which read-only or full media cannot be given. Each
     * commit is copied to the tape at once, so the tape alone lacks the last one at most.
     */
    if (journal && (rc == -EACCES || rc == -EROFS || rc == -ENOSPC || rc == -ENOENT) &&
        !tape_file_is_running(path))
        rc = open_checked(path, DB_IMMUTABLE, out, err);
    return rc;
}
