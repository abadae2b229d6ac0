/* A reader looks for shared content on the tape first, so packing only adds rows. */
#include "store/pack.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "store/tape_private.h"
#include "store/verify.h"

struct packing {
    struct tape *tape;
    const struct pack_options *options;
    struct content_tables to;
    struct shared *shared; /* NULL when the store has none */
    struct hash_set seen;
    struct buf list, row;
    struct pack_report report;
    struct error *err;
};

/* Returns 1 with the row's bytes in `out` once the copy has it, or 0 if it is nowhere. */
static int copy_row(struct packing *p, enum content_row row, const struct hash *sha256,
                    struct buf *out)
{
    AUTO(buf_free) struct buf scratch = { 0 };
    uint64_t size = 0;
    int rc = content_row_get(&p->to, row, sha256, &size, out, p->err);

    if (rc != 0 || !p->shared)
        return rc;
    rc = content_row_get(shared_tables(p->shared), row, sha256, &size, out, p->err);
    if (rc <= 0)
        return rc;
    struct span bytes = buf_span(out);

    if (row == ROW_CHUNK && !tape_chunk_intact(sha256, size, buf_span(out), &scratch, &bytes))
        return error_fail(p->err, EBADMSG, "a system file in the store is altered");
    rc = content_row_put(&p->to, row, sha256, size, bytes, p->err);
    return rc < 0 ? rc : 1;
}

/* What is missing shows when the copy is verified. */
static int copy_content(struct packing *p, const struct content_ref *ref)
{
    int rc = ref->size <= CHUNK_BYTES ? copy_row(p, ROW_CHUNK, &ref->sha256, &p->row) : 0;
    struct chunk_run run;

    if (rc != 0 || (rc = copy_row(p, ROW_LIST, &ref->sha256, &p->list)) <= 0)
        return rc;
    for (struct span rest = buf_span(&p->list); rc >= 0 && span_read(&rest, &run, sizeof(run));)
        if (!is_zeros(run.sha256.bytes, HASH_BYTES))
            rc = copy_row(p, ROW_CHUNK, &run.sha256, &p->row);
    return rc;
}

static int copy_shared(struct packing *p)
{
    AUTO(tape_cursor_drop) struct tape_cursor *cursor = NULL;
    struct content_ref ref;
    struct event e;
    int rc = tape_events(p->tape, 1, &cursor, p->err);

    while (rc >= 0 && (rc = tape_next(cursor, &e, p->err)) > 0) {
        if (!event_content(&e, &ref) || ref.kept != KEEP_SHARED ||
            hash_set_has(&p->seen, &ref.sha256) ||
            (p->tape->tombstones && tombstone_find(p->tape->tombstones, &ref.sha256)))
            continue;
        hash_set_add(&p->seen, &ref.sha256);
        p->report.files++;
        p->report.file_bytes += ref.size;
        rc = copy_content(p, &ref);
        if (p->options->progress)
            p->options->progress(p->options->context, e.seq, tape_event_count(p->tape));
    }
    return rc;
}

static int copy_tape(struct packing *p)
{
    sqlite3_backup *backup = sqlite3_backup_init(p->to.db, "main", p->tape->db, "main");

    if (backup)
        sqlite3_backup_step(backup, -1);
    if (!backup || sqlite3_backup_finish(backup) != SQLITE_OK)
        return db_error(p->to.db, p->err);
    return db_exec(p->to.db, "PRAGMA journal_mode = OFF; BEGIN", p->err);
}

static int fill(struct packing *p, const char *path)
{
    AUTO(db_drop) sqlite3 *db = NULL;
    int rc = shared_open(p->tape->store, false, &p->shared, p->err);

    if ((rc < 0 && rc != -ENOENT) || (rc = db_open(path, DB_WRITE, &db, p->err)) < 0)
        return rc;
    p->to.db = db;
    if ((rc = copy_tape(p)) >= 0 && (rc = copy_shared(p)) >= 0)
        rc = db_exec(db, "COMMIT", p->err);
    content_tables_free(&p->to);
    return rc;
}

static int check(struct tape *t, const struct verify_options *options, uint64_t *erased,
                 struct error *err)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };
    int rc = verify_tape(t, options, &report, err);

    if (rc < 0)
        return rc;
    if (report.verdict == VERIFY_ALTERED)
        return error_fail(err, EBADMSG, "the tape is altered: %s",
                          report.problems.count ? report.problems.items[0] : "");
    if (!report.sealed)
        return error_fail(err, EBADMSG, "the tape is not sealed: its run %s",
                          tape_end(t)->status == RUN_RUNNING ? "goes on" : "was interrupted");
    *erased = report.erased;
    if (!report.shared_missing)
        return 0;
    rc = error_fail(err, ENODATA, "this store lacks %" PRIu64 " of the system files that it read",
                    report.shared_missing);
    error_remedy(err, "Pack it with the store that it was recorded in.");
    return rc;
}

static int check_copy(struct packing *p, const char *path)
{
    AUTO(tape_drop) struct tape *copy = NULL;
    int rc = tape_open(p->tape->store, path, &copy, p->err);

    return rc < 0 ? rc : check(copy, &(struct verify_options){ 0 }, &p->report.erased, p->err);
}

static int put_in_place(struct packing *p, int fd, const char *from, const char *to)
{
    struct stat st;

    if (fsync(fd) < 0 || fstat(fd, &st) < 0 || rename(from, to) < 0)
        return error_set(p->err, errno, "write %s", to);
    p->report.size = (uint64_t)st.st_size;
    return 0;
}

static int check_destination(const char *path, bool replace, struct error *err)
{
    struct stat st;

    if (lstat(path, &st) < 0)
        return 0;
    if (!S_ISREG(st.st_mode))
        return error_fail(err, EINVAL, "%s is there, and is no regular file", path);
    if (replace)
        return 0;
    int rc = error_fail(err, EEXIST, "%s exists", path);

    error_remedy(err, "Name another file, or add --force to replace it.");
    return rc;
}

static void packing_free(struct packing *p)
{
    shared_free(p->shared);
    hash_set_free(&p->seen);
    buf_free(&p->list);
    buf_free(&p->row);
}

int pack_write(struct tape *t, const char *path, const struct pack_options *options,
               struct pack_report *out, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(packing_free) struct packing p = { .tape = t, .options = options, .err = err };
    AUTO(mem_drop) char *draft = mem_printf("%s%s.XXXXXX.tape", path[0] == '/' ? "" : "./", path);
    int rc = check_destination(path, options->replace, err);

    if (rc < 0 ||
        (rc = check(t, &(struct verify_options){ .skip_shared = true }, &p.report.erased, err)) < 0)
        return rc;
    AUTO(fd_drop) int fd = mkostemps(draft, sizeof(".tape") - 1, O_CLOEXEC);

    if (fd < 0)
        return error_set(err, errno, "create %s", path);
    if ((rc = fill(&p, draft)) < 0 || (rc = check_copy(&p, draft)) < 0 ||
        (rc = put_in_place(&p, fd, draft, path)) < 0) {
        unlink(draft);
        return rc;
    }
    *out = p.report;
    return 0;
}
