/* fanotify permission events on the job's own file systems. */
#include "recorder/gate.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "recorder/permit.h"

enum {
    EVENTS_AT_ONCE = 32,
    BACKLOG_LOANS = LOANS_QUEUED / 3,
    GATE_NICE = -10,
};

int gate_open(struct gate *g, struct error *err)
{
    loans_init(&g->loans);
    g->stop_fd = eventfd(0, EFD_CLOEXEC);
    g->backlog_fd = eventfd(0, EFD_CLOEXEC);
    g->fd = g->stop_fd < 0 || g->backlog_fd < 0 ? error_set(err, errno, "make an eventfd")
                                                : permit_group(err);
    return g->fd < 0 ? g->fd : 0;
}

static void allow(struct gate *g, const struct fanotify_event_metadata *e)
{
    bool here = handover_begin(&g->handover, e->pid);

    permit_allow(g->fd, e);
    if (here)
        handover_end(&g->handover);
}

static void serve_old_file(struct gate *g, const struct fanotify_event_metadata *e,
                           const struct stat *st, uint64_t position)
{
    struct decoder *d = g->feed->decoder;
    bool at_risk = decoder_is_unsaved(d, st->st_dev, st->st_ino) || loans_may_cover(&g->loans, st);

    /* Most opens can destroy nothing, and the job runs on while the recorder catches up. */
    if (!at_risk)
        allow(g, e);
    g->drain(g->context, position);
    if (at_risk) {
        decoder_before_open(d, st->st_dev, st->st_ino);
        allow(g, e);
    }
    loans_lend(&g->loans, e->pid, e->fd, true);
}

static void serve_open(struct gate *g, const struct fanotify_event_metadata *e)
{
    uint64_t position = ring_end(g->ring);
    struct stat st = { 0 };

    fstat(e->fd, &st);

    size_t waiting = loans_queue_if_new(&g->loans, e->pid, e->fd, &st, position);

    if (waiting) {
        allow(g, e);
        if (waiting == BACKLOG_LOANS)
            eventfd_write(g->backlog_fd, 1);
        return;
    }
    feed_lock(g->feed);
    serve_old_file(g, e, &st, position);
    feed_unlock(g->feed);
}

static void serve_waiting(struct gate *g)
{
    struct fanotify_event_metadata events[EVENTS_AT_ONCE];
    ssize_t len = read(g->fd, events, sizeof(events));

    /* The kernel then refuses the job's open. */
    if (len < 0 && errno != EAGAIN && errno != EINTR && errno != ENXIO && errno != ENOENT) {
        feed_lock(g->feed);
        decoder_lost(g->feed->decoder,
                     "an open failed because the recorder could not hold the file", 1);
        feed_unlock(g->feed);
    }
    for (struct fanotify_event_metadata *e = events; FAN_EVENT_OK(e, len);
         e = FAN_EVENT_NEXT(e, len))
        if (e->fd >= 0)
            serve_open(g, e);
}

static void *serve(void *gate)
{
    struct gate *g = gate;
    struct pollfd sources[] = { { g->fd, POLLIN, 0 }, { g->stop_fd, POLLIN, 0 } };

    /* The job waits for this thread. Without leave, it does its best. */
    setpriority(PRIO_PROCESS, (id_t)gettid(), GATE_NICE);
    while (poll(sources, 2, -1) < 0 || !sources[1].revents)
        serve_waiting(g);
    return NULL;
}

int gate_start(struct gate *g, const struct recorder_target *target, struct error *err)
{
    const unsigned ignored = FAN_MARK_IGNORED_MASK | FAN_MARK_IGNORED_SURV_MODIFY;

    for (size_t i = 0; i < target->place_count; i++) {
        const struct recorder_place *place = &target->places[i];

        /* The recorder's own opens must not wait for the recorder. */
        if (fanotify_mark(g->fd, FAN_MARK_ADD | FAN_MARK_MOUNT | ignored, FAN_OPEN_PERM,
                          place->live_fd, ".") < 0 ||
            fanotify_mark(g->fd, FAN_MARK_ADD | FAN_MARK_FILESYSTEM, FAN_OPEN_PERM, place->live_fd,
                          ".") < 0)
            return error_set(err, errno, "watch %s with fanotify", place->path);
    }
    int rc = sensor_thread(&g->thread, serve, g, err);

    g->running = rc == 0;
    return rc;
}

void gate_stop(struct gate *g)
{
    if (g->running) {
        eventfd_write(g->stop_fd, 1);
        pthread_join(g->thread, NULL);
    }
    g->running = false;
    if (g->fd >= 0)
        fanotify_mark(g->fd, FAN_MARK_FLUSH | FAN_MARK_FILESYSTEM, 0, AT_FDCWD, NULL);
}

void gate_close(struct gate *g)
{
    gate_stop(g);
    loans_clear(&g->loans);
    fd_drop(&g->stop_fd);
    fd_drop(&g->backlog_fd);
}
