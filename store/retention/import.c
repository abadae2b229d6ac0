/* Takes in a tape from elsewhere. What is verified is the store's own copy, never the source. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/mem.h"
#include "store/json.h"
#include "store/ledger/chronicle.h"
#include "store/ledger/lock.h"
#include "store/retention/refs.h"
#include "store/retention/retention.h"
#include "store/verify.h"

#define INCOMING "incoming.tape"

enum {
    COPY_BYTES = 1 << 20
};

static int copy_in(const char *from, const char *to, struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *chunk = mem_alloc(COPY_BYTES);
    AUTO(fd_drop) int source = open(from, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got;

    if (source < 0)
        return error_set(err, errno, "open it");
    unlink(to);
    AUTO(fd_drop) int copy = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (copy < 0)
        return error_set(err, errno, "create %s", to);
    while ((got = io_read_full(source, chunk, COPY_BYTES)) > 0)
        if ((got = io_write_all(copy, chunk, (size_t)got)) < 0)
            break;
    if (got < 0 || fsync(copy) < 0)
        return error_set(err, got < 0 ? (int)got : errno, "copy it to %s", to);
    return 0;
}

static int check(struct tape *t, struct import_result *out, struct error *err)
{
    AUTO(verify_report_free) struct verify_report report = { 0 };
    char hex[2 * KEY_BYTES + 1];
    int rc = verify_tape(t, &(struct verify_options){ 0 }, &report, err);

    if (rc < 0)
        return rc;
    out->shared_missing = report.shared_missing;
    if (report.verdict == VERIFY_ALTERED)
        return error_fail(err, EBADMSG, "it was altered: %s",
                          report.problems.count ? report.problems.items[0] : "");
    if (!report.sealed) {
        rc = error_fail(err, EBADMSG, "it is not sealed, so nobody vouches for it");
        error_remedy(err, "Every command can still read it by its path.");
    } else if (!report.trusted) {
        rc = error_fail(err, ENOKEY, "it is signed by a key that is not trusted (its seal's is %s)",
                        hex_encode(tape_signer(t), KEY_BYTES, hex));
        error_remedy(
            err, "Get key.pub from its owner, then run `sandtape trust add key.pub --name NAME`.");
    }
    return rc;
}

/* Returns 1 if the tape must be put in place, 0 if an equal one is there. */
static int check_place(struct store *store, struct tape *t, const struct chronicle_run *known,
                       struct error *err)
{
    AUTO(tape_drop) struct tape *present = NULL;
    const char *id = tape_start(t)->id;

    if (known && ((known->sealed && !hash_equal(&known->digest, tape_digest(t))) ||
                  (known->started && !hash_equal(&known->start, tape_start_digest(t)))))
        return error_fail(err, EEXIST, "the ledger knows a different run by the ID %s", id);
    if (!refs_tape_exists(store, id))
        return 1;
    if (tape_open(store, tape_citation(t), &present, NULL) == 0 &&
        check(present, &(struct import_result){ 0 }, NULL) == 0)
        return 0;
    int rc = error_fail(err, EEXIST, "the store has a different or damaged tape of the run %s", id);

    error_remedy(err, "To restore this one, first move that file out of the store.");
    return rc;
}

static int put_in_place(struct store *store, const char *incoming, const char *id,
                        struct error *err)
{
    AUTO(store_leave) int rights = store_enter();
    AUTO(mem_drop) char *path = store_tape_path(store, id);
    AUTO(mem_drop) char *folder = store_file(store, "tapes");
    AUTO(fd_drop) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 || rename(incoming, path) < 0 || fsync(fd) < 0)
        return error_set(err, errno, "create %s", path);
    return 0;
}

static int take_in(struct store *store, const char *incoming, struct import_result *out,
                   struct error *err)
{
    AUTO(chronicle_free) struct chronicle chronicle = { 0 };
    AUTO(tape_drop) struct tape *t = NULL;
    AUTO(json_drop) json_t *entry = json_object();
    int rc = tape_open(store, incoming, &t, err);

    if (rc < 0 || (rc = check(t, out, err)) < 0)
        return rc;
    memcpy(out->id, tape_start(t)->id, sizeof(out->id));
    rc = chronicle_load(store, &(struct chronicle_options){ .only_run = out->id }, &chronicle, err);
    const struct chronicle_run *known = chronicle_find(&chronicle, out->id);

    if (rc < 0 || (rc = check_place(store, t, known, err)) < 0)
        return rc;
    bool missing = rc;

    out->already_here = !missing && known && (known->started || known->imported) && !known->removal;
    if (out->already_here || (rc = chronicle_identify(t, entry, err)) < 0)
        return MIN(rc, 0);
    char hex[2 * KEY_BYTES + 1];

    json_set_bytes(entry, "signer", span_of(hex_encode(tape_signer(t), KEY_BYTES, hex)));
    tape_free(TAKE(t));
    /* After a crash between the two, the tape is unlisted, and importing it again mends that. */
    rc = missing ? put_in_place(store, incoming, out->id, err) : 0;
    return rc < 0 ? rc : ledger_add(store, "import", out->id, TAKE(entry), err);
}

int retention_import(struct store *store, const char *path, struct import_result *out,
                     struct error *err)
{
    AUTO(lock_drop) int lock = lock_take(store, LOCK_ADMIN, LOCK_EX, err);
    AUTO(mem_drop) char *incoming = store_file(store, INCOMING);
    AUTO(mem_drop) char *name = mem_printf("%s%s", strchr(path, '/') ? "" : "./", path);
    AUTO(tape_drop) struct tape *source = NULL;
    /* Opening the source first refuses what is no tape before a byte is copied, and by its name. */
    int rc = lock < 0 ? lock : tape_open(store, name, &source, err);

    if (rc < 0)
        return rc;
    tape_free(TAKE(source));
    rc = copy_in(path, incoming, err);
    if (rc == 0)
        rc = take_in(store, incoming, out, err);
    refs_unlink_tape(incoming, NULL);
    return rc < 0 ? error_wrap(err, rc, "import %s", path) : 0;
}
