/* Asks the keeper of a box. */
#pragma once

#include "runner/box/box.h"

struct box_call {
    const struct box_caller *caller;
    const char *name;
    json_t *body;     /* taken */
    const int *stdio; /* may be NULL */
    bool only_if_running;
    bool passes_signals;
    const int *cancel_fd; /* may be NULL */
    /* Called once the request has its tape. May be NULL. */
    void (*started)(void *context);
    void *context;
};

/* `out` may be NULL. */
int box_call(const struct box_call *call, struct run_outcome *out, struct error *err);
