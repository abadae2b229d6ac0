/*
 * SQLite writes each page twice to the journal, header and body, and once more to the database. For
 * bulk content those calls cost twice what the copying does, and larger pages would make every
 * small tape larger. So writes are held back here, but only where a failure can still reach SQLite
 * in time:
 *  - in the journal, until the frame that commits;
 *  - in the database, during a checkpoint that no reader cuts short. SQLite ends such a one by
 *    truncating the file, and counts the pages as copied only if that succeeds.
 * A checkpoint also reads the journal a page at a time, so it is read ahead. The frames that a
 * checkpoint copies cannot change while it lasts.
 */
#include "store/db_gather.h"

#include <sqlite3.h>

#include "base/buf.h"
#include "base/mem.h"

enum {
    GATHER_BYTES = 120 << 10, /* SQLite's own VFS takes less than 128 KiB at once */
    ALIGN_BYTES = 64 << 10,   /* the kernel caches an aligned write in one piece */
    FRAME_HEADER_BYTES = 24,
    AT_COMMIT_SIZE = 4, /* in a frame's header: zero unless the frame commits */
};

struct read_ahead {
    struct buf bytes;
    sqlite3_int64 offset;
    sqlite3_int64 next_page; /* where the page after the last one read lies */
};

struct gather_file {
    sqlite3_file base;
    struct gather_file *database; /* NULL unless this is a journal */
    bool holding, reader_in_way, checkpointing;
    struct buf held;
    sqlite3_int64 offset;
    struct read_ahead ahead; /* of this database's journal */
    sqlite3_file real[];     /* as large as the VFS below needs */
};

#define REAL(file) (((struct gather_file *)(file))->real)

static int flush(sqlite3_file *file)
{
    struct gather_file *g = (struct gather_file *)file;
    int rc = g->held.len
                 ? g->real->pMethods->xWrite(g->real, g->held.data, (int)g->held.len, g->offset)
                 : SQLITE_OK;

    buf_clear(&g->held);
    return rc;
}

static int gather_write(sqlite3_file *file, const void *data, int len, sqlite3_int64 offset)
{
    struct gather_file *g = (struct gather_file *)file;
    int rc = SQLITE_OK;

    if (g->database && len == FRAME_HEADER_BYTES)
        g->holding = memcmp((const char *)data + AT_COMMIT_SIZE, "\0\0\0\0", 4) == 0;
    if (!g->holding || offset != g->offset + (sqlite3_int64)g->held.len ||
        g->held.len + (size_t)len > GATHER_BYTES || (!g->database && offset % ALIGN_BYTES == 0))
        rc = flush(file);
    if (rc != SQLITE_OK || !g->holding)
        return rc ?: g->real->pMethods->xWrite(g->real, data, len, offset);
    if (!g->held.len)
        g->offset = offset;
    buf_add(&g->held, data, (size_t)len);
    return SQLITE_OK;
}

static int gather_close(sqlite3_file *file)
{
    /* What is still held belongs to a transaction or a checkpoint that failed. */
    buf_free(&((struct gather_file *)file)->held);
    buf_free(&((struct gather_file *)file)->ahead.bytes);
    return REAL(file)->pMethods->xClose(REAL(file));
}

/* False if the page must be read by itself. */
static bool read_ahead(struct read_ahead *a, sqlite3_file *journal, void *data, int len,
                       sqlite3_int64 offset)
{
    bool in_order = offset == a->next_page;

    a->next_page = offset + len + FRAME_HEADER_BYTES;
    if (offset < a->offset || offset + len > a->offset + (sqlite3_int64)a->bytes.len) {
        sqlite3_int64 size;

        if (!in_order || journal->pMethods->xFileSize(journal, &size) != SQLITE_OK ||
            (size = MIN(size - offset, GATHER_BYTES)) < len)
            return false;
        buf_clear(&a->bytes);
        if (journal->pMethods->xRead(journal, buf_reserve(&a->bytes, size), (int)size, offset))
            return false;
        buf_resize(&a->bytes, size);
        a->offset = offset;
    }
    memcpy(data, a->bytes.data + (offset - a->offset), len);
    return true;
}

