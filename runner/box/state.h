/* What the parts of a box's keeper share. All of it belongs to the main thread. */
#pragma once

#include "runner/box/folder.h"
#include "runner/box/layer.h"
#include "runner/box/letter.h"
#include "runner/box/reel.h"
#include "runner/box/spawner.h"
#include "runner/box/standstill.h"
#include "runner/limits.h"

enum {
    TICK_MS = 50
};

struct client {
    int fd;
    struct letter request; /* without a body until it has come */
    bool gone;
};

/* Output that a command's processes may write after it has ended. */
struct leftover {
    int fd; /* -1 once they have closed it */
    enum event_kind kind;
    struct buf held; /* until no command has the tape */
};

/* The use of resources, and the limits met, on one tape. */
struct gauge {
    struct usage before, latest;
    struct cgroup_counters counted_before, counted;
    int64_t peak_memory_bytes, peak_tasks;
    int64_t began_ns, read_at_ns, sample_at_ns;
    unsigned limits_hit;
    bool oom_killed;
};

struct keeper {
    struct box_caller caller;
    struct box_folder folder;
    struct policy policy;
    int lock_fd, listen_fd, signal_fd;
    int events_fd; /* an epoll set of all that keeper_attend looks at */

    struct backend_job job;
    const struct run_parts *run;
    struct namespace_parts parts;
    struct spawner spawner;
    struct layer *layer;
    struct reel *reel;
    struct standstill standstill;
    struct gauge gauge;

    struct client **clients; /* in the order of their coming */
    size_t client_count;
    struct leftover *leftovers;
    size_t leftover_count;
    uint64_t leftover_bytes; /* since the last command */

    bool commanding; /* a command has the tape */
    bool empty;      /* nothing ran in the box at the last cut, or has been started since */
    bool paused;
    int64_t cut_at_ns;
    bool asked_to_stop;
    bool stopping;  /* it was asked to, or cannot go on */
    bool dead;      /* its processes are killed, and the recorder has finished */
    bool overgrown; /* its files passed their limit, and are not to be saved */
    bool expired;
    int failure;
    struct error cause;
};

/* keeper.c */
void keeper_watch(struct keeper *k, int fd);
/* Does all that is due and cannot wait for a command to end. Never blocks for long. */
void keeper_attend(struct keeper *k);
void keeper_fail(struct keeper *k, int rc, const struct error *cause);
void keeper_save_facts(struct keeper *k);

/* clients.c */
void clients_add(struct keeper *k, int fd);
void clients_attend(struct keeper *k);
/* Serves the request that has waited longest; false if there is none. */
bool clients_serve_next(struct keeper *k);
/* Tells those who wait to ask again; or, with a failure, why they need not. */
void clients_dismiss(struct keeper *k, int rc, const struct error *err);

/* command.c: runs the client's command to its end, and returns the reply. */
json_t *command_run(struct keeper *k, struct client *client);

/* cut.c */
/* Holds the box still, or if it is stopping, ends its processes. */
void cut_prepare(struct keeper *k);
/* Then: saves the files, seals the tape if there is one, and makes ready for the next. */
int cut_finish(struct keeper *k, struct run_end *end, struct error *err);
/* Both, between commands. */
int cut_background(struct keeper *k, struct error *err);
void cut_release(struct keeper *k); /* lets the box go on, unless it is paused */

/* gauge.c */
void gauge_attend(struct keeper *k);
void gauge_note_limit(struct keeper *k, enum limit_kind kind);
void gauge_read(struct keeper *k, bool with_census); /* a limit may then stop the box */
/* Puts the latest reading on the tape as its last, and starts afresh. */
void gauge_finish(struct keeper *k, struct run_end *end);

/* leftovers.c */
void leftovers_add(struct keeper *k, int fd, enum event_kind kind); /* duplicates `fd` */
void leftovers_attend(struct keeper *k);
void leftovers_free(struct keeper *k);
