/* Chooses a sensor, and serves it and inotify from one thread. */
#include "recorder/recorder.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/mem.h"
#include "base/thread.h"
#include "recorder/listener.h"
#include "recorder/sensor.h"
#include "recorder/series.h"
#include "recorder/tracee.h"

enum {
    TICK_MS = 25,
    ATTRIBUTE_TRIES = 200,
    ATTRIBUTE_PAUSE_US = 250,
    CUT_TRIES = 500,
    CUT_PAUSE_US = 1000,
};

struct recorder {
    const struct recorder_options *options;
    struct recorder_target target;
    struct sensor *sensor;
    struct feed feed;
    struct listener listener;
    int mounts_fd;
    int stop_fd;
    pthread_t thread;
    bool sensing, serving;
};

void feed_lock(struct feed *feed)
{
    pthread_mutex_lock(&feed->lock);
}

void feed_unlock(struct feed *feed)
{
    if (decoder_failure(feed->decoder))
        eventfd_write(feed->failure_fd, 1);
    pthread_mutex_unlock(&feed->lock);
}

int sensor_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *err)
{
    int rc = thread_start(thread, run, argument);

    return rc ? error_set(err, rc, "start a recorder thread") : 0;
}

static int open_sensor(const struct recorder_options *options, struct sensor **out,
                       struct error *err)
{
    if (options->sensor == SENSOR_PTRACE || options->answers)
        return ptrace_open(options, out, err);
    int rc = ebpf_open(options, out, err);

    if (rc < 0 && options->sensor == SENSOR_AUTO)
        return ptrace_open(options, out, err);
    return rc < 0 ? error_wrap(err, rc, "the eBPF sensor is unavailable") : 0;
}

int recorder_open(const struct recorder_options *options, struct recorder **out, struct error *err)
{
    struct recorder *r = mem_alloc(sizeof(*r));

    r->options = options;
    r->mounts_fd = -1;
    r->stop_fd = eventfd(0, EFD_CLOEXEC);
    r->feed.failure_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_init(&r->feed.lock, NULL);

    int rc = r->stop_fd < 0 || r->feed.failure_fd < 0 ? error_set(err, errno, "make an eventfd")
                                                      : open_sensor(options, &r->sensor, err);

    if (rc < 0)
        recorder_free(r);
    else
        *out = r;
    return rc;
}

enum sensor_kind recorder_sensor(const struct recorder *r)
{
    return r->sensor->ops->kind;
}

struct recorder_filters recorder_filters(const struct recorder *r)
{
    struct recorder_filters filters = r->sensor->filters;

    filters.fixed_addresses = !r->options->audit;
    return filters;
}

int recorder_failure_fd(const struct recorder *r)
{
    return r->feed.failure_fd;
}

static void *serve(void *argument)
{
    enum {
        STOP,
        READY,
        CLOSES,
        SOURCES
    };
    struct recorder *r = argument;
    struct sensor *s = r->sensor;
    struct decoder *d = r->feed.decoder;
    struct pollfd sources[SOURCES] = {
        [STOP] = { r->stop_fd, POLLIN, 0 },
        [READY] = { s->ready_fd, POLLIN, 0 },
        /* A sensor that stops the job takes closes there, where it knows who made them. */
        [CLOSES] = { s->ready_fd >= 0 ? decoder_close_fd(d) : -1, POLLIN, 0 },
    };

    for (int wait_ms = TICK_MS; !sources[STOP].revents;) {
        bool idle = poll(sources, SOURCES, wait_ms) == 0 && wait_ms;

        feed_lock(&r->feed);
        s->ops->drain(s);
        if (sources[CLOSES].revents)
            decoder_take_closes(d, 0);
        if (idle)
            decoder_flush(d);
        decoder_tick(d);
        wait_ms = s->behind ? 0 : TICK_MS;
        feed_unlock(&r->feed);
    }
    return NULL;
}

/* The recorder holds every file that the job has open for writing. */
static void raise_file_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int recorder_start(struct recorder *r, const struct recorder_target *target, struct sink *sink,
                   struct error *err)
{
    struct tracee_status first;
    char mounts[40];

