/* What the recorder needs of a sensor, and what it gives one. */
#pragma once

#include <pthread.h>

#include "recorder/decoder.h"

/* The decoder, and the lock that every use of it takes. */
struct feed {
    struct decoder *decoder;
    pthread_mutex_t lock;
    int failure_fd; /* an eventfd */
};

void feed_lock(struct feed *feed);
/* Also tells the runner if the decoder has failed meanwhile. */
void feed_unlock(struct feed *feed);

/* An implementation embeds this first in its own state. */
struct sensor {
    const struct sensor_ops *ops;
    struct recorder_filters filters;
    int ready_fd; /* readable when `drain` has work, or -1 */
    bool behind;  /* `drain` has work although `ready_fd` may not say so */
};

struct sensor_ops {
    enum sensor_kind kind;
    int (*start)(struct sensor *s, const struct recorder_target *target, struct feed *feed,
                 struct error *err);
    /* These two are called with the lock held. `drain` passes on all that the job has done. */
    void (*drain)(struct sensor *s);
    /* Takes `fd`, the file of the call that the thread is about to make. */
    void (*lend)(struct sensor *s, pid_t tid, int fd, bool readable);
    /* The job is dead: ends the sensor's threads and passes on the rest. Takes the lock itself. */
    void (*stop)(struct sensor *s);
    /* Takes `mounts_fd`, the job's mount namespace or -1, whose last close is slow. */
    void (*release)(struct sensor *s, int mounts_fd);
    /* With the lock held: whether a call has begun that `drain` cannot yet report. May be NULL. */
    bool (*mid_call)(struct sensor *s);
};

int ebpf_open(const struct recorder_options *options, struct sensor **out, struct error *err);
int ptrace_open(const struct recorder_options *options, struct sensor **out, struct error *err);

/* As thread_start, with an error. */
int sensor_thread(pthread_t *thread, void *(*run)(void *), void *argument, struct error *err);
