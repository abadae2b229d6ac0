/*
 * Where jobs run. The scheduler hands a launcher an order, and gets a report back; both are JSON,
 * so that they can cross a socket or a network. broker/worker.h says what they hold.
 */
#pragma once

#include <event2/event.h>
#include <jansson.h>

#include "store/run_info.h"
#include "store/store.h"

struct launcher {
    const struct launcher_ops *ops;
    /* Set by the scheduler. Called once for each start, with NULL if the worker was lost. */
    void (*on_report)(void *context, const char *id, const json_t *report);
    void *context;
};

struct launcher_ops {
    int (*start)(struct launcher *l, const char *id, const json_t *order, struct error *err);
    void (*cancel)(struct launcher *l, const char *id); /* the report still follows */
    /* Whether an earlier broker's job is still at work. If so, its report will come here. */
    bool (*adopt)(struct launcher *l, const char *id);
    void (*free)(struct launcher *l);
};

/* A process on this machine for each job. It first waits until no earlier one is left. */
int local_launcher_open(struct event_base *base, struct store *store, struct launcher **out,
                        struct error *err);