static int gather_read(sqlite3_file *file, void *data, int len, sqlite3_int64 offset)
{
    struct gather_file *database = ((struct gather_file *)file)->database;
    int rc = flush(file);

    if (rc != SQLITE_OK || (database && database->checkpointing &&
                            read_ahead(&database->ahead, REAL(file), data, len, offset)))
        return rc;
    return REAL(file)->pMethods->xRead(REAL(file), data, len, offset);
}

static int gather_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    return flush(file) ?: REAL(file)->pMethods->xTruncate(REAL(file), size);
}

static int gather_sync(sqlite3_file *file, int flags)
{
    return flush(file) ?: REAL(file)->pMethods->xSync(REAL(file), flags);
}

static int gather_size(sqlite3_file *file, sqlite3_int64 *size)
{
    return flush(file) ?: REAL(file)->pMethods->xFileSize(REAL(file), size);
}

static int gather_control(sqlite3_file *file, int operation, void *argument)
{
    struct gather_file *g = (struct gather_file *)file;

    if (operation == SQLITE_FCNTL_CKPT_START || operation == SQLITE_FCNTL_CKPT_DONE) {
        g->checkpointing = operation == SQLITE_FCNTL_CKPT_START;
        g->holding = g->checkpointing && !g->reader_in_way;
        buf_clear(&g->ahead.bytes);
        g->reader_in_way = false;
    }
    return g->real->pMethods->xFileControl(g->real, operation, argument);
}

static int gather_shm_lock(sqlite3_file *file, int offset, int count, int flags)
{
    int rc = REAL(file)->pMethods->xShmLock(REAL(file), offset, count, flags);

    if (rc == SQLITE_BUSY)
        ((struct gather_file *)file)->reader_in_way = true;
    return rc;
}

static int pass_lock(sqlite3_file *file, int level)
{
    return REAL(file)->pMethods->xLock(REAL(file), level);
}

static int pass_unlock(sqlite3_file *file, int level)
{
    return REAL(file)->pMethods->xUnlock(REAL(file), level);
}

static int pass_check_lock(sqlite3_file *file, int *out)
{
    return REAL(file)->pMethods->xCheckReservedLock(REAL(file), out);
}

static int pass_sector_size(sqlite3_file *file)
{
    return REAL(file)->pMethods->xSectorSize(REAL(file));
}

static int pass_characteristics(sqlite3_file *file)
{
    return REAL(file)->pMethods->xDeviceCharacteristics(REAL(file));
}

static int pass_shm_map(sqlite3_file *file, int region, int size, int extend, void volatile **out)
{
    return REAL(file)->pMethods->xShmMap(REAL(file), region, size, extend, out);
}

static void pass_shm_barrier(sqlite3_file *file)
{
    REAL(file)->pMethods->xShmBarrier(REAL(file));
}

static int pass_shm_unmap(sqlite3_file *file, int remove)
{
    return REAL(file)->pMethods->xShmUnmap(REAL(file), remove);
}

static sqlite3_vfs *below;

static int gather_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *out)
{
    static const sqlite3_io_methods methods = {
        .iVersion = 2,
        .xClose = gather_close,
        .xRead = gather_read,
        .xWrite = gather_write,
        .xTruncate = gather_truncate,
        .xSync = gather_sync,
        .xFileSize = gather_size,
        .xLock = pass_lock,
        .xUnlock = pass_unlock,
        .xCheckReservedLock = pass_check_lock,
        .xFileControl = gather_control,
        .xSectorSize = pass_sector_size,
        .xDeviceCharacteristics = pass_characteristics,
        .xShmMap = pass_shm_map,
        .xShmLock = gather_shm_lock,
        .xShmBarrier = pass_shm_barrier,
        .xShmUnmap = pass_shm_unmap,
    };
    struct gather_file *g = (struct gather_file *)file;

    (void)vfs;
    *g = (struct gather_file){ 0 };
    if (flags & SQLITE_OPEN_WAL)
        g->database = (struct gather_file *)sqlite3_database_file_object(name);
    int rc = below->xOpen(below, name, g->real, flags, out);

    file->pMethods = g->real->pMethods ? &methods : NULL;
    return rc;
}

void db_gather_register(void)
{
    static sqlite3_vfs vfs;

    below = sqlite3_vfs_find(NULL);
    vfs = *below;
    vfs.zName = DB_GATHER_VFS;
    vfs.szOsFile += sizeof(struct gather_file);
    vfs.xOpen = gather_open;
    sqlite3_vfs_register(&vfs, 0);
}
