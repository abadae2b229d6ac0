/* A copy of some of a cluster's objects, kept current by a list and then a watch. */
#pragma once

#include "base/map.h"
#include "broker/kubernetes/client.h"

struct mirror;

struct mirror_spec {
    struct cluster_client *client;
    const char *what; /* for the log: "pods" */
    const char *path; /* of the list, with a query */
    const char *key;  /* the path within an object to the text that tells it from the others */
    /* `gone`: it has just been taken out. */
    void (*on_change)(void *context, const json_t *object, bool gone);
    void *context;
};

/* It never gives up, and logs each new kind of failure. */
struct mirror *mirror_new(const struct mirror_spec *spec);
void mirror_free(struct mirror *m); /* accepts NULL */

const struct map *mirror_objects(const struct mirror *m); /* of json_t, by key */
