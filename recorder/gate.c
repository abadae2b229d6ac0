/* fanotify permission events on the job's own file systems. */
#include "recorder/gate.h"

#include <fcntl.h>
#include <sys/fanotify.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/mem.h"

enum {
    EVENTS_AT_ONCE = 32,
    FEW_LOANS = 8,
};

/* Only a thread outside the job leaves a loan this long. */
#define STALE_LOAN_NS (10 * NS_PER_S)

struct loan {
    int fd;
    bool readable;
    int64_t time_ns;
};

static void loan_free(void *pointer)
{
    struct loan *loan = pointer;

    if (loan)
        fd_drop(&loan->fd);
    free(loan);
}

int gate_open(struct gate *g, struct error *err)
{
    g->fd = fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_QUEUE |
                              FAN_UNLIMITED_MARKS | FAN_REPORT_TID,
                          O_RDONLY | O_LARGEFILE | O_CLOEXEC | O_NONBLOCK | O_NOATIME);
    return g->fd < 0 ? error_set(err, errno, "start fanotify") : 0;
}

static int ignore(const struct gate *g, unsigned scope, int fd, const char *name)
{
    return fanotify_mark(
        g->fd, FAN_MARK_ADD | scope | FAN_MARK_IGNORED_MASK | FAN_MARK_IGNORED_SURV_MODIFY,
        FAN_OPEN_PERM, fd, name);
}

int gate_guard(struct gate *g, const struct recorder_target *target, struct error *err)
{
    for (size_t i = 0; i < target->place_count; i++) {
        const struct recorder_place *place = &target->places[i];

        /* The recorder's own opens must not wait for the recorder. */
        if (ignore(g, FAN_MARK_MOUNT, place->live_fd, ".") < 0 ||
            fanotify_mark(g->fd, FAN_MARK_ADD | FAN_MARK_FILESYSTEM, FAN_OPEN_PERM, place->live_fd,
                          ".") < 0)
            return error_set(err, errno, "watch %s with fanotify", place->path);
    }
    return 0;
}

void gate_lift(struct gate *g)
{
    map_clear(&g->loans, loan_free);
    if (g->fd >= 0)
        fanotify_mark(g->fd, FAN_MARK_FLUSH | FAN_MARK_FILESYSTEM, 0, AT_FDCWD, NULL);
}

void gate_lend(struct gate *g, pid_t tid, int fd, bool readable)
{
    struct loan loan = { fd, readable, clock_monotonic_ns() };

    loan_free(map_remove(&g->loans, MAP_KEY(tid)));
    for (struct map_iter oldest = { 0 }; map_next(&g->loans, &oldest);) {
        if (loan.time_ns - ((struct loan *)oldest.value)->time_ns < STALE_LOAN_NS ||
            map_count(&g->loans) < FEW_LOANS)
            break;
        loan_free(map_remove(&g->loans, oldest.key));
    }
    if (fd >= 0)
        map_put(&g->loans, MAP_KEY(tid), mem_dup(&loan, sizeof(loan)));
}

void gate_collect(struct gate *g, struct record *r)
{
    pid_t tid = (pid_t)r->head.tid;
    struct loan *loan = map_remove(&g->loans, MAP_KEY(tid));
    struct stat st;

    if (!loan)
        return;
    /* An exec opens the script, the program and the loader; only the last of them is on loan. */
    if (r->head.type != WIRE_EXEC ||
        (fstat(loan->fd, &st) == 0 && st.st_ino == r->head.file.inode)) {
        r->fd = fd_take(&loan->fd);
        r->fd_is_readable = loan->readable;
    }
    loan_free(loan);
}

/* Whether a record that is still in the ring may be of an open of this file. */
static bool is_on_loan(const struct gate *g, const struct stat *file)
{
    struct stat st;

    if (map_count(&g->loans) > FEW_LOANS)
        return true;
    /* Asked afresh, since an overlay may renumber a file when it copies it up. */
    for (struct map_iter it = { 0 }; map_next(&g->loans, &it);)
        if (fstat(((struct loan *)it.value)->fd, &st) < 0 ||
            (st.st_ino == file->st_ino && st.st_dev == file->st_dev))
            return true;
    return false;
}

static void allow(struct gate *g, const struct fanotify_event_metadata *e)
{
    struct fanotify_response response = { e->fd, FAN_ALLOW };
    bool here = handover_begin(&g->handover, e->pid);

    /* This fails only if the thread was killed. */
    io_write_all(g->fd, &response, sizeof(response));
    if (here)
        handover_end(&g->handover);
}

void gate_serve(struct gate *g, struct decoder *d, const struct ring *ring, gate_drain_fn *drain,
                void *context)
{
    struct fanotify_event_metadata events[EVENTS_AT_ONCE];
    ssize_t len = read(g->fd, events, sizeof(events));

    /* The kernel then refuses the job's open. */
    if (len < 0 && errno != EAGAIN && errno != EINTR && errno != ENXIO && errno != ENOENT)
        decoder_lost(d, "an open failed because the recorder could not hold the file", 1);
    for (struct fanotify_event_metadata *e = events; FAN_EVENT_OK(e, len);
         e = FAN_EVENT_NEXT(e, len)) {
        uint64_t end = ring_end(ring);
        struct stat st = { 0 };

        if (e->fd < 0)
            continue;
        fstat(e->fd, &st);

        bool at_risk = decoder_is_unsaved(d, st.st_dev, st.st_ino) || is_on_loan(g, &st);

        /* Most opens can destroy nothing, and the job runs on while the recorder catches up. */
        if (!at_risk)
            allow(g, e);
        drain(context, end);
        if (at_risk) {
            decoder_before_open(d, st.st_dev, st.st_ino);
            allow(g, e);
        }
        gate_lend(g, e->pid, e->fd, true);
    }
}
