/*
 * libevent's loop, kept apart because its `struct event` is not the tape's. A loop and its watches
 * belong to one thread at a time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct loop;
struct watch;

typedef void watch_fn(void *context);

struct loop *loop_new(void);    /* NULL on failure */
void loop_free(struct loop *l); /* accepts NULL; frees the watches that are left */
void loop_run(struct loop *l);  /* until loop_stop, which a callback calls */
void loop_stop(struct loop *l);
/* Waits for one round of callbacks. A negative errno once a watch could not be set. */
int loop_step(struct loop *l);

/* A watch starts off. Its callback may free it. */
struct watch *watch_readable(struct loop *l, int fd, watch_fn *fn, void *context);
struct watch *watch_writable(struct loop *l, int fd, watch_fn *fn, void *context);
struct watch *watch_timer(struct loop *l, watch_fn *fn, void *context);
void watch_free(struct watch *w); /* accepts NULL */

void watch_set(struct watch *w, bool on); /* accepts NULL; switch off before closing its file */
void watch_after(struct watch *timer, int64_t delay_ms);  /* once; replaces an earlier time */
void watch_within(struct watch *timer, int64_t delay_ms); /* the same, unless it is already set */
void watch_trigger(struct watch *w);                      /* calls back soon, ready or not */
