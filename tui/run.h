/* One open run: its tape, the index as far as it is built, the search and the time cursor. */
#pragma once

#include "replay/playback.h"
#include "store/verify.h"
#include "tui/search.h"
#include "tui/task.h"

enum {
    RUN_CACHED_EVENTS = 512
};

struct cached_event {
    struct event event;
    struct buf bytes;
    uint64_t used;
};

struct run {
    struct tape *tape;
    struct index index;
    struct search search;
    struct playback *playback;
    uint32_t cursor;
    bool following; /* the cursor stays at the end */
    bool unfolded;
    unsigned revision; /* changes when lists of rows must be made again */

    struct tape_cursor *reader, *seeker;
    uint64_t read_to; /* events that are indexed, or given up on */
    bool indexed;
    char *damage; /* the first thing that could not be read; untrusted */
    int64_t refresh_due_ns;
    struct task *verifying;
    const struct verify_report *report; /* NULL until it is verified */
    struct cached_event cache[RUN_CACHED_EVENTS];
    size_t cached_bytes;
    uint64_t clock;
};

/* Reads no event yet. */
int run_load(struct store *store, const char *name, struct run **out, struct error *err);
void run_free(struct run *r);

/* Whether run_work has more to do at once. */
bool run_is_busy(const struct run *r);
/* Indexes, searches and looks for news until a CLOCK_MONOTONIC time. True if anything changed. */
bool run_work(struct run *r, int64_t deadline_ns);

/*
 * An event of kind 0, without fields, if `seq` is 0 or unreadable. The last few that were asked
 * for stay valid.
 */
const struct event *run_event(struct run *r, uint32_t seq);
/* Moves the time cursor. */
void run_go(struct run *r, uint32_t seq);
void run_follow(struct run *r);
/* Makes a routine event show in the timeline. */
void run_unfold(struct run *r, uint32_t seq);
void run_search(struct run *r, struct span query);

static inline int64_t run_time_ns(const struct run *r, uint32_t seq)
{
    return index_moment(&r->index, seq)->time_ns;
}

static inline bool run_is_live(const struct run *r)
{
    return tape_end(r->tape)->status == RUN_RUNNING;
}

/* Always above 0. */
int64_t run_duration_ns(const struct run *r);
/* The cursor's time; at the last event, the run's end. */
int64_t run_now_ns(const struct run *r);
/* Which of `columns` that span the run holds a time, and the last time that a column holds. */
int run_column_of(const struct run *r, int64_t time_ns, int columns);
int64_t run_column_end_ns(const struct run *r, int column, int columns);

/* Starts checking a tape in the background. The task's state is a `struct verify_report`. */
struct task *run_verify(struct store *store, const char *name);

/* Starts work that goes through the whole tape. Verification makes way, to bound memory. */
struct task *run_long_task(struct run *r, const struct task_ops *ops, void *state);
