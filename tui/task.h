/* Work that cannot be cut into slices runs on a thread, with its own handle on the tape. */
#pragma once

#include "base/buf.h"
#include "store/tape.h"

struct task;

struct task_ops {
    /* On the thread. It may touch only `state`, and ends early once the tape is interrupted. */
    int (*run)(void *state, struct tape *t, struct error *err);
    void (*release)(void *state); /* frees what `state` holds; may be NULL */
};

/*
 * `run` names the tape, or is NULL for work that needs none. Takes over `state`, which comes from
 * malloc. Waits a moment, so that short work never flickers.
 */
struct task *task_start(struct store *store, const char *run, const struct task_ops *ops,
                        void *state);
/* NULL until it has ended. Then its state; `*failure` is what went wrong, or NULL. */
void *task_result(struct task *task, const char **failure);
/* Accepts NULL, and does not wait: a task that is still running frees itself. */
void task_free(struct task *task);
/* Whether any task is running, freed ones included. */
bool task_any_running(void);
/* A number that changes whenever a task ends. */
unsigned task_endings(void);
