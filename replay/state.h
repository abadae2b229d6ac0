/* The job's files at one moment of a tape, and how people name them. */
#pragma once

#include "store/tape.h"
#include "store/tree.h"

#define STATE_END UINT64_MAX

/*
 * The tree just after event `seq`; 0 is the start. It also holds the files that were already there
 * and that the tape describes only later, so it costs one pass over the whole tape.
 */
int state_at(struct tape *t, uint64_t seq, struct tree **out, struct error *err);

/* Gets every event in order. Returns 0 to go on; anything else ends the pass and is its result. */
typedef int state_event_fn(void *context, const struct event *e);
int state_scan(struct tape *t, state_event_fn *visit, void *context, struct error *err);

/* The run's workspace; "/" for a tape that names none. */
struct span state_workspace(const struct tape *t);
/* Makes a PATH argument absolute and normal. The caller frees it. */
char *state_absolute(const struct tape *t, const char *typed);
/* The part of `path` below the workspace, or all of it when it lies elsewhere. Not escaped. */
struct span state_relative(const struct tape *t, struct span path);
/* Writes `path` with the symbolic links that the tree knows resolved; -ELOOP if they never end. */
int state_follow(const struct tree *tree, struct span path, struct buf *out, struct error *err);
