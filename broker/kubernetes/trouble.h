/* What the status of a Job and its pod says is wrong. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct trouble {
    bool final; /* the worker will never run, or has ended */
    bool out_of_memory, evicted;
    char phrase[200];   /* for the tenant, so without the cluster's own words; "" if all is well */
    const char *detail; /* for the log; borrowed from the objects */
};

/* Either may be NULL. */
struct trouble trouble_of(const json_t *job, const json_t *pod);
