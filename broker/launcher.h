/*
 * Where jobs run. The scheduler hands a launcher an order, and gets a report back; both are JSON,
 * so that they can cross a socket. broker/worker.h says what they hold.
 */
#pragma once

#include <event2/event.h>
#include <jansson.h>

#include "base/buf.h"
#include "broker/kubernetes/settings.h"
#include "store/broker/state.h"

struct launcher {
    const struct launcher_ops *ops;
    /* Set by the scheduler. Called once for each start, with NULL if the worker was lost. */
    void (*on_report)(void *context, const char *id, const json_t *report);
    void *context;
};

/* No run outlives its broker. One that never began its tape is started again by the next. */
struct launcher_ops {
    int (*start)(struct launcher *l, const char *id, const json_t *order, struct error *err);
    void (*cancel)(struct launcher *l, const char *id); /* the report still follows */
    void (*free)(struct launcher *l);
};

/* What a launcher borrows from its broker. */
struct launcher_site {
    struct event_base *base;
    struct store *store;
    struct broker_db *db;
};

/*
 * A process on this machine for each job, which gets `desk_fd` unless that is -1. It first waits
 * until no earlier one is left.
 */
int local_launcher_open(const struct launcher_site *site, int desk_fd, struct launcher **out,
                        struct error *err);
/* A Kubernetes Job for each run. Appends a line to `greeting` that says where workers connect. */
int kubernetes_launcher_open(const struct launcher_site *site,
                             const struct kubernetes_settings *settings, struct buf *greeting,
                             struct launcher **out, struct error *err);
