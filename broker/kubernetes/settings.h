/* The [kubernetes] section of the broker's configuration. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Text that is absent is NULL. */
struct kubernetes_settings {
    char *api, *api_ca, *api_token;
    char *namespace;
    char *image, *pull_policy, *runtime_class;
    char *worker_listen, *worker_address;
    int64_t millicpus, memory_bytes, disk_bytes; /* for a policy that sets none */
    int64_t request_millicpus, request_memory_bytes;
    int64_t start_timeout_ns, silence_ns, ttl_ns;
};

/* Refuses what is missing or malformed. It looks at nothing but the settings. */
int kubernetes_settings_check(struct kubernetes_settings *s, struct error *err);

/* Where the API server is, from the settings or else from the pod that the broker runs in. */
struct cluster_access {
    char *address; /* HOST:PORT */
    const char *ca_file, *token_file;
    char *namespace;
};

int cluster_access_find(const struct kubernetes_settings *s, struct cluster_access *out,
                        struct error *err);
void cluster_access_free(struct cluster_access *a); /* accepts a zeroed one */