    r->target = *target;
    raise_file_limit();
    /* Mounts come apart when their namespace ends, and records may still be waiting then. */
    snprintf(mounts, sizeof(mounts), "/proc/%d/ns/mnt", target->pid);
    r->mounts_fd = open(mounts, O_RDONLY | O_CLOEXEC);
    if (r->mounts_fd < 0 || !tracee_status(target->pid, &first))
        return error_set(err, errno, "start recording: look at the job's process");
    r->feed.decoder = decoder_new(r->options, &r->target, sink, first.job_pid);
    if (decoder_close_fd(r->feed.decoder) < 0) {
        int rc = error_set(err, EMFILE, "start recording: make an inotify instance");

        error_remedy(err,
                     "Close programs that watch files, or raise fs.inotify.max_user_instances.");
        return rc;
    }
    int rc = r->sensor->ops->start(r->sensor, &r->target, &r->feed, err);

    r->sensing = rc == 0;
    if (rc == 0)
        rc = sensor_thread(&r->thread, serve, r, err);
    r->serving = rc == 0;
    r->listener = (struct listener){ &r->target, r->sensor, &r->feed, NULL };
    if (rc == 0)
        rc = listener_start(&r->listener, err);
    return rc < 0 ? error_wrap(err, rc, "start recording") : 0;
}

void recorder_sync(struct recorder *r)
{
    if (!r->sensing)
        return;
    feed_lock(&r->feed);
    r->sensor->ops->drain(r->sensor);
    decoder_flush(r->feed.decoder);
    feed_unlock(&r->feed);
}

bool recorder_attribute(struct recorder *r, int protocol, uint16_t source_port, struct event *e)
{
    /* A packet can arrive before the call that sent it has returned. */
    for (int tries = 0; r->sensing && tries < ATTRIBUTE_TRIES; tries++) {
        feed_lock(&r->feed);
        r->sensor->ops->drain(r->sensor);

        bool found = decoder_attribute(r->feed.decoder, protocol, source_port, e);

        feed_unlock(&r->feed);
        if (found)
            return true;
        usleep(ATTRIBUTE_PAUSE_US);
    }
    return false;
}

void recorder_cut_begin(struct recorder *r)
{
    const struct sensor_ops *ops = r->sensor->ops;

    feed_lock(&r->feed);
    for (int tries = 0; ops->mid_call && ops->mid_call(r->sensor) && tries < CUT_TRIES; tries++) {
        feed_unlock(&r->feed);
        usleep(CUT_PAUSE_US);
        feed_lock(&r->feed);
    }
    ops->drain(r->sensor);
    decoder_cut_begin(r->feed.decoder);
}

void recorder_cut_end(struct recorder *r)
{
    decoder_cut_end(r->feed.decoder);
    feed_unlock(&r->feed);
}

const struct tree *recorder_tree(const struct recorder *r)
{
    return decoder_tree(r->feed.decoder);
}

void recorder_stop(struct recorder *r)
{
    if (!r)
        return;
    pool_stop(TAKE(r->listener.pool));
    if (r->serving) {
        eventfd_write(r->stop_fd, 1);
        pthread_join(r->thread, NULL);
    }
    if (r->sensing)
        r->sensor->ops->stop(r->sensor);
    r->serving = r->sensing = false;
}

int recorder_finish(struct recorder *r, struct error *err)
{
    if (!r->feed.decoder)
        return 0;
    recorder_stop(r);
    feed_lock(&r->feed);
    decoder_finish(r->feed.decoder);

    int rc = decoder_failure(r->feed.decoder);

    feed_unlock(&r->feed);
    return rc < 0 ? error_set(err, rc, "write the tape") : 0;
}

const char *recorder_inputs_cut(const struct recorder *r)
{
    return r->feed.decoder ? decoder_inputs_cut(r->feed.decoder) : NULL;
}

void recorder_free(struct recorder *r)
{
    if (!r)
        return;
    recorder_stop(r);
    if (r->sensor)
        r->sensor->ops->release(r->sensor, fd_take(&r->mounts_fd));
    decoder_free(r->feed.decoder);
    fd_drop(&r->stop_fd);
    fd_drop(&r->feed.failure_fd);
    pthread_mutex_destroy(&r->feed.lock);
    free(r);
}
