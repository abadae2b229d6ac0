/* One tape from creation to seal, and the thread that writes it. */
#include "store/writer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/mem.h"
#include "base/thread.h"
#include "store/catalog/catalog.h"
#include "store/json.h"
#include "store/ledger/ledger.h"
#include "store/ledger/lock.h"
#include "store/scribe.h"
#include "store/seal.h"
#include "store/shared.h"
#include "store/spool.h"
#include "store/tape_file.h"

/* Leaves half of the second for the commit itself, on a busy machine. */
#define COMMIT_INTERVAL_NS (500 * NS_PER_MS)

struct writer {
    struct store *store;
    struct key *key;
    struct run_start start; /* as read back from its JSON */
    char *start_json;
    char *path;
    struct spool *spool;
    struct scribe *scribe; /* the thread's, until it is joined */
    pthread_t thread;
    bool thread_runs;
    int tape_lock_fd, shared_lock_fd, failure_fd;
    atomic_int rc; /* set once, after `err` */
    struct error err;
};

static int note_failure(struct writer *w, int rc)
{
    error_prepend(&w->err, "write the tape");
    if (rc == -ENOSPC || rc == -EDQUOT)
        error_remedy(&w->err, "What was recorded until then can be read. Free some space, or set "
                              "SANDTAPE_HOME to a folder elsewhere.");
    w->rc = rc;
    spool_fail(w->spool, rc);
    eventfd_write(w->failure_fd, 1);
    return rc;
}

static void *write_batches(void *context)
{
    struct writer *w = context;
    AUTO(buf_free) struct buf batch = { 0 };
    int64_t deadline_ns = clock_monotonic_ns() + COMMIT_INTERVAL_NS;
    bool settled = false;

    spool_warm(w->spool);
    int rc = scribe_open(w->store, w->path, &w->start, span_of(w->start_json), &w->scribe, &w->err);

    for (bool more = true; rc == 0 && more;) {
        /* Only a batch that was asked for after the deadline is sure to hold every event. */
        int64_t asked_ns = clock_monotonic_ns();

        more = spool_take(w->spool, deadline_ns, &batch);
        rc = scribe_write(w->scribe, buf_span(&batch), &w->err);
        if (rc < 0 || !more || asked_ns < deadline_ns)
            continue;
        deadline_ns = asked_ns + COMMIT_INTERVAL_NS;
        rc = scribe_commit(w->scribe, &w->err);
        if (!settled)
            ledger_settle(w->store, w->key);
        settled = true;
    }
    if (rc < 0)
        note_failure(w, rc);
    return NULL;
}

static int start_thread(struct writer *w, struct error *err)
{
    int failure = thread_start(&w->thread, write_batches, w);

    w->thread_runs = failure == 0;
    return failure ? error_set(err, failure, "start the tape's thread") : 0;
}

static void stop_thread(struct writer *w)
{
    if (!w->thread_runs)
        return;
    spool_close(w->spool);
    pthread_join(w->thread, NULL);
    w->thread_runs = false;
}

static int describe_start(struct writer *w, struct run_start *start, struct error *err)
{
    if (!start->id[0])
        run_id_make(start->id);
    start->started_ns = clock_wall_ns();
    AUTO(json_drop) json_t *object = run_start_to_json(start);

    w->start_json = json_dumps(object, JSON_COMPACT);
    if (!w->start_json || !run_start_from_json(object, &w->start))
        return error_fail(err, EINVAL, "the run's ID is malformed, or the clock is before 1970");
    return 0;
}

static int make_image(struct writer *w, struct blank_tape *given, struct buf *image,
                      struct error *err)
{
    AUTO(blank_tape_drop) struct blank_tape *own = NULL;
    int rc = given ? 0 : blank_tape_new(&own, err);

    return rc ?: blank_tape_fill(given ?: own, &w->start, span_of(w->start_json), image, err);
}

int writer_create(struct store *store, struct run_start *start,
                  const struct writer_options *options, struct writer **out, struct error *err)
{
    AUTO(writer_drop) struct writer *w = mem_alloc(sizeof(*w));
    AUTO(buf_free) struct buf image = { 0 };
    int rc;

    w->store = store;
    w->tape_lock_fd = w->shared_lock_fd = -1;
    if ((w->failure_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return error_set(err, errno, "make an event descriptor");
    if ((rc = key_open(store, &w->key, err)) < 0 ||
        (rc = w->shared_lock_fd = lock_take(store, SHARED_LOCK, LOCK_SH, err)) < 0)
        return rc;
    w->spool = spool_new(store, clock_monotonic_ns(), options ? options->content_budget_bytes : 0);
    if ((rc = describe_start(w, start, err)) < 0 ||
        (rc = make_image(w, options ? options->blank : NULL, &image, err)) < 0 ||
        (rc = w->tape_lock_fd = tape_file_create(store, start, buf_span(&image), err)) < 0)
        return rc;
    w->path = store_tape_path(store, start->id);
    if ((rc = start_thread(w, err)) < 0 ||
        (rc = ledger_add_start(store, w->key, start, span_of(w->start_json), err)) < 0)
        return rc;
    *out = TAKE(w);
    return 0;
}

struct sink *writer_sink(struct writer *w)
{
    return spool_sink(w->spool);
}

const char *writer_path(const struct writer *w)
{
    return w->path;
}

int writer_failure_fd(const struct writer *w)
{
    return w->failure_fd;
}

int writer_error(const struct writer *w, struct error *err)
{
    int rc = w->rc;

    if (rc < 0 && err)
        *err = w->err;
    return rc;
}

int writer_seal(struct writer *w, const struct run_end *end, char citation[CITATION_SIZE],
                struct error *err)
{
    AUTO(json_drop) json_t *object = run_end_to_json(end);
    AUTO(run_end_free) struct run_end exact = { 0 };
    struct hash digest;

    stop_thread(w);
    if (w->rc < 0)
        return writer_error(w, err);
    if (!w->scribe || !run_end_from_json(object, &exact))
        return error_fail(err, EINVAL, "the tape is sealed already, or the run has not ended");
    int rc = scribe_seal(w->scribe, &exact, w->key, &digest, &w->err);

    if (rc == 0) {
        rc = scribe_finish(w->scribe, &w->err);
        scribe_free(TAKE(w->scribe));
    }
    if (rc < 0) {
        note_failure(w, rc);
        return writer_error(w, err);
    }
    if ((rc = ledger_add_seal(w->store, w->key, w->start.id, &digest, err)) < 0)
        return rc;
    citation_make(w->start.id, &digest, citation);
    catalog_update(w->store);
    return 0;
}

void writer_free(struct writer *w)
{
    if (!w)
        return;
    stop_thread(w);
    if (w->scribe) {
        if (w->rc == 0)
            scribe_commit(w->scribe, NULL);
        scribe_finish(w->scribe, NULL);
        scribe_free(w->scribe);
    }
    spool_free(w->spool);
    lock_drop(&w->tape_lock_fd);
    lock_drop(&w->shared_lock_fd);
    fd_drop(&w->failure_fd);
    key_free(w->key);
    run_start_free(&w->start);
    free(w->start_json);
    free(w->path);
    free(w);
}
