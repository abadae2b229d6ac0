/* The Job for one run. Nothing in it comes from a tenant. */
#pragma once

#include <jansson.h>

#include "base/hash.h"
#include "broker/kubernetes/settings.h"

#define JOB_PREFIX "sandtape-" /* and the run's ID */
#define LABEL_STORE "sandtape/store"
#define LABEL_JOB "sandtape/job"
#define LABEL_RUN "sandtape/run"

/* `wish` is the letter that runner/pod/backend.h describes. NULL if a setting is not UTF-8. */
json_t *manifest_for(const struct kubernetes_settings *s, const char *store, const json_t *wish,
                     const struct hash *token);
