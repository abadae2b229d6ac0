/* The Jobs of one store: one for each run that has asked for a pod, and no others. */
#pragma once

#include "broker/kubernetes/client.h"
#include "runner/pod/line.h"
#include "store/broker/state.h"

struct fleet;

/* All is borrowed. */
struct fleet_spec {
    struct event_base *base;
    struct store *store;
    struct broker_db *db;
    const struct kubernetes_settings *settings;
    const char *namespace;
    struct cluster_client *client;
    const char *label; /* that marks this store's Jobs */
    line_token_fn *token;
    void *context;
};

struct fleet *fleet_new(const struct fleet_spec *spec);
void fleet_free(struct fleet *f); /* accepts NULL; leaves the Jobs, for the next broker to find */

/* Takes `answers_fd`, and answers on it as runner/pod/backend.h says. */
void fleet_add(struct fleet *f, const json_t *wish, int answers_fd);
/* Hands the port to the run that waits for it, once. */
enum line_answer fleet_admit(struct fleet *f, const char *run, int port_fd);
