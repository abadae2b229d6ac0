/* How the operator sets the broker up: defaults, then an INI file, then flags. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/strlist.h"
#include "broker/kubernetes/settings.h"

struct broker_config {
    struct strlist listen; /* empty for the default */
    char *tls_certificate, *tls_key;
    int64_t workers, queue;
    int64_t connections, tenant_requests, tenant_boxes;
    int64_t request_bytes, input_bytes;
    int64_t client_timeout_ns, shutdown_ns;
    int64_t queue_expiry_ns, approval_expiry_ns, input_expiry_ns, box_expiry_ns;
    bool in_cluster; /* the launcher is Kubernetes */
    struct kubernetes_settings kubernetes;
};

#define BROKER_DEFAULT_ADDRESS "127.0.0.1:7411"

void broker_config_init(struct broker_config *c);
void broker_config_free(struct broker_config *c); /* also serves AUTO */

/* The error names the file and line. */
int broker_config_load(struct broker_config *c, const char *path, struct error *err);
/* Sets one key as a flag would. */
int broker_config_set(struct broker_config *c, const char *key, const char *value,
                      struct error *err);
int broker_config_validate(struct broker_config *c, struct error *err);
/* Appends it as a file that loads back to the same. */
void broker_config_format(const struct broker_config *c, struct buf *out);
