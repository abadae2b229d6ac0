/*
 * Each held open lends the recorder a descriptor, which stays good whatever becomes of the file's
 * name; the record of that open, from the same thread, collects it.
 *
 * An open that makes a file can destroy nothing, so its loan need not wait for the decoder: it is
 * queued, and taken when the decoder reaches its place in the ring. An empty file is taken for new
 * unless it is among the `known` ones, which cover all that may owe the tape a version.
 */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "base/map.h"
#include "recorder/decoder.h"

enum {
    LOANS_QUEUED = 128
};

struct loan {
    int fd;
    bool readable;
    bool is_new; /* so that `identity` will not change */
    pid_t tid;
    struct identity identity;
    uint64_t position; /* in the ring, before which its record cannot be */
    int64_t time_ns;
};

struct loans {
    struct map by_thread; /* of struct loan */
    int64_t start_ns;

    pthread_mutex_t lock; /* for the rest, but for taking from the queue */
    struct loan queue[LOANS_QUEUED];
    size_t queued, taken;
    struct map known; /* by identity */
    bool unsure;      /* `known` may lack a file, since an overlay may renumber an old one */
    bool changed;     /* since `known` was last made */
};

void loans_init(struct loans *l);
void loans_clear(struct loans *l);

/* Takes `fd` if the file is new, and returns how many loans now wait; otherwise 0. */
size_t loans_queue_if_new(struct loans *l, pid_t tid, int fd, const struct stat *st,
                          uint64_t position);

/* The rest need the feed's lock. */
void loans_lend(struct loans *l, pid_t tid, int fd, bool readable); /* takes `fd` */
/* Call before decoding the record at this position. */
void loans_reach(struct loans *l, uint64_t position);
/* Gives the record what its thread was lent, if anything. */
void loans_collect(struct loans *l, struct record *r);
/* Whether a record that is still in the ring may be of an open of this file. */
bool loans_may_cover(struct loans *l, const struct stat *file);
/* Forgets the files that owe nothing any more. */
void loans_settle(struct loans *l, const struct decoder *d);
